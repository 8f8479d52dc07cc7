"""Rules that read and write at an index: a tuple of what NumPy takes, with lists as arrays."""

from typing import Any

import numpy as np

from lucid._base.arrays import Array, cast, copy_of
from lucid._ops.record import Grads, Needs, Result, Sliced, moves_only, op

Index = tuple[Any, ...]


def _may_repeat(index: Index) -> bool:
    return any(type(part) is np.ndarray and part.dtype.kind != "b" for part in index)


def _summed_rows(rows: Array, grad: Array, count: int) -> Sliced:
    """The gradient of `x[rows]` for `count` rows. It is many times faster than `np.add.at`."""
    grad = grad.reshape(rows.size, *grad.shape[rows.ndim :])
    rows = rows.ravel().astype(np.intp) % count
    order = rows.argsort(kind="stable")
    rows, grad = rows[order], grad[order]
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


@op(cost=moves_only)
def getitem(needs: Needs, x: Array, *, index: Index) -> Result:
    shape = x.shape

    def vjp(grad: Array) -> Grads:
        repeats = _may_repeat(index)
        if repeats and len(index) == 1 and len(shape) > 1 and grad.size > 1024:
            return (_summed_rows(index[0], grad, shape[0]),)
        return (Sliced(index, grad, repeats),)

    return x[index], vjp, ()


def _surviving_writes(shape: tuple[int, ...], index: Index, written: tuple[int, ...]) -> Array:
    """For each value written at an index that may repeat, whether no later one replaced it."""
    numbers = np.arange(np.prod(written, dtype=np.intp)).reshape(written)
    winners = np.empty(shape, np.intp)
    winners[index] = numbers
    return winners[index] == numbers


@op(cost=moves_only)
def setitem(needs: Needs, x: Array, values: Any, *, index: Index) -> Result:
    """A copy of `x` with `values` at the index."""
    out = copy_of(x)
    out[index] = values
    value_axes = np.ndim(values)

    def vjp(grad: Array) -> Grads:
        grad_x = grad_values = None
        if needs[0]:
            grad_x = copy_of(grad)
            grad_x[index] = 0
        if needs[1]:
            grad_values = np.array(grad[index])
            if _may_repeat(index):
                grad_values[~_surviving_writes(grad.shape, index, grad_values.shape)] = 0
            # NumPy lets the values have extra leading axes of size one.
            grad_values = grad_values[(*[None] * (value_axes - grad_values.ndim), ...)]
        return grad_x, grad_values

    return out, vjp, ()


def along_axis(positions: Array, axis: int) -> Index:
    """The index that takes `positions` along one axis and counts along each of the others."""
    index: list[Array] = list(np.indices(positions.shape, sparse=True))
    index[axis] = positions
    return tuple(index)


@op(cost=moves_only)
def reorder(needs: Needs, x: Array, *, positions: Array, axis: int) -> Result:
    """Values at `positions` along an axis, none of them taken twice."""
    index = along_axis(positions, axis)
    return x[index], lambda grad: (Sliced(index, grad),), (positions,)


@op()
@np.errstate(all="ignore")
def scatter_add(needs: Needs, x: Array, values: Array, *, index: Index) -> Result:
    out = copy_of(x)
    np.add.at(out, index, cast(values, x.dtype))
    return out, lambda grad: (grad, grad[index] if needs[1] else None), ()
