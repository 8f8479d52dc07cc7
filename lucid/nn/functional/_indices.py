"""Tensors that hold indices or class labels."""

import numpy as np

from lucid._rules import Array

__all__: list[str] = []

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
