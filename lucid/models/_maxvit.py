"""MaxViT (Tu et al., 2022): convolution, attention in windows, and attention across them."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import check_count, check_counts, check_scale, drop_path_rates
from lucid.models._hybrid import MBConv, head_count, hidden_head, stem
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.models._settings import check_rate, check_sides
from lucid.models._tokens import (
    MLP,
    Activation,
    Block,
    Norm,
    TokenClassifier,
    channels_first,
    channels_last,
)
from lucid.models._windows import RelativeAttention, Sides, from_windows, to_windows

__all__ = ["MaxViT", "maxvit_base", "maxvit_large", "maxvit_small", "maxvit_tiny", "maxvit_xlarge"]

_SETTINGS = ("embed_dim", "depths", "channels")
_VARIANTS = {
    "tiny": (64, (2, 2, 5, 2), (64, 128, 256, 512)),
    "small": (64, (2, 2, 5, 2), (96, 192, 384, 768)),
    "base": (64, (2, 6, 14, 2), (96, 192, 384, 768)),
    "large": (128, (2, 6, 14, 2), (128, 256, 512, 1024)),
    "xlarge": (192, (2, 6, 14, 2), (192, 384, 768, 1536)),
}


class _MaxViTBlock(nn.Module):
    def __init__(self, conv: MBConv, local: Block, sparse: Block, window: Sides) -> None:
        super().__init__()
        self.conv, self.block_attention, self.grid_attention = conv, local, sparse
        self.window = window

    def forward(self, maps: Tensor) -> Tensor:
        grid = channels_last(self.conv(maps))
        sides = grid.shape[1], grid.shape[2]
        for block, dilated in (self.block_attention, False), (self.grid_attention, True):
            windows = block(to_windows(grid, self.window, dilated))
            grid = from_windows(windows, self.window, sides, dilated)
        return channels_first(grid)


class MaxViT(TokenClassifier):
    """Classifies images with blocks of an MBConv, window attention and grid attention.

    The stem and each stage halve the maps, which the windows must tile: with the defaults, the
    input's sides are multiples of 224. Heads are 32 channels wide unless `num_heads` is given.
    """

    def __init__(
        self,
        in_channels: int = 3,
        depths: Sequence[int] = (2, 2, 5, 2),
        channels: Sequence[int] = (64, 128, 256, 512),
        num_classes: int = 1000,
        embed_dim: int = 64,
        num_heads: int | None = None,
        grid_window_size: int | Sequence[int] = (7, 7),
        attn_drop: float = 0.0,
        drop: float = 0.0,
        drop_path: float = 0.0,
        mlp_ratio: float = 4.0,
        act_layer: Activation = nn.GELU,
        norm_layer: Norm = nn.BatchNorm2d,
        norm_layer_tf: Norm = nn.LayerNorm,
    ) -> None:
        super().__init__(in_channels, num_classes)
        depths = check_counts("depths", depths)
        widths = check_counts("channels", channels, len(depths))
        heads = {width: head_count(num_heads, width) for width in widths}
        self.grid_window_size = window = check_sides("grid_window_size", grid_window_size)
        dropouts = check_rate("attn_drop", attn_drop), check_rate("drop", drop)
        ratio = check_scale("mlp_ratio", mlp_ratio)
        rates = iter(drop_path_rates(check_rate("drop_path", drop_path), sum(depths)))

        def attention(width: int, rate: float) -> Block:
            attn = RelativeAttention(width, heads[width], window, True, None, *dropouts)
            return Block(width, attn, MLP(width, ratio, drop, act_layer), norm_layer_tf, rate)

        before = check_count("embed_dim", embed_dim)
        self.stem = stem(in_channels, before, 2, act_layer, norm_layer)
        self.stages = nn.Sequential()
        for depth, width in zip(depths, widths, strict=True):
            self.stages.append(blocks := nn.Sequential())
            for index in range(depth):
                pool, rate = None if index else nn.AvgPool2d(2), next(rates)
                conv = MBConv(before, width, pool, act_layer, norm_layer, rate)
                local, sparse = attention(width, rate), attention(width, rate)
                blocks.append(_MaxViTBlock(conv, local, sparse, window))
                before = width
        self.head = hidden_head(before, norm_layer_tf, self._new_head(before))

    def forward(self, input_: Tensor) -> Tensor:
        images = self._images(input_)
        rows, columns = (side << 1 + len(self.stages) for side in self.grid_window_size)
        if images.shape[2] % rows or images.shape[3] % columns:
            raise ValueError(
                f"MaxViT: input_ must have a multiple of {rows} rows and of {columns} columns for "
                f"grid_window_size {self.grid_window_size}, got shape {images.shape}"
            )
        return self.head(self._pooled(self.stages(self.stem(images))))

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"stages\.\d+\.blocks\.\d+\.mb_conv\."):
            refuse(self, "its MBConvs do not expand, and its head has no norm or hidden layer")
        return state


def _maxvit(variant: str, in_channels: int, num_classes: int, options: dict[str, Any]) -> MaxViT:
    settings: dict[str, Any] = dict(zip(_SETTINGS, _VARIANTS[variant], strict=True), **options)
    return MaxViT(in_channels, num_classes=num_classes, **settings)


@register_model
def maxvit_tiny(in_channels: int = 3, num_classes: int = 1000, **kwargs: Any) -> MaxViT:
    """MaxViT-T: 11 blocks, up to width 512."""
    return _maxvit("tiny", in_channels, num_classes, kwargs)


@register_model
def maxvit_small(in_channels: int = 3, num_classes: int = 1000, **kwargs: Any) -> MaxViT:
    """MaxViT-S: 11 blocks, up to width 768."""
    return _maxvit("small", in_channels, num_classes, kwargs)


@register_model
def maxvit_base(in_channels: int = 3, num_classes: int = 1000, **kwargs: Any) -> MaxViT:
    """MaxViT-B: 24 blocks, up to width 768."""
    return _maxvit("base", in_channels, num_classes, kwargs)


@register_model
def maxvit_large(in_channels: int = 3, num_classes: int = 1000, **kwargs: Any) -> MaxViT:
    """MaxViT-L: 24 blocks, up to width 1024."""
    return _maxvit("large", in_channels, num_classes, kwargs)


@register_model
def maxvit_xlarge(in_channels: int = 3, num_classes: int = 1000, **kwargs: Any) -> MaxViT:
    """MaxViT-XL: 24 blocks, up to width 1536."""
    return _maxvit("xlarge", in_channels, num_classes, kwargs)
