"""ResNet (He et al., 2016), Wide ResNet (Zagoruyko and Komodakis, 2016) and ResNeXt (Xie et al.,
2017). A bottleneck strides in its 3 × 3 convolution, as the published weights expect.
"""

from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import ConvNorm, ImageClassifier, conv_without_bias, he_init
from lucid.models._registry import register_model
from lucid.nn._fusion import conv_norm

__all__ = [
    "resnet_18",
    "resnet_34",
    "resnet_50",
    "resnet_101",
    "resnet_152",
    "resnext_50_32x4d",
    "resnext_101_32x8d",
    "resnext_101_64x4d",
    "wide_resnet_50",
    "wide_resnet_101",
]


def _projection(inputs: int, outputs: int, stride: int) -> ConvNorm | None:
    return None if (inputs, stride) == (outputs, 1) else ConvNorm(inputs, outputs, 1, stride)


class BasicBlock(nn.Module):
    """Two 3 × 3 convolutions beside a shortcut."""

    def __init__(self, inputs: int, inner: int, outputs: int, stride: int, groups: int) -> None:
        super().__init__()
        self.conv1 = conv_without_bias(inputs, inner, 3, stride, groups)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = conv_without_bias(inner, outputs, 3)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = _projection(inputs, outputs, stride)

    def forward(self, input_: Tensor) -> Tensor:
        shortcut = input_ if self.downsample is None else self.downsample(input_)
        return conv_norm(self.conv2, self.bn2, conv_norm(self.conv1, self.bn1, input_), shortcut)


class Bottleneck(nn.Module):
    """A 3 × 3 convolution between two of 1 × 1, beside a shortcut."""

    def __init__(self, inputs: int, inner: int, outputs: int, stride: int, groups: int) -> None:
        super().__init__()
        self.conv1 = conv_without_bias(inputs, inner)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = conv_without_bias(inner, inner, 3, stride, groups)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3 = conv_without_bias(inner, outputs)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = _projection(inputs, outputs, stride)

    def forward(self, input_: Tensor) -> Tensor:
        shortcut = input_ if self.downsample is None else self.downsample(input_)
        out = conv_norm(self.conv1, self.bn1, input_)
        out = conv_norm(self.conv2, self.bn2, out)
        return conv_norm(self.conv3, self.bn3, out, shortcut)


# By depth: the block, the channels that the first stage gives, and the blocks in each stage.
_LAYOUTS: dict[int, tuple[type[BasicBlock | Bottleneck], int, tuple[int, ...]]] = {
    18: (BasicBlock, 64, (2, 2, 2, 2)),
    34: (BasicBlock, 64, (3, 4, 6, 3)),
    50: (Bottleneck, 256, (3, 4, 6, 3)),
    101: (Bottleneck, 256, (3, 4, 23, 3)),
    152: (Bottleneck, 256, (3, 8, 36, 3)),
}


class ResNet(ImageClassifier):
    """A stem and four stages of residual blocks, each stage twice as wide as the one before.

    Inside the first stage's blocks are `groups` groups of `group_width` channels.
    """

    def __init__(
        self, depth: int, groups: int, group_width: int, num_classes: int, *, in_channels: int = 3
    ) -> None:
        super().__init__(in_channels, num_classes)
        block, first_width, depths = _LAYOUTS[depth]
        channels = 64
        self.conv1 = conv_without_bias(in_channels, channels, 7, 2)
        self.bn1 = nn.BatchNorm2d(channels)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        stages = []
        for stage, blocks in enumerate(depths):
            inner, outputs = groups * group_width * 2**stage, first_width * 2**stage
            first = block(channels, inner, outputs, 2 if stage else 1, groups)
            others = [block(outputs, inner, outputs, 1, groups) for _ in range(blocks - 1)]
            stages.append(nn.Sequential(first, *others))
            channels = outputs
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.fc = nn.Linear(channels, num_classes)
        he_init(self, "fan_out")

    def forward(self, input_: Tensor) -> Tensor:
        maps = self.maxpool(conv_norm(self.conv1, self.bn1, self._images(input_)))
        for stage in self.layer1, self.layer2, self.layer3, self.layer4:
            maps = stage(maps)
        return self.fc(self._pooled(maps))


@register_model
def resnet_18(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-18. `lucid.weights.ResNet_18_Weights` has weights for it."""
    return ResNet(18, 1, 64, num_classes, **kwargs)


@register_model
def resnet_34(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-34."""
    return ResNet(34, 1, 64, num_classes, **kwargs)


@register_model
def resnet_50(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-50. `lucid.weights.ResNet_50_Weights` has weights for it."""
    return ResNet(50, 1, 64, num_classes, **kwargs)


@register_model
def resnet_101(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-101."""
    return ResNet(101, 1, 64, num_classes, **kwargs)


@register_model
def resnet_152(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-152."""
    return ResNet(152, 1, 64, num_classes, **kwargs)


@register_model
def wide_resnet_50(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-50 with bottlenecks twice as wide."""
    return ResNet(50, 1, 128, num_classes, **kwargs)


@register_model
def wide_resnet_101(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-101 with bottlenecks twice as wide."""
    return ResNet(101, 1, 128, num_classes, **kwargs)


@register_model
def resnext_50_32x4d(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNeXt-50, whose first bottlenecks have 32 groups of 4 channels."""
    return ResNet(50, 32, 4, num_classes, **kwargs)


@register_model
def resnext_101_32x8d(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNeXt-101, whose first bottlenecks have 32 groups of 8 channels."""
    return ResNet(101, 32, 8, num_classes, **kwargs)


@register_model
def resnext_101_64x4d(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNeXt-101, whose first bottlenecks have 64 groups of 4 channels."""
    return ResNet(101, 64, 4, num_classes, **kwargs)
