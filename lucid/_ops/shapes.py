"""Ops that rearrange, join and cut. Axes arrive checked and counted from the front."""

import functools
import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from types import EllipsisType

import numpy as np

from lucid._base.arrays import (
    Array,
    broadcast_view,
    cast,
    contiguous,
    copy_into,
    copy_of,
    empty_like,
)
from lucid._base.dtypes import result_dtype
from lucid._kernels import join_small, window_view
from lucid._ops import maps
from lucid._ops.record import EVERY_OPERAND, Effect, Grads, Needs, Result, Sliced, moves_only, op

Ints = tuple[int, ...]
_Index = tuple[int | slice | EllipsisType | None, ...]

# From this size on, our threaded copy repays the test for whether a reshape needs one.
_LARGE = 16384

_rearranges = op(cost=moves_only, ignores=EVERY_OPERAND)
_views = op(cost=moves_only, ignores=(0,), effect=Effect.VIEWS)
_ALL = slice(None)
_size_of = attrgetter("size")


def _along(axis: int, index: int | None) -> _Index:
    return (*[slice(None)] * axis, index, ...)


def _can_view(x: Array, shape: Ints) -> bool:
    """Whether `shape` only splits the runs of axes that are evenly spaced in memory."""
    axes = [(size, stride) for size, stride in zip(x.shape, x.strides, strict=True) if size != 1]
    cuts, count = set(accumulate(shape, lambda a, b: a * b)), 1
    for (size, stride), (inner_size, inner_stride) in pairwise(axes):
        count *= size
        if stride != inner_size * inner_stride and count not in cuts:
            return False
    return True


def reshaped(x: Array, shape: Ints) -> Array:
    """`x.reshape(shape)`, with a faster copy where one is needed. `shape` holds no -1."""
    if x.size >= _LARGE and not x.flags.c_contiguous and not _can_view(x, shape):
        x = contiguous(x)
    return x.reshape(shape)


def _viewed(x: Array, shape: Ints) -> Result:
    original = x.shape
    return reshaped(x, shape), lambda grad: (reshaped(grad, original),), ()


