"""Copies, casts and sums of arrays that keep their memory layout and use the buffer cache."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lucid._kernels import broadcast_view, copy_into, copy_of, empty, empty_like, sum_axes

__all__ = [
    "Array",
    "broadcast_view",
    "cast",
    "contiguous",
    "copy_into",
    "copy_of",
    "empty_like",
    "sum_over",
]

Array = NDArray[Any]


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    """`x` itself if it has the dtype, or a copy. A real type drops any imaginary part."""
    own = x.dtype
    if own is dtype:
        return x
    if own == dtype:
        # C has two names for some types, such as int and long on Windows, and kernels go by name.
        return x if own.num == np.dtype(dtype).num else x.view(dtype)
    return copy_of(x.real if dtype.kind in "fiu" else x, dtype)


def contiguous(x: Array) -> Array:
    """`x` itself if it is C-ordered, or a copy that is."""
    return x if x.flags.c_contiguous else copy_into(empty(x.shape, x.dtype), x)


def sum_over(x: Array, axes: tuple[int, ...], divisor: float = 1) -> Array:
    """The sum over `axes`, which stay with size one. Only floats may have a `divisor`."""
    code = x.dtype.char
    if code in "fd":
        return sum_axes(x, axes, divisor)
    if code == "e":
        return copy_of(sum_axes(x, axes, divisor), x.dtype)
    if code == "?" and len(axes) == x.ndim:
        return np.array(np.count_nonzero(x), np.int64, ndmin=x.ndim)
    with np.errstate(all="ignore"):
        total = np.add.reduce(x, axes, None if x.dtype.kind == "c" else np.int64, keepdims=True)
        return np.asarray(total if divisor == 1 else total / divisor)
