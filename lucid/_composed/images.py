"""What the image transforms do to a batch (N, C, H, W)."""

import numpy as np

from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.image_norm import per_channel
from lucid._composed.table import composition, no_gradient
from lucid._functions.creation import arange, tensor
from lucid._functions.elementwise import where
from lucid._ops import images as ops
from lucid._tensor import Tensor

no_gradient(ops.random_angles, ops.random_choices, ops.random_offsets)


def _read(x: Tensor, rows: Tensor, cols: Tensor, fill: float) -> Tensor:
    """Each image's pixels at rows and columns that broadcast to (N, H', W'), or `fill` outside."""
    inside = (rows >= 0) & (rows < x.shape[2]) & (cols >= 0) & (cols < x.shape[3])
    rows, cols = (where(inside, each, 0).astype(np.int64) for each in (rows, cols))
    pixels = x[arange(len(x)).reshape(len(x), 1, 1), :, rows, cols].transpose((0, 3, 1, 2))
    return where(inside.unsqueeze(1), pixels, x.data.dtype.type(fill).item())


def _window(old: int, new: int, starts: Tensor | None, flips: Tensor | None) -> Tensor:
    """The positions that each image's window reads along one axis."""
    steps = arange(new).unsqueeze(0)
    steps = steps if flips is None else where(flips.unsqueeze(1), new - 1 - steps, steps)
    return steps + (ops.centred(old, new) if starts is None else starts.unsqueeze(1))


@composition(ops.crop)
def _crop(
    x: Tensor,
    top: Tensor | None,
    left: Tensor | None,
    flip_rows: Tensor | None,
    flip_cols: Tensor | None,
    *,
    size: tuple[int, ...] | None,
    fill: float,
) -> Tensor:
    height, width = size or x.shape[2:]
    rows = _window(x.shape[2], height, top, flip_rows)
    cols = _window(x.shape[3], width, left, flip_cols)
    return _read(x, rows.unsqueeze(2), cols.unsqueeze(1), fill)


@composition(ops.warp_nearest)
def _warp_nearest(x: Tensor, maps: Tensor) -> Tensor:
    start, per_col, per_row = maps.reshape(len(x), 2, 1, 1, 3).unbind(-1)
    sources = start + per_row * arange(x.shape[2]).unsqueeze(1) + per_col * arange(x.shape[3])
    cols, rows = sources.round().unbind(1)
    return _read(x, rows, cols, 0)


@composition(ops.standardize)
def _standardize(x: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    values = x.astype(compute_dtype(x.data.dtype))
    out = (values - per_channel(mean, values)) / per_channel(std, values)
    return out.astype(floating(x.data.dtype))


@composition(ops.grayscale)
def _grayscale(x: Tensor, chosen: Tensor) -> Tensor:
    dtype = x.data.dtype
    brightness = (x * tensor(ops.LUMA.astype(compute_dtype(dtype)))).sum(1, keepdims=True)
    brightness = brightness if dtype.kind == "f" else brightness.round()
    return where(chosen.reshape(len(x), 1, 1, 1), brightness.astype(dtype), x)
