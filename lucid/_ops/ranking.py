"""Ops that find the places of values in sorted order, where NaN is the largest value."""

import numpy as np

from lucid._base.arrays import Array
from lucid._kernels import sorted_places
from lucid._ops.record import without_gradient


@without_gradient
def argmedian(x: Array, *, axis: int) -> Array:
    """The position of the first NaN, or else of the lower middle value of a stable sort."""
    rank = (x.shape[axis] - 1) // 2
    middle = np.partition(x, rank, axis).take([rank], axis)
    is_middle = x == middle
    if np.count_nonzero(is_middle, axis).max(initial=0) > 1:
        ties_before = rank - np.count_nonzero(x < middle, axis, keepdims=True)
        is_middle &= is_middle.cumsum(axis) > ties_before
    is_nan = x != x
    if is_nan.any():
        is_middle = np.where(is_nan.any(axis, keepdims=True), is_nan, is_middle)
    return is_middle.argmax(axis, keepdims=True)


@without_gradient
def searchsorted(edges: Array, values: Array, *, right: bool) -> Array:
    """Both have one dtype. `edges` is a vector, or has the leading axes of `values`."""
    if edges.dtype.char in "fd" and edges.size:
        rows = edges.reshape(-1, edges.shape[-1])
        return sorted_places(rows, values.reshape(len(rows), -1), right).reshape(values.shape)
    if edges.ndim == 1:
        return np.searchsorted(edges, values, "right" if right else "left")
    size, found = edges.shape[-1], np.zeros(values.shape, np.int64)
    for bit in reversed(range(size.bit_length())):
        further = np.minimum(found + (1 << bit), size)
        edge = np.take_along_axis(edges, further - 1, -1)
        if right:
            is_before = (edge <= values) | (values != values)
        else:
            is_before = (edge < values) | ((values != values) & (edge == edge))
        np.copyto(found, further, where=is_before)
    return found
