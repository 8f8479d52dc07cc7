"""EfficientNet (Tan and Le, 2019)."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lucid import nn
from lucid._base.checks import check_flag, check_int, check_number
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ConvNorm,
    ImageClassifier,
    check_count,
    check_scale,
    drop_path_rates,
    dropout_layer,
    he_init,
    rounded_width,
)
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.nn import functional as F

__all__ = [
    "EfficientNet",
    "MBConv",
    "efficientnet_b0",
    "efficientnet_b1",
    "efficientnet_b2",
    "efficientnet_b3",
    "efficientnet_b4",
    "efficientnet_b5",
    "efficientnet_b6",
    "efficientnet_b7",
]

# The stages of B0: expansion, kernel size, stride, channels, blocks.
_STAGES = (
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)
# Counting the stem as stage 0, these are the last at strides 8, 16 and 32.
_PYRAMID_STAGES = (3, 5, 7)


class _Scale(NamedTuple):
    width: float
    depth: float
    dropout_rate: float
    norm_eps: float = 1e-5
    norm_momentum: float = 0.1


# The norms' settings are torchvision's, so that its checkpoints give the same logits.
_SCALES = (
    _Scale(1.0, 1.0, 0.2),
    _Scale(1.0, 1.1, 0.2),
    _Scale(1.1, 1.2, 0.3),
    _Scale(1.2, 1.4, 0.3),
    _Scale(1.4, 1.8, 0.4),
    _Scale(1.6, 2.2, 0.4, 1e-3, 0.01),
    _Scale(1.8, 2.6, 0.5, 1e-3, 0.01),
    _Scale(2.0, 3.1, 0.5, 1e-3, 0.01),
)


class SqueezeExcite(nn.Module):
    """Gates each channel by a function of all the channels' means."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, hidden, 1)
        self.fc2 = nn.Conv2d(hidden, channels, 1)

    def forward(self, input_: Tensor) -> Tensor:
        return input_ * F.sigmoid(self.fc2(F.silu(self.fc1(F.adaptive_avg_pool2d(input_, 1)))))


