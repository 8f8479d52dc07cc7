"""Rules that carry a recorded write between a view and the tensor that it was taken from."""

import numpy as np

from lucid._rules import Array, Grads, Needs, Result, moves_only


class Window:
    """Where a view lies within its base, however it was taken."""

    def __init__(self, base: Array, view: Array) -> None:
        low, high = np.lib.array_utils.byte_bounds(base)
        self._span = (high - low) // base.itemsize
        self._layouts = [(x.shape, x.ctypes.data - low, x.strides) for x in (base, view)]
        self._dtype = base.dtype

    def lay_out(self, values: Array | float) -> list[Array]:
        """A new base that holds `values`, and the same view of it."""
        memory = np.empty(self._span, self._dtype)
        arrays: list[Array] = [
            np.ndarray(shape, self._dtype, memory, offset, strides)
            for shape, offset, strides in self._layouts
        ]
        arrays[0][...] = values
        return arrays


@moves_only
def read_view(needs: Needs, base: Array, *, window: Window) -> Result:
    def vjp(grad: Array) -> Grads:
        grad_base, part = window.lay_out(0)
        part[...] = grad
        return (grad_base,)

    return window.lay_out(base)[1], vjp, ()


@moves_only
def write_view(needs: Needs, base: Array, values: Array, *, window: Window) -> Result:
    """A copy of the base with `values` in the view's place, and that view of the copy."""
    out, view = window.lay_out(base)
    view[...] = values

    def vjp(grads: list[Array | None]) -> Grads:
        grad_base, part = window.lay_out(0 if grads[0] is None else grads[0])
        grad_values = part.copy() if grads[1] is None else part + grads[1]
        part[...] = 0
        return grad_base, grad_values

    return (out, view), vjp, ()
