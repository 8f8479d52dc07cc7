"""Ops that read and write at an index.

An index is a tuple of what NumPy takes. Its arrays are operands, and `OPERAND` holds their places.
"""

import math
from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, broadcast_view, cast, copy_of, empty_like
from lucid._base.dtypes import compute_dtype
from lucid._ops import maps
from lucid._ops.record import Effect, Grads, Needs, Result, Sliced, Value, moves_only, op

OPERAND = "operand"
# A gradient that touches one element in so many is handed on by index, with no array of zeros.
_SPARSE = 256
# So many values repay the preparation of a faster way.
_MANY = 8192

Index = tuple[int | slice | EllipsisType | str | None, ...]
_Filled = tuple[int | slice | EllipsisType | Array | None, ...]


def _filled(index: Index, arrays: Sequence[Array], copy: bool = False) -> _Filled:
    """The index for NumPy. A gradient needs a `copy`, as the caller may reuse the arrays."""
    remaining = iter([array.copy() for array in arrays] if copy else arrays)
    return tuple([next(remaining) if isinstance(part, str) else part for part in index])


def may_repeat(arrays: Sequence[Array]) -> bool:
    """Whether an index with these arrays can name an element twice."""
    return any(array.dtype.kind != "b" for array in arrays)


def are_distinct(arrays: Sequence[Array]) -> bool:
    """Whether an index with these arrays surely names no element twice. It reads their values."""
    if not may_repeat(arrays):
        return True
    if len(arrays) > 1:
        return False
    ordered = np.sort(arrays[0], None)
    # A negative position may name the same element as a positive one.
    return not ordered.size or (ordered[0] >= 0 and bool((ordered[1:] != ordered[:-1]).all()))


def _widened(x: Array) -> Array:
    """`x` in a dtype that is fit for long sums."""
    return cast(x, compute_dtype(x.dtype)) if x.dtype.kind == "f" else x


def _summed_rows(rows: Array, grad: Array, count: int) -> Sliced:
    """The gradient of `x[rows]` for `count` rows. It is many times faster than `np.add.at`."""
    grad = grad.reshape(rows.size, *grad.shape[rows.ndim :])
    rows = rows.ravel().astype(np.intp) % count
    order = rows.argsort(kind="stable")
    rows, grad = rows[order], _widened(grad[order])
    # Each round adds to every row the one `span` further on, if both have the same index.
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    lengths = np.diff(starts, append=len(rows))
    rank = np.arange(len(rows)) - starts.repeat(lengths)
    span, longest = 1, lengths.max()
    while span < longest:
        donors = np.flatnonzero(rank % (2 * span) == span)
        grad[donors - span] += grad[donors]
        span *= 2
    return Sliced(rows[starts], grad[starts])


def _flat_picks(arrays: Sequence[Array], sizes: tuple[int, ...]) -> Array | None:
    """An index into axes of these sizes as one into their product, if it is a plain one."""
    if arrays[0].dtype.kind == "b":
        return np.flatnonzero(arrays[0]) if len(arrays) == 1 and arrays[0].shape == sizes else None
    flat = None
    for picks, size in zip(arrays, sizes, strict=True):
        if picks.dtype.kind == "b" or picks.shape != arrays[0].shape:
            return None
        if picks.min() < 0 or picks.max() >= size:
            return None
        picks = cast(picks, np.dtype(np.int64))
        flat = picks if flat is None else maps.add(maps.multiply(flat, size), picks)
    return flat


