"""Functions that rearrange or cut one tensor. Most return views."""

from collections.abc import Sequence
from typing import Any

from lucid._base.axes import AxisLike, Sizes
from lucid._tensor import Tensor, as_tensor


def reshape(a: Tensor, /, shape: Sizes) -> Tensor:
    """Give the elements a new shape, in which one size may be -1."""
    return as_tensor("a", a).reshape(shape)


def flatten(a: Tensor, /, start_axis: int = 0, end_axis: int = -1) -> Tensor:
    """Merge the axes from `start_axis` to `end_axis`, both included."""
    return as_tensor("a", a).flatten(start_axis, end_axis)


def ravel(a: Tensor, /) -> Tensor:
    """Return all the elements along one axis."""
    return as_tensor("a", a).ravel()


def squeeze(a: Tensor, /, axis: AxisLike = None) -> Tensor:
    """Remove the given axes of size one, or all of them."""
    return as_tensor("a", a).squeeze(axis)


def unsqueeze(a: Tensor, /, axis: Sizes) -> Tensor:
    """Insert axes of size one, at these positions of the result."""
    return as_tensor("a", a).unsqueeze(axis)


def transpose(a: Tensor, /, axes: Sequence[int] | None = None) -> Tensor:
    """Put the axes in the given order, or reverse them."""
    return as_tensor("a", a).transpose(axes)


def swapaxes(a: Tensor, /, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    return as_tensor("a", a).swapaxes(axis1, axis2)


def broadcast_to(a: Tensor, /, shape: Sizes) -> Tensor:
    """Return a read-only view that repeats the elements to fill `shape`."""
    return as_tensor("a", a).broadcast_to(shape)


def flip(a: Tensor, /, axis: AxisLike = None) -> Tensor:
    """Return a copy that is reversed along the given axes, or all."""
    return as_tensor("a", a).flip(axis)


def roll(a: Tensor, /, shifts: Sizes, axis: AxisLike = None) -> Tensor:
    """Shift the elements cyclically along the given axes, or as if flattened."""
    return as_tensor("a", a).roll(shifts, axis)


def repeat(a: Tensor, /, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeat each element in its place, as `np.repeat` does."""
    return as_tensor("a", a).repeat(repeats, axis)


def tile(a: Tensor, /, reps: Sizes) -> Tensor:
    """Repeat the whole tensor along each axis, as `np.tile` does."""
    return as_tensor("a", a).tile(reps)


def pad(a: Tensor, /, pad_width: Any) -> Tensor:
    """Pad with zeros: one width, one (before, after) pair for all axes, or a pair for each."""
    return as_tensor("a", a).pad(pad_width)


def tril(a: Tensor, /, diagonal: int = 0) -> Tensor:
    """Zero what lies above a diagonal of the last two axes."""
    return as_tensor("a", a).tril(diagonal)


def triu(a: Tensor, /, diagonal: int = 0) -> Tensor:
    """Zero what lies below a diagonal of the last two axes."""
    return as_tensor("a", a).triu(diagonal)


def diagonal(a: Tensor, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Replace two axes by their diagonal, which becomes the last axis."""
    return as_tensor("a", a).diagonal(offset, axis1, axis2)


def split(a: Tensor, /, size_or_sections: Sizes, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into pieces of one size (the last may be smaller), or of the listed sizes."""
    return as_tensor("a", a).split(size_or_sections, axis)


def chunk(a: Tensor, /, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into at most `chunks` pieces of equal size; the last may be smaller."""
    return as_tensor("a", a).chunk(chunks, axis)


def unbind(a: Tensor, /, axis: int = 0) -> tuple[Tensor, ...]:
    """Return the slices along an axis, each without that axis."""
    return as_tensor("a", a).unbind(axis)


def expand_dims(a: Tensor, /, axis: Sizes) -> Tensor:
    """Another name for `unsqueeze`."""
    return unsqueeze(a, axis)


def shape(a: Any) -> tuple[int, ...]:
    """Return the size of each axis."""
    return as_tensor("a", a).shape
