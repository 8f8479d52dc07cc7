"""SKNet (Li et al., 2019), as lucid-dl builds it: dense kernels, and one weight for each branch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import conv_without_bias
from lucid.models._registry import register_model
from lucid.models._resnet import LAYERS, Block, ResidualBlock, ResNet, inner_width, with_block_args
from lucid.nn._fusion import conv_norm

__all__ = ["SKNet", "sk_resnet_18", "sk_resnet_34", "sk_resnet_50", "sk_resnext_50_32x4d"]


class SelectiveBlock(ResidualBlock):
    """An `nn.SelectiveKernel` between two 1 × 1 convolutions, beside a shortcut."""

    expansion = 1

    def __init__(
        self,
        inputs: int,
        channels: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        kernel_sizes: Sequence[int] = (3, 5),
        base_width: int = 64,
        cardinality: int = 1,
    ) -> None:
        super().__init__()
        inner, outputs = inner_width(channels, base_width, cardinality), channels * self.expansion
        self.conv1 = conv_without_bias(inputs, inner)
        self.bn1 = nn.BatchNorm2d(inner)
        self.sk_module = nn.SelectiveKernel(inner, inner, kernel_sizes, stride, groups=cardinality)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3 = conv_without_bias(inner, outputs)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = downsample

    def forward(self, input_: Tensor) -> Tensor:
        out = conv_norm(self.sk_module, self.bn2, conv_norm(self.conv1, self.bn1, input_))
        return self._joined(self.conv3, self.bn3, out, input_)


class SelectiveBottleneck(SelectiveBlock):
    """A `SelectiveBlock` that widens fourfold."""

    expansion = 4


class SKNet(ResNet):
    """A `ResNet` whose blocks mix convolutions of `kernel_sizes`, by weights chosen for each image.

    `block` is "basic", "bottleneck" or a class.
    """

    _blocks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {
        "basic": SelectiveBlock,
        "bottleneck": SelectiveBottleneck,
    }

    def __init__(
        self,
        block: Block,
        layers: Sequence[int],
        num_classes: int = 1000,
        kernel_sizes: Sequence[int] = [3, 5],
        base_width: int = 64,
        cardinality: int = 1,
        **resnet_args: Any,
    ) -> None:
        options = with_block_args(
            resnet_args, kernel_sizes=kernel_sizes, base_width=base_width, cardinality=cardinality
        )
        super().__init__(block, layers, num_classes, **options)


@register_model
def sk_resnet_18(num_classes: int = 1000, **kwargs: Any) -> SKNet:
    """SK-ResNet-18."""
    return SKNet("basic", LAYERS[18], num_classes, **kwargs)


@register_model
def sk_resnet_34(num_classes: int = 1000, **kwargs: Any) -> SKNet:
    """SK-ResNet-34."""
    return SKNet("basic", LAYERS[34], num_classes, **kwargs)


@register_model
def sk_resnet_50(num_classes: int = 1000, **kwargs: Any) -> SKNet:
    """SK-ResNet-50."""
    return SKNet("bottleneck", LAYERS[50], num_classes, **kwargs)


@register_model
def sk_resnext_50_32x4d(num_classes: int = 1000, **kwargs: Any) -> SKNet:
    """SK-ResNeXt-50, whose first blocks have 32 groups of 4 channels."""
    return SKNet(
        "bottleneck", LAYERS[50], num_classes, **{"cardinality": 32, "base_width": 4, **kwargs}
    )
