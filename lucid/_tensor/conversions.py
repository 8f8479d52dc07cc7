"""Tensor's casts, and its conversions to Python and NumPy objects."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lucid._base.arrays import Array, contiguous, copy_of
from lucid._base.dtypes import DTypeLike, check_device, numpy_dtype, public_dtype
from lucid._base.modes import modes
from lucid._ops import unary
from lucid._tensor.fields import Fields

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor


# For `array * tensor` and the like NumPy calls a ufunc, and this method of the tensor answers it.
_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.true_divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


def _unwrapped(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return value.data if isinstance(value, Fields) else value


class Conversions(Fields):
    """Casts never change the tensor, and return it as it is if it has the dtype already."""

    __slots__ = ()

    @property
    def dtype(self) -> Any:
        """The type of the elements: `bool`, or a `Numeric` such as `lucid.Float32`."""
        return public_dtype(self.data.dtype)

    @property
    def device(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def is_cpu(self) -> builtins.bool:
        """Return True."""
        return True

    def eval(self) -> Self:
        """Return the tensor, whose values are always computed already."""
        return self

    def astype(self, dtype: DTypeLike) -> Tensor:
        """Cast to `dtype`. Gradients flow between float types."""
        wanted = dtype if dtype is self.data.dtype else numpy_dtype(dtype, self.data.dtype)
        if wanted == self.data.dtype:
            return self  # type: ignore[return-value]
        return self._apply(unary.astype, self, dtype=wanted)

    def to(self, device_or_dtype: DTypeLike) -> Tensor:
        """Cast to a dtype, or stay on the device "cpu"."""
        try:
            return self.astype(device_or_dtype)
        except TypeError:
            if not isinstance(device_or_dtype, str):
                raise
        check_device(device_or_dtype)
        return self.astype(self.data.dtype)

    def bool(self) -> Tensor:
        """Cast to `bool`."""
        return self.astype(np.bool_)

    def char(self) -> Tensor:
        """Cast to `Int8`."""
        return self.astype(np.int8)

    def short(self) -> Tensor:
        """Cast to `Int16`."""
        return self.astype(np.int16)

    def int(self) -> Tensor:
        """Cast to `Int32`."""
        return self.astype(np.int32)

    def long(self) -> Tensor:
        """Cast to `Int64`."""
        return self.astype(np.int64)

    def half(self) -> Tensor:
        """Cast to `Float16`."""
        return self.astype(np.float16)

    def float(self) -> Tensor:
        """Cast to `Float32`."""
        return self.astype(np.float32)

    def double(self) -> Tensor:
        """Cast to `Float64`."""
        return self.astype(np.float64)

    def clone(self) -> Tensor:
        """Return a copy that gradients flow through."""
        return self._apply(unary.clone, self)

    def detach(self) -> Tensor:
        """Return a copy that is cut off from the graph."""
        return self._wrap(copy_of(self.data))

    def numpy(self) -> Array:
        """Return a C-ordered copy of the values. `np.asarray(tensor)` makes no copy."""
        values = contiguous(self.data)
        return values.copy() if values is self.data else values

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        return self.data.tolist()

    def item(self) -> Any:
        """Return the only element as a Python number."""
        if self.data.size != 1:
            raise ValueError(f"only a tensor of one element is a number, got shape {self.shape}")
        return self.data.item()

    def __bool__(self) -> builtins.bool:
        if self.data.size != 1:
            raise ValueError(
                f"a tensor of shape {self.shape} is neither true nor false; use any() or all()"
            )
        return builtins.bool(self.data.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> builtins.int:
        if self.data.ndim or self.data.dtype.kind not in "iu":
            raise TypeError(
                f"only a 0-d integer tensor is an index, got {self.dtype} of shape {self.shape}"
            )
        return self.data.item()

    def __format__(self, spec: str) -> str:
        if self.data.size == 1 and (spec or not self.data.ndim):
            return format(self.data.item(), spec)
        return object.__format__(self, spec)

    def __repr__(self) -> str:
        prefix, data = f"{type(self).__name__}(", self.data
        parts = [np.array2string(data, precision=4, separator=", ", prefix=prefix, suffix=",")]
        if data.ndim > 1 if not data.size else data.size > np.get_printoptions()["threshold"]:
            parts.append(f"shape={data.shape}")
        if data.dtype not in (numpy_dtype(float), numpy_dtype(int), np.bool_):
            parts.append(f"dtype={self.dtype!r}")
        if self._node is not None:
            parts.append("requires_grad=True")
        return f"{prefix}{', '.join(parts)})"

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        return np.array(self.data, dtype, copy=copy)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        # `np.sum(tensor)` would otherwise call our method with arguments that only NumPy's has.
        plain = function._implementation  # type: ignore[attr-defined]
        return plain(*_unwrapped(args), **{name: _unwrapped(x) for name, x in kwargs.items()})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        if any(isinstance(x, Fields) for x in (*outputs, inputs[0] if method == "at" else None)):
            raise TypeError(f"np.{ufunc.__name__} cannot write to a tensor; give it the .data")
        if (
            method == "__call__"
            and ufunc in _REFLECTED
            and isinstance(inputs[0], np.ndarray | np.generic)
        ):
            if not options:
                return getattr(self, _REFLECTED[ufunc])(inputs[0])
            if outputs and outputs[0] is inputs[0] and modes.recording and self._node is not None:
                raise TypeError(
                    "an array cannot be updated in place from a tensor that requires a gradient; "
                    "use the tensor's .data, or `array = array + tensor` to keep the gradient"
                )
        plain = getattr(ufunc, method)
        return plain(*_unwrapped(inputs), **{name: _unwrapped(x) for name, x in options.items()})

    def __dlpack__(self, **options: Any) -> Any:
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()
