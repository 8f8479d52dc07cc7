"""Casting saved values without changing what they mean."""

from typing import Any

import numpy as np

from lucid._base.arrays import Array

__all__ = ["fitted"]


def fitted(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return the array in `dtype`. A float may be rounded; any other change is a ValueError."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        narrow = array.astype(dtype)
        if dtype.kind in "fc":
            changed = np.isfinite(array) & ~np.isfinite(narrow)
        else:
            changed = narrow != array
            if array.dtype.kind == "f" and dtype.kind != "b":
                # Some processors clamp this value to the one below, which compares equal to it.
                changed |= array >= np.float64(np.iinfo(dtype).max + 1)
    if np.any(changed):
        raise ValueError(f"must hold values that fit {dtype}, got {array[changed][0]}")
    return narrow
