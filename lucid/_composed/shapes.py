"""Ops that rearrange, join and cut."""

from collections.abc import Sequence

import numpy as np

from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.creation import arange, zeros
from lucid._functions.joining import concatenate, stack
from lucid._ops import indexing
from lucid._ops import shapes as ops
from lucid._ops.record import Needs
from lucid._ops.shapes import Ints
from lucid._tensor import Tensor, apply


@gradient(ops.reshape, ops.flatten, ops.squeeze, ops.unsqueeze)
def _reshape(needs: Needs, grad: Tensor, result: None, x: Tensor, **options: object) -> Gradients:
    return (grad.reshape(x.shape),)


@composition(ops.flatten)
def _flatten(x: Tensor, *, start: int, stop: int) -> Tensor:
    return x.reshape(*x.shape[:start], int(np.prod(x.shape[start:stop])), *x.shape[stop:])


@composition(ops.squeeze)
def _squeeze(x: Tensor, *, axes: Ints) -> Tensor:
    return x.reshape([size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


@composition(ops.unsqueeze)
def _unsqueeze(x: Tensor, *, axis: int) -> Tensor:
    return x.reshape(*x.shape[:axis], 1, *x.shape[axis:])


@gradient(ops.transpose)
def _transpose(needs: Needs, grad: Tensor, result: None, x: Tensor, *, axes: Ints) -> Gradients:
    return (grad.transpose(ops.inverse_order(axes)),)


@gradient(ops.broadcast_to)
def _broadcast_to(needs: Needs, grad: Tensor, result: None, x: Tensor, *, shape: Ints) -> Gradients:
    return (grad,)


@composition(ops.flip)
def _flip(x: Tensor, *, axes: Ints) -> Tensor:
    return x[tuple([slice(None, None, -1 if i in axes else 1) for i in range(x.ndim)])].clone()


@composition(ops.roll)
def _roll(x: Tensor, *, shifts: Ints, axes: Ints) -> Tensor:
    for shift, axis in zip(shifts * len(axes), axes, strict=False):
        moved = shift % max(x.shape[axis], 1)
        x = concatenate(x.split([x.shape[axis] - moved, moved], axis)[::-1], axis)
    return x


@composition(ops.pad)
def _pad(x: Tensor, *, widths: Sequence[Ints]) -> Tensor:
    sizes = list(zip(x.shape, widths, strict=True))
    inside = (*[slice(before, before + size) for size, (before, _) in sizes], ...)
    shape = tuple([size + sum(width) for size, width in sizes])
    return apply(indexing.index_sum, x, index=inside, shape=shape)


@composition(ops.triangle)
def _triangle(x: Tensor, *, diagonal: int, upper: bool) -> Tensor:
    offsets = arange(x.shape[-1]) - arange(x.shape[-2]).unsqueeze(1)
    return x.masked_fill(offsets < diagonal if upper else offsets > diagonal, 0)


@composition(ops.diagonal)
def _diagonal(x: Tensor, *, offset: int, axes: Ints) -> Tensor:
    matrices = x.transpose([axis for axis in range(x.ndim) if axis not in axes] + list(axes))
    matrices = matrices[..., max(-offset, 0) :, max(offset, 0) :]
    steps = arange(min(matrices.shape[-2:]))
    return matrices[..., steps, steps]


@gradient(ops.concatenate)
def _concatenate(needs: Needs, grad: Tensor, result: None, *parts: Tensor, axis: int) -> Gradients:
    return grad.split([part.shape[axis] for part in parts], axis)


@composition(ops.stack)
def _stack(*parts: Tensor, axis: int) -> Tensor:
    return concatenate([part.unsqueeze(axis) for part in parts], axis)


@gradient(ops.stack)
def _stack_grad(needs: Needs, grad: Tensor, result: None, *parts: Tensor, axis: int) -> Gradients:
    return grad.unbind(axis)


@gradient(ops.split)
def _split(
    needs: Needs, grads: list[Tensor | None], result: None, x: Tensor, *, sizes: Ints, axis: int
) -> Gradients:
    def blank(size: int) -> Tensor:
        return zeros(*x.shape[:axis], size, *x.shape[axis + 1 :], dtype=x.dtype)

    pieces = [blank(n) if grad is None else grad for grad, n in zip(grads, sizes, strict=True)]
    return (concatenate(pieces, axis),)


@composition(ops.unbind)
def _unbind(x: Tensor, *, axis: int) -> tuple[Tensor, ...]:
    return tuple([piece.squeeze(axis) for piece in x.split([1] * x.shape[axis], axis)])


@gradient(ops.unbind)
def _unbind_grad(
    needs: Needs, grads: list[Tensor | None], result: None, x: Tensor, *, axis: int
) -> Gradients:
    blank = zeros(*x.shape[:axis], *x.shape[axis + 1 :], 1, dtype=x.dtype).squeeze(-1)
    return (stack([blank if grad is None else grad for grad in grads], axis),)
