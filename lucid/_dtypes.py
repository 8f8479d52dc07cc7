"""Data types."""

from typing import Any

import numpy as np

__all__ = ["compute_dtype", "default_float"]

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_default_float = _FLOAT32


def default_float() -> np.dtype[Any]:
    """The NumPy dtype of new float tensors."""
    return _default_float


def compute_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The precision in which kernels work on values of `dtype`; float16 is only for storage."""
    if dtype.kind != "f":
        dtype = _default_float
    return _FLOAT64 if dtype.itemsize >= 8 else _FLOAT32
