"""What functions that are written with several tensor ops do before and after those."""

import numpy as np

from lucid._base.dtypes import compute_dtype, floating
from lucid._tensor import Tensor, check_tensor
from lucid.nn.functional._class_losses import check_reduction

__all__ = ["reduced", "widened"]


def widened(function: str, **operands: Tensor) -> tuple[np.dtype[np.generic], list[Tensor]]:
    """The result's dtype, which is the first operand's, and all in the dtype to compute in.

    The operands must be real, and broadcast together.
    """
    tensors = {name: check_tensor(name, value) for name, value in operands.items()}
    for name, x in tensors.items():
        if x.data.dtype.kind == "c":
            raise TypeError(f"{function}: {name} must be real, got {x.data.dtype}")
    if len(shapes := {x.shape for x in tensors.values()}) > 1:
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            given = " and ".join(f"{name} {x.shape}" for name, x in tensors.items())
            raise ValueError(f"{function}: the shapes must broadcast, got {given}") from None
    dtype = floating(next(iter(tensors.values())).data.dtype)
    working = compute_dtype(dtype)
    return dtype, [x if x.data.dtype == working else x.astype(working) for x in tensors.values()]


def reduced(losses: Tensor, reduction: str | None, dtype: np.dtype[np.generic]) -> Tensor:
    """The mean or the sum of the losses, or they themselves, as `dtype`."""
    reduction = check_reduction(reduction)
    out = losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()
    return out if out.data.dtype == dtype else out.astype(dtype)
