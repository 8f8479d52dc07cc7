"""Other libraries' arrays, as they turn up in states that users hand over."""

import sys
from typing import Any

import numpy as np

__all__ = ["from_foreign"]


def from_foreign(value: Any) -> Any:
    """Return a PyTorch tensor as an array, and anything else as it is.

    bfloat16 and the 8-bit floats, which NumPy lacks, become float32. So do arrays that have them
    from ml_dtypes. A tensor without dense values stays as it is, for the caller to refuse.
    """
    if isinstance(value, np.ndarray | np.generic):
        is_added_dtype = value.dtype.isbuiltin == 2 and "float" in value.dtype.name
        return value.astype(np.float32) if is_added_dtype else value
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    try:
        if value.is_floating_point() and value.dtype not in (torch.half, torch.double):
            return value.float().numpy(force=True)
        return value.numpy(force=True)
    except (TypeError, RuntimeError):
        return value