def _resolved(shape: Ints, x: Array) -> Ints:
    sizes, known = shape, abs(math.prod(shape))
    if known and shape.count(-1) == 1:
        sizes = tuple([x.size // known if size < 0 else size for size in shape])
    if -1 in sizes or math.prod(sizes) != x.size:
        raise ValueError(f"shape must hold the {x.size} elements of {x.shape}, got {shape}")
    return sizes


@_views
def reshape(needs: Needs, x: Array, *, shape: Ints) -> Result:
    """One size may be -1."""
    if x.size < _LARGE:
        try:
            original = x.shape
            return x.reshape(shape), lambda grad: (grad.reshape(original),), ()
        except ValueError:
            pass
    return _viewed(x, _resolved(shape, x))


@_views
def flatten(needs: Needs, x: Array, *, start: int, stop: int) -> Result:
    """Merge the axes from `start` up to `stop`."""
    shape = x.shape
    return _viewed(x, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


@_views
def squeeze(needs: Needs, x: Array, *, axes: Ints) -> Result:
    """Remove those of the axes that have size one."""
    return _viewed(x, tuple([n for axis, n in enumerate(x.shape) if n != 1 or axis not in axes]))


@_views
def unsqueeze(needs: Needs, x: Array, *, axis: int) -> Result:
    return x[(_ALL,) * axis + (None, ...)], lambda grad: (grad.squeeze(axis),), ()


@functools.lru_cache(maxsize=256)
def inverse_order(axes: Ints) -> Ints:
    """The permutation that undoes another."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


@_views
def transpose(needs: Needs, x: Array, *, axes: Ints) -> Result:
    return x.transpose(axes), lambda grad: (grad.transpose(inverse_order(axes)),), ()


@_rearranges
def broadcast_to(needs: Needs, x: Array, *, shape: Ints) -> Result:
    return broadcast_view(x, shape), lambda grad: (grad,), ()


@_rearranges
def flip(needs: Needs, x: Array, *, axes: Ints) -> Result:
    def flipped(values: Array) -> Array:
        return copy_into(empty_like(values), np.flip(values, axes))

    return flipped(x), lambda grad: (flipped(grad),), ()


@_rearranges
def roll(needs: Needs, x: Array, *, shifts: Ints, axes: Ints) -> Result:
    def rolled(values: Array, way: int) -> Array:
        for shift, axis in zip(shifts * len(axes), axes, strict=False):
            size, out = values.shape[axis], empty_like(values)
            cut = way * shift % (size or 1)
            head, tail = _pieces((cut, size - cut), axis)
            rest, last = _pieces((size - cut, cut), axis)
            copy_into(out[head], values[last])
            copy_into(out[tail], values[rest])
            values = out
        return values if axes else copy_of(values)

    return rolled(x, 1), lambda grad: (rolled(grad, -1),), ()


@_rearranges
def pad(needs: Needs, x: Array, *, widths: Sequence[Ints]) -> Result:
    sizes = list(zip(x.shape, widths, strict=True))
    inside: _Index = (*[slice(before, before + size) for size, (before, _) in sizes], ...)
    out = copy_into(empty_like(x, shape=tuple([size + sum(width) for size, width in sizes])), 0)
    copy_into(out[inside], x)
    return out, lambda grad: (grad[inside],), ()


@_rearranges
def triangle(needs: Needs, x: Array, *, diagonal: int, upper: bool) -> Result:
    rows, columns = x.shape[-2:]
    # Each row of the mask is the one above, moved along by one.
    offsets = np.arange(-rows, columns)
    line = offsets >= diagonal if upper else offsets <= diagonal
    mask = window_view(line, 0, columns, 1)[:0:-1]
    zero = np.zeros((), x.dtype)
    return maps.select(mask, x, zero), lambda grad: (maps.select(mask, grad, 0),), ()


@_views
def diagonal(needs: Needs, x: Array, *, offset: int, axes: Ints) -> Result:
    shape = x.shape

    def vjp(grad: Array) -> Grads:
        total, steps = np.zeros(shape, grad.dtype), np.arange(grad.shape[-1])
        matrices = np.moveaxis(total, axes, (-2, -1))
        matrices[..., steps + max(-offset, 0), steps + max(offset, 0)] = grad
        return (total,)

    out = x.diagonal(offset, *axes)
    out.flags.writeable = x.flags.writeable
    return out, vjp, ()


def _pieces(sizes: Sequence[int], axis: int) -> list[_Index]:
    before = (slice(None),) * axis
    return [(*before, slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]


def _joined(arrays: Sequence[Array], axis: int) -> Array:
    """The arrays side by side, in the memory layout of the largest."""
    model, dtype = max(arrays, key=_size_of), result_dtype(arrays)
    sizes = [x.shape[axis] for x in arrays]
    shape = (*model.shape[:axis], sum(sizes), *model.shape[axis + 1 :])
    out = empty_like(model, dtype, shape)
    if model.size < _LARGE:
        return np.concatenate(arrays, axis, out=out, casting="unsafe")
    for piece, x in zip(_pieces(sizes, axis), arrays, strict=True):
        copy_into(out[piece], cast(x, dtype))
    return out


def _check_joinable(arrays: Sequence[Array], axis: int) -> None:
    first = arrays[0].shape
    for shape in {x.shape for x in arrays}:
        others_match = shape[:axis] == first[:axis] and shape[axis + 1 :] == first[axis + 1 :]
        if len(shape) != len(first) or not others_match:
            raise ValueError(
                f"arr's shapes may differ only on axis {axis}, got {first} and {shape}"
            )


@_rearranges
def concatenate(needs: Needs, *arrays: Array, axis: int) -> Result:
    joined = join_small(arrays, axis, _LARGE)
    if joined is None:
        _check_joinable(arrays, axis)
        joined = _joined(arrays, axis), [x.shape[axis] for x in arrays]
    out, sizes = joined
    return out, lambda grad: [grad[piece] for piece in _pieces(sizes, axis)], ()


@_rearranges
def stack(needs: Needs, *arrays: Array, axis: int) -> Result:
    new_axis, count = _along(axis, None), len(arrays)

    def vjp(grad: Array) -> Grads:
        return [grad[_along(axis, position)] for position in range(count)]

    slices = tuple([x[new_axis] for x in arrays])
    small = join_small(slices, axis, _LARGE)
    return _joined(slices, axis) if small is None else small[0], vjp, ()


def _cut(x: Array, pieces: list[_Index]) -> Result:
    shape, dtype = x.shape, x.dtype

    def vjp(grads: list[Array | None]) -> Grads:
        given = [(at, grad) for at, grad in zip(pieces, grads, strict=True) if grad is not None]
        if len(given) == 1:
            return (Sliced(*given[0]),)
        model = given[0][1]
        total = empty_like(model, dtype, shape)
        if sum([grad.size for _, grad in given]) < math.prod(shape):
            copy_into(total, 0)
        for piece, grad in given:
            copy_into(total[piece], grad)
        return (total,)

    return tuple([x[piece] for piece in pieces]), vjp, ()


@_views
def split(needs: Needs, x: Array, *, sizes: Sequence[int], axis: int) -> Result:
    return _cut(x, _pieces(sizes, axis))


@_views
def unbind(needs: Needs, x: Array, *, axis: int) -> Result:
    return _cut(x, [_along(axis, position) for position in range(x.shape[axis])])
