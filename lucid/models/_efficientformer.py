"""EfficientFormer (Li et al., 2022): pooling mixes the tokens, and attention only the last few."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._base.checks import check_flag, check_int, check_number
from lucid._functions.creation import full, zeros
from lucid._tensor import Tensor
from lucid.models._blocks import check_count, check_counts, check_scale, drop_path_rates
from lucid.models._registry import register_model
from lucid.models._settings import check_rate, per_stage
from lucid.models._tokens import (
    MLP,
    Activation,
    Attention,
    Norm,
    TokenClassifier,
    as_tokens,
    dense,
)
from lucid.models._windows import bias_of, offsets

__all__ = ["EfficientFormer", "efficientformer_l1", "efficientformer_l3", "efficientformer_l7"]

_SETTINGS = ("depths", "embed_dims", "num_vit")
_VARIANTS = {
    "l1": ((3, 2, 6, 4), (48, 96, 224, 448), 1),
    "l3": ((4, 4, 12, 6), (64, 128, 320, 512), 4),
    "l7": ((6, 6, 18, 8), (96, 192, 384, 768), 8),
}
# Attention is the same at every width: the side of its grid, its heads and their sizes.
_SIDE, _HEADS, _KEY_WIDTH, _VALUE_WIDTH = 7, 8, 32, 128


class _Attention(Attention):
    """Attention with a learned bias for each distance in rows and in columns."""

    attention_bias_idxs: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(_HEADS)
        self.attention_biases = nn.Parameter(zeros(_HEADS, _SIDE * _SIDE))
        down, across = abs(offsets((_SIDE, _SIDE)))
        # As lucid-dl saves it. The authors' has rows and columns exchanged.
        self.register_buffer("attention_bias_idxs", across * _SIDE + down)
        self.qkv = dense(width, _HEADS * (2 * _KEY_WIDTH + _VALUE_WIDTH))
        self.proj = dense(_HEADS * _VALUE_WIDTH, width)

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = self._heads(self.qkv(tokens)).split([_KEY_WIDTH, _KEY_WIDTH, _VALUE_WIDTH], -1)
        bias = bias_of(self.attention_biases.mT, self.attention_bias_idxs)
        return self.proj(self._attend(q, k, v, bias))


class _Pooling(nn.Module):
    """Each cell's neighbourhood, padding included, less the cell, which the shortcut brings."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d(size, 1, size // 2)

    def forward(self, maps: Tensor) -> Tensor:
        return self.pool(maps) - maps


class _LayerScale(nn.Module):
    """Multiplies each channel of maps (N, C, H, W) or tokens (N, L, C) by a learned factor."""

    def __init__(self, width: int, initial: float) -> None:
        super().__init__()
        self.gamma = nn.Parameter(full((width,), initial))

    def forward(self, input_: Tensor) -> Tensor:
        return input_ * (self.gamma.reshape(-1, 1, 1) if input_.ndim == 4 else self.gamma)


class _Block(nn.Module):
    """A mixer and an MLP, each scaled and added to its input."""

    def __init__(
        self, width: int, mixer: nn.Module, mlp: nn.Module, norm: Norm, scale: float, rate: float
    ) -> None:
        super().__init__()
        self.norm1, self.token_mixer, self.ls1 = norm(width), mixer, _LayerScale(width, scale)
        self.norm2, self.mlp, self.ls2 = norm(width), mlp, _LayerScale(width, scale)
        self.drop_path = nn.DropPath(rate)

    def forward(self, input_: Tensor) -> Tensor:
        mixed = input_ + self.drop_path(self.ls1(self.token_mixer(self.norm1(input_))))
        return mixed + self.drop_path(self.ls2(self.mlp(self.norm2(mixed))))


class _ToTokens(nn.Module):
    def __init__(self, attended: bool) -> None:
        super().__init__()
        self.attended = attended

    def forward(self, maps: Tensor) -> Tensor:
        if self.attended and maps.shape[2:] != (_SIDE, _SIDE):
            raise ValueError(
                f"EfficientFormer: input_ must shrink to {_SIDE} × {_SIDE} cells for attention, as "
                f"224 × 224 pixels do in four stages, got {maps.shape[2]} × {maps.shape[3]} cells"
            )
        return as_tokens(maps)


def _conv_mlp(width: int, ratio: float, drop: float, act: Activation, norm: Norm) -> nn.Module:
    hidden = max(1, int(width * ratio))
    first = {"fc1": nn.Conv2d(width, hidden, 1), "norm1": norm(hidden), "act": act()}
    second = {"fc2": nn.Conv2d(hidden, width, 1), "norm2": norm(width)}
    return nn.Sequential({**first, "drop1": nn.Dropout(drop), **second, "drop2": nn.Dropout(drop)})


def _halving(channels: int, width: int, norm: Norm, suffix: str = "") -> dict[str, nn.Module]:
    return {f"conv{suffix}": nn.Conv2d(channels, width, 3, 2, 1), f"norm{suffix}": norm(width)}


