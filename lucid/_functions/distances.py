"""Distances between sets of points."""

import math

import numpy as np

from lucid._base.checks import check_number
from lucid._base.dtypes import compute_dtype, floating, result_dtype
from lucid._ops import distances
from lucid._tensor import Tensor, apply, as_tensor


def cdist(a: Tensor, b: Tensor, /, p: float = 2.0) -> Tensor:
    """Return the (..., m, n) distances between points of shapes (..., m, d) and (..., n, d).

    `p` is the order of the norm, from 0 to infinity. Equal points have a distance and a gradient
    of exactly zero.
    """
    a, b, p = as_tensor("a", a), as_tensor("b", b), check_number("p", p, 0)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise ValueError(
            f"a and b must have shapes (..., m, d) and (..., n, d), got {a.shape} and {b.shape}"
        )
    try:
        np.broadcast_shapes(a.data.shape[:-2], b.data.shape[:-2])
    except ValueError:
        raise ValueError(
            f"the leading axes of a and b must broadcast together, got {a.shape} and {b.shape}"
        ) from None
    dtype = floating(result_dtype((a.data, b.data)))
    if dtype.kind == "c":
        raise TypeError(f"cdist needs real points, got {dtype}")
    if not a.shape[-1]:
        return (a @ b.mT).astype(dtype)
    wide = compute_dtype(dtype)
    return _distances(a.astype(wide), b.astype(wide), p).astype(dtype)


def _distances(a: Tensor, b: Tensor, p: float) -> Tensor:
    """A set that the whole stack shares meets all other points at once, and so is not copied."""
    own, others = math.prod(a.data.shape[:-2]), math.prod(b.data.shape[:-2])
    if own == 1 < others:
        return _distances(b, a, p).mT
    if others == 1 < own:
        out = apply(distances.cdist, a.flatten(0, -2), b.flatten(0, -2), p=p)
        return out.reshape(*[1] * (b.ndim - a.ndim), *a.shape[:-1], b.shape[-2])
    return apply(distances.cdist, a, b, p=p)
