"""ResNeSt (Zhang et al., 2020), as lucid-dl builds it: see the manual for the differences."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, ClassVar

from lucid import nn
from lucid._base.checks import check_flag
from lucid._tensor import Tensor
from lucid.models._blocks import check_count, conv_without_bias
from lucid.models._registry import register_model
from lucid.models._resnet import LAYERS, Block, ResidualBlock, ResNet, inner_width, with_block_args
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm

__all__ = [
    "ResNeSt",
    "resnest_14",
    "resnest_26",
    "resnest_50",
    "resnest_50_1s4x24d",
    "resnest_50_4s2x40d",
    "resnest_101",
    "resnest_200",
    "resnest_269",
]


class SplitAttention(nn.Module):
    """Makes `radix` versions of each channel, and mixes them by weights chosen for each image."""

    def __init__(self, channels: int, stride: int, groups: int, radix: int) -> None:
        super().__init__()
        self.radix = check_count("radix", radix)
        wide = channels * radix
        hidden = max(32, wide // 4)
        self.conv = conv_without_bias(channels, wide, 3, stride, groups * radix)
        self.bn0 = nn.BatchNorm2d(wide)
        self.fc1 = nn.ConvBNReLU2d(channels, hidden, 1, groups=groups)
        self.fc2 = nn.Conv2d(hidden, wide, 1, groups=groups)

    def forward(self, input_: Tensor) -> Tensor:
        maps = conv_norm(self.conv, self.bn0, input_)
        channels = maps.shape[1] // self.radix
        means = F.adaptive_avg_pool2d(maps, 1).reshape(-1, self.radix, channels, 1, 1).sum(1)
        logits = self.fc2(self.fc1(means))
        if self.radix == 1:
            return maps * F.sigmoid(logits)
        shares = F.softmax(logits.reshape(-1, self.radix, channels), axis=1)
        return reduce(add, (maps * shares.reshape(-1, maps.shape[1], 1, 1)).chunk(self.radix, 1))


class SplitBottleneck(ResidualBlock):
    """A `SplitAttention` between two 1 × 1 convolutions, beside a shortcut."""

    expansion = 4

    def __init__(
        self,
        inputs: int,
        channels: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        base_width: int = 64,
        cardinality: int = 1,
        radix: int = 2,
        avd: bool = True,
    ) -> None:
        super().__init__()
        inner, outputs = inner_width(channels, base_width, cardinality), channels * self.expansion
        pools = check_flag("avd", avd) and stride > 1
        self.conv1 = conv_without_bias(inputs, inner)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = SplitAttention(inner, 1 if pools else stride, cardinality, radix)
        self.pool = nn.AvgPool2d(3, stride, 1) if pools else None
        self.conv3 = conv_without_bias(inner, outputs)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = downsample

    def forward(self, input_: Tensor) -> Tensor:
        out = self.conv2(conv_norm(self.conv1, self.bn1, input_))
        return self._joined(
            self.conv3, self.bn3, out if self.pool is None else self.pool(out), input_
        )


class ResNeSt(ResNet):
    """A `ResNet` with a deep stem, whose blocks have attention over `radix` splits.

    `block` is "bottleneck" or a class. With `avd` an average after the attention takes the stride.
    """

    _blocks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {"bottleneck": SplitBottleneck}

    def __init__(
        self,
        block: Block,
        layers: Sequence[int],
        num_classes: int = 1000,
        base_width: int = 64,
        stem_width: int = 32,
        cardinality: int = 1,
        radix: int = 2,
        avd: bool = True,
        **resnet_args: Any,
    ) -> None:
        options = with_block_args(
            {"stem_type": "deep", "stem_width": stem_width, **resnet_args},
            **{"base_width": base_width, "cardinality": cardinality, "radix": radix, "avd": avd},
        )
        super().__init__(block, layers, num_classes, **options)


def _resnest(
    layers: Sequence[int], classes: int, options: dict[str, Any], **defaults: int
) -> ResNeSt:
    return ResNeSt("bottleneck", layers, classes, **{**defaults, **options})


@register_model
def resnest_14(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-14."""
    return _resnest((1, 1, 1, 1), num_classes, kwargs)


@register_model
def resnest_26(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-26."""
    return _resnest((2, 2, 2, 2), num_classes, kwargs)


@register_model
def resnest_50(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-50."""
    return _resnest(LAYERS[50], num_classes, kwargs)


@register_model
def resnest_101(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-101."""
    return _resnest(LAYERS[101], num_classes, kwargs, stem_width=64)


@register_model
def resnest_200(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-200."""
    return _resnest(LAYERS[200], num_classes, kwargs, stem_width=64)


@register_model
def resnest_269(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-269."""
    return _resnest(LAYERS[269], num_classes, kwargs, stem_width=64)


@register_model
def resnest_50_4s2x40d(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-50 with radix 4, and 2 groups of 40 channels in the first blocks."""
    return _resnest(LAYERS[50], num_classes, kwargs, radix=4, cardinality=2, base_width=40)


@register_model
def resnest_50_1s4x24d(num_classes: int = 1000, **kwargs: Any) -> ResNeSt:
    """ResNeSt-50 with radix 1, and 4 groups of 24 channels in the first blocks."""
    return _resnest(LAYERS[50], num_classes, kwargs, radix=1, cardinality=4, base_width=24)
