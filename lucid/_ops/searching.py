"""Ops that find positions or count values. None has a gradient."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._base.dtypes import floating
from lucid._ops.record import without_gradient


@without_gradient
def argmax(x: Array, *, axis: int | None, keepdims: bool) -> Array:
    return x.argmax(axis, keepdims=keepdims)


@without_gradient
def argmin(x: Array, *, axis: int | None, keepdims: bool) -> Array:
    return x.argmin(axis, keepdims=keepdims)


@without_gradient
def nonzero(x: Array) -> Array:
    return np.argwhere(x)


def _sorted_positions(x: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


@without_gradient
def argsort(x: Array, *, axis: int, descending: bool) -> Array:
    """A stable sort, with NaN as the largest value."""
    return _sorted_positions(x, axis, descending)


@without_gradient
def argtopk(x: Array, *, k: int, axis: int, largest: bool) -> Array:
    """The positions of the `k` largest or smallest values, in order."""
    size = x.shape[axis]
    first = size - k if largest else 0
    # Partitioning first spares a sort of the whole axis.
    positions = x.argpartition(min(first if largest else k, size - 1), axis)
    positions = np.sort(positions.take(range(first, first + k), axis), axis)
    order = _sorted_positions(np.take_along_axis(x, positions, axis), axis, largest)
    return np.take_along_axis(positions, order, axis)


@without_gradient
def unique(x: Array, *, axis: int | None, by_value: bool) -> tuple[Array, Array]:
    """The distinct elements or slices, and each one's index among them."""
    values, firsts, inverse = np.unique(x, True, True, axis=axis)
    if not by_value:
        order = firsts.argsort()
        values, inverse = values.take(order, axis), order.argsort()[inverse]
    return values, np.asarray(inverse).reshape(x.shape if axis is None else -1)


@without_gradient
def histogram(
    points: Array, *, bins: tuple[int, ...], bounds: Sequence[Sequence[float]] | None, density: bool
) -> tuple[Array, ...]:
    """The counts, then the edges along each axis."""
    values, edges = np.histogramdd(points, bins if len(bins) > 1 else bins[0], bounds, density)
    dtype = floating(points.dtype)
    return values.astype(dtype if density else np.int64), *[row.astype(dtype) for row in edges]
