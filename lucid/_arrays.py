"""Copies, casts and sums of arrays that keep their memory layout and use the buffer cache."""

from typing import Any

import numpy as np

from lucid._rules import Array

__all__ = ["broadcast_view", "cast", "contiguous", "copy_into", "copy_of", "empty_like", "sum_over"]


def empty_like(model: Array, dtype: Any = None, shape: Any = None) -> Array:
    return np.empty_like(model, dtype, shape=shape)


def copy_into(target: Array, source: Any) -> Array:
    np.copyto(target, source, "unsafe")
    return target


def broadcast_view(x: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, shape)


def copy_of(x: Array, dtype: Any = None) -> Array:
    return copy_into(empty_like(x, dtype), x)


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    return x if x.dtype == dtype else copy_of(x.real if dtype.kind in "fiu" else x, dtype)


def contiguous(x: Array) -> Array:
    return np.asarray(x, order="C")


def sum_over(x: Array, axes: tuple[int, ...], divisor: float = 1) -> Array:
    total = np.asarray(np.add.reduce(x, axes, keepdims=True))
    return total if divisor == 1 else np.asarray(total / divisor)
