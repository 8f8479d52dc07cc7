"""The dtypes in which compositions compute, and products that a zero cancels."""

import numpy as np

from lucid._base.dtypes import compute_dtype, floating
from lucid._functions.elementwise import where
from lucid._ops import logic
from lucid._tensor import Tensor, apply

__all__ = ["cancelled_by", "narrowed", "widened", "widest"]


def widened(x: Tensor, like: Tensor | None = None) -> Tensor:
    """`x` in the precision in which kernels work on `like`, by default on itself."""
    dtype = (x if like is None else like).data.dtype
    return x.astype(dtype if dtype.kind == "c" else compute_dtype(dtype))


def narrowed(result: Tensor, like: Tensor) -> Tensor:
    """A result in the dtype of the operand `like`, or the default float for integers."""
    return result.astype(floating(like.data.dtype))


def widest(x: Tensor) -> Tensor:
    """`x` in 64 bits, where long products stay within range."""
    return x.astype(np.promote_types(x.data.dtype, np.int64))


def cancelled_by(unused: Tensor, values: Tensor) -> Tensor:
    """`values`, with zeros for the infinities and NaNs at `unused` places.

    Finite values stay, since the derivative by a factor of zero is not zero.
    """
    return where(unused & ~apply(logic.isfinite, values), 0, values)
