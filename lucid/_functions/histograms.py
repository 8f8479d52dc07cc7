"""Histograms. They have no gradient."""

from collections.abc import Sequence

from lucid._base.axes import Sizes, check_ints
from lucid._base.checks import check_optional_flag
from lucid._functions.joining import stack
from lucid._ops import searching
from lucid._tensor import Tensor, apply, as_tensor


def histogramdd(
    a: Tensor, /, bins: Sizes, range: Sequence[Sequence[float]] | None, density: bool = False
) -> tuple[Tensor, Tensor | tuple[Tensor, ...]]:
    """Count points of shape (n, d) in a grid; return the counts and the (d, bins + 1) edges.

    `bins` is one count or one for each axis; if they differ, the edges are a tuple of vectors.
    `range` has a (low, high) pair for each axis, or is None for the extent of the points.
    """
    points = as_tensor("a", a)
    if points.ndim != 2:
        raise ValueError(f"a must have shape (n, d), got {points.shape}")
    counts = check_ints("bins", bins, 1)
    if len(counts) not in (1, points.shape[1]):
        raise ValueError(f"bins must have 1 or {points.shape[1]} entries, got {counts}")
    density = check_optional_flag("density", density)
    heights, *rows = apply(searching.histogram, points, bins=counts, bounds=range, density=density)
    return heights, stack(rows) if len(set(counts)) == 1 else tuple(rows)


def histogram(
    a: Tensor, /, bins: int = 10, range: Sequence[float] | None = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    """Count the elements in equal bins; return the counts and the (1, bins + 1) edges."""
    points = as_tensor("a", a).ravel().unsqueeze(1)
    counts, edges = histogramdd(points, bins, None if range is None else [range], density)
    return counts, as_tensor("edges", edges)


def histogram2d(
    a: Tensor,
    b: Tensor,
    /,
    bins: Sizes = [10, 10],  # noqa: B006
    range: Sequence[Sequence[float]] | None = None,
    density: bool = False,
) -> tuple[Tensor, Tensor | tuple[Tensor, ...]]:
    """`histogramdd` of the points whose coordinates are in `a` and `b`."""
    a, b = as_tensor("a", a), as_tensor("b", b)
    if a.shape != b.shape:
        raise ValueError(f"a and b must have one shape, got {a.shape} and {b.shape}")
    return histogramdd(stack([a.ravel(), b.ravel()], 1), bins, range, density)
