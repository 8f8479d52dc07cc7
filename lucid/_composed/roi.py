"""Regions of interest."""

import numpy as np

from lucid._composed.table import composition
from lucid._functions.creation import arange
from lucid._ops import roi as ops
from lucid._ops.staging import computable
from lucid._tensor import Tensor

_Tap = tuple[Tensor, Tensor]  # Pixels along one axis, and their weights.


def _widened(maps: Tensor) -> Tensor:
    return maps.astype(computable(np.empty(0, maps.data.dtype)).dtype).transpose((0, 2, 3, 1))


def _as_result(bins: Tensor, maps: Tensor) -> Tensor:
    bins = bins.transpose((0, 3, 1, 2))
    return bins.astype(maps.dtype) if maps.data.dtype.kind == "f" else bins


def _taps(low: Tensor, high: Tensor, count: int, pixels: int) -> tuple[_Tap, _Tap]:
    """The pixels (R, count) before and after each of `count` evenly spread samples."""
    steps = (arange(count).astype(low.dtype) + 0.5) / count
    places = low[:, None] + steps * (high - low)[:, None] - 0.5
    inside = (places >= -1) & (places <= pixels)
    places = places.clip(0, pixels - 1)
    before, beyond = places.floor().long(), places - places.floor()
    return (before, (1 - beyond) * inside), ((before + 1).minimum(pixels - 1), beyond * inside)


@composition(ops.roi_align)
def _roi_align(
    maps: Tensor, boxes: Tensor, owners: Tensor, *, size: tuple[int, int], samples: int
) -> Tensor:
    pixels, (_, channels, height, width) = _widened(maps), maps.shape
    left, top, right, bottom = boxes.detach().unbind(1)
    across = _taps(left, right, size[1] * samples, width)
    terms = [
        pixels[owners[:, None, None], rows[:, :, None], cols[:, None]]
        * (row_weights[:, :, None] * col_weights[:, None]).astype(pixels.dtype)[..., None]
        for rows, row_weights in _taps(top, bottom, size[0] * samples, height)
        for cols, col_weights in across
    ]
    points = sum(terms[1:], terms[0]).reshape(-1, size[0], samples, size[1], samples, channels)
    return _as_result(points.mean((2, 4)), maps)


def _windows(low: Tensor, high: Tensor, bins: int, pixels: int) -> Tensor:
    """The pixels (R, bins, longest) of each bin. A shorter window repeats its last."""
    first = low.clip(0, pixels - 1).floor().long()[:, None, None]
    length = (high.clip(0, pixels).ceil().long()[:, None, None] - first).maximum(1)
    numbers = arange(bins)[:, None]
    taps = numbers * length // bins + arange(min(pixels, -(-pixels // bins) + 1))
    return first + taps.minimum(((numbers + 1) * length - 1) // bins)


@composition(ops.roi_pool)
def _roi_pool(maps: Tensor, boxes: Tensor, owners: Tensor, *, size: tuple[int, int]) -> Tensor:
    _, channels, height, width = maps.shape
    left, top, right, bottom = boxes.detach().unbind(1)
    rows = _windows(top, bottom, size[0], height)[:, :, None, :, None]
    cols = _windows(left, right, size[1], width)[:, None, :, None, :]
    windows = _widened(maps)[owners.reshape(-1, 1, 1, 1, 1), rows, cols]
    windows = windows.reshape(-1, *size, rows.shape[3] * cols.shape[4], channels)
    return _as_result(windows.gather(3, windows.argmax(3, keepdims=True)).squeeze(3), maps)
