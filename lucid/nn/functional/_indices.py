"""Arguments that hold indices, class labels or lengths."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._tensor import Tensor

__all__: list[str] = []

Integers = Sequence[int] | Sequence[Tensor] | Array | Tensor

_INT64 = np.dtype(np.int64)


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


def check_integers(name: str, values: object) -> Array:
    """Return a list, array or tensor of whole numbers as a new int64 vector."""
    if isinstance(values, list | tuple):
        values = [value.data if isinstance(value, Tensor) else value for value in values]
    try:
        array = np.array(values.data if isinstance(values, Tensor) else values)
    except ValueError:
        raise ValueError(f"{name} must have one axis, got the ragged {values!r}") from None
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be integers, got {values!r}")
    if array.ndim != 1:
        raise ValueError(f"{name} must have one axis, got shape {array.shape}")
    return as_indices(name, array)
