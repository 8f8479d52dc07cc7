"""Ops that read and write at an index.

An index is a tuple of what NumPy takes. Its arrays are operands, and `OPERAND` holds their places.
"""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from lucid._base.arrays import Array, cast, copy_of
from lucid._base.dtypes import compute_dtype
from lucid._ops.record import Effect, Grads, Needs, Result, Sliced, Value, moves_only, op

OPERAND = "operand"

Index = tuple[int | slice | EllipsisType | str | None, ...]
_Filled = tuple[int | slice | EllipsisType | Array | None, ...]


def _filled(index: Index, arrays: Sequence[Array], copy: bool = False) -> _Filled:
    """The index for NumPy. A gradient needs a `copy`, as the caller may reuse the arrays."""
    remaining = iter([array.copy() for array in arrays] if copy else arrays)
    return tuple([next(remaining) if isinstance(part, str) else part for part in index])


def may_repeat(arrays: Sequence[Array]) -> bool:
    """Whether an index with these arrays can name an element twice."""
    return any(array.dtype.kind != "b" for array in arrays)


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


@op(cost=moves_only, ignores=(0,), effect=Effect.VIEWS)
def getitem(needs: Needs, x: Array, *, index: _Filled) -> Result:
    """The view at an index that has no arrays."""
    return x[index], lambda grad: (Sliced(index, grad),), ()


@op(cost=moves_only, ignores=(0,))
def take(needs: Needs, x: Array, *arrays: Array, index: Index) -> Result:
    """The copy at an index that has arrays."""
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
    out, where, value_axes = copy_of(x) if copy else x, _filled(index, arrays), np.ndim(values)
    out[where] = values

    def vjp(grad: Array) -> Grads:
        grad_values = None
        if needs[1]:
            grad_values = np.array(grad[where])
            if may_repeat(arrays):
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


def check_positions(positions: Array, size: int) -> None:
    outside = positions[(positions < 0) | (positions >= size)]
    if outside.size:
        raise IndexError(f"index must be in [0, {size}), got {outside[0]}")


@op(cost=moves_only, ignores=(0,))
def gather(needs: Needs, x: Array, positions: Array, *, axis: int, repeats: bool = True) -> Result:
    """The values at `positions` along an axis. Without `repeats`, none is taken twice."""
    check_positions(positions, x.shape[axis])
    index = along(positions.copy() if needs[0] else positions, axis)
    return x[index], lambda grad: (Sliced(index, grad, repeats), None), ()


@op(ignores=(0, 1))
@np.errstate(all="ignore")
def scatter_add(needs: Needs, x: Array, values: Array, positions: Array, *, axis: int) -> Result:
    """A copy of `x` with `values` added at `positions`, of the same shape, along an axis."""
    check_positions(positions, x.shape[axis])
    index = along(positions.copy() if needs[1] else positions, axis)
    out = copy_of(x, compute_dtype(x.dtype) if x.dtype.kind == "f" else None)
    np.add.at(out, index, cast(values, out.dtype))
    return cast(out, x.dtype), lambda grad: (grad, grad[index] if needs[1] else None, None), ()
