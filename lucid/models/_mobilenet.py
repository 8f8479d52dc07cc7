"""MobileNet (Howard et al., 2017) as lucid-dl builds it, and V2 (Sandler et al., 2018)."""

import re
from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ConvNorm,
    GlobalPool,
    ImageClassifier,
    StackedClassifier,
    check_scale,
    conv_without_bias,
    dropout_layer,
    he_init,
    rounded_width,
    stage_strides,
)
from lucid.models._legacy import Renames, State, own_tensors, renamed
from lucid.models._registry import register_model

__all__ = ["MobileNet", "MobileNet_V2", "mobilenet", "mobilenet_v2"]

# V1's stages: channels, blocks, stride.
_V1_STAGES = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 1, 2), (1024, 1, 2))
# V2's stages: expansion, channels, blocks, stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class MobileNet(StackedClassifier):
    """Thirteen depthwise separable convolutions, with every width scaled by `width_multiplier`."""

    def __init__(
        self, width_multiplier: float, num_classes: int = 1000, *, in_channels: int = 3
    ) -> None:
        super().__init__(in_channels, num_classes)
        scale = check_scale("width_multiplier", width_multiplier)
        channels = max(1, int(32 * scale))
        self._stack(conv1=nn.ConvBNReLU2d(in_channels, channels, 3, 2, 1))
        for number, (width, depth, first_stride) in enumerate(_V1_STAGES, 2):
            blocks = []
            for stride in stage_strides(first_stride, depth):
                inputs, channels = channels, max(1, int(width * scale))
                depthwise = ConvNorm(inputs, inputs, 3, stride, inputs, activation=nn.ReLU)
                pointwise = ConvNorm(inputs, channels, activation=nn.ReLU)
                blocks.append(nn.Sequential({"depthwise": depthwise, "pointwise": pointwise}))
            self._stack(**{f"conv{number}": nn.Sequential(*blocks) if depth > 1 else blocks[0]})
        self._stack(avgpool=GlobalPool(), fc=nn.Linear(channels, num_classes))
        he_init(self)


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


class MobileNet_V2(ImageClassifier):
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
        scale = check_scale("width_multiplier", width_multiplier)
        dropout = dropout_layer("dropout_rate", dropout_rate)
        channels, last = rounded_width(32 * scale), rounded_width(1280 * max(1, scale))
        self.features = nn.Sequential(ConvNorm(in_channels, channels, 3, 2, activation=nn.ReLU6))
        for expansion, width, blocks, first_stride in _STAGES:
            for stride in stage_strides(first_stride, blocks):
                inputs, channels = channels, rounded_width(width * scale)
                self.features.append(InvertedResidual(inputs, channels, expansion, stride))
        self.features.append(ConvNorm(channels, last, activation=nn.ReLU6))
        self.classifier = nn.Sequential(dropout, nn.Linear(last, num_classes))
        he_init(self)

    def _translate_state(self, state: State) -> State:
        renames: Renames = {
            r"conv_first\.": "features.0.",
            r"bottlenecks\.([0-6])\.(\d)\.residual\.(\d)\.(\d)": _own_block_key,
            r"conv_last\.": "features.18.",
            r"fc\.1\.": "classifier.1.",
        }
        return renamed(state, renames, keep=own_tensors(self))


MobileNetV2 = MobileNet_V2  # The name in older pickles.


def _own_block_key(match: re.Match[str]) -> str:
    """lucid-dl groups the blocks by stage, and a block's last two layers."""
    stage, block, unit, layer = map(int, match.groups())
    position = 1 + sum(blocks for _, _, blocks, _ in _STAGES[:stage]) + block
    is_last = unit == (2 if stage else 1)
    return f"features.{position}.conv.{unit + layer if is_last else f'{unit}.{layer}'}"


@register_model
def mobilenet(width_multiplier: float = 1.0, num_classes: int = 1000, **kwargs: Any) -> MobileNet:
    """MobileNet, designed for images of 224 × 224."""
    return MobileNet(width_multiplier, num_classes, **kwargs)


@register_model
def mobilenet_v2(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V2:
    """MobileNetV2, designed for images of 224 × 224."""
    return MobileNet_V2(num_classes, **kwargs)
