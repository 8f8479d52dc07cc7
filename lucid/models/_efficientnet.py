"""EfficientNet (Tan and Le, 2019)."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lucid import nn
from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor
from lucid.models._blocks import ConvNorm, ImageClassifier, drop_path_rates, he_init, rounded_width
from lucid.models._registry import register_model
from lucid.nn import functional as F

__all__ = [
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
    """Widens, filters each channel, gates and narrows; residual where the shape stays."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        expansion: int,
        kernel_size: int,
        stride: int,
        drop_path_rate: float,
        norm: Callable[[int], nn.Module],
    ) -> None:
        super().__init__()
        wide = inputs * expansion
        widen = [ConvNorm(inputs, wide, norm=norm, activation=nn.SiLU)] if expansion > 1 else []
        self.block = nn.Sequential(
            *widen,
            ConvNorm(wide, wide, kernel_size, stride, wide, norm=norm, activation=nn.SiLU),
            SqueezeExcite(wide, max(1, inputs // 4)),
            ConvNorm(wide, outputs, norm=norm),
        )
        self.drop_path = nn.DropPath(drop_path_rate) if (inputs, stride) == (outputs, 1) else None

    def forward(self, input_: Tensor) -> Tensor:
        out = self.block(input_)
        return out if self.drop_path is None else input_ + self.drop_path(out)


def _scale(level: int) -> _Scale:
    return _SCALES[check_int("level", level, 0, len(_SCALES) - 1)]


def _norm(scale: _Scale) -> Callable[[int], nn.Module]:
    return functools.partial(nn.BatchNorm2d, eps=scale.norm_eps, momentum=scale.norm_momentum)


def _stages(
    scale: _Scale, in_channels: int, drop_path_rate: float
) -> tuple[nn.Sequential, list[int]]:
    """The stem and the seven stages, and the channels that each gives."""
    norm, widths = _norm(scale), [rounded_width(32 * scale.width)]
    stages = nn.Sequential(ConvNorm(in_channels, widths[0], 3, 2, norm=norm, activation=nn.SiLU))
    depths = [math.ceil(blocks * scale.depth) for *_, blocks in _STAGES]
    rates = iter(drop_path_rates(drop_path_rate, sum(depths)))
    for (expansion, kernel_size, stride, channels, _), depth in zip(_STAGES, depths, strict=True):
        width = rounded_width(channels * scale.width)
        blocks = [
            MBConv(inputs, width, expansion, kernel_size, step, next(rates), norm)
            for inputs, step in [(widths[-1], stride)] + [(width, 1)] * (depth - 1)
        ]
        stages.append(nn.Sequential(*blocks))
        widths.append(width)
    return stages, widths


class EfficientNet(ImageClassifier):
    """EfficientNet B`level`. `dropout_rate` defaults to the paper's for that level."""

    def __init__(
        self,
        level: int,
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        dropout_rate: float | None = None,
        drop_path_rate: float = 0.2,
    ) -> None:
        super().__init__(in_channels, num_classes)
        scale = _scale(level)
        rate = scale.dropout_rate if dropout_rate is None else dropout_rate
        dropout = nn.Dropout(check_number("dropout_rate", rate, 0, 1))
        self.features, (*_, width) = _stages(scale, in_channels, drop_path_rate)
        self.features.append(ConvNorm(width, 4 * width, norm=_norm(scale), activation=nn.SiLU))
        self.classifier = nn.Sequential(dropout, nn.Linear(4 * width, num_classes))
        he_init(self)


class EfficientNetBackbone(nn.Module):
    """EfficientNet B`level` without its head. It returns the maps at strides 8, 16 and 32.

    `channels` has their widths. The state-dict keys are a subset of the classifier's.
    """

    def __init__(self, level: int, in_channels: int = 3, drop_path_rate: float = 0.2) -> None:
        super().__init__()
        self.features, widths = _stages(_scale(level), in_channels, drop_path_rate)
        self.channels = tuple(widths[stage] for stage in _PYRAMID_STAGES)
        he_init(self)

    def forward(self, input_: Tensor) -> list[Tensor]:
        maps = []
        for position, stage in enumerate(self.features):
            input_ = stage(input_)
            if position in _PYRAMID_STAGES:
                maps.append(input_)
        return maps


@register_model
def efficientnet_b0(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B0, designed for images of 224 × 224."""
    return EfficientNet(0, num_classes, **kwargs)


@register_model
def efficientnet_b1(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B1, designed for images of 240 × 240."""
    return EfficientNet(1, num_classes, **kwargs)


@register_model
def efficientnet_b2(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B2, designed for images of 260 × 260."""
    return EfficientNet(2, num_classes, **kwargs)


@register_model
def efficientnet_b3(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B3, designed for images of 300 × 300."""
    return EfficientNet(3, num_classes, **kwargs)


@register_model
def efficientnet_b4(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B4, designed for images of 380 × 380."""
    return EfficientNet(4, num_classes, **kwargs)


@register_model
def efficientnet_b5(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B5, designed for images of 456 × 456."""
    return EfficientNet(5, num_classes, **kwargs)


@register_model
def efficientnet_b6(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B6, designed for images of 528 × 528."""
    return EfficientNet(6, num_classes, **kwargs)


@register_model
def efficientnet_b7(num_classes: int = 1000, **kwargs: Any) -> EfficientNet:
    """EfficientNet-B7, designed for images of 600 × 600."""
    return EfficientNet(7, num_classes, **kwargs)
