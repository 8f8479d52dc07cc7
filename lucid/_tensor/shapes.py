"""Tensor's methods that rearrange and cut."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from lucid._base.arrays import Array
from lucid._base.axes import (
    AxisLike,
    Sizes,
    check_axes,
    check_axis,
    check_ints,
    check_shape,
    reduced_axes,
    unpacked,
)
from lucid._base.checks import check_int, check_room
from lucid._base.modes import modes
from lucid._engine import TensorBase, apply
from lucid._ops import indexing, shapes, unary
from lucid._tensor.conversions import Conversions

_BYTES_PER_TENSOR = 256

# The groups from here on call these methods on their own results.
TensorT = TypeVar("TensorT", bound="Shapes[Any]")


def _is_pair_each(widths: object, ndim: int) -> bool:
    pairs = widths if isinstance(widths, list | tuple) else [None]
    return len(pairs) == ndim and all(isinstance(x, list | tuple) and len(x) == 2 for x in pairs)


class Shapes(Conversions[TensorT]):
    """Methods that move elements without changing them. They return views where they can."""

    __slots__ = ()

    @property
    def T(self) -> TensorT:
        """The tensor with its axes reversed."""
        return apply(shapes.transpose, self, axes=tuple(range(self.ndim - 1, -1, -1)))

    @property
    def mT(self) -> TensorT:
        """The tensor with its last two axes exchanged."""
        self._check_matrices("mT")
        return self.swapaxes(-2, -1)

    def reshape(self, *shape: Sizes) -> TensorT:
        """Give the elements a new shape, in which one size may be -1."""
        for size in shape:
            if type(size) is not int or size < -1:
                return apply(shapes.reshape, self, shape=check_ints("shape", unpacked(shape), -1))
        return apply(shapes.reshape, self, shape=shape)

    def flatten(self, start_axis: int = 0, end_axis: int = -1) -> TensorT:
        """Merge the axes from `start_axis` to `end_axis`, both included."""
        start = check_axis(start_axis, self.ndim or 1, "start_axis")
        stop = check_axis(end_axis, self.ndim or 1, "end_axis") + 1
        if start >= stop:
            raise ValueError(f"start_axis must not follow end_axis, got {start_axis}, {end_axis}")
        return apply(shapes.flatten, self, start=start, stop=stop)

    def ravel(self) -> TensorT:
        """Return all the elements along one axis."""
        return apply(shapes.reshape, self, shape=(-1,))

    def squeeze(self, axis: AxisLike = None) -> TensorT:
        """Remove the given axes of size one, or all of them. An axis of another size stays."""
        return apply(shapes.squeeze, self, axes=reduced_axes(axis, self.ndim))

    def unsqueeze(self, axis: Sizes) -> TensorT:
        """Insert axes of size one, at these positions of the result."""
        if type(axis) is int:
            return apply(shapes.unsqueeze, self, axis=check_axis(axis, self.ndim + 1))
        axes, out = check_ints("axis", axis), apply(shapes.squeeze, self, axes=())
        for position in sorted(check_axes(axes, self.ndim + len(axes))):
            out = apply(shapes.unsqueeze, out, axis=position)
        return out

    def transpose(self, axes: Sequence[int] | None = None) -> TensorT:
        """Put the axes in the given order, or reverse them."""
        order = check_axes(axes, self.ndim, "axes")[:: -1 if axes is None else 1]
        if len(order) != self.ndim:
            raise ValueError(f"axes must list all {self.ndim} axes, got {axes}")
        return apply(shapes.transpose, self, axes=order)

    def swapaxes(self, axis1: int, axis2: int) -> TensorT:
        """Exchange two axes."""
        order = list(range(self.ndim))
        first, second = check_axis(axis1, self.ndim, "axis1"), check_axis(axis2, self.ndim, "axis2")
        order[first], order[second] = second, first
        return apply(shapes.transpose, self, axes=tuple(order))

    def broadcast_to(self, shape: Sizes) -> TensorT:
        """Return a read-only view that repeats the elements to fill `shape`."""
        return apply(shapes.broadcast_to, self, shape=check_shape(shape))

    def flip(self, axis: AxisLike = None) -> TensorT:
        """Return a copy that is reversed along the given axes, or all."""
        return apply(shapes.flip, self, axes=reduced_axes(axis, self.ndim))

    def roll(self, shifts: Sizes, axis: AxisLike = None) -> TensorT:
        """Shift the elements cyclically along the given axes, or as if flattened."""
        if axis is None:
            return self.ravel().roll(shifts, 0).reshape(self.shape)
        shifts = check_ints("shifts", shifts)
        axes = tuple([check_axis(each, self.ndim) for each in check_ints("axis", axis)])
        if len(shifts) not in (1, len(axes)):
            raise ValueError(f"shifts must have one entry for each of axes {axes}, got {shifts}")
        return apply(shapes.roll, self, shifts=shifts, axes=axes)

    def repeat(self, repeats: Sizes | TensorBase | Array, axis: int | None = None) -> TensorT:
        """Repeat each element in its place, as `np.repeat` does."""
        if axis is None:
            return self.ravel().repeat(repeats, 0)
        axis, counts = check_axis(axis, self.ndim), check_ints("repeats", repeats, 0)
        before, size, after = self.shape[:axis], self.shape[axis], self.shape[axis + 1 :]
        if len(counts) == 1:
            return self._spread(
                (*before, size, 1, *after),
                (*before, size, counts[0], *after),
                (*before, size * counts[0], *after),
            )
        if len(counts) != size:
            raise ValueError(f"repeats must have 1 or {size} entries, got {len(counts)}")
        index = (*[slice(None)] * axis, indexing.OPERAND)
        return apply(indexing.take, self, np.arange(size).repeat(counts), index=index)

    def tile(self, reps: Sizes) -> TensorT:
        """Repeat the whole tensor along each axis, as `np.tile` does."""
        reps = check_ints("reps", reps, 0)
        extra = len(reps) - self.ndim
        pairs = list(zip((1,) * -extra + reps, (1,) * extra + self.shape, strict=True))
        return self._spread(
            tuple([n for _, size in pairs for n in (1, size)]),
            tuple([n for pair in pairs for n in pair]),
            tuple([count * size for count, size in pairs]),
        )

    def pad(self, pad_width: Sizes | Sequence[Sizes]) -> TensorT:
        """Pad with zeros: one width, one (before, after) pair for all axes, or a pair for each."""
        pairs: Any = pad_width
        try:
            # NumPy would make constants of traced sizes.
            if not (modes.watchers and _is_pair_each(pad_width, self.ndim)):
                pairs = np.broadcast_to(np.array(pad_width, object), (self.ndim, 2))
        except ValueError:
            raise ValueError(
                f"pad_width must be a width, a pair or {self.ndim} pairs, got {pad_width!r}"
            ) from None
        return apply(shapes.pad, self, widths=[check_shape(p, "pad_width") for p in pairs])

    def tril(self, diagonal: int = 0) -> TensorT:
        """Zero what lies above a diagonal of the last two axes."""
        return self._triangle("tril", diagonal)

    def triu(self, diagonal: int = 0) -> TensorT:
        """Zero what lies below a diagonal of the last two axes."""
        return self._triangle("triu", diagonal)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> TensorT:
        """Replace two axes by their diagonal, which becomes the last axis."""
        axes = check_axes((axis1, axis2), self.ndim, "axis1 and axis2")
        offset = check_int("offset", offset)
        return apply(shapes.diagonal, self, offset=offset, axes=axes)

    def split(self, size_or_sections: Sizes, axis: int = 0) -> tuple[TensorT, ...]:
        """Cut into pieces of one size (the last may be smaller), or of the listed sizes."""
        axis = check_axis(axis, self.ndim)
        total = self.shape[axis]
        if isinstance(size_or_sections, list | tuple) or (
            not isinstance(size_or_sections, int) and np.ndim(size_or_sections)
        ):
            sizes = check_shape(size_or_sections, "size_or_sections")
            if sum(sizes) != total:
                raise ValueError(f"size_or_sections must add up to {total}, got {sizes}")
        else:
            size = check_int("size_or_sections", size_or_sections, 1)
            sizes = tuple([min(size, total - start) for start in range(0, total or 1, size)])
        return apply(shapes.split, self, sizes=sizes, axis=axis)

    def chunk(self, chunks: int, axis: int = 0) -> tuple[TensorT, ...]:
        """Cut into at most `chunks` pieces of equal size; the last may be smaller."""
        chunks, total = check_int("chunks", chunks, 1), self.shape[check_axis(axis, self.ndim)]
        if not total:
            check_room("chunks", chunks, chunks * _BYTES_PER_TENSOR)
        return self.split(-(-total // chunks) if total else [0] * chunks, axis)

    def unbind(self, axis: int = 0) -> tuple[TensorT, ...]:
        """Return the slices along an axis, each without that axis."""
        return apply(shapes.unbind, self, axis=check_axis(axis, self.ndim))

    def _spread(self, narrow: Sizes, wide: Sizes, merged: Sizes) -> TensorT:
        """A copy made by reshaping, broadcasting and reshaping again."""
        out = self.reshape(narrow).broadcast_to(wide).reshape(merged)
        return out if out.data.flags.writeable else apply(unary.clone, out)

    def _triangle(self, name: str, diagonal: int) -> TensorT:
        self._check_matrices(name)
        diagonal = check_int("diagonal", diagonal)
        return apply(shapes.triangle, self, diagonal=diagonal, upper=name == "triu")

    def _check_matrices(self, name: str) -> None:
        if self.ndim < 2:
            raise ValueError(f"{name} needs at least 2 axes, got shape {self.shape}")
