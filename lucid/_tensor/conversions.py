"""Tensor's casts, its copies, and its conversions to Python's objects."""

from __future__ import annotations

import builtins
from typing import Any, Self

import numpy as np

from lucid._base.arrays import Array, contiguous
from lucid._base.checks import check_int
from lucid._base.devices import DeviceArray, check_device, device_of, synchronize
from lucid._base.dtypes import DTypeLike, Numeric, numpy_dtype, public_dtype
from lucid._engine import apply
from lucid._ops import unary
from lucid._tensor.fields import TensorT
from lucid._tensor.moving import moved
from lucid._tensor.numpy_protocols import NumPyProtocols


class Conversions(NumPyProtocols[TensorT]):
    """Casts never change the tensor, and return it as it is if it has the dtype already."""

    __slots__ = ()

    @property
    def dtype(self) -> Numeric | type[builtins.bool]:
        """The type of the elements: `bool`, or a `Numeric` such as `lucid.Float32`."""
        return public_dtype(self.data.dtype)

    @property
    def device(self) -> str:
        """Where the values are: "cpu" or "gpu"."""
        return device_of(self.data)

    def is_cpu(self) -> builtins.bool:
        """Return whether the tensor is on the device "cpu"."""
        return not isinstance(self.data, DeviceArray)

    def is_gpu(self) -> builtins.bool:
        """Return whether the tensor is on the device "gpu"."""
        return isinstance(self.data, DeviceArray)

    def eval(self) -> Self:
        """Return the tensor, once the GPU has computed it. On the CPU it is computed already."""
        if self.is_gpu():
            synchronize()
        return self

    def astype(self, dtype: DTypeLike) -> TensorT:
        """Cast to `dtype`. Gradients flow between float types."""
        own = self.data.dtype
        wanted = numpy_dtype(dtype, own)
        if wanted == own:
            return self  # type: ignore[return-value]
        return apply(unary.astype, self, dtype=wanted)

    def to(self, device_or_dtype: DTypeLike) -> TensorT:
        """Cast to a dtype, or copy to the device "cpu" or "gpu". Gradients flow back.

        The tensor itself is returned if nothing would change.
        """
        if not (isinstance(device_or_dtype, str) and device_or_dtype in ("cpu", "gpu")):
            try:
                numpy_dtype(device_or_dtype)
            except TypeError:
                if not isinstance(device_or_dtype, str):
                    raise
            else:
                return self.astype(device_or_dtype)
        return moved(self, check_device(device_or_dtype))

    def bool(self) -> TensorT:
        """Cast to `bool`."""
        return self.astype(np.bool_)

    def char(self) -> TensorT:
        """Cast to `Int8`."""
        return self.astype(np.int8)

    def short(self) -> TensorT:
        """Cast to `Int16`."""
        return self.astype(np.int16)

    def int(self) -> TensorT:
        """Cast to `Int32`."""
        return self.astype(np.int32)

    def long(self) -> TensorT:
        """Cast to `Int64`."""
        return self.astype(np.int64)

    def half(self) -> TensorT:
        """Cast to `Float16`."""
        return self.astype(np.float16)

    def float(self) -> TensorT:
        """Cast to `Float32`."""
        return self.astype(np.float32)

    def double(self) -> TensorT:
        """Cast to `Float64`."""
        return self.astype(np.float64)

    def clone(self) -> TensorT:
        """Return a copy that gradients flow through."""
        return apply(unary.clone, self)

    def detach(self) -> TensorT:
        """Return a copy that is cut off from the graph."""
        return apply(unary.detach, self)

    def numpy(self) -> Array:
        """Return a C-ordered copy of the values. On the CPU, `np.asarray` makes no copy."""
        values = contiguous(self._inspected())
        return np.array(values) if values is self.data else values

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        return self._inspected().tolist()

    def item(self) -> Any:
        """Return the only element as a Python number."""
        if self.data.size != 1:
            raise ValueError(f"only a tensor of one element is a number, got shape {self.shape}")
        return self._inspected().item()

    def __bool__(self) -> builtins.bool:
        if self.data.size != 1:
            raise ValueError(
                f"a tensor of shape {self.shape} is neither true nor false; use any() or all()"
            )
        return builtins.bool(self._inspected().item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __round__(self, ndigits: builtins.int | None = None) -> TensorT:
        decimals = 0 if ndigits is None else check_int("ndigits", ndigits)
        return apply(unary.round, self, decimals=decimals)

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> builtins.int:
        if self.data.ndim or self.data.dtype.kind not in "iu":
            raise TypeError(
                f"only a 0-d integer tensor is an index, got {self.dtype} of shape {self.shape}"
            )
        return self._inspected().item()

    def __format__(self, spec: str) -> str:
        if self.data.size == 1 and (spec or not self.data.ndim):
            return format(self._inspected().item(), spec)
        return object.__format__(self, spec)

    def __repr__(self) -> str:
        prefix, data = f"{type(self).__name__}(", self.data
        values = np.asarray(data)
        parts = [np.array2string(values, precision=4, separator=", ", prefix=prefix, suffix=",")]
        if data.ndim > 1 if not data.size else data.size > np.get_printoptions()["threshold"]:
            parts.append(f"shape={data.shape}")
        if data.dtype not in (numpy_dtype(float), numpy_dtype(int), np.bool_):
            parts.append(f"dtype={self.dtype!r}")
        if self.is_gpu():
            parts.append("device='gpu'")
        if self._node is not None:
            parts.append("requires_grad=True")
        return f"{prefix}{', '.join(parts)})"
