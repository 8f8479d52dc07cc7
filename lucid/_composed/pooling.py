"""Pooling, one axis after another. The last goes first, so that the first of equal maxima wins."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np

from lucid._base.arrays import Array
from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.table import composition
from lucid._composed.taps import picked, resampled
from lucid._functions.creation import tensor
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


def _largest(x: Tensor, axis: int, table: _Table) -> Tensor:
    # A tap outside the image repeats the first one inside, which changes nothing.
    firsts = np.take_along_axis(table.positions, table.in_image.argmax(1)[:, None], 1)
    positions = np.where(table.in_image, table.positions, firsts).clip(0, x.shape[axis] - 1)
    along = (-1, *[1] * (x.ndim - axis - 1))
    winners = picked(x.detach(), axis, positions).argmax(axis + 1)
    out = x.gather(axis, tensor(positions)[np.arange(len(positions)).reshape(along), winners])
    # A dilated window may step over the whole image.
    is_filled = table.in_image.any(1)
    return out if is_filled.all() else where(is_filled.reshape(along), out, -math.inf)


def _pooled(x: Tensor, kind: str, tables: Sequence[_Table]) -> Tensor:
    stored = x.data.dtype
    for axis, table in reversed(list(enumerate(tables, 2))):
        if kind == "max":
            x = _largest(x, axis, table)
        else:
            weights = table.in_image / table.in_divisor.sum(1, keepdims=True)
            taps = Taps.from_table(table.positions, weights)
            x = resampled(x.astype(compute_dtype(stored)), axis, taps)
    return x.astype(stored if kind == "max" else floating(stored))


@composition(ops.max_pool, ops.mean_pool)
def _pool(x: Tensor, **options: Unpack[ops.Options]) -> Tensor:
    kind, windows = options["kind"], ops.windows_for(x.shape, options)
    return _pooled(x, kind, [_sliding(axis, kind == "padded_mean") for axis in windows])


@composition(ops.adaptive_max_pool, ops.adaptive_mean_pool)
def _adaptive_pool(x: Tensor, *, kind: str, size: tuple[int | None, ...]) -> Tensor:
    sizes = zip(x.shape[2:], size, strict=True)
    return _pooled(x, kind, [_even(inputs, outputs or inputs) for inputs, outputs in sizes])
