"""Padding."""

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.functional._linear import Sizes
from lucid.torch.nn.modules._layer import Layer
from lucid.torch.nn.modules.utils import _ntuple

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Layer):
    _repr_fields = ("=padding",)

    _spatial_axes: int
    _padding_mode: str

    def __init__(self, padding: Sizes) -> None:
        self._start_with(padding=_ntuple(2 * self._spatial_axes)(padding))

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._padding_mode)


class _ConstantPadNd(Layer):
    _repr_fields: tuple[str, ...] = ("padding", "value")

    _spatial_axes: int

    def __init__(self, padding: Sizes, value: float) -> None:
        self._start_with(padding=_ntuple(2 * self._spatial_axes)(padding), value=value)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)


class ConstantPad1d(_ConstantPadNd):
    """Pads the last axis with `value`."""

    _spatial_axes = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two axes with `value`."""

    _spatial_axes = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three axes with `value`."""

    _spatial_axes = 3


class _ZeroPadNd(_ConstantPadNd):
    _repr_fields = ("=padding",)

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads the last axis with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads the last two axes with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads the last three axes with zeros."""


class _ReflectionPadNd(_PadNd):
    _padding_mode = "reflect"


class ReflectionPad1d(_ReflectionPadNd):
    """Pads the last axis with mirror images."""

    _spatial_axes = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Pads the last two axes with mirror images."""

    _spatial_axes = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Pads the last three axes with mirror images."""

    _spatial_axes = 3


class _ReplicationPadNd(_PadNd):
    _padding_mode = "replicate"


class ReplicationPad1d(_ReplicationPadNd):
    """Pads the last axis with copies of the edges."""

    _spatial_axes = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Pads the last two axes with copies of the edges."""

    _spatial_axes = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Pads the last three axes with copies of the edges."""

    _spatial_axes = 3


class _CircularPadNd(_PadNd):
    _padding_mode = "circular"


class CircularPad1d(_CircularPadNd):
    """Pads the last axis with values from the opposite end."""

    _spatial_axes = 1


class CircularPad2d(_CircularPadNd):
    """Pads the last two axes with values from the opposite end."""

    _spatial_axes = 2


class CircularPad3d(_CircularPadNd):
    """Pads the last three axes with values from the opposite end."""

    _spatial_axes = 3
