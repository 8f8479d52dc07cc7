"""Ops that read and write at an index."""

from lucid._composed.table import Gradients, Operand, composition, gradient
from lucid._functions.creation import arange, zeros_like
from lucid._functions.elementwise import where
from lucid._ops import indexing as ops
from lucid._ops import sliding
from lucid._ops.indexing import OPERAND, Index
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


def _read(x: Tensor, arrays: tuple[Tensor, ...], index: Index) -> Tensor:
    return apply(ops.take if arrays else ops.getitem, x, *arrays, index=index)


@gradient(ops.getitem, ops.take)
def _take(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *arrays: Tensor, index: Index
) -> Gradients:
    return (apply(ops.index_sum, grad, *arrays, index=index, shape=x.shape),)


@gradient(ops.index_sum)
def _index_sum(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *arrays: Tensor, index: Index, **_: object
) -> Gradients:
    return (_read(grad, arrays, index),)


@gradient(ops.setitem)
def _setitem(
    needs: Needs,
    grad: Tensor,
    result: None,
    x: Tensor,
    values: Operand,
    *arrays: Tensor,
    index: Index,
    copy: bool,
) -> Gradients:
    grad_x = apply(ops.setitem, grad, 0, *arrays, index=index, copy=True) if needs[0] else None
    if not (needs[1] and isinstance(values, Tensor)):
        return (grad_x,)
    written, positions = _read(grad, arrays, index), [each.data for each in arrays]
    if ops.may_repeat(positions):
        written = where(ops.surviving_writes(grad.shape, index, positions), written, 0)
    return grad_x, written[(None,) * (values.ndim - written.ndim)]


def along(positions: Tensor, axis: int) -> list[Tensor]:
    """The index that takes `positions` along one axis and counts along each of the others."""
    index = [
        arange(size).reshape(size, *[1] * (positions.ndim - 1 - each))
        for each, size in enumerate(positions.shape)
    ]
    index[axis] = positions
    return index


@composition(ops.gather)
def _gather(x: Tensor, positions: Tensor, *, axis: int, repeats: bool = True) -> Tensor:
    return x[tuple(along(positions, axis))]


@gradient(ops.gather)
def _gather_grad(
    needs: Needs, grad: Tensor, result: None, x: Tensor, positions: Tensor, *, axis: int, **_: bool
) -> Gradients:
    return (zeros_like(x).scatter_add(axis, positions, grad),)


@composition(ops.scatter_add)
def _scatter_add(x: Tensor, values: Tensor, positions: Tensor, *, axis: int) -> Tensor:
    index, arrays = (OPERAND,) * x.ndim, along(positions, axis)
    return x + apply(ops.index_sum, values.astype(x.dtype), *arrays, index=index, shape=x.shape)


@composition(sliding.slide)
def _unfold(x: Tensor, *, axis: int, size: int, step: int) -> Tensor:
    starts = arange(0, x.shape[axis] - size + 1, step).unsqueeze(1)
    taken = x[(*[slice(None)] * axis, starts + arange(size))]
    return taken.transpose([*range(axis + 1), *range(axis + 2, taken.ndim), axis + 1])
