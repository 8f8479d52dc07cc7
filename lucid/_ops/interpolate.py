"""Resizing the axes after (N, C)."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypedDict, Unpack

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.checks import check_room
from lucid._base.dtypes import compute_dtype, floating
from lucid._ops.ranges import LONG_RUN
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.taps import Resizing, Taps, resizing_taps

__all__ = ["Options", "interpolate", "resizings", "working_dtype"]

_ONE_ROW = Resizing(1, 1, 1.0, "nearest", False, False)
# An axis's taps, at some 32 bytes a place, are built before the result could fail to fit.
_LONG_AXIS = 1 << 16


class Options(TypedDict):
    """One of `size` and `scale_factor` is None. `mode` is a mode of `Resizing`."""

    size: tuple[int, ...] | None
    scale_factor: tuple[float, ...] | None
    mode: str
    align_corners: bool
    antialias: bool


@lru_cache(maxsize=256)
def resizings(shape: tuple[int, ...], **options: Unpack[Options]) -> tuple[Resizing, ...]:
    """How each spatial axis of images of `shape` is resized."""
    old, new, factors, mode = shape[2:], options["size"], options["scale_factor"], options["mode"]
    aligned, antialias = options["align_corners"], options["antialias"]
    if new is not None:
        steps = [inputs / outputs for inputs, outputs in zip(old, new, strict=True)]
    else:
        assert factors is not None
        new = tuple(math.floor(inputs * f) for inputs, f in zip(old, factors, strict=True))
        steps = [1 / factor for factor in factors]
        if 0 in new:
            raise ValueError(f"interpolate: scale_factor={factors} leaves nothing of shape {shape}")
    axes = []
    for inputs, outputs, step in zip(old, new, steps, strict=True):
        if aligned:
            step = (inputs - 1) / (outputs - 1) if outputs > 1 else 0.0
        elif (inputs == outputs and (antialias or mode == "linear")) or (
            mode == "nearest" and outputs in (inputs, 2 * inputs)
        ):
            step = inputs / outputs  # In these cases PyTorch disregards the exact scale_factor.
        axes.append(Resizing(inputs, outputs, step, mode, aligned, antialias))
    return tuple(axes)


def working_dtype(dtype: np.dtype[np.generic], axes: Sequence[Resizing]) -> np.dtype[np.generic]:
    """The precision in which to resize images of `dtype`. Long sums need float64."""
    for axis in axes:
        if axis.inputs > LONG_RUN * axis.outputs or axis.outputs > LONG_RUN * axis.inputs:
            return np.dtype(np.float64)
    return compute_dtype(dtype)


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


@op(ignores=(0,))
def interpolate(needs: Needs, x: Array, **options: Unpack[Options]) -> Result:
    """Resize `x`, keeping channels-last memory. Integers stay so only in the nearest modes."""
    axes = resizings(x.shape, **options)
    new, dtype = tuple([axis.outputs for axis in axes]), working_dtype(x.dtype, axes)
    if max(new) > _LONG_AXIS:
        nbytes = math.prod((*x.shape[:2], *new)) * x.itemsize + 32 * sum(new)
        check_room("scale_factor" if options["size"] is None else "size", new, nbytes)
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
