"""The layers of the Darknet networks."""

import functools
import math
from collections.abc import Callable, Sequence

from lucid import nn
from lucid._base.checks import check_int
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._blocks import ConvNorm
from lucid.models._detection.regions import check_pyramid
from lucid.nn import functional as F

__all__ = [
    "STAGES",
    "Residual",
    "SameSizePool",
    "alternating",
    "check_channels",
    "check_maps",
    "enlarged_beside",
    "leaky",
    "output_conv",
    "tiny_layers",
    "unit",
]

# Of Darknet-53: each stage's channels and residual blocks.
STAGES = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))
# Nearly all anchors are background, so training starts from this chance of an object.
_PRIOR = 0.01

leaky = functools.partial(nn.LeakyReLU, 0.1)


def unit(
    inputs: int,
    outputs: int,
    kernel_size: int = 1,
    stride: int = 1,
    activation: Callable[[], nn.Module] = leaky,
) -> nn.Sequential:
    """A convolution, a batch norm and an activation."""
    return ConvNorm(inputs, outputs, kernel_size, stride, activation=activation)


def alternating(inputs: int, narrow: int, count: int) -> list[nn.Module]:
    """The layers of `count` units: 1 × 1 to `narrow` channels, and 3 × 3 to twice that, in turn."""
    layers: list[nn.Module] = []
    for index in range(count):
        outputs, kernel_size = (2 * narrow, 3) if index % 2 else (narrow, 1)
        layers += unit(inputs, outputs, kernel_size)
        inputs = outputs
    return layers


def output_conv(inputs: int, anchors: int, values: int) -> nn.Conv2d:
    """Gives `values` for each of a cell's anchors: a box, the logit of an object, and the rest."""
    conv = nn.Conv2d(inputs, anchors * values, 1)
    assert conv.bias is not None
    nn.init.normal(conv.weight, 0.0, 0.01)
    nn.init.constant(conv.bias, 0.0)
    conv.bias.data[4::values] = math.log(_PRIOR / (1 - _PRIOR))
    return conv


class Residual(nn.Module):
    """A 1 × 1 and a 3 × 3 unit beside a shortcut."""

    def __init__(self, channels: int, inner: int, activation: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.block = nn.Sequential(
            *unit(channels, inner, 1, 1, activation), *unit(inner, channels, 3, 1, activation)
        )

    def forward(self, input_: Tensor) -> Tensor:
        return input_ + self.block(input_)


class SameSizePool(nn.Module):
    """The maximum of each pixel and its neighbours to the right and below."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.max_pool2d(input_, 2, 1, 1)[:, :, 1:, 1:]


def tiny_layers() -> list[nn.Module]:
    """The tiny networks' six units, of 16 to 512 channels, each followed by a pooling."""
    layers: list[nn.Module] = []
    for inputs, outputs in (3, 16), (16, 32), (32, 64), (64, 128), (128, 256):
        layers += [*unit(inputs, outputs, 3), nn.MaxPool2d(2, 2)]
    return [*layers, *unit(256, 512, 3), SameSizePool()]


def enlarged_beside(coarse: Tensor, fine: Tensor) -> Tensor:
    """The channels of `coarse`, enlarged, and then those of `fine`."""
    return concatenate([F.interpolate(coarse, fine.shape[2:], "nearest"), fine], 1)


def check_channels(name: str, value: Sequence[int], *counts: int) -> tuple[int, ...]:
    """Return the channels of a backbone's maps, if there are as many as one of `counts`."""
    if not isinstance(value, Sequence) or len(value) not in counts:
        raise ValueError(
            f"{name} must list the channels of {' or '.join(map(str, counts))} maps, finest first, "
            f"got {value!r}"
        )
    return tuple(check_int(name, each, 1) for each in value)


def check_maps(model: nn.Module, name: str, maps: object, channels: Sequence[int]) -> list[Tensor]:
    """Return what the backbone `name` gave, if it is a map for each of the `channels`."""
    checked = check_pyramid(model, f"{name}'s result", maps, len(channels))
    if (came := [each.shape[1] for each in checked]) != list(channels):
        raise ValueError(
            f"{type(model).__name__}: {name} must give maps of {list(channels)} channels, "
            f"got {came}"
        )
    return checked
