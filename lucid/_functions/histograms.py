"""Histograms. They have no gradient."""

from typing import Any

import numpy as np

from lucid._base.axes import check_ints
from lucid._base.dtypes import floating
from lucid._functions.joining import stack
from lucid._tensor import Tensor, as_tensor, wrap


def histogramdd(a: Tensor, /, bins: Any, range: Any, density: bool = False) -> tuple[Tensor, Any]:
    """Count points of shape (n, d) in a grid; return the counts and the (d, bins + 1) edges.

    `bins` is one count or one for each axis; if they differ, the edges are a tuple of vectors.
    `range` has a (low, high) pair for each axis, or is None for the extent of the points.
    """
    points = as_tensor("a", a).data
    if points.ndim != 2:
        raise ValueError(f"a must have shape (n, d), got {points.shape}")
    counts = check_ints("bins", bins, 1)
    if len(counts) not in (1, points.shape[1]):
        raise ValueError(f"bins must have 1 or {points.shape[1]} entries, got {counts}")
    values, edges = np.histogramdd(points, counts if len(counts) > 1 else counts[0], range, density)
    dtype = floating(points.dtype)
    rows = tuple([wrap(row.astype(dtype)) for row in edges])
    heights = wrap(values.astype(dtype if density else np.int64))
    return heights, stack(rows) if len(set(counts)) == 1 else rows


def histogram(
    a: Tensor, /, bins: int = 10, range: Any = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    """Count the elements in equal bins; return the counts and the (1, bins + 1) edges."""
    points = as_tensor("a", a).ravel().unsqueeze(1)
    return histogramdd(points, bins, None if range is None else [range], density)


def histogram2d(
    a: Tensor,
    b: Tensor,
    /,
    bins: Any = [10, 10],  # noqa: B006
    range: Any = None,
    density: bool = False,
) -> tuple[Tensor, Any]:
    """`histogramdd` of the points whose coordinates are in `a` and `b`."""
    a, b = as_tensor("a", a), as_tensor("b", b)
    if a.shape != b.shape:
        raise ValueError(f"a and b must have one shape, got {a.shape} and {b.shape}")
    return histogramdd(stack([a.ravel(), b.ravel()], 1), bins, range, density)
