"""Reading images at arbitrary positions, and grids of such positions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, floating
from lucid._ops.matmul import long_product
from lucid._ops.ranges import LONG_RUN, widest
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.taps import Taps, cubic, cubic_slope

__all__ = ["FAR", "affine_grid", "grid_sample", "pixel_centres"]

# Far outside any image, and safe to turn into an integer.
FAR = 2.0**30


class _AxisTaps(NamedTuple):
    """Tables of shape (taps, points). `slopes` are the weights' derivatives by the coordinate."""

    sources: Array
    weights: Array
    slopes: Array


def _folded(positions: Array, size: int, padding: str, align_corners: bool) -> tuple[Array, Array]:
    """The positions as the padding mode brings them into the image, and their derivatives."""
    slopes = np.ones_like(positions)
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    if padding == "reflection" and span:
        # The remainder of a negative number would be rounded.
        phase = abs(positions - low) % (2 * span)
        slopes[(phase > span) != (positions < low)] = -1
        positions = np.minimum(phase, 2 * span - phase) + low
    if padding != "zeros":
        slopes *= (positions > 0) & (positions < size - 1)
        positions = positions.clip(0, size - 1)
    return positions, slopes


def _axis_taps(
    coordinates: Array, size: int, mode: str, padding: str, align_corners: bool
) -> _AxisTaps:
    stretch = (size - 1 if align_corners else size) / 2
    positions = (coordinates.clip(-FAR, FAR)[None] + 1) * stretch - (0 if align_corners else 0.5)
    if mode == "bicubic":
        sources = np.floor(positions) + np.arange(-1, 3, dtype=positions.dtype)[:, None]
        weights, slopes = cubic(positions - sources), cubic_slope(positions - sources)
        sources, _ = _folded(sources, size, padding, align_corners)
    else:
        positions, slopes = _folded(positions, size, padding, align_corners)
        if mode == "nearest":
            sources, weights, slopes = np.rint(positions), np.ones_like(positions), slopes * 0
        else:
            below = np.floor(positions)
            sources = np.concatenate([below, below + 1])
            weights = np.concatenate([below + 1 - positions, positions - below])
            slopes = np.concatenate([-slopes, slopes])
    inside = (sources >= 0) & (sources < size)
    # A NaN coordinate reads pixel 0 with a weight of NaN.
    weights = weights * inside + positions * 0
    return _AxisTaps(
        np.where(inside, sources, 0).astype(np.int64), weights, slopes * inside * stretch
    )


def _corners(tables: Sequence[Array], combine: np.ufunc) -> Array:
    """Combine the axes' tables into one of shape (points, every combination of their taps)."""
    total, *others = tables
    for table in others:
        total = combine(total[:, None], table).reshape(len(total) * len(table), table.shape[1])
    return total.T


@op(linear_in=(0,))
def grid_sample(
    needs: Needs, x: Array, grid: Array, *, mode: str, padding: str, align_corners: bool
) -> Result:
    """Sample (N, C, *sizes) at `grid`, whose last axis runs over the spatial axes in reverse."""
    keeps_integers = x.dtype.kind != "f" and mode == "nearest"
    dtype = np.dtype(np.float64) if keeps_integers else compute_dtype(x.dtype)
    batch, channels, *sizes = x.shape
    grid_shape, count = grid.shape, math.prod(grid.shape[:-1])
    coordinates = grid.reshape(count, len(sizes)).astype(np.promote_types(dtype, grid.dtype))
    axes = [
        _axis_taps(coordinates[:, -1 - i], size, mode, padding, align_corners)
        for i, size in enumerate(sizes)
    ]
    if x.strides[0] == 0 and not needs[0]:  # One image, broadcast to all the grids.
        x = x[:1]
    images = np.arange(batch) % max(len(x), 1) * math.prod(sizes)
    images = images.repeat(math.prod(grid_shape[1:-1]))[None]
    offsets = [axis.sources * math.prod(sizes[i + 1 :]) for i, axis in enumerate(axes)]
    sources = _corners([images, *offsets], np.add)
    taps = Taps.from_table(sources, _corners([axis.weights for axis in axes], np.multiply))

    pixel_count = len(x) * math.prod(sizes)
    pixels = np.moveaxis(x, 1, -1).reshape(pixel_count, channels).astype(dtype, copy=False)
    out = np.moveaxis(taps.along(pixels, 0).reshape(*grid_shape[:-1], channels), -1, 1)
    out = cast(out, x.dtype if keeps_integers else floating(x.dtype))

    def vjp(grad: Array) -> Grads:
        rows = np.moveaxis(grad, 1, -1).reshape(count, channels).astype(dtype, copy=False)
        grad_x = grad_grid = None
        if needs[0]:
            back = taps.transposed(pixel_count)
            has_long_sums = np.diff(back.starts).max(initial=0) > LONG_RUN
            grad_pixels = back.along(widest(rows) if has_long_sums else rows, 0)
            grad_x = np.moveaxis(grad_pixels.reshape(batch, *sizes, channels), -1, 1)
        if needs[1]:
            grad_grid = np.empty(grid_shape, dtype)
            for i, moved in enumerate(axes):
                factors = [axis.slopes if axis is moved else axis.weights for axis in axes]
                slopes = Taps.from_table(sources, _corners(factors, np.multiply)).along(pixels, 0)
                grad_grid[..., -1 - i] = (slopes * rows).sum(1).reshape(grid_shape[:-1])
        return grad_x, grad_grid

    return out, vjp, (pixels if needs[1] else None,)


def pixel_centres(sizes: Sequence[int], align_corners: bool, dtype: np.dtype[np.generic]) -> Array:
    """A row for each pixel: its centre in [-1, 1], last axis first, and then a one."""
    rank = len(sizes)
    points = np.ones((*sizes, rank + 1), dtype)
    for axis, size in enumerate(sizes):
        centres = (2 * np.arange(size) + 1 - size) / max(size - 1 if align_corners else size, 1)
        points[..., rank - 1 - axis] = centres.reshape(size, *(1,) * (rank - 1 - axis))
    return points.reshape(-1, rank + 1)


@op(ignores=(0,))
def affine_grid(needs: Needs, theta: Array, *, sizes: Sequence[int], align_corners: bool) -> Result:
    """The pixels' centres, mapped by each matrix of `theta`."""
    dtype, rank, batch = compute_dtype(theta.dtype), len(sizes), len(theta)
    points = pixel_centres(sizes, align_corners, dtype)
    theta_shape, matrices = theta.shape, theta.reshape(batch, rank, rank + 1)
    out = _kernels.matmul(points, matrices.swapaxes(1, 2)).reshape(batch, *sizes, rank)
    out = cast(out, floating(theta.dtype))

    def vjp(grad: Array) -> Grads:
        rows = grad.reshape(batch, len(points), rank).astype(dtype, copy=False)
        return (long_product(rows.swapaxes(1, 2), points).reshape(theta_shape),)

    return out, vjp, ()
