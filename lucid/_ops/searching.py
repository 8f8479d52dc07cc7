"""Ops that find positions or count values. None has a gradient."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array, cast, contiguous, copy_into, copy_of
from lucid._base.dtypes import floating
from lucid._kernels import empty, extremes, gather, top_places
from lucid._ops import logic, maps
from lucid._ops.record import without_gradient

# NumPy is done with fewer values than this before a faster way has been prepared.
_FEW = 1024
_INT64 = np.dtype(np.int64)


def _extreme_place(x: Array, axis: int | None, keepdims: bool, largest: bool) -> Array:
    if x.dtype.kind != "f" or not x.size:
        return np.asarray((np.argmax if largest else np.argmin)(x, axis, keepdims=keepdims))
    if axis is None:
        return extremes(contiguous(x).ravel(), 0, largest)[1].reshape((1,) * (x.ndim * keepdims))
    places = extremes(x, axis, largest)[1]
    return places if keepdims else places.squeeze(axis)


@without_gradient
def argmax(x: Array, *, axis: int | None, keepdims: bool) -> Array:
    return _extreme_place(x, axis, keepdims, True)


@without_gradient
def argmin(x: Array, *, axis: int | None, keepdims: bool) -> Array:
    return _extreme_place(x, axis, keepdims, False)


@without_gradient
def nonzero(x: Array) -> Array:
    if x.size < _FEW:
        return np.argwhere(x)
    rest = np.flatnonzero(x if x.dtype.kind == "b" else logic.is_unequal(x, 0))
    out = empty((len(rest), x.ndim), _INT64)
    for axis in range(x.ndim - 1, 0, -1):
        above = maps.floor_divide(rest, x.shape[axis])
        copy_into(out[:, axis], maps.subtract(rest, maps.multiply(above, x.shape[axis])))
        rest = above
    copy_into(out[:, 0], rest)
    return out


def _short_keys(x: Array) -> Array:
    """Int32 in the order of values of at most 32 bits, with NaN last and both zeros equal."""
    if x.dtype.kind != "f":
        return x.view(np.int32) ^ np.int32(-(2**31)) if x.dtype == np.uint32 else x.astype(np.int32)
    bits = maps.add(maps.replace_nan(cast(x, np.dtype(np.float32)), np.nan), 0.0).view(np.int32)
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def _sorted_rows(x: Array, descending: bool) -> Array:
    """A stable sort of each row, from NumPy's unstable one, which is vectorised.

    A key and a position share one int64, so that no two are equal.
    """
    size = x.shape[-1]
    if x.itemsize <= 4:
        keys, places = _short_keys(x), np.arange(size)
    else:
        places = x.argsort()
        values = gather(x, x.ndim - 1, places)
        # A NaN is followed only by others.
        rises = (values[..., 1:] != values[..., :-1]) & (values[..., :-1] == values[..., :-1])
        if rises.all():
            return copy_of(places[..., ::-1]) if descending else places
        keys = np.zeros(x.shape, np.int64)
        np.cumsum(rises, -1, out=keys[..., 1:])
    pairs = maps.multiply(cast(~keys if descending else keys, _INT64), 2**32)
    maps.add.update(pairs, places)
    pairs.sort()
    pairs &= 0xFFFFFFFF
    return pairs


def _sorted_positions(x: Array, axis: int, descending: bool) -> Array:
    if x.size >= _FEW and x.dtype.kind != "c" and x.shape[axis] < 2**31:
        return _sorted_rows(contiguous(x.swapaxes(axis, -1)), descending).swapaxes(axis, -1)
    if not descending:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


@without_gradient
def argsort(x: Array, *, axis: int, descending: bool) -> Array:
    """A stable sort, with NaN as the largest value."""
    return _sorted_positions(x, axis, descending)


@without_gradient
def argtopk(x: Array, *, k: int, axis: int, largest: bool) -> Array:
    """The first `k` positions of a stable sort."""
    # A heap is slower than the sort once it holds a good part of the values.
    if x.dtype.kind == "f" and (16 * k <= x.shape[axis] or k <= 8 or x.size < _FEW):
        return top_places(contiguous(x.swapaxes(axis, -1)), k, largest).swapaxes(axis, -1)
    return copy_of(_sorted_positions(x, axis, largest)[(*[slice(None)] * axis, slice(k))])


@without_gradient
def unique(x: Array, *, axis: int | None, by_value: bool, inverse: bool) -> tuple[Array, ...]:
    """The distinct elements or slices and, if `inverse`, each one's index among them."""
    if by_value and not inverse and axis is None and x.dtype.kind in "iu" and x.size:
        # The vectorised sort is faster than the hash table of NumPy 2.3 and later.
        values = np.sort(x, None)
        return (values[np.append(True, values[1:] != values[:-1])],)
    if by_value and not inverse:
        return (np.unique(x, axis=axis),)
    if by_value:
        values, places = np.unique(x, return_inverse=True, axis=axis)
    else:
        values, firsts, places = np.unique(x, True, True, axis=axis)
        order = firsts.argsort()
        values, places = values.take(order, axis), order.argsort()[places]
    return (values, np.asarray(places).reshape(x.shape if axis is None else -1))[: 1 + inverse]


@without_gradient
def histogram(
    points: Array,
    *,
    bins: tuple[int, ...],
    bounds: Sequence[tuple[float, float]] | None,
    density: bool,
) -> tuple[Array, ...]:
    """The counts, then the edges along each axis."""
    values, edges = np.histogramdd(points, bins if len(bins) > 1 else bins[0], bounds, density)
    dtype = floating(points.dtype)
    return values.astype(dtype if density else np.int64), *[row.astype(dtype) for row in edges]
