"""Reading images at arbitrary positions, and grids of such positions."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.table import composition
from lucid._functions.creation import arange, tensor
from lucid._functions.elementwise import where
from lucid._functions.joining import stack
from lucid._ops import grid_sample as ops
from lucid._tensor import Tensor


class _Tap(NamedTuple):
    """For each point: a pixel along one axis, its weight, and whether it lies in the image."""

    source: Tensor
    weight: Tensor
    inside: Tensor


def _folded(positions: Tensor, size: int, padding: str, align_corners: bool) -> Tensor:
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    if padding == "reflection" and span:
        phase = (positions - low) % (2 * span)
        positions = where(phase > span, 2 * span - phase, phase) + low
    if padding == "zeros":
        return positions
    return where(positions <= 0, 0, where(positions >= size - 1, size - 1, positions))


def _cubic_weights(t: Tensor, a: float = -0.75) -> list[Tensor]:
    """Keys' weights of the four pixels around a point that lies `t` past the second."""
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * a for d in (1 + t, 2 - t)]
    return [far[0], *near, far[1]]


def _taps(at: Tensor, size: int, mode: str, padding: str, align_corners: bool) -> list[_Tap]:
    stretch, shift = ((size - 1) / 2, 0) if align_corners else (size / 2, 0.5)
    positions = (at.clip(-ops.FAR, ops.FAR) + 1) * stretch - shift
    if mode != "bicubic":
        positions = _folded(positions, size, padding, align_corners)
    below = positions.detach().floor()
    past = positions - below
    if mode == "bicubic":
        sources = [_folded(below + step, size, padding, align_corners) for step in range(-1, 3)]
        weights = _cubic_weights(past)
    elif mode == "nearest":
        sources, weights = [positions.detach().round()], [past * 0 + 1]
    else:
        sources, weights = [below, below + 1], [1 - past, past]
    taps = []
    for source, weight in zip(sources, weights, strict=True):
        inside = (source >= 0) & (source < size)
        taps.append(_Tap(where(inside, source, 0).astype(np.int64), weight, inside))
    return taps


@composition(ops.grid_sample)
def _grid_sample(
    x: Tensor, grid: Tensor, *, mode: str, padding: str, align_corners: bool
) -> Tensor:
    stored = x.data.dtype
    keeps_integers = stored.kind != "f" and mode == "nearest"
    dtype = np.dtype(np.float64) if keeps_integers else compute_dtype(stored)
    batch, channels, *sizes = x.shape
    pixels = x.astype(dtype).flatten(2).mT.reshape(batch * math.prod(sizes), channels)
    coordinates = grid.astype(np.promote_types(dtype, grid.data.dtype)).unbind(-1)[::-1]
    axes = [
        _taps(at, size, mode, padding, align_corners)
        for at, size in zip(coordinates, sizes, strict=True)
    ]
    terms = []
    for corner in itertools.product(*axes):
        rows = arange(batch).reshape(batch, *[1] * len(sizes))
        for tap, size in zip(corner, sizes, strict=True):
            rows = rows * size + tap.source
        inside = stack([tap.inside for tap in corner]).all(0).unsqueeze(-1)
        weight = math.prod([tap.weight for tap in corner[1:]], start=corner[0].weight)
        terms.append(where(inside, pixels[rows], 0) * weight.unsqueeze(-1))
    out = sum(terms[1:], terms[0]).transpose([0, x.ndim - 1, *range(1, x.ndim - 1)])
    return out.astype(stored if keeps_integers else floating(stored))


@composition(ops.affine_grid)
def _affine_grid(theta: Tensor, *, sizes: Sequence[int], align_corners: bool) -> Tensor:
    stored, rank, batch = theta.data.dtype, len(sizes), len(theta)
    dtype = compute_dtype(stored)
    matrices = theta.astype(dtype).reshape(batch, rank, rank + 1)
    out = tensor(ops.pixel_centres(sizes, align_corners, dtype)) @ matrices.mT
    return out.reshape(batch, *sizes, rank).astype(floating(stored))
