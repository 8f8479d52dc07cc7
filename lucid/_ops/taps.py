"""Taps: for each output of a resampling, the inputs that it reads and their weights."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import memory_order, permuted, restored

__all__ = ["Resizing", "Taps", "cubic", "cubic_slope", "resample_axis", "resizing_taps"]


class Taps(NamedTuple):
    """A sparse matrix. Output `i` sums over the taps from `starts[i]` up to `starts[i + 1]`."""

    starts: Array
    sources: Array
    weights: Array

    @classmethod
    def from_table(cls, sources: Array, weights: Array) -> Taps:
        """Gather the taps of nonzero weight from two tables with one row per output."""
        used = weights != 0
        return cls(_starts(used.sum(1)), sources[used].astype(np.int64, copy=False), weights[used])

    @classmethod
    def picking(cls, sources: Array) -> Taps:
        """Taps that copy input `sources[i]` to output `i`."""
        return cls(np.arange(len(sources) + 1), sources, np.ones(len(sources), np.float32))

    @classmethod
    def from_entries(cls, targets: Array, sources: Array, weights: Array, outputs: int) -> Taps:
        """Gather taps that come in any order, each with the output that it adds to."""
        order = np.argsort(targets, kind="stable")
        return cls(_starts(np.bincount(targets, minlength=outputs)), sources[order], weights[order])

    def targets(self) -> Array:
        """The output that each tap adds to."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def transposed(self, inputs: int) -> Taps:
        """The taps that take a gradient back to the `inputs` inputs."""
        return Taps.from_entries(self.sources, self.targets(), self.weights, inputs)

    def along(self, x: Array, axis: int) -> Array:
        """Resample one axis of a float32 or float64 array."""
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        images = x.reshape(math.prod(before), size, 1, math.prod(after))
        return _kernels.resample(images, self).reshape(*before, len(self.starts) - 1, *after)


def _starts(counts: Array) -> Array:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


@op(ignores=(0,))
def resample_axis(
    needs: Needs, x: Array, targets: Array, sources: Array, weights: Array, *, axis: int, size: int
) -> Result:
    """Apply fixed taps along an axis of float32 or float64, for `size` outputs."""
    inputs, order = x.shape[axis], memory_order(x)
    position = axis if order is None else order.index(axis)

    def resampled(values: Array, taps: Taps) -> Array:
        return restored(taps.along(permuted(values, order), position), order)

    def vjp(grad: Array) -> Grads:
        return resampled(grad, taps.transposed(inputs)), None, None, None

    taps = Taps.from_entries(targets, sources, weights, size)
    return resampled(x, taps), vjp, ()


class Resizing(NamedTuple):
    """How one axis is resized. `step` is the distance between outputs, in inputs."""

    inputs: int
    outputs: int
    step: float
    mode: str
    align_corners: bool
    antialias: bool


def cubic(distance: Array, a: float = -0.75) -> Array:
    """Keys' cubic convolution kernel."""
    d = np.abs(distance)
    far = np.where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, far)


def cubic_slope(distance: Array, a: float = -0.75) -> Array:
    """The derivative of `cubic`, for distances of at most 2."""
    d = np.abs(distance)
    near, far = (3 * (a + 2) * d - 2 * (a + 3)) * d, ((3 * d - 10) * d + 8) * a
    return np.sign(distance) * np.where(d <= 1, near, far)


def _triangle(distance: Array) -> Array:
    return np.maximum(1 - np.abs(distance), 0)


def _nearest(axis: Resizing) -> Taps:
    outputs = np.arange(axis.outputs)
    if axis.mode == "nearest-exact":
        # The factor outweighs rounding, so that a centre on an edge falls into the later input.
        positions = (outputs + 0.5) * (axis.step * (1 + 2.0**-50))
    else:
        # In float32, so that a position on the edge between two inputs falls on PyTorch's side.
        precision: type[np.floating] = (
            np.float32 if max(axis.inputs, axis.outputs) < 2**23 else np.float64
        )
        positions = outputs.astype(precision) * precision(axis.step)
    sources = positions.astype(np.int64)
    return Taps.picking(np.minimum(sources, axis.inputs - 1))


def _area(axis: Resizing) -> Taps:
    outputs = np.arange(axis.outputs)[:, None]
    first = outputs * axis.inputs // axis.outputs
    end = -(-(outputs + 1) * axis.inputs // axis.outputs)
    sources = first + np.arange((end - first).max())
    return Taps.from_table(sources, (sources < end) / (end - first))


def _convolved(axis: Resizing) -> Taps:
    """Linear or cubic interpolation. Taps beyond the ends read the end values."""
    outputs = np.arange(axis.outputs)[:, None]
    centres = outputs * axis.step if axis.align_corners else (outputs + 0.5) * axis.step - 0.5
    kernel, reach = (cubic, 2) if axis.mode == "cubic" else (_triangle, 1)
    sources = np.floor(centres) + np.arange(1 - reach, 1 + reach)
    return Taps.from_table(sources.clip(0, axis.inputs - 1), kernel(sources - centres))


def _antialiased(axis: Resizing) -> Taps:
    """The kernel is stretched to the step, cut off at the ends, and scaled to sum to one."""
    stretch = max(axis.step, 1.0)
    reach = stretch * (2 if axis.mode == "cubic" else 1)
    centres = (np.arange(axis.outputs)[:, None] + 0.5) * axis.step
    sources = np.floor(centres - reach + 0.5) + np.arange(2 * math.ceil(reach) + 1)
    distances = (sources + 0.5 - centres) / stretch
    weights = cubic(distances, -0.5) if axis.mode == "cubic" else _triangle(distances)
    weights *= (sources >= 0) & (sources < axis.inputs)
    return Taps.from_table(sources, weights / weights.sum(1, keepdims=True))


@functools.lru_cache(maxsize=64)
def resizing_taps(axis: Resizing, dtype: np.dtype[np.generic], transposed: bool = False) -> Taps:
    """The taps that resize an axis, or their transpose. They are shared: do not write to them."""
    if transposed:
        return resizing_taps(axis, dtype).transposed(axis.inputs)
    if axis.mode.startswith("nearest"):
        taps = _nearest(axis)
    elif axis.mode == "area":
        taps = _area(axis)
    else:
        taps = _antialiased(axis) if axis.antialias else _convolved(axis)
    return taps._replace(weights=taps.weights.astype(dtype))
