"""SENet (Hu et al., 2018): ResNet and ResNeXt with a gate on each channel of each block."""

from collections.abc import Mapping, Sequence
from typing import Any

from lucid.models._blocks import check_count
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.models._resnet import LAYERS, BasicBlock, Block, ResNet, with_block_args

__all__ = [
    "SENet",
    "se_resnet_18",
    "se_resnet_34",
    "se_resnet_50",
    "se_resnet_101",
    "se_resnet_152",
    "se_resnext_50_32x4d",
    "se_resnext_101_32x4d",
    "se_resnext_101_32x8d",
    "se_resnext_101_64x4d",
]


class SENet(ResNet):
    """A `ResNet` whose blocks end in an `nn.SEModule`, `reduction` times narrower inside.

    A class given as `block` also gets `se=True` and `se_args={"reduction": reduction}`.
    """

    def __init__(
        self,
        block: Block,
        layers: Sequence[int],
        num_classes: int = 1000,
        reduction: int = 16,
        block_args: Mapping[str, Any] = {},
        **resnet_args: Any,
    ) -> None:
        gate = {"se": True, "se_args": {"reduction": check_count("reduction", reduction)}}
        super().__init__(
            block, layers, num_classes, block_args={**gate, **block_args}, **resnet_args
        )

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"layer\d\.\d+\.se_module\.") and isinstance(self.layer1[0], BasicBlock):
            refuse(self, "its se_resnet_18 and se_resnet_34 lack most of their shortcuts")
        return super()._translate_state(state)


def _se_resnext(
    depth: int, groups: int, width: int, classes: int, options: dict[str, Any]
) -> SENet:
    options = with_block_args(options, cardinality=groups, base_width=width)
    return SENet("bottleneck", LAYERS[depth], classes, **options)


@register_model
def se_resnet_18(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNet-18."""
    return SENet("basic", LAYERS[18], num_classes, **kwargs)


@register_model
def se_resnet_34(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNet-34."""
    return SENet("basic", LAYERS[34], num_classes, **kwargs)


@register_model
def se_resnet_50(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNet-50."""
    return SENet("bottleneck", LAYERS[50], num_classes, **kwargs)


@register_model
def se_resnet_101(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNet-101."""
    return SENet("bottleneck", LAYERS[101], num_classes, **kwargs)


@register_model
def se_resnet_152(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNet-152."""
    return SENet("bottleneck", LAYERS[152], num_classes, **kwargs)


@register_model
def se_resnext_50_32x4d(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNeXt-50, whose first bottlenecks have 32 groups of 4 channels."""
    return _se_resnext(50, 32, 4, num_classes, kwargs)


@register_model
def se_resnext_101_32x4d(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNeXt-101, whose first bottlenecks have 32 groups of 4 channels."""
    return _se_resnext(101, 32, 4, num_classes, kwargs)


@register_model
def se_resnext_101_32x8d(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNeXt-101, whose first bottlenecks have 32 groups of 8 channels."""
    return _se_resnext(101, 32, 8, num_classes, kwargs)


@register_model
def se_resnext_101_64x4d(num_classes: int = 1000, **kwargs: Any) -> SENet:
    """SE-ResNeXt-101, whose first bottlenecks have 64 groups of 4 channels."""
    return _se_resnext(101, 64, 4, num_classes, kwargs)
