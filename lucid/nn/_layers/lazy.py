"""Layers that take their input size from their first call, or from a state that they load.

Until then that size is 0, and so the weights are empty. They stay the same objects, so an optimizer
may be made earlier. Afterwards the layer is of the plain class.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np

from lucid._base.checks import check_int
from lucid._base.devices import placed
from lucid._tensor import Tensor, check_tensor
from lucid.nn._layers import conv, image_norm
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn._parameter import mark_unsized
from lucid.nn.functional._image_checks import Sizes
from lucid.nn.functional._windows import Padding

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyLinear",
]


class _Lazy(Module):
    """Comes before the plain class among the bases, which is built with a stand-in size."""

    # The attribute that holds the size, and the axis along which each tensor grows with it.
    _size_name: ClassVar[str]
    _growing: ClassVar[Mapping[str, int]]
    _is_sized = False

    def _size_in(self, shape: tuple[int, ...]) -> int | None:
        """The size that an input asks for, or None if the layer cannot take it."""
        raise NotImplementedError

    def _size_per_entry(self) -> int:
        return 1

    def _resize(self, size: int) -> None:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None:
                mark_unsized(tensor, not size)
                shape = list(tensor.shape)
                if name in self._growing:
                    shape[self._growing[name]] = size // self._size_per_entry()
                    tensor.data = placed(np.zeros(shape, tensor.data.dtype), tensor.device)
                elif not size:
                    tensor.data[...] = 0
        setattr(self, self._size_name, size)

    def _settle(self, size: int, undo: ExitStack) -> None:
        kind = type(self)

        def unsettle() -> None:
            self.__class__, self._is_sized = kind, False
            self._resize(0)

        undo.callback(unsettle)
        self._resize(size)
        self._is_sized = True
        self.reset_parameters()
        if kind.__module__ == __name__:  # A user's subclass keeps its methods.
            self.__class__ = kind.__bases__[-1]

    def _prepare_for_state(self, state: Mapping[str, Any], undo: ExitStack) -> None:
        for name, axis in self._growing.items():
            own = getattr(self, name)
            if not self._is_sized and own is not None and name in state:
                shape = getattr(state[name], "shape", None) or np.shape(state[name])
                if len(shape) == own.ndim and shape[axis]:
                    self._settle(shape[axis] * self._size_per_entry(), undo)
                    return

    def reset_parameters(self) -> None:
        if self._is_sized:
            super().reset_parameters()

    def forward(self, input_: Tensor) -> Tensor:
        plain_forward = super().forward
        if self._is_sized:
            return plain_forward(input_)
        shape = check_tensor("input_", input_).shape
        if not (size := self._size_in(shape)):
            raise ValueError(
                f"{type(self).__name__}: input_ must give {self._size_name} a size that suits "
                f"{self!r}, got shape {shape}"
            )
        with ExitStack() as undo:
            self._settle(size, undo)
            out = plain_forward(input_)
            undo.pop_all()
        return out


def check_sized(name: str, module: Module) -> None:
    """Refuse a model in which a lazy layer has no size yet."""
    for path, layer in module.named_modules(name):
        if isinstance(layer, _Lazy) and not layer._is_sized:
            raise ValueError(f"{path} must be called or loaded first, got a {type(layer).__name__}")


class LazyLinear(_Lazy, Linear):
    """A `Linear` that takes `in_features` from its first input or from a loaded state."""

    _size_name = "in_features"
    _growing: ClassVar[Mapping[str, int]] = {"weight": 1}

    def __init__(self, out_features: int, bias: bool = True) -> None:
        super().__init__(0, out_features, bias)
        self._resize(0)

    def _size_in(self, shape: tuple[int, ...]) -> int | None:
        return shape[-1] if shape else None


class _LazyFilters(_Lazy, conv._Filters):
    _size_name = "in_channels"

    def _size_in(self, shape: tuple[int, ...]) -> int | None:
        if len(shape) - self._dims not in (1, 2) or shape[-self._dims - 1] % self.groups:
            return None
        return shape[-self._dims - 1]


class _LazyConv(_LazyFilters, conv._Conv):
    _growing: ClassVar[Mapping[str, int]] = {"weight": 1}

    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        padding_mode: str = "zeros",
    ) -> None:
        groups = check_int("groups", groups, 1)
        settings = kernel_size, stride, padding, dilation, groups, bias
        super().__init__(groups, out_channels, *settings, padding_mode=padding_mode)
        self._resize(0)

    def _size_per_entry(self) -> int:
        return self.groups


class _LazyConvTranspose(_LazyFilters, conv._ConvTranspose):
    _growing: ClassVar[Mapping[str, int]] = {"weight": 0}

    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        groups = check_int("groups", groups, 1)
        settings = kernel_size, stride, padding, output_padding, dilation, groups, bias
        super().__init__(groups, out_channels, *settings)
        self._resize(0)


class _LazyBatchNorm(_Lazy, image_norm._BatchNorm):
    _size_name = "num_features"
    _growing: ClassVar[Mapping[str, int]] = dict.fromkeys(
        ("weight", "bias", "running_mean", "running_var"), 0
    )

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__(1, eps, momentum, affine, track_running_stats)
        self._resize(0)

    def _size_in(self, shape: tuple[int, ...]) -> int | None:
        return shape[1] if len(shape) > 1 else None


class LazyConv1d(_LazyConv, conv.Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input or from a loaded state."""


class LazyConv2d(_LazyConv, conv.Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input or from a loaded state."""


class LazyConv3d(_LazyConv, conv.Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input or from a loaded state."""


class LazyConvTranspose1d(_LazyConvTranspose, conv.ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input or from a loaded state."""


class LazyConvTranspose2d(_LazyConvTranspose, conv.ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input or from a loaded state."""


class LazyConvTranspose3d(_LazyConvTranspose, conv.ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input or from a loaded state."""


class LazyBatchNorm1d(_LazyBatchNorm, image_norm.BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input or from a loaded state."""


class LazyBatchNorm2d(_LazyBatchNorm, image_norm.BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input or from a loaded state."""


class LazyBatchNorm3d(_LazyBatchNorm, image_norm.BatchNorm3d):
    """A `BatchNorm3d` that takes `num_features` from its first input or from a loaded state."""
