"""Sliding windows along an axis."""

from types import EllipsisType

import numpy as np

from lucid._base.arrays import Array, broadcast_view
from lucid._base.dtypes import compute_dtype
from lucid._kernels import window_view, zeros
from lucid._ops.indexing import scattered_zeros
from lucid._ops.record import Grads, Needs, Result, moves_only, op
from lucid._ops.shapes import reshaped

# Runs shorter than this are added faster element by element.
_SHORT_STEP = 32


@op(cost=moves_only, ignores=(0,))
def slide(needs: Needs, x: Array, *, axis: int, size: int, step: int) -> Result:
    """A read-only view, with the windows along `axis` and their elements along a new last axis."""
    shape = x.shape

    @np.errstate(all="ignore")
    def vjp(grad: Array) -> Grads:
        if axis == len(shape) - 1 and step < _SHORT_STEP:
            places = window_view(np.arange(shape[axis]), 0, size, step).ravel()
            values = reshaped(grad, (*shape[:axis], len(places)))
            return (scattered_zeros(shape, axis, broadcast_view(places, values.shape), values),)
        total = zeros(shape, grad.dtype if grad.dtype.kind == "c" else compute_dtype(grad.dtype))
        target, count = window_view(total, axis, size, step), grad.shape[axis]
        target.flags.writeable = True
        # Neither one window nor `step` neighbouring elements of each hold an element twice.
        parts: list[tuple[int | slice | EllipsisType, ...]]
        if count * step < size:
            parts = [(*[slice(None)] * axis, window) for window in range(count)]
        else:
            parts = [(..., slice(start, start + step)) for start in range(0, size, step)]
        for part in parts:
            np.add(view := target[part], grad[part], out=view)
        return (total,)

    return window_view(x, axis, size, step), vjp, ()
