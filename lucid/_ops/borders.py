"""Padding the last axes, and cutting images into sliding patches."""

import itertools
import math
from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from lucid._base.arrays import Array, copy_into, empty_like
from lucid._base.dtypes import compute_dtype
from lucid._ops.record import Grads, Needs, Result, moves_only, op, per_input_element
from lucid._ops.taps import Taps

__all__ = [
    "Widths",
    "border_sources",
    "fold",
    "overlap",
    "pad_constant",
    "pad_repeating",
    "patch_places",
    "unfold",
]

# What to add before and after each axis. A negative width crops.
Widths = Sequence[tuple[int, int]]
Slices = tuple[slice | EllipsisType, ...]

_moves = op(cost=moves_only, ignores=(0,))


def overlap(
    shape: Sequence[int], widths: Widths
) -> tuple[tuple[int, ...], list[slice], list[slice]]:
    """The padded shape, the part of it that the input fills, and the part of the input kept."""
    padded, inner, kept = [], [], []
    for size, (before, after) in zip(shape, widths, strict=True):
        length = max(size + min(before, 0) + min(after, 0), 0)
        padded.append(before + size + after)
        inner.append(slice(max(before, 0), max(before, 0) + length))
        kept.append(slice(max(-before, 0), max(-before, 0) + length))
    return tuple(padded), inner, kept


def _framed(x: Array, widths: Widths, value: complex) -> Array:
    """`x` in a frame of `value`, with its axes in the same order in memory."""
    shape, inner, kept = overlap(x.shape, widths)
    out = empty_like(x, None, shape)
    target: Slices = (*inner, ...)
    source: Slices = (*kept, ...)
    copy_into(out[target], x[source])
    for axis, span in enumerate(inner):
        leading = (slice(None),) * axis
        out[(*leading, slice(span.start))] = out[(*leading, slice(span.stop, None))] = value
    return out


@_moves
def pad_constant(needs: Needs, x: Array, *, widths: Widths, value: complex) -> Result:
    """Surround `x` with `value`."""
    undone = [(-before, -after) for before, after in widths]
    return _framed(x, widths, value), lambda grad: (_framed(grad, undone, 0),), ()


def border_sources(size: int, before: int, after: int, mode: str) -> Array:
    """For each position of a padded axis, the one that it repeats."""
    positions = np.arange(-before, size + after)
    if mode == "replicate":
        return positions.clip(0, size - 1)
    if mode == "reflect":
        return size - 1 - np.abs(size - 1 - np.abs(positions))
    # A circle is closed around what is left after cropping.
    first = max(-before, 0)
    return (positions - first) % (size - first + min(after, 0)) + first


@_moves
def pad_repeating(needs: Needs, x: Array, *, widths: Widths, mode: str) -> Result:
    """Extend `x` with its own values: "reflect", "replicate" or "circular"."""
    # Work on the axes in their order in memory, which keeps the layout and copies long runs.
    order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
    restore = [order.index(axis) for axis in range(x.ndim)]
    steps = [
        (restore[axis], size, border_sources(size, *width, mode))
        for axis, (size, width) in enumerate(zip(x.shape, widths, strict=True))
        if any(width)
    ]
    out = x.transpose(order) if steps else x.transpose(order).copy()
    for axis, _, sources in steps:
        out = out.take(sources, axis)

    def vjp(grad: Array) -> Grads:
        if grad.dtype.kind == "c":
            return (summed(grad.real) + 1j * summed(grad.imag),)
        return (summed(grad),)

    def summed(grad: Array) -> Array:
        grad = grad.transpose(order).astype(compute_dtype(grad.dtype), copy=False)
        for axis, size, sources in steps:
            grad = Taps.picking(sources).transposed(size).along(grad, axis)
        return grad.transpose(restore)

    return out.transpose(restore), vjp, ()


def patch_places(
    sizes: Sequence[int], kernel: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> tuple[list[int], list[Slices]]:
    """The patches along each axis, and for each place in the kernel the part that it sees."""
    geometry = list(zip(sizes, kernel, stride, dilation, strict=True))
    counts = [(size - gap * (k - 1) - 1) // step + 1 for size, k, step, gap in geometry]
    places = [
        [slice(i * gap, i * gap + (count - 1) * step + 1, step) for i in range(k)]
        for (_, k, step, gap), count in zip(geometry, counts, strict=True)
    ]
    return counts, [(..., *place) for place in itertools.product(*places)]


@_moves
def unfold(
    needs: Needs,
    x: Array,
    *,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    as_rows: bool,
) -> Result:
    """The L patches of each image, as (N * L, C * k) rows or else as (N, C * k, L)."""
    batch, channels = x.shape[:2]
    padded = _framed(x, [(0, 0), (0, 0), *((width, width) for width in padding)], 0)
    padded_shape, rank = padded.shape, len(kernel)
    counts, views = patch_places(padded_shape[2:], kernel, stride, dilation)
    features, length = channels * len(views), math.prod(counts)

    def by_place(patches: Array) -> Array:
        """The result, or its gradient, as (k, N, C, *counts)."""
        if as_rows:
            patches = patches.reshape(batch, *counts, channels, len(views))
            return patches.transpose(-1, 0, -2, *range(1, rank + 1))
        return np.moveaxis(patches.reshape(batch, channels, len(views), *counts), 2, 0)

    out = np.empty((batch * length, features) if as_rows else (batch, features, length), x.dtype)
    for part, view in zip(by_place(out), views, strict=True):
        part[...] = padded[view]

    def vjp(grad: Array) -> Grads:
        total = np.zeros(padded_shape, np.promote_types(grad.dtype, np.float32))
        for part, view in zip(by_place(grad), views, strict=True):
            total[view] += part
        return (total[(..., *(slice(width, -width or None) for width in padding))],)

    return out, vjp, ()


@op(cost=per_input_element, ignores=(0,))
def fold(needs: Needs, x: Array, *, size: Sequence[int], **geometry: Sequence[int]) -> Result:
    """The images of `size` that are the sums of the patches (N, C * k, L): `unfold`'s adjoint."""
    kernel, stride, padding, dilation = map(
        geometry.__getitem__, ("kernel", "stride", "padding", "dilation")
    )
    padded = [length + 2 * width for length, width in zip(size, padding, strict=True)]
    counts, views = patch_places(padded, kernel, stride, dilation)
    leading = len(x), x.shape[1] // len(views)
    total = np.zeros((*leading, *padded), np.float32 if x.dtype == np.float16 else x.dtype)
    parts = np.moveaxis(x.reshape(*leading, len(views), *counts), 2, 0)
    for part, view in zip(parts, views, strict=True):
        total[view] += part
    out = total[(..., *(slice(width, -width or None) for width in padding))].astype(x.dtype)
    return out, lambda grad: (unfold((False,), grad, **geometry, as_rows=False)[0],), ()
