"""Resizing the axes after (N, C)."""

import math
from collections.abc import Sequence

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, floating
from lucid._ops.ranges import LONG_RUN
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.taps import Resizing, Taps, resizing_taps

__all__ = ["interpolate"]

_ONE_ROW = Resizing(1, 1, 1.0, "nearest", False, False)


def _resample(x: Array, taps: Sequence[Taps], channels_last: bool) -> Array:
    """Apply one set of taps to each spatial axis, the last two in one pass."""
    if channels_last:
        x = x.transpose(0, *range(2, x.ndim), 1)
    first = 1 if channels_last else 2
    for axis, outer in enumerate(taps[:-2], first):
        x = outer.along(x, axis)
    *rows, cols = taps[-2:]
    start, end = first + len(taps) - 1 - len(rows), first + len(taps)
    before, after = x.shape[:start], x.shape[end:]
    height = x.shape[start] if rows else 1
    images = x.reshape(math.prod(before), height, x.shape[end - 1], math.prod(after))
    y = _kernels.resample(images, rows[0] if rows else resizing_taps(_ONE_ROW, x.dtype), cols)
    y = y.reshape(before + y.shape[2 - len(rows) : 3] + after)
    return y.transpose(0, -1, *range(1, y.ndim - 1)) if channels_last else y


@op()
def interpolate(needs: Needs, x: Array, *, axes: Sequence[Resizing]) -> Result:
    """Resize `x`, keeping channels-last memory. Integers stay so only in the nearest modes."""
    dtype = compute_dtype(x.dtype)
    for axis in axes:
        if axis.inputs > LONG_RUN * axis.outputs or axis.outputs > LONG_RUN * axis.inputs:
            dtype = np.dtype(np.float64)
    channels_last = x.shape[1] > 1 and x.strides[1] == x.itemsize < x.strides[-1]
    taps = [resizing_taps(axis, dtype) for axis in axes]
    if x.dtype.kind != "f" and axes[0].mode.startswith("nearest"):
        out = x
        for position, picks in enumerate(taps, 2):
            out = out.take(picks.sources, position)
    else:
        out = cast(_resample(cast(x, dtype), taps, channels_last), floating(x.dtype))

    def vjp(grad: Array) -> Grads:
        back = [resizing_taps(axis, dtype, True) for axis in axes]
        return (_resample(cast(grad, dtype), back, channels_last),)

    return out, vjp, ()
