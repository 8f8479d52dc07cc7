"""ResNet (He et al., 2016), Wide ResNet (Zagoruyko and Komodakis, 2016) and ResNeXt (Xie et al.,
2017). A bottleneck strides in its 3 × 3 convolution, as the published weights expect.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from lucid import nn
from lucid._base.checks import check_choice, check_flag
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ConvNorm,
    ImageClassifier,
    check_count,
    check_counts,
    conv_without_bias,
    he_init,
    stage_strides,
)
from lucid.models._legacy import Renames, State, has_key, own_tensors, renamed
from lucid.models._registry import register_model
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm, run_in_turn

__all__ = [
    "LAYERS",
    "BasicBlock",
    "Block",
    "ResNeXt",
    "ResNet",
    "ResidualBlock",
    "inner_width",
    "resnet_18",
    "resnet_34",
    "resnet_50",
    "resnet_101",
    "resnet_152",
    "resnet_200",
    "resnet_269",
    "resnet_1001",
    "resnext_50_32x4d",
    "resnext_101_32x4d",
    "resnext_101_32x8d",
    "resnext_101_32x16d",
    "resnext_101_32x32d",
    "resnext_101_64x4d",
    "wide_resnet_50",
    "wide_resnet_101",
    "with_block_args",
]

# A class with an attribute `expansion`, or the name of one of the family's own.
Block = str | Callable[..., nn.Module]

# The blocks in each stage, by the depth in the model's name.
LAYERS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
    269: (3, 30, 48, 8),
    1001: (3, 94, 94, 3),
}

_LEGACY_BLOCK_KEYS: Renames = {
    r"(layer\d\.\d+\.conv\d)\.(?:conv|0)\.(?=weight)": r"\1.",
    r"(layer\d\.\d+\.)conv(\d)\.(?:bn|1)\.": r"\1bn\2.",
}


def inner_width(channels: int, base_width: int, cardinality: int) -> int:
    """The channels inside a bottleneck: `cardinality` groups, each of `base_width` at first."""
    group = channels * check_count("base_width", base_width) // 64
    return max(1, group) * check_count("cardinality", cardinality)


class ResidualBlock(nn.Module):
    """A block whose last convolution and norm, perhaps gated, are added to its shortcut."""

    downsample: nn.Module | None
    se: nn.Module | None = None

    def _joined(self, conv: nn.Module, norm: nn.Module, out: Tensor, input_: Tensor) -> Tensor:
        shortcut = input_ if self.downsample is None else self.downsample(input_)
        if self.se is None:
            return conv_norm(conv, norm, out, shortcut)
        return F.relu(self.se(conv_norm(conv, norm, out, relu=False)) + shortcut)


class BasicBlock(ResidualBlock):
    """Two 3 × 3 convolutions beside a shortcut."""

    expansion = 1

    def __init__(
        self,
        inputs: int,
        channels: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        se: bool = False,
        se_args: Mapping[str, int] = {},
    ) -> None:
        super().__init__()
        self.conv1 = conv_without_bias(inputs, channels, 3, stride)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = conv_without_bias(channels, channels, 3)
        self.bn2 = nn.BatchNorm2d(channels)
        if se:
            # The published gates have at least 8 hidden units.
            reduction = min(se_args.get("reduction", 16), max(1, channels // 8))
            self.se = nn.SEModule(channels, reduction)
        self.downsample = downsample

    def forward(self, input_: Tensor) -> Tensor:
        return self._joined(self.conv2, self.bn2, conv_norm(self.conv1, self.bn1, input_), input_)


class Bottleneck(ResidualBlock):
    """A 3 × 3 convolution between two of 1 × 1, beside a shortcut."""

    expansion = 4

    def __init__(
        self,
        inputs: int,
        channels: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        cardinality: int = 1,
        base_width: int = 64,
        se: bool = False,
        se_args: Mapping[str, int] = {},
    ) -> None:
        super().__init__()
        inner, outputs = inner_width(channels, base_width, cardinality), channels * self.expansion
        self.conv1 = conv_without_bias(inputs, inner)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = conv_without_bias(inner, inner, 3, stride, cardinality)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3 = conv_without_bias(inner, outputs)
        self.bn3 = nn.BatchNorm2d(outputs)
        if se:
            self.se = nn.SEModule(outputs, **se_args)
        self.downsample = downsample

    def forward(self, input_: Tensor) -> Tensor:
        out = conv_norm(self.conv2, self.bn2, conv_norm(self.conv1, self.bn1, input_))
        return self._joined(self.conv3, self.bn3, out, input_)


class PreActivationBottleneck(nn.Module):
    """A bottleneck with its norms and ReLUs before the convolutions, and none after the sum."""

    expansion = 4

    def __init__(
        self, inputs: int, channels: int, stride: int = 1, downsample: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = conv_without_bias(inputs, channels)
        self.bn2 = nn.BatchNorm2d(channels)
        self.conv2 = conv_without_bias(channels, channels, 3, stride)
        self.bn3 = nn.BatchNorm2d(channels)
        self.conv3 = conv_without_bias(channels, channels * self.expansion)
        self.relu = nn.ReLU()
        self.downsample = downsample

    def forward(self, input_: Tensor) -> Tensor:
        active = run_in_turn((self.bn1, self.relu), input_)
        out = conv_norm(self.conv2, self.bn3, conv_norm(self.conv1, self.bn2, active))
        return self.conv3(out) + (input_ if self.downsample is None else self.downsample(active))


def _projection(inputs: int, outputs: int, stride: int, avg_down: bool) -> nn.Module | None:
    if (inputs, stride) == (outputs, 1):
        return None
    if avg_down:
        return nn.Sequential(nn.AvgPool2d(3, stride, 1), *ConvNorm(inputs, outputs))
    return ConvNorm(inputs, outputs, 1, stride)


class ResNet(ImageClassifier):
    """A stem and four stages, of `layers` residual blocks with `channels` channels inside.

    `block` is "basic", "bottleneck", "preact", or a class that is called as `block(in_channels,
    channels, stride, downsample, **block_args)` and gives `channels * block.expansion` channels.
    With `stem_type="deep"` the stem is three 3 × 3 convolutions, the first two of `stem_width`
    channels. With `avg_down` a 3 × 3 average takes the stride of each projection.
    """

    _blocks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {
        "basic": BasicBlock,
        "bottleneck": Bottleneck,
        "preact": PreActivationBottleneck,
    }

    conv1: nn.Module
    bn1: nn.Module | None

    def __init__(
        self,
        block: Block,
        layers: Sequence[int],
        num_classes: int = 1000,
        in_channels: int = 3,
        stem_width: int = 64,
        stem_type: str | None = None,
        avg_down: bool = False,
        channels: Sequence[int] = (64, 128, 256, 512),
        block_args: Mapping[str, Any] = {},
    ) -> None:
        super().__init__(in_channels, num_classes)
        if isinstance(block, str):
            block = self._blocks[check_choice("block", block, self._blocks)]
        if not (callable(block) and hasattr(block, "expansion")):
            raise TypeError(f"block must be a name or a class with an expansion, got {block!r}")
        sizes = zip(
            check_counts("layers", layers, 4), check_counts("channels", channels, 4), strict=True
        )
        avg_down, stem_width = (
            check_flag("avg_down", avg_down),
            check_count("stem_width", stem_width),
        )
        if check_choice("stem_type", stem_type, (None, "deep")):
            width = 2 * stem_width
            self.conv1 = nn.Sequential(
                *ConvNorm(in_channels, stem_width, 3, 2, activation=nn.ReLU),
                *ConvNorm(stem_width, stem_width, 3, activation=nn.ReLU),
                conv_without_bias(stem_width, width, 3),
            )
            self.bn1 = None
        else:
            width = 64
            self.conv1 = conv_without_bias(in_channels, width, 7, 2)
            self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        stages = []
        for stage, (depth, inner) in enumerate(sizes):
            outputs, blocks = inner * block.expansion, nn.Sequential()  # type: ignore[attr-defined]
            for stride in stage_strides(2 if stage else 1, depth):
                downsample = _projection(width, outputs, stride, avg_down)
                blocks.append(block(width, inner, stride, downsample, **block_args))
                width = outputs
            stages.append(blocks)
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.fc = nn.Linear(width, num_classes)
        he_init(self, "fan_out")

    def forward(self, input_: Tensor) -> Tensor:
        maps = self._images(input_)
        maps = self.conv1(maps) if self.bn1 is None else conv_norm(self.conv1, self.bn1, maps)
        maps = self.maxpool(maps)
        for stage in self.layer1, self.layer2, self.layer3, self.layer4:
            maps = stage(maps)
        return self.fc(self._pooled(maps))

    def _translate_state(self, state: State) -> State:
        if not has_key(state, r"stem\."):
            return state
        own = own_tensors(self)
        stem = (
            {r"stem\.": "conv1."} if self.bn1 is None else {r"stem\.0": "conv1", r"stem\.1": "bn1"}
        )
        return renamed(state, {**stem, **_LEGACY_BLOCK_KEYS}, keep=own)


class ResNeXt(ResNet):
    """A `ResNet` whose bottlenecks have `cardinality` groups, of `base_width` channels at first."""

    def __init__(
        self,
        block: Block,
        layers: Sequence[int],
        cardinality: int,
        base_width: int,
        num_classes: int = 1000,
        **resnet_args: Any,
    ) -> None:
        options = with_block_args(resnet_args, cardinality=cardinality, base_width=base_width)
        super().__init__(block, layers, num_classes, **options)


def with_block_args(options: Mapping[str, Any], **block_args: Any) -> dict[str, Any]:
    """A model's options, with more arguments for its blocks."""
    return {**options, "block_args": {**block_args, **options.get("block_args", {})}}


