"""Checks of axes and shapes. Each error names the argument, what was expected and what came."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._base.checks import TracedNumber, check_int

__all__ = [
    "AxisLike",
    "Sizes",
    "broadcast_axes",
    "check_axes",
    "check_axis",
    "check_ints",
    "check_shape",
    "is_fixed_at",
    "plain_shape",
    "reduced_axes",
    "traced_shape",
    "unpacked",
]

AxisLike = int | Sequence[int] | None
Sizes = int | Sequence[int]

_SEQUENCES = (tuple, list, range)


def check_axis(axis: Any, ndim: int, name: str = "axis") -> int:
    """Return one axis, counted from the front."""
    if type(axis) is not int:
        axis = check_int(name, axis)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(
            f"{name} must be in [{-ndim}, {ndim}) for {ndim} axes, got {axis}"
        )
    return axis + ndim if axis < 0 else axis


def check_axes(axis: Any, ndim: int, name: str = "axis") -> tuple[int, ...]:
    """Return one axis or several, counted from the front. None means all of them."""
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, _SEQUENCES):
        return (check_axis(axis, ndim, name),)
    axes = tuple([check_axis(each, ndim, name) for each in axis])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name} must not name an axis twice, got {axis}")
    return axes


def reduced_axes(axis: AxisLike, ndim: int) -> tuple[int, ...]:
    """Like `check_axes`, but a tensor without axes may name 0 or -1, which stand for none."""
    return check_axes(axis, ndim or 1)[:ndim]


def check_ints(name: str, value: Any, minimum: int | None = None) -> tuple[int, ...]:
    """Return an integer, or a sequence of them, as a tuple."""
    if not isinstance(value, _SEQUENCES) and not getattr(value, "ndim", 0):
        value = (value,)
    for each in value:
        if type(each) is not int or (minimum is not None and each < minimum):
            return tuple([check_int(name, each, minimum) for each in value])
    return tuple(value)


def check_shape(shape: Any, name: str = "shape") -> tuple[int, ...]:
    """Return a size, or a sequence of them, as a shape."""
    return check_ints(name, shape, 0)


def plain_shape(shape: Sequence[int]) -> list[int]:
    """Sizes for a check. Comparing traced ones would tie the trace to the outcome."""
    return [size.example if isinstance(size, TracedNumber) else size for size in shape]


def is_fixed_at(sizes: Sequence[int], wanted: int) -> bool:
    """Whether all sizes are `wanted`, for a shortcut. A trace of free sizes goes the long way."""
    return all(type(size) is int and size == wanted for size in sizes)


def traced_shape(shape: Sequence[int], *sources: Sequence[int]) -> tuple[int, ...]:
    """The plain shape that `sources` were found to broadcast to, in their traced sizes.

    Comparing makes it a condition of the trace that the same sizes go on to agree.
    """
    sizes = []
    for axis, full in enumerate(shape, -len(shape)):
        column = [source[axis] for source in sources if len(source) >= -axis]
        column = [size for size in column if type(size) is not int or size != 1]
        pairs = list(zip(column, plain_shape(column), strict=True))
        chosen = next((size for size, plain in pairs if plain == full), full)
        for size, plain in pairs:
            _ = size == (chosen if plain == full else plain)
        sizes.append(chosen)
    return tuple(sizes)


@functools.lru_cache(maxsize=1024)
def broadcast_axes(shape: tuple[int, ...], wider: tuple[int, ...]) -> tuple[int, ...] | None:
    """The axes of `wider` along which `shape` is broadcast to it, or None if it cannot be."""
    extra = len(wider) - len(shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(shape, wider[extra:], strict=True)):
        return None
    return (*range(extra), *(extra + axis for axis, size in enumerate(shape) if size == 1))


def unpacked(args: tuple[Any, ...]) -> Any:
    """The sequence in a call that may be written `f(2, 3)` or `f((2, 3))`."""
    return args[0] if len(args) == 1 else args
