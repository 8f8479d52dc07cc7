"""NumPy's indexing on MLX's arrays.

MLX checks no index, so NumPy judges the form of each and its arrays are clamped; `checks` reports
their values. Metal scatters no 8-byte values and lets repeated writes race, so a write scatters
only the numbers of the winning values, and gathers those.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from lucid._base.arrays import Array, broadcast_view
from lucid._gpu import runtime
from lucid._gpu.runtime import Operand, dtype_of, lift
from lucid._ops.indexing import OPERAND, Index

Shape = tuple[int, ...]
# From an array, of NumPy or of MLX, to a view of it.
Step = Callable[[Any], Any]

_FALSE = np.zeros((), bool)


def blank(shape: Shape) -> Array:
    """An array that takes no memory, from which NumPy can work out shapes and errors."""
    return broadcast_view(_FALSE, shape)


def numbered(shape: Shape) -> mx.array:
    """Each element's place in C order."""
    return mx.arange(math.prod(shape), dtype=mx.int32).reshape(shape)


def _spelled_out(index: Sequence[Any], ndim: int) -> list[Any]:
    """The index with a part for each axis. The ellipsis stays, since it separates arrays."""
    parts = list(index) if any(part is ... for part in index) else [*index, ...]
    at = next(place for place, part in enumerate(parts) if part is ...)
    used = sum(part is not None and part is not ... for part in parts)
    if used > ndim:
        raise IndexError(f"an index must not have more than the tensor's {ndim} axes, got {used}")
    return [*parts[:at], *[slice(None)] * (ndim - used), *parts[at:]]


def _within(part: int | slice, size: int) -> slice:
    taken = range(size)[part]
    if isinstance(taken, int):
        return slice(taken, taken + 1)
    if len(taken) < 2:
        return slice(taken.start, taken.start + 1) if taken else slice(0, 0)
    return slice(taken.start, None if taken.stop < 0 else taken.stop, taken.step)


class Basic(NamedTuple):
    """An index without arrays: a slice of each axis, and the shape of the result. It is a step."""

    slices: tuple[slice, ...]
    shape: Shape

    @classmethod
    def of(cls, shape: Shape, index: Any) -> "Basic":
        result = blank(shape)[index].shape
        parts = [x for x in _spelled_out(index, len(shape)) if x is not None and x is not ...]
        return cls(tuple(map(_within, parts, shape)), result)

    def __call__(self, x: Any) -> Any:
        return (x[self.slices] if self.slices else x).reshape(self.shape)

    def written(self, x: mx.array, values: mx.array) -> mx.array:
        """`x` with the values in this place."""
        values = _fitted(values, self.shape)
        if not self.slices or not values.size:
            return values.reshape(x.shape) if values.size else x
        out = mx.array(x)
        out[self.slices] = values.reshape(blank(x.shape)[self.slices].shape)
        return out


def _fitted(values: mx.array, shape: Shape) -> mx.array:
    """Broadcast as in an assignment, which allows extra leading axes of size one."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values.squeeze(0)
    return mx.broadcast_to(values, shape)


def is_mask(x: mx.array | Array) -> bool:
    return dtype_of(x).kind == "b"


def axes_of_arrays(shape: Shape, arrays: Sequence[Any], index: Index) -> list[int]:
    """The first axis that each of an index's arrays applies to."""
    remaining = iter(arrays)
    widths = []
    for part in index:
        array = next(remaining) if part == OPERAND else None
        if array is not None and is_mask(array):
            widths.append(array.ndim)
        else:
            widths.append(int(part is not None and part is not ...))
    if ... in index:
        widths[index.index(...)] = len(shape) - sum(widths)
    return [sum(widths[:place]) for place, part in enumerate(index) if part == OPERAND]


def clamped(positions: mx.array | Array, size: int) -> mx.array:
    """Positions that are safe along an axis. Negative ones count from its end."""
    return mx.clip(lift(positions, np.dtype(np.int64)), -size, size - 1).astype(mx.int32)


