"""DenseNet-BC (Huang et al., 2017)."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ImageClassifier,
    check_count,
    check_counts,
    conv_without_bias,
    he_init,
)
from lucid.models._legacy import Renames, State, own_tensors, renamed
from lucid.models._registry import register_model
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm

__all__ = ["DenseNet", "densenet_121", "densenet_169", "densenet_201", "densenet_264"]

_LEGACY_KEYS: Renames = {
    r"conv0\.conv": "features.conv0",
    r"conv0\.bn": "features.norm0",
    r"blocks\.(\d+)\.layers\.(\d+)\.(bn|conv)": lambda match: (
        f"features.denseblock{int(match[1]) + 1}.denselayer{int(match[2]) + 1}."
        + match[3].replace("bn", "norm")
    ),
    r"transitions\.(\d+)\.(bn|conv)": lambda match: (
        f"features.transition{int(match[1]) + 1}." + match[2].replace("bn", "norm")
    ),
    r"bn_final": "features.norm5",
    r"fc\.": "classifier.",
}


class DenseLayer(nn.Module):
    """Appends channels that it computes from all those before."""

    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.norm1 = nn.BatchNorm2d(inputs)
        self.conv1 = conv_without_bias(inputs, 4 * growth)
        self.norm2 = nn.BatchNorm2d(4 * growth)
        self.conv2 = conv_without_bias(4 * growth, growth, 3)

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
    """A stem and dense blocks of `block_config` layers, with transitions between them.

    The stem gives `num_init_features` channels, and each layer adds `growth_rate` more.
    """

    _smallest_side = 29

    def __init__(
        self,
        block_config: Sequence[int],
        growth_rate: int = 32,
        num_init_features: int = 64,
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
    ) -> None:
        super().__init__(in_channels, num_classes)
        depths = check_counts("block_config", block_config)
        growth = check_count("growth_rate", growth_rate)
        self._smallest_side = 2 ** (len(depths) + 1) - 3
        self.features, channels = (
            nn.Sequential(),
            check_count("num_init_features", num_init_features),
        )
        add = self.features.add_module
        add("conv0", conv_without_bias(in_channels, channels, 7, 2))
        add("norm0", nn.BatchNorm2d(channels))
        add("relu0", nn.ReLU())
        add("pool0", nn.MaxPool2d(3, 2, 1))
        for stage, depth in enumerate(depths, 1):
            add(f"denseblock{stage}", block := nn.Sequential())
            for layer in range(1, depth + 1):
                block.add_module(f"denselayer{layer}", DenseLayer(channels, growth))
                channels += growth
            if stage < len(depths):
                add(f"transition{stage}", Transition(channels))
                channels //= 2
        add("norm5", nn.BatchNorm2d(channels))
        add("relu5", nn.ReLU())
        self.classifier = nn.Linear(channels, num_classes)
        he_init(self)

    def _translate_state(self, state: State) -> State:
        return renamed(state, _LEGACY_KEYS, keep=own_tensors(self))


@register_model
def densenet_121(num_classes: int = 1000, **kwargs: Any) -> DenseNet:
    """DenseNet-121."""
    return DenseNet((6, 12, 24, 16), num_classes=num_classes, **kwargs)


@register_model
def densenet_169(num_classes: int = 1000, **kwargs: Any) -> DenseNet:
    """DenseNet-169."""
    return DenseNet((6, 12, 32, 32), num_classes=num_classes, **kwargs)


@register_model
def densenet_201(num_classes: int = 1000, **kwargs: Any) -> DenseNet:
    """DenseNet-201."""
    return DenseNet((6, 12, 48, 32), num_classes=num_classes, **kwargs)


@register_model
def densenet_264(num_classes: int = 1000, **kwargs: Any) -> DenseNet:
    """DenseNet-264."""
    return DenseNet((6, 12, 64, 48), num_classes=num_classes, **kwargs)