def _take_slices(needs: Needs, x: Array, arrays: Sequence[Array], index: Index) -> Result | None:
    """`x[:, ..., :, *arrays]` as a `gather`, or None for other indices and for small results."""
    shape, axis, first = x.shape, len(index) - len(arrays), arrays[0]
    stop = axis + (first.ndim if first.dtype.kind == "b" else len(arrays))
    if index != (slice(None),) * axis + (OPERAND,) * len(arrays) or not axis < stop <= x.ndim:
        return None
    before, size, after = shape[:axis], math.prod(shape[axis:stop]), shape[stop:]
    if first.size * (x.size // size) < _MANY or (stop > axis + 1 and not x.flags.c_contiguous):
        return None
    picks = _flat_picks(arrays, shape[axis:stop])
    # The gradient of a few slices is better handed on by index.
    if picks is None or (needs[0] and 16 * picks.size < size):
        return None
    flat = (*before, picks.size, *after)
    positions = broadcast_view(picks.reshape(picks.size, *[1] * len(after)), flat)
    out, gathered, _ = gather(needs, x.reshape(*before, size, *after), positions, axis=axis)

    def vjp(grad: Array) -> Grads:
        return gathered(grad.reshape(flat))[0].reshape(shape), *[None] * (len(index) - axis)

    return out.reshape(*before, *picks.shape, *after), vjp, ()


@op(cost=moves_only, ignores=(0,), effect=Effect.VIEWS)
def getitem(needs: Needs, x: Array, *, index: _Filled) -> Result:
    """The view at an index that has no arrays."""
    return x[index], lambda grad: (Sliced(index, grad),), ()


@op(cost=moves_only, ignores=(0,))
def take(needs: Needs, x: Array, *arrays: Array, index: Index) -> Result:
    """The copy at an index that has arrays."""
    if arrays and x.size and (found := _take_slices(needs, x, arrays, index)):
        return found
    shape, where = x.shape, _filled(index, arrays, needs[0])
    repeats, rest = may_repeat(arrays), [None] * len(arrays)

    def vjp(grad: Array) -> Grads:
        rows = where[0]
        if repeats and len(where) == 1 and len(shape) > 1 and grad.size > 1024:
            return _summed_rows(np.asarray(rows), grad, shape[0]), *rest
        return Sliced(where, grad, repeats), *rest

    return x[where], vjp, ()


@op(cost=moves_only, ignores=(0,))
@np.errstate(all="ignore")
def index_sum(
    needs: Needs, values: Array, *arrays: Array, index: Index, shape: tuple[int, ...]
) -> Result:
    """Zeros of `shape`, with `values` added at the index: the transpose of reading there."""
    where, wide, rest = _filled(index, arrays, needs[0]), _widened(values), [None] * len(arrays)
    out = np.zeros(shape, wide.dtype)
    if may_repeat(arrays):
        np.add.at(out, where, wide)  # type: ignore[arg-type]
    else:
        out[where] = wide
    return cast(out, values.dtype), lambda grad: (grad[where], *rest), ()


def surviving_writes(shape: tuple[int, ...], index: Index, arrays: Sequence[Array]) -> Array:
    """For each value written at an index that may repeat, whether no later one replaced it."""
    where, winners = _filled(index, arrays), np.empty(shape, np.intp)
    written = winners[where].shape
    numbers = np.arange(np.prod(written, dtype=np.intp)).reshape(written)
    winners[where] = numbers
    return np.asarray(winners[where] == numbers)


@op(cost=moves_only, ignores=(0, 1), effect=Effect.WRITES)
def setitem(
    needs: Needs, x: Array, values: Value, *arrays: Array, index: Index, copy: bool
) -> Result:
    """`x`, or a `copy` of it, with `values` at the index."""
    if any(needs):
        arrays = tuple([array.copy() for array in arrays])
    out, where = copy_of(x) if copy else x, _filled(index, arrays)
    value_axes = getattr(values, "ndim", 0)
    out[where] = values

    def vjp(grad: Array) -> Grads:
        grad_values = None
        if needs[1]:
            grad_values = np.array(grad[where])
            if not are_distinct(arrays):
                grad_values[~surviving_writes(grad.shape, index, arrays)] = 0
            # NumPy lets the values have extra leading axes of size one.
            grad_values = grad_values[(*[None] * (value_axes - grad_values.ndim), ...)]
        grad[where] = 0
        return grad, grad_values, *[None] * len(arrays)

    return out, vjp, ()


def along(positions: Array, axis: int) -> tuple[Array, ...]:
    """The index that takes `positions` along one axis and counts along each of the others."""
    index: list[Array] = list(np.indices(positions.shape, sparse=True))
    index[axis] = positions
    return tuple(index)


def kept_copy(positions: Array) -> Array:
    """A copy for a gradient, as the caller may reuse the array. What is broadcast stays so."""
    if all(positions.strides):
        return copy_of(positions)
    once = tuple([slice(None if stride else 1) for stride in positions.strides])
    return broadcast_view(copy_of(positions[once]), positions.shape)


def _room_to_keep(positions: Array, size: int) -> Array | None:
    """An array into which a kernel can copy the positions as it goes, if that is worth it."""
    is_worth = positions.size >= _MANY and size < 2**31 and all(positions.strides)
    return empty_like(positions, np.dtype(np.int32)) if is_worth else None


def combined(
    name: str, x: Array, axis: int, positions: Array, values: Array, kept: Array | None = None
) -> Array:
    """`_kernels.scatter` with "add", "max" or "min", for any dtype."""
    if x.dtype.kind == "c":
        out = np.empty_like(x)
        out.real = combined(name, x.real, axis, positions, values.real, kept)
        out.imag = combined(name, x.imag, axis, positions, values.imag)
        return out
    wide = compute_dtype(x.dtype) if x.dtype.kind == "f" else np.dtype(np.int64)
    out = _kernels.scatter(name, cast(x, wide), axis, positions, cast(values, wide), kept)
    return cast(out, x.dtype)


def scattered_zeros(shape: tuple[int, ...], axis: int, positions: Array, values: Array) -> Array:
    """The gradient of `gather`."""
    dtype = values.dtype if values.dtype.kind == "c" else compute_dtype(values.dtype)
    return combined("add", broadcast_view(np.zeros((), dtype), shape), axis, positions, values)


@op(cost=moves_only, ignores=(0,))
def gather(needs: Needs, x: Array, positions: Array, *, axis: int, repeats: bool = True) -> Result:
    """The values at `positions` along an axis. Without `repeats`, none is taken twice."""
    if not needs[0]:
        return _kernels.gather(x, axis, positions), None, ()
    shape, room = x.shape, _room_to_keep(positions, x.shape[axis])
    out = _kernels.gather(x, axis, positions, room)
    positions = kept_copy(positions) if room is None else room
    is_sparse = x.size > _SPARSE * (out.size + _SPARSE)

    def vjp(grad: Array) -> Grads:
        if is_sparse:
            return Sliced(along(positions, axis), grad, repeats), None
        if repeats:
            return scattered_zeros(shape, axis, positions, grad), None
        zeros = broadcast_view(np.zeros((), grad.dtype), shape)
        return _kernels.scatter("write", zeros, axis, positions, grad), None

    return out, vjp, ()


@op(ignores=(0, 1))
def scatter_add(needs: Needs, x: Array, values: Array, positions: Array, *, axis: int) -> Result:
    """A copy of `x` with `values` added at `positions`, of the same shape, along an axis."""
    kept = _room_to_keep(positions, x.shape[axis]) if needs[1] else None
    out = combined("add", x, axis, positions, values, kept)
    if needs[1] and kept is None:
        kept = kept_copy(positions)

    def vjp(grad: Array) -> Grads:
        return grad, None if kept is None else _kernels.gather(grad, axis, kept), None

    return out, vjp, ()
