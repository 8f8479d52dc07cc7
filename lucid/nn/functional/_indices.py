"""Arguments that hold indices, class labels or lengths."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._ops.staging import as_indices
from lucid._tensor import Tensor

__all__ = ["Integers", "as_indices", "check_integers"]

Integers = Sequence[int] | Sequence[Tensor] | Array | Tensor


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
