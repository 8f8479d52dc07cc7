"""Turning what users pass into arrays and operands."""

from typing import Any

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.checks import TracedNumber, check_array
from lucid._base.devices import DeviceArray
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._base.fitting import check_fit
from lucid._base.foreign import from_foreign
from lucid._engine import TensorBase, apply, warn_user, wrap
from lucid._ops import unary

__all__ = ["as_operand", "to_array", "values_of"]

_NUMBERS = frozenset((int, float, bool, complex))
_PYTHON_TYPES = {"f": float, "c": complex}


def _first(data: object) -> object:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return data


def _exact_integers(name: str, data: object, rounded: Array) -> Array:
    """NumPy makes floats of signed and unsigned 64-bit integers that meet, as in `[2**63, 1]`."""
    items = np.array(data, object)
    if not all(isinstance(item, int | np.integer) for item in items.flat):
        return rounded
    numbers = [int(item) for item in items.flat]
    low, high = min(numbers), max(numbers)
    if low < 0 and high >= 2**63:
        raise ValueError(f"{name} must hold integers that fit one dtype, got {low} and {high}")
    return np.array(numbers, np.int64 if high < 2**63 else np.uint64).reshape(items.shape)


def to_array(
    name: str, data: object, dtype: DTypeLike | None = None, floats: bool = False
) -> Array:
    """The array for a new tensor. With `floats`, Python integers become the default float."""
    if isinstance(data, TensorBase):
        data = data._lent()
    if type(data) is not np.ndarray and isinstance(data, DeviceArray):
        wanted = data.dtype if dtype is None else numpy_dtype(dtype, data.dtype)
        return data.astype(wanted, copy=False)  # type: ignore[attr-defined]
    if getattr(data, "is_floating_point", None):
        data = from_foreign(data)
    elif isinstance(data, TracedNumber):
        model = to_array(name, 0.0 if isinstance(data, float) else 0, dtype, floats)
        return apply(unary.full, data.current(), shape=(), dtype=model.dtype).data
    array = check_array(name, data)
    kind = array.dtype.kind
    if kind == "V" and (array := from_foreign(array)).dtype.kind == "f":
        return to_array(name, array, dtype)
    if kind not in "biufc":
        found = f"an array of {array.dtype}" if array.ndim else type(data).__name__
        raise TypeError(f"{name} must be a tensor, an array, a number or a list, got {found}")
    if array is not data and isinstance(data, np.ndarray) and np.any(getattr(data, "mask", False)):
        warn_user(f"a tensor has no mask, so the masked values of {name} count; use its .filled()")
    first = _first(data)
    if kind == "f" and isinstance(first, int | np.integer) and array.size:
        is_float = floats if dtype is None else numpy_dtype(dtype).kind in "fc"
        if not is_float and (array := _exact_integers(name, data, array)).dtype.kind != "f":
            data, first, kind = array.tolist(), None, array.dtype.kind
    # An array keeps its dtype, also at the start of nested lists; a NumPy number only alone.
    if hasattr(first, "__array__") and (first is data or not isinstance(first, np.generic)):
        if dtype is None and array.dtype.isbuiltin == 1 and array.dtype.char not in "gG":
            return array
        return cast(array, numpy_dtype(array.dtype if dtype is None else dtype, array.dtype))
    if dtype is None:
        dtype = _PYTHON_TYPES.get(kind, float if floats else array.dtype)
    wanted = numpy_dtype(dtype)
    if kind in "fc":
        check_fit(name, array, wanted, rounds=True)
        return cast(array, wanted)
    with np.errstate(over="ignore"):
        # From the data again, so that an integer which does not fit is refused.
        return np.asarray(data if kind in "iu" and wanted != array.dtype else array, wanted)


def as_operand(name: str, value: object) -> Any:
    """Return an argument as a tensor, or as a Python number, which never widens a dtype."""
    if isinstance(value, TensorBase) or type(value) in _NUMBERS:
        return value
    if isinstance(value, TracedNumber):
        return value.current()
    array = to_array(name, value)
    return array.item() if isinstance(value, np.generic) else wrap(array)


def values_of(operand: TensorBase | complex) -> Array | complex:
    """The array or the Python number in an operand, for a check."""
    if isinstance(operand, TracedNumber):
        return operand.example
    return operand.data if isinstance(operand, TensorBase) else operand
