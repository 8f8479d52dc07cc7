"""Pooling, axis by axis. Maxima begin with the last, so that the first of equal ones wins."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np

from lucid._base.arrays import Array
from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.table import composition
from lucid._composed.taps import picked, resampled
from lucid._functions.creation import tensor, zeros_like
from lucid._functions.elementwise import where
from lucid._ops import pooling as ops
from lucid._ops.channels_last import WindowAxis
from lucid._ops.taps import Taps
from lucid._tensor import Tensor


class _Table(NamedTuple):
    """A row for each window of an axis: its taps' positions, and which count in what."""

    positions: Array
    in_image: Array
    in_divisor: Array


def _sliding(axis: WindowAxis, counts_padding: bool) -> _Table:
    starts = np.arange(axis.output)[:, None] * axis.stride - axis.padding
    positions = starts + np.arange(axis.kernel) * axis.dilation
    inside = (positions >= 0) & (positions < axis.input)
    in_padded = positions < axis.input + axis.padding
    return _Table(positions, inside, in_padded if counts_padding else inside)


def _even(inputs: int, outputs: int) -> _Table:
    windows = np.arange(outputs)[:, None]
    starts, ends = windows * inputs // outputs, -(-(windows + 1) * inputs // outputs)
    positions = starts + np.arange((ends - starts).max())
    return _Table(positions, positions < ends, positions < ends)


def _along(values: Array, axis: int, x: Tensor) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - axis - 1))


def _inside(table: _Table, size: int) -> tuple[Array, Array]:
    """The positions of each window's taps inside the image, the last one repeated; their number."""
    counts, width = np.count_nonzero(table.in_image, 1), table.positions.shape[1]
    taps = table.in_image.argmax(1)[:, None] + np.minimum(np.arange(width), counts[:, None] - 1)
    return np.take_along_axis(table.positions, taps, 1).clip(0, size - 1), counts


def _maxima(x: Tensor, tables: Sequence[_Table]) -> tuple[Tensor, Tensor]:
    """The maxima, and their choices as the kernel counts them."""
    choices, later_taps = zeros_like(x, dtype=np.int64), np.ones((), np.int64)
    for axis, table in reversed(list(enumerate(tables, 2))):
        positions, counts = _inside(table, x.shape[axis])
        winners = picked(x.detach(), axis, positions).argmax(axis + 1)
        picks = tensor(positions)[_along(np.arange(len(counts)), axis, x), winners]
        x, choices = x.gather(axis, picks), choices.gather(axis, picks) + winners * later_taps
        later_taps = later_taps * _along(counts, axis, x)
    # A dilated window may step over the whole image.
    return x if later_taps.all() else where(later_taps > 0, x, -math.inf), choices


def _pooled(x: Tensor, kind: str, tables: Sequence[_Table]) -> Tensor:
    if kind == "max":
        return _maxima(x, tables)[0]
    stored = x.data.dtype
    for axis, table in enumerate(tables, 2):
        weights = table.in_image / table.in_divisor.sum(1, keepdims=True)
        taps = Taps.from_table(table.positions, weights)
        x = resampled(x.astype(compute_dtype(stored)), axis, taps)
    return x.astype(floating(stored))


@composition(ops.maxima_and_choices)
def _maxima_and_choices(x: Tensor, **options: Unpack[ops.Options]) -> tuple[Tensor, Tensor]:
    tables = [_sliding(axis, False) for axis in ops.windows_for(x.shape, options)]
    maxima, choices = _maxima(x.detach(), tables)
    return maxima, choices.astype(np.int64 if x.data.itemsize == 8 else np.int32)


@composition(ops.chosen_maxima)
def _chosen_maxima(
    x: Tensor, maxima: Tensor, choices: Tensor, **options: Unpack[ops.Options]
) -> Tensor:
    index, is_filled = [], np.ones((), bool)
    for axis, window in reversed(list(enumerate(ops.windows_for(x.shape, options), 2))):
        positions, counts = _inside(_sliding(window, False), window.input)
        taps, is_filled = _along(counts.clip(1), axis, x), is_filled & _along(counts > 0, axis, x)
        index.append(choices % taps * window.dilation + _along(positions[:, 0], axis, x))
        choices = choices // taps
    leading = [_along(np.arange(x.shape[axis]), axis, x) for axis in (0, 1)]
    out = x[(*leading, *reversed(index))]
    return out if is_filled.all() else where(is_filled, out, -math.inf)


@composition(ops.max_pool, ops.mean_pool)
def _pool(x: Tensor, **options: Unpack[ops.Options]) -> Tensor:
    kind, windows = options["kind"], ops.windows_for(x.shape, options)
    return _pooled(x, kind, [_sliding(axis, kind == "padded_mean") for axis in windows])


@composition(ops.adaptive_max_pool, ops.adaptive_mean_pool)
def _adaptive_pool(x: Tensor, *, kind: str, size: tuple[int | None, ...]) -> Tensor:
    sizes = zip(x.shape[2:], size, strict=True)
    return _pooled(x, kind, [_even(inputs, outputs or inputs) for inputs, outputs in sizes])