def _without_masks(shape: Shape, arrays: Sequence[Any], index: Index) -> tuple[Shape, list[Any]]:
    """The index with integer arrays alone, and the shape with an axis for each 0-d mask.

    The size of the result depends on a mask's values, so those come to the host.
    """
    arrays = [runtime.download(x) if isinstance(x, mx.array) and is_mask(x) else x for x in arrays]
    places = iter(zip(arrays, axes_of_arrays(shape, arrays, index), strict=True))
    parts: list[Any] = []
    sizes = list(shape)
    for part in index:
        array, axis = next(places) if part == OPERAND else (None, 0)
        if array is None or not is_mask(array):
            parts.append(part if array is None else array)
        elif array.shape != shape[axis : axis + array.ndim]:
            raise IndexError(f"a mask must match shape {shape} from axis {axis}, got {array.shape}")
        else:
            parts += np.atleast_1d(array).nonzero()
            if not array.ndim:
                sizes.insert(axis + len(sizes) - len(shape), 1)
    return tuple(sizes), parts


def read(x: mx.array, *arrays: mx.array | Array, index: Index) -> mx.array:
    """`x[index]`, where the arrays take the places of `OPERAND`."""
    if not arrays:
        return Basic.of(x.shape, index)(x)
    shape, parts = _without_masks(x.shape, arrays, index)
    parts = _spelled_out(parts, len(shape))
    picks = [i for i, part in enumerate(parts) if isinstance(part, int) or hasattr(part, "ndim")]
    are_adjacent = picks[-1] - picks[0] < len(picks)
    whole = tuple([slice(None) if i in picks else part for i, part in enumerate(parts)])
    x = Basic.of(shape, whole)(x.reshape(shape))
    axes = [i - sum(part is ... for part in parts[:i]) for i in picks]
    positions = []
    for pick, axis in zip(picks, axes, strict=True):
        if isinstance(part := parts[pick], int):
            part = np.array(_within(part, x.shape[axis]).start)
        positions.append(part)
    try:
        common = np.broadcast_shapes(*[each.shape for each in positions])
    except ValueError as error:
        raise IndexError(f"the arrays of an index must broadcast together: {error}") from None
    x = x.transpose([*axes, *[axis for axis in range(x.ndim) if axis not in axes]])
    if x.size and math.prod(common):
        out = x[tuple(map(clamped, positions, x.shape))]
    else:
        out = mx.zeros(common + x.shape[len(axes) :], x.dtype)
    rank, before = len(common), axes[0] if are_adjacent else 0
    return out.transpose(
        [*range(rank, rank + before), *range(rank), *range(rank + before, out.ndim)]
    )


def overwritten(x: mx.array, places: mx.array, values: mx.array) -> mx.array:
    """`x` with the values at `places`, which count in C order. The last of several wins."""
    values = _fitted(values, places.shape).flatten()
    if not values.size:
        return x
    winners = mx.full((x.size,), -1, mx.int32).at[places.flatten()].maximum(numbered(values.shape))
    winners = mx.stop_gradient(winners.reshape(x.shape))
    return mx.where(winners < 0, x, values[winners])


def write(
    x: mx.array | Array, values: Operand, *arrays: mx.array | Array, index: Index, copy: bool = True
) -> mx.array:
    """`x` with the values at the index."""
    x = lift(x)
    values = lift(values, dtype_of(x))
    if not arrays:
        return Basic.of(x.shape, index).written(x, values)
    mask = arrays[0]
    if index == (OPERAND,) and not values.ndim and is_mask(mask) and mask.shape == x.shape:
        return mx.where(lift(mask), values, x)
    return overwritten(x, read(numbered(x.shape), *arrays, index=index), values)


def index_sum(
    values: mx.array | Array, *arrays: mx.array | Array, index: Index, shape: Shape
) -> Any:
    """Zeros with the values added at the index."""
    values = lift(values)
    if all(map(is_mask, arrays)):
        return write(mx.zeros(shape, values.dtype), values, *arrays, index=index)
    if values.dtype == mx.complex64:
        parts = mx.real(values), mx.imag(values)
        real, imag = (index_sum(part, *arrays, index=index, shape=shape) for part in parts)
        return real + 1j * imag
    if dtype_of(values).kind != "f":
        return NotImplemented
    if not values.size:
        return mx.zeros(shape, values.dtype)

    def taken(x: mx.array) -> mx.array:
        return read(x, *arrays, index=index)

    zeros = mx.zeros(shape, mx.float32)
    terms = _fitted(values.astype(mx.float32), taken(zeros).shape)
    return mx.vjp(taken, [zeros], [terms])[1][0].astype(values.dtype)