class MBConv(nn.Module):
    """Widens, filters each channel, gates and narrows; residual where the shape stays.

    If `fused`, one full convolution does the first two. With `reduction` 0 there is no gate.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        expansion: int,
        kernel_size: int,
        stride: int,
        drop_path_rate: float,
        norm: Callable[[int], nn.Module],
        reduction: int = 4,
        fused: bool = False,
    ) -> None:
        super().__init__()
        unit = functools.partial(ConvNorm, norm=norm, activation=nn.SiLU)
        narrows = expansion > 1 or not fused
        wide = inputs * expansion if narrows else outputs
        self.block = nn.Sequential()
        if fused:
            self.block.append(unit(inputs, wide, kernel_size, stride))
        else:
            if expansion > 1:
                self.block.append(unit(inputs, wide))
            self.block.append(unit(wide, wide, kernel_size, stride, wide))
        if reduction:
            self.block.append(SqueezeExcite(wide, max(1, inputs // reduction)))
        if narrows:
            self.block.append(ConvNorm(wide, outputs, norm=norm))
        self.drop_path = nn.DropPath(drop_path_rate) if (inputs, stride) == (outputs, 1) else None

    def forward(self, input_: Tensor) -> Tensor:
        out = self.block(input_)
        return out if self.drop_path is None else input_ + self.drop_path(out)


def _scale(level: int) -> _Scale:
    return _SCALES[check_int("level", level, 0, len(_SCALES) - 1)]


def _norm(scale: _Scale) -> Callable[[int], nn.Module]:
    return functools.partial(nn.BatchNorm2d, eps=scale.norm_eps, momentum=scale.norm_momentum)


def _stages(
    width_coef: float,
    depth_coef: float,
    norm: Callable[[int], nn.Module],
    in_channels: int,
    drop_path_rate: float,
    reduction: int = 4,
) -> tuple[nn.Sequential, list[int]]:
    """The stem and the seven stages, and the channels that each gives."""
    widths = [rounded_width(32 * width_coef)]
    stages = nn.Sequential(ConvNorm(in_channels, widths[0], 3, 2, norm=norm, activation=nn.SiLU))
    depths = [math.ceil(blocks * depth_coef) for *_, blocks in _STAGES]
    rates = iter(drop_path_rates(drop_path_rate, sum(depths)))
    for (expansion, kernel_size, stride, channels, _), depth in zip(_STAGES, depths, strict=True):
        width = rounded_width(channels * width_coef)
        blocks = [
            MBConv(inputs, width, expansion, kernel_size, step, next(rates), norm, reduction)
            for inputs, step in [(widths[-1], stride)] + [(width, 1)] * (depth - 1)
        ]
        stages.append(nn.Sequential(*blocks))
        widths.append(width)
    return stages, widths


class EfficientNet(ImageClassifier):
    """EfficientNet-B0 with its widths and depths multiplied by `width_coef` and `depth_coef`.

    Images are first enlarged by `scale`. A gate has `se_scale` times fewer hidden units than its
    block has inputs. With `stochastic_depth` the last block runs with probability `p`, and earlier
    ones more often.
    """

    scale = 1.0

    def __init__(
        self,
        num_classes: int = 1000,
        width_coef: float = 1.0,
        depth_coef: float = 1.0,
        scale: float = 1.0,
        dropout: float = 0.2,
        se_scale: int = 4,
        stochastic_depth: bool = False,
        p: float = 0.5,
        *,
        in_channels: int = 3,
        norm: Callable[[int], nn.Module] = nn.BatchNorm2d,
        drop_path_rate: float | None = None,
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.scale = check_scale("scale", scale)
        coefs = check_scale("width_coef", width_coef), check_scale("depth_coef", depth_coef)
        last_dropout, survival = dropout_layer("dropout", dropout), check_number("p", p, 0, 1)
        if drop_path_rate is None:
            drop_path_rate = 1 - survival if check_flag("stochastic_depth", stochastic_depth) else 0
        self.features, (*_, width) = _stages(
            *coefs, norm, in_channels, drop_path_rate, check_count("se_scale", se_scale)
        )
        self.features.append(ConvNorm(width, 4 * width, norm=norm, activation=nn.SiLU))
        self.classifier = nn.Sequential(last_dropout, nn.Linear(4 * width, num_classes))
        he_init(self)

    def _images(self, input_: Tensor, size: int | None = None) -> Tensor:
        images = super()._images(input_, size)
        if self.scale == 1:
            return images
        sides = [max(1, round(side * self.scale)) for side in images.shape[2:]]
        return F.interpolate(images, sides, "bilinear")

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"stage2\.0\.expand\."):
            refuse(self, "its blocks stride in the 1 × 1 expansion and so skip most pixels")
        return state


class EfficientNetBackbone(nn.Module):
    """EfficientNet B`level` without its head. It returns the maps at strides 8, 16 and 32.

    `channels` has their widths. The state-dict keys are a subset of the classifier's.
    """

    def __init__(self, level: int, in_channels: int = 3, drop_path_rate: float = 0.2) -> None:
        super().__init__()
        scale = _scale(level)
        self.features, widths = _stages(
            scale.width, scale.depth, _norm(scale), in_channels, drop_path_rate
        )
        self.channels = tuple(widths[stage] for stage in _PYRAMID_STAGES)
        he_init(self)

    def forward(self, input_: Tensor) -> list[Tensor]:
        maps = []
        for position, stage in enumerate(self.features):
            input_ = stage(input_)
            if position in _PYRAMID_STAGES:
                maps.append(input_)
        return maps


def _efficientnet(
    level: int, num_classes: int, dropout_rate: float | None = None, **options: Any
) -> EfficientNet:
    scale = _SCALES[level]
    rate = scale.dropout_rate if dropout_rate is None else dropout_rate
    defaults: dict[str, Any] = {
        "dropout": check_number("dropout_rate", rate, 0, 1),
        "norm": _norm(scale),
    }
    if "stochastic_depth" not in options:
        defaults["drop_path_rate"] = 0.2
    return EfficientNet(num_classes, scale.width, scale.depth, **{**defaults, **options})


@register_model
def efficientnet_b0(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B0, designed for images of 224 × 224."""
    return _efficientnet(0, num_classes, **kwargs)


@register_model
def efficientnet_b1(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B1, designed for images of 240 × 240."""
    return _efficientnet(1, num_classes, **kwargs)


@register_model
def efficientnet_b2(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B2, designed for images of 260 × 260."""
    return _efficientnet(2, num_classes, **kwargs)


@register_model
def efficientnet_b3(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B3, designed for images of 300 × 300."""
    return _efficientnet(3, num_classes, **kwargs)


@register_model
def efficientnet_b4(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B4, designed for images of 380 × 380."""
    return _efficientnet(4, num_classes, **kwargs)


@register_model
def efficientnet_b5(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B5, designed for images of 456 × 456."""
    return _efficientnet(5, num_classes, **kwargs)


@register_model
def efficientnet_b6(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B6, designed for images of 528 × 528."""
    return _efficientnet(6, num_classes, **kwargs)


@register_model
def efficientnet_b7(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B7, designed for images of 600 × 600."""
    return _efficientnet(7, num_classes, **kwargs)