@register_model
def resnet_18(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-18."""
    return ResNet("basic", LAYERS[18], num_classes, **kwargs)


@register_model
def resnet_34(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-34."""
    return ResNet("basic", LAYERS[34], num_classes, **kwargs)


@register_model
def resnet_50(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-50."""
    return ResNet("bottleneck", LAYERS[50], num_classes, **kwargs)


@register_model
def resnet_101(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-101."""
    return ResNet("bottleneck", LAYERS[101], num_classes, **kwargs)


@register_model
def resnet_152(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-152."""
    return ResNet("bottleneck", LAYERS[152], num_classes, **kwargs)


@register_model
def resnet_200(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-200, of pre-activation blocks."""
    return ResNet("preact", LAYERS[200], num_classes, **kwargs)


@register_model
def resnet_269(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-269, of pre-activation blocks."""
    return ResNet("preact", LAYERS[269], num_classes, **kwargs)


@register_model
def resnet_1001(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """lucid-dl's network of that name: 194 pre-activation blocks, or 584 layers, for ImageNet."""
    return ResNet("preact", LAYERS[1001], num_classes, **kwargs)


@register_model
def wide_resnet_50(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-50 with bottlenecks twice as wide."""
    return ResNet("bottleneck", LAYERS[50], num_classes, **with_block_args(kwargs, base_width=128))


@register_model
def wide_resnet_101(num_classes: int = 1000, **kwargs: Any) -> ResNet:
    """ResNet-101 with bottlenecks twice as wide."""
    return ResNet("bottleneck", LAYERS[101], num_classes, **with_block_args(kwargs, base_width=128))


@register_model
def resnext_50_32x4d(num_classes: int = 1000, **kwargs: Any) -> ResNeXt:
    """ResNeXt-50, whose first bottlenecks have 32 groups of 4 channels."""
    return ResNeXt("bottleneck", LAYERS[50], 32, 4, num_classes, **kwargs)


@register_model
def resnext_101_32x4d(num_classes: int = 1000, **kwargs: Any) -> ResNeXt:
    """ResNeXt-101, whose first bottlenecks have 32 groups of 4 channels."""
    return ResNeXt("bottleneck", LAYERS[101], 32, 4, num_classes, **kwargs)


@register_model
def resnext_101_32x8d(num_classes: int = 1000, **kwargs: Any) -> ResNeXt:
    """ResNeXt-101, whose first bottlenecks have 32 groups of 8 channels."""
    return ResNeXt("bottleneck", LAYERS[101], 32, 8, num_classes, **kwargs)


@register_model
def resnext_101_32x16d(num_classes: int = 1000, **kwargs: Any) -> ResNeXt:
    """ResNeXt-101, whose first bottlenecks have 32 groups of 16 channels."""
    return ResNeXt("bottleneck", LAYERS[101], 32, 16, num_classes, **kwargs)


@register_model
def resnext_101_32x32d(num_classes: int = 1000, **kwargs: Any) -> ResNeXt:
    """ResNeXt-101, whose first bottlenecks have 32 groups of 32 channels."""
    return ResNeXt("bottleneck", LAYERS[101], 32, 32, num_classes, **kwargs)


@register_model
def resnext_101_64x4d(num_classes: int = 1000, **kwargs: Any) -> ResNeXt:
    """ResNeXt-101, whose first bottlenecks have 64 groups of 4 channels."""
    return ResNeXt("bottleneck", LAYERS[101], 64, 4, num_classes, **kwargs)
