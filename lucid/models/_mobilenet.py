"""MobileNetV2 (Sandler et al., 2018)."""

from typing import Any

from lucid import nn
from lucid._base.checks import check_number
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ConvNorm,
    ImageClassifier,
    conv_without_bias,
    he_init,
    rounded_width,
)
from lucid.models._registry import register_model

__all__ = ["mobilenet_v2"]

# Expansion, channels, blocks, stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class InvertedResidual(nn.Module):
    """Widens, filters each channel and narrows linearly; residual where the shape stays."""

    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide = inputs * expansion
        widen = [ConvNorm(inputs, wide, activation=nn.ReLU6)] if expansion > 1 else []
        self.conv = nn.Sequential(
            *widen,
            ConvNorm(wide, wide, 3, stride, wide, activation=nn.ReLU6),
            conv_without_bias(wide, outputs),
            nn.BatchNorm2d(outputs),
        )
        self.residual = (inputs, stride) == (outputs, 1)

    def forward(self, input_: Tensor) -> Tensor:
        out = self.conv(input_)
        return input_ + out if self.residual else out


class MobileNetV2(ImageClassifier):
    """Inverted residual blocks, with every width scaled by `width_multiplier`."""

    def __init__(
        self,
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        width_multiplier: float = 1.0,
        dropout_rate: float = 0.2,
    ) -> None:
        super().__init__(in_channels, num_classes)
        scale = check_number("width_multiplier", width_multiplier, 0, open_low=True, open_high=True)
        dropout = nn.Dropout(check_number("dropout_rate", dropout_rate, 0, 1))
        channels, last = rounded_width(32 * scale), rounded_width(1280 * max(1, scale))
        self.features = nn.Sequential(ConvNorm(in_channels, channels, 3, 2, activation=nn.ReLU6))
        for expansion, width, blocks, first_stride in _STAGES:
            for stride in [first_stride] + [1] * (blocks - 1):
                inputs, channels = channels, rounded_width(width * scale)
                self.features.append(InvertedResidual(inputs, channels, expansion, stride))
        self.features.append(ConvNorm(channels, last, activation=nn.ReLU6))
        self.classifier = nn.Sequential(dropout, nn.Linear(last, num_classes))
        he_init(self)


@register_model
def mobilenet_v2(num_classes: int = 1000, **kwargs: Any) -> MobileNetV2:
    """MobileNetV2, designed for images of 224 × 224."""
    return MobileNetV2(num_classes, **kwargs)
