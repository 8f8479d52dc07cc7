"""CoAtNet (Dai et al., 2021): stages of convolutions, and then of relative attention."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from lucid import nn
from lucid._base.checks import check_choice
from lucid._tensor import Tensor
from lucid.models._blocks import check_counts, drop_path_rates
from lucid.models._hybrid import MBConv, head_count, hidden_head, shortcut, stem
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.models._settings import check_sides, listed
from lucid.models._tokens import (
    MLP,
    TokenClassifier,
    as_maps,
    as_tokens,
    channels_first,
    channels_last,
)
from lucid.models._windows import RelativeAttention, Sides

__all__ = [
    "CoAtNet",
    "coatnet_0",
    "coatnet_1",
    "coatnet_2",
    "coatnet_3",
    "coatnet_4",
    "coatnet_5",
    "coatnet_6",
    "coatnet_7",
]

_SETTINGS = ("num_blocks", "channels", "head_dim", "_scaled_num_blocks", "_scaled_channels")
_VARIANTS = (
    ((2, 2, 3, 5, 2), (64, 96, 192, 384, 768), 32, None, None),
    ((2, 2, 6, 14, 2), (64, 96, 192, 384, 768), 32, None, None),
    ((2, 2, 6, 14, 2), (128, 128, 256, 512, 1024), 32, None, None),
    ((2, 2, 6, 14, 2), (192, 192, 384, 768, 1536), 32, None, None),
    ((2, 2, 12, 28, 2), (192, 192, 384, 768, 1536), 32, None, None),
    ((2, 2, 12, 28, 2), (192, 256, 512, 1280, 2048), 64, None, None),
    ((2, 2, 4, 8, 2), (192, 192, 384, 768, 2048), 128, (8, 42), (768, 1536)),
    ((2, 2, 4, 8, 2), (192, 256, 512, 1024, 3072), 128, (8, 42), (1024, 2048)),
)


class _TransformerBlock(nn.Module):
    """Relative attention over whole maps with these `sides`, which `pool` may first halve."""

    def __init__(
        self,
        channels: int,
        width: int,
        pool: nn.Module | None,
        heads: int,
        sides: Sides,
        rate: float,
    ) -> None:
        super().__init__()
        self.shortcut = shortcut(channels, width, pool)
        self.norm1 = nn.LayerNorm(channels)
        self.pool = nn.Identity() if pool is None else pool
        self.attn = RelativeAttention(width, heads, sides, in_width=channels)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = MLP(width, 4)
        self.drop_path = nn.DropPath(rate)

    def forward(self, maps: Tensor) -> Tensor:
        pooled = self.pool(channels_first(self.norm1(channels_last(maps))))
        tokens = as_tokens(self.shortcut(maps)) + self.drop_path(self.attn(as_tokens(pooled)))
        tokens = tokens + self.drop_path(self.mlp(self.norm2(tokens)))
        return as_maps(tokens, pooled.shape[2], pooled.shape[3])


def _halved(sides: Sides) -> Sides:
    return (sides[0] + 1) // 2, (sides[1] + 1) // 2


class CoAtNet(TokenClassifier):
    """Classifies (N, in_channels, *img_size) with a stem and four stages, each halving the maps.

    `num_blocks` and `channels` describe those five. In `block_types`, "C" is a stage of MBConvs and
    "T" one of Transformer blocks. `_scaled_num_blocks` and `_scaled_channels` replace the third
    stage by MBConvs followed by Transformer blocks. Heads are `head_dim` channels wide unless
    `num_heads` is given.
    """

    def __init__(
        self,
        img_size: int | Sequence[int],
        in_channels: int,
        num_blocks: Sequence[int],
        channels: Sequence[int],
        num_classes: int = 1000,
        num_heads: int | None = None,
        block_types: Sequence[str] = ("C", "C", "T", "T"),
        _scaled_num_blocks: Sequence[int] | None = None,
        _scaled_channels: Sequence[int] | None = None,
        *,
        head_dim: int = 32,
        drop_path_rate: float = 0.0,
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.img_size = check_sides("img_size", img_size)
        stem_depth, *depths = check_counts("num_blocks", num_blocks, 5)
        before, *widths = check_counts("channels", channels, 5)
        kinds = listed("block_types", block_types, partial(check_choice, choices="CT"), 4)
        # The kind and width of every block, stage by stage.
        plan = [
            [(kind, width)] * depth
            for kind, width, depth in zip(kinds, widths, depths, strict=True)
        ]
        if _scaled_num_blocks is not None or _scaled_channels is not None:
            depths = check_counts("_scaled_num_blocks", _scaled_num_blocks or (), 2)
            widths = check_counts("_scaled_channels", _scaled_channels or (), 2)
            plan[2] = [("C", widths[0])] * depths[0] + [("T", widths[1])] * depths[1]
        rates = iter(drop_path_rates(drop_path_rate, sum(map(len, plan))))

        self.stem = stem(in_channels, before, stem_depth, nn.GELU, nn.BatchNorm2d)
        self.stages, sides = nn.Sequential(), _halved(self.img_size)
        for stage in plan:
            self.stages.append(blocks := nn.Sequential())
            sides = _halved(sides)
            for index, (kind, width) in enumerate(stage):
                ends = before, width, None if index else nn.MaxPool2d(2, ceil_mode=True)
                if kind == "C":
                    layers = nn.GELU, nn.BatchNorm2d
                    blocks.append(MBConv(*ends, *layers, next(rates), early_stride=True))
                else:
                    heads = head_count(num_heads, width, head_dim)
                    blocks.append(_TransformerBlock(*ends, heads, sides, next(rates)))
                before = width
        self.head = hidden_head(before, nn.LayerNorm, self._new_head(before))

    def forward(self, input_: Tensor) -> Tensor:
        images = self._images(input_)
        if images.shape[2:] != self.img_size:
            raise ValueError(
                f"CoAtNet: input_ must have shape (N, {self.in_channels}, {self.img_size[0]}, "
                f"{self.img_size[1]}), got {images.shape}"
            )
        return self.head(self._pooled(self.stages(self.stem(images))))

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"s0\.0\.0\.weight"):
            refuse(
                self, "its stages all have the same number of heads, and their scores a wrong scale"
            )
        return state


def _coatnet(variant: int, num_classes: int, options: dict[str, Any]) -> CoAtNet:
    settings: dict[str, Any] = dict(zip(_SETTINGS, _VARIANTS[variant], strict=True))
    settings |= {"img_size": (224, 224), "in_channels": 3}
    return CoAtNet(num_classes=num_classes, **settings | options)


@register_model
def coatnet_0(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-0: 12 blocks, up to width 768."""
    return _coatnet(0, num_classes, kwargs)


@register_model
def coatnet_1(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-1: 24 blocks, up to width 768."""
    return _coatnet(1, num_classes, kwargs)


@register_model
def coatnet_2(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-2: 24 blocks, up to width 1024."""
    return _coatnet(2, num_classes, kwargs)


@register_model
def coatnet_3(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-3: 24 blocks, up to width 1536."""
    return _coatnet(3, num_classes, kwargs)


@register_model
def coatnet_4(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-4: 44 blocks, up to width 1536."""
    return _coatnet(4, num_classes, kwargs)


@register_model
def coatnet_5(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-5: 44 blocks, up to width 2048."""
    return _coatnet(5, num_classes, kwargs)


@register_model
def coatnet_6(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-6: 58 blocks, up to width 2048."""
    return _coatnet(6, num_classes, kwargs)


@register_model
def coatnet_7(num_classes: int = 1000, **kwargs: Any) -> CoAtNet:
    """CoAtNet-7: 58 blocks, up to width 3072."""
    return _coatnet(7, num_classes, kwargs)
