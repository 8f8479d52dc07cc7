"""Brings arrays into the form that the layers' kernels take, and their results back."""

from typing import Any

import numpy as np

from lucid._base.arrays import Array, cast, contiguous
from lucid._base.dtypes import compute_dtype

__all__ = ["Order", "as_indices", "computable", "memory_order", "permuted", "restored", "stored_as"]

# The axes from the outermost in memory to the innermost; None for C order.
Order = list[int] | None

_FLOAT16, _FLOAT32, _FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
_INT64 = np.dtype(np.int64)


def computable(array: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """A real array in the precision in which kernels work on `dtype`, by default its own."""
    own = array.dtype
    if (own is _FLOAT32 or own is _FLOAT64) and (dtype is None or dtype is own):
        return array
    if own.kind not in "fiub":
        raise TypeError(f"this layer takes real numbers, got a tensor of {own}")
    return cast(array, compute_dtype(own if dtype is None else dtype))


def as_indices(name: str, values: Array) -> Array:
    """Integers, or floats that are whole numbers, as int64."""
    dtype = values.dtype
    if dtype is _INT64:
        return values
    if dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold integers, got {dtype}")
    with np.errstate(invalid="ignore"):
        indices = values.astype(_INT64)
    if dtype.kind != "i" and (changed := indices != values).any():
        raise ValueError(f"{name} must hold whole numbers within int64, got {values[changed][0]}")
    return indices


def stored_as(result: Array, dtype: np.dtype[Any]) -> Array:
    """A kernel's result for operands of `dtype`, which is float16 again if they were."""
    return cast(result, _FLOAT16) if dtype.char == "e" else result


def memory_order(array: Array) -> Order:
    """The order of axes in which a dense array, such as a channels-last image, is contiguous."""
    if array.flags.c_contiguous:
        return None
    # A broadcast axis has no place in memory, and goes first.
    distances = [abs(stride) or array.size * array.itemsize for stride in array.strides]
    return sorted(range(array.ndim), key=distances.__getitem__, reverse=True)


def permuted(array: Array, order: Order) -> Array:
    """The array with its axes in that order, copied only if it is not contiguous then."""
    return contiguous(array if order is None else array.transpose(order))


def restored(array: Array, order: Order) -> Array:
    """The view that undoes `permuted`."""
    return array if order is None else array.transpose([*map(order.index, range(len(order)))])
