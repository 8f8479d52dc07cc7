"""DenseNet-BC (Huang et al., 2017)."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._blocks import ImageClassifier, conv_without_bias, he_init
from lucid.models._registry import register_model
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm

__all__ = ["densenet_121", "densenet_169", "densenet_201"]

_GROWTH = 32
_DEPTHS = {121: (6, 12, 24, 16), 169: (6, 12, 32, 32), 201: (6, 12, 48, 32)}


class DenseLayer(nn.Module):
    """Appends channels that it computes from all those before."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.norm1 = nn.BatchNorm2d(inputs)
        self.conv1 = conv_without_bias(inputs, 4 * _GROWTH)
        self.norm2 = nn.BatchNorm2d(4 * _GROWTH)
        self.conv2 = conv_without_bias(4 * _GROWTH, _GROWTH, 3)

    def forward(self, input_: Tensor) -> Tensor:
        narrow = conv_norm(self.conv1, self.norm2, F.relu(self.norm1(input_)))
        return concatenate([input_, self.conv2(narrow)], 1)


class Transition(nn.Module):
    """Halves the channels, the height and the width."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(inputs)
        self.conv = conv_without_bias(inputs, inputs // 2)

    def forward(self, input_: Tensor) -> Tensor:
        # Averaging commutes with a 1 × 1 convolution, and leaves it a quarter of the work.
        return self.conv(F.avg_pool2d(F.relu(self.norm(input_)), 2))


class DenseNet(ImageClassifier):
    """A stem and dense blocks of `depths` layers, with transitions between them."""

    _smallest_side = 29

    def __init__(
        self, depths: Sequence[int], num_classes: int = 1000, *, in_channels: int = 3
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.features, channels = nn.Sequential(), 2 * _GROWTH
        add = self.features.add_module
        add("conv0", conv_without_bias(in_channels, channels, 7, 2))
        add("norm0", nn.BatchNorm2d(channels))
        add("relu0", nn.ReLU())
        add("pool0", nn.MaxPool2d(3, 2, 1))
        for stage, depth in enumerate(depths, 1):
            add(f"denseblock{stage}", block := nn.Sequential())
            for layer in range(1, depth + 1):
                block.add_module(f"denselayer{layer}", DenseLayer(channels))
                channels += _GROWTH
            if stage < len(depths):
                add(f"transition{stage}", Transition(channels))
                channels //= 2
        add("norm5", nn.BatchNorm2d(channels))
        add("relu5", nn.ReLU())
        self.classifier = nn.Linear(channels, num_classes)
        he_init(self)


@register_model
def densenet_121(num_classes: int = 1000, **kwargs: Any) -> DenseNet:
    """DenseNet-121."""
    return DenseNet(_DEPTHS[121], num_classes, **kwargs)


@register_model
def densenet_169(num_classes: int = 1000, **kwargs: Any) -> DenseNet:
    """DenseNet-169."""
    return DenseNet(_DEPTHS[169], num_classes, **kwargs)


@register_model
def densenet_201(num_classes: int = 1000, **kwargs: Any) -> DenseNet:
    """DenseNet-201."""
    return DenseNet(_DEPTHS[201], num_classes, **kwargs)
