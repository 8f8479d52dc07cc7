"""The tensors that a module owns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

import lucid
from lucid._base.axes import check_shape
from lucid._base.devices import placed
from lucid.torch._bridge import disabled_torch_function, wrap
from lucid.torch._meta import means_meta, on_meta
from lucid.torch._tensor import Tensor
from lucid.torch._types import check_device, entered_devices, to_numpy_dtype
from lucid.torch.nn.common_types import Device, DType

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


def new_tensor(shape: int | Sequence[int], device: Device = None, dtype: DType = None) -> Tensor:
    """A tensor for a layer's `reset_parameters` to fill."""
    is_meta = means_meta(device)
    try:
        sizes = check_shape(shape, "a layer's sizes")
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    place = None if is_meta else check_device(device or entered_devices.get()[-1])
    made = wrap(lucid.Tensor(placed(np.zeros(sizes, to_numpy_dtype(dtype)), place)))
    return on_meta(made) if is_meta else made


def new_parameter(shape: int | Sequence[int], device: Device, dtype: DType) -> Parameter:
    """Like `new_tensor`, to be trained."""
    return Parameter(new_tensor(shape, device, dtype))


class _Owned(Tensor):
    """A tensor whose ops give plain tensors."""

    __torch_function__ = staticmethod(disabled_torch_function)


class Parameter(_Owned):
    """A tensor that a module trains. It shares the memory of `data`, but not its graph."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        data = new_tensor(0) if data is None else data
        if not isinstance(data, Tensor):
            raise TypeError(f"data must be a tensor, got {type(data).__name__}")
        return Tensor._make_subclass(cls, data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(_Owned):
    """A tensor that becomes a buffer of the module that it is assigned to."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        data = new_tensor(0) if data is None else data
        buffer = Tensor._make_subclass(cls, data, data.requires_grad)
        buffer.persistent = persistent
        return buffer


class UninitializedTensorMixin:
    """A tensor of a lazy layer, whose shape is not known yet."""

    cls_to_become: type
    data: Tensor
    device: Any
    dtype: Any

    def materialize(self, shape: Sequence[int], device: Device = None, dtype: DType = None) -> None:
        """Become an ordinary tensor of this shape."""
        self.data = new_tensor(shape, device or self.device, dtype or self.dtype)
        self.__class__ = self.cls_to_become

    @property
    def shape(self) -> Any:
        """Raises, until the layer has seen an input or a state dict."""
        raise RuntimeError("a lazy layer's tensors have no shape until it is called or loaded")

    def numel(self) -> int:
        """Raises, as `shape` does."""
        raise ValueError("a lazy layer's tensors have no size until it is called or loaded")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape is not known yet."""

    cls_to_become = Parameter

    def __new__(
        cls, requires_grad: bool = True, device: Device = None, dtype: DType = None
    ) -> Self:
        return Tensor._make_subclass(cls, new_tensor(0, device, dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Buffer):
    """A buffer whose shape is not known yet."""

    cls_to_become = Buffer

    def __new__(
        cls,
        requires_grad: bool = False,
        device: Device = None,
        dtype: DType = None,
        persistent: bool = True,
    ) -> Self:
        return super().__new__(
            cls, new_tensor(0, device, dtype).requires_grad_(requires_grad), persistent=persistent
        )


def is_lazy(param: object) -> bool:
    """Whether a tensor still waits for its shape."""
    return isinstance(param, UninitializedTensorMixin)
