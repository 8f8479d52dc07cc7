"""Rules that carry a recorded write between a tensor and the views that were taken from it."""

from typing import Any

import numpy as np

from lucid._base.arrays import Array, copy_into
from lucid._kernels import empty, owner_of
from lucid._ops.record import Grads, Needs, Result, moves_only, op


class Window:
    """Where a view lies within its base, however it was taken."""

    def __init__(self, base: Array, view: Array) -> None:
        low, high = np.lib.array_utils.byte_bounds(base)
        self._span, self._dtype = (high - low) // base.itemsize, base.dtype
        self._base = (base.shape, base.ctypes.data - low, base.strides)
        self._view = (view.shape, view.ctypes.data - base.ctypes.data, view.strides)

    def new_base(self, values: Any) -> Array:
        """A new array with the base's strides, holding `values`."""
        shape, offset, strides = self._base
        memory = empty((self._span,), self._dtype)
        return copy_into(np.ndarray(shape, self._dtype, memory, offset, strides), values)

    def view_of(self, base: Array) -> Array:
        """The same view of a new array that has the base's strides."""
        shape, offset, strides = self._view
        memory = owner_of(base).ravel("K")
        offset += base.ctypes.data - memory.ctypes.data
        return np.ndarray(shape, self._dtype, memory, offset, strides)


@op(cost=moves_only)
def read_view(needs: Needs, base: Array, *, window: Window) -> Result:
    def vjp(grad: Array) -> Grads:
        grad_base = window.new_base(0)
        copy_into(window.view_of(grad_base), grad)
        return (grad_base,)

    return window.view_of(base), vjp, ()


@op(cost=moves_only)
def write_view(needs: Needs, base: Array, values: Array, *, window: Window) -> Result:
    """A copy of the base, with its strides, that has `values` in the view's place."""
    out = window.new_base(base)
    copy_into(window.view_of(out), values)

    def vjp(grad: Array) -> Grads:
        grad_base = window.new_base(grad)
        part = window.view_of(grad_base)
        grad_values = part.copy()
        copy_into(part, 0)
        return grad_base, grad_values

    return out, vjp, ()