class EfficientFormer(TokenClassifier):
    """Classifies images with stages of pooling blocks, the last `num_vit` of which attend instead.

    Attention needs a last grid of 7 × 7, and so 224 × 224 pixels with four stages. By default
    `embed_dims` are L1's, and `downsamples` has every stage but the first halve the grid. Without
    `global_pool` each token gets logits. As in lucid-dl, there is no distillation head.
    """

    def __init__(
        self,
        depths: Sequence[int],
        embed_dims: Sequence[int] | None = None,
        in_channels: int = 3,
        num_classes: int = 1000,
        global_pool: bool = True,
        downsamples: Sequence[bool] | None = None,
        num_vit: int = 0,
        mlp_ratios: float = 4.0,
        pool_size: int = 3,
        layer_scale_init_value: float = 1e-5,
        act_layer: Activation = nn.GELU,
        norm_layer: Norm = nn.BatchNorm2d,
        norm_layer_cl: Norm = nn.LayerNorm,
        drop_rate: float = 0.0,
        proj_drop_rate: float = 0.0,
        drop_path_rate: float = 0.0,
    ) -> None:
        super().__init__(in_channels, num_classes)
        depths = check_counts("depths", depths)
        widths = _VARIANTS["l1"][1] if embed_dims is None else embed_dims
        widths = per_stage("embed_dims", widths, check_count, len(depths))
        halves = [at > 0 for at in range(len(depths))] if downsamples is None else downsamples
        halves = per_stage("downsamples", halves, check_flag, len(depths))
        self.global_pool = check_flag("global_pool", global_pool)
        attending = min(check_int("num_vit", num_vit, 0), depths[-1])
        ratio, drop = (
            check_scale("mlp_ratios", mlp_ratios),
            check_rate("proj_drop_rate", proj_drop_rate),
        )
        if not check_count("pool_size", pool_size) % 2:
            raise ValueError(f"pool_size must be odd, got {pool_size}")
        scale = check_number("layer_scale_init_value", layer_scale_init_value)
        rates = iter(drop_path_rates(drop_path_rate, sum(depths)))

        def pooling(width: int) -> _Block:
            mlp = _conv_mlp(width, ratio, drop, act_layer, norm_layer)
            return _Block(
                width, _Pooling(pool_size), mlp, lambda _: nn.Identity(), scale, next(rates)
            )

        def attention(width: int) -> _Block:
            mlp = MLP(width, ratio, drop, act_layer)
            return _Block(width, _Attention(width), mlp, norm_layer_cl, scale, next(rates))

        channels, half = widths[0], max(1, widths[0] // 2)
        first = {**_halving(in_channels, half, norm_layer, "1"), "act1": nn.ReLU()}
        second = {**_halving(half, channels, norm_layer, "2"), "act2": nn.ReLU()}
        self.stem = nn.Sequential(first | second)
        self.stages = nn.Sequential()
        for at, (depth, width) in enumerate(zip(depths, widths, strict=True)):
            if not halves[at] and width != channels:
                raise ValueError(
                    f"embed_dims[{at}] must stay {channels} without downsampling, got {width}"
                )
            downsample = nn.Sequential(_halving(channels, width, norm_layer) if halves[at] else {})
            is_last = at == len(depths) - 1
            blocks = [pooling(width) for _ in range(depth - is_last * attending)]
            tail: list[nn.Module] = [_ToTokens(attending > 0)] if is_last else []
            tail += [attention(width) for _ in range(is_last * attending)]
            parts = {"downsample": downsample, "blocks": nn.Sequential(*blocks, *tail)}
            self.stages.append(nn.Sequential(parts))
            channels = width
        self.num_features = channels
        self.norm = norm_layer_cl(channels)
        self.head_drop = nn.Dropout(check_rate("drop_rate", drop_rate))
        self.head = self._new_head(channels)

    def forward_features(self, x: Tensor) -> Tensor:
        """Return the last stage's tokens (N, L, C)."""
        return self.norm(self.stages(self.stem(self._images(x))))

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        """Return the logits for those tokens, or with `pre_logits` their mean (N, C)."""
        features = self.head_drop(x.mean(1) if self.global_pool else x)
        return features if pre_logits else self.head(features)

    def forward(self, input_: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(input_))


def _efficientformer(variant: str, num_classes: int, options: dict[str, Any]) -> EfficientFormer:
    settings: dict[str, Any] = dict(zip(_SETTINGS, _VARIANTS[variant], strict=True), **options)
    return EfficientFormer(num_classes=num_classes, **settings)


@register_model
def efficientformer_l1(num_classes: int = 1000, **kwargs: Any) -> EfficientFormer:
    """EfficientFormer-L1: 15 blocks, 1 with attention."""
    return _efficientformer("l1", num_classes, kwargs)


@register_model
def efficientformer_l3(num_classes: int = 1000, **kwargs: Any) -> EfficientFormer:
    """EfficientFormer-L3: 26 blocks, 4 with attention."""
    return _efficientformer("l3", num_classes, kwargs)


@register_model
def efficientformer_l7(num_classes: int = 1000, **kwargs: Any) -> EfficientFormer:
    """EfficientFormer-L7: 38 blocks, 8 with attention."""
    return _efficientformer("l7", num_classes, kwargs)
