"""Writes to a whole tensor, and ops that carry a recorded write between a base and its views."""

from typing import NamedTuple

import numpy as np

from lucid._base.arrays import Array, copy_into
from lucid._base.devices import DeviceArray
from lucid._kernels import Elementwise, empty, owner_of
from lucid._ops import arithmetic, maps
from lucid._ops.record import Effect, Grads, Needs, Op, Result, Sliced, Value, moves_only, op

# The gradient of a view this many times smaller than its base is handed on by index.
_SMALL_VIEW = 8


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    offset: int
    strides: tuple[int, ...]


class Window(NamedTuple):
    """Where a view lies within its base, however it was taken. Offsets and strides are in bytes."""

    dtype: np.dtype[np.generic]
    span: int
    base: _Layout
    view: _Layout

    @classmethod
    def between(cls, base: Array, view: Array) -> "Window":
        if isinstance(base, DeviceArray):
            return base.window_to(view)
        low, high = np.lib.array_utils.byte_bounds(base)
        layouts = [_Layout(x.shape, x.ctypes.data - low, x.strides) for x in (base, view)]
        return cls(base.dtype, (high - low) // base.itemsize, *layouts)

    def new_base(self, values: Value) -> Array:
        """A new array with the base's strides, holding `values`."""
        shape, offset, strides = self.base
        memory = empty((self.span,), self.dtype)
        return copy_into(np.ndarray(shape, self.dtype, memory, offset, strides), values)

    def view_of(self, base: Array) -> Array:
        """The same view of another array that has the base's strides."""
        shape, offset, strides = self.view
        memory = owner_of(base).ravel("K")
        offset += base.ctypes.data - self.base.offset - memory.ctypes.data
        return np.ndarray(shape, self.dtype, memory, offset, strides)

    def positions(self) -> tuple[Array, ...]:
        """For each axis of the base, the position of each of the view's elements along it."""
        offsets = np.full(self.view.shape, self.view.offset)
        for steps, stride in zip(
            np.indices(offsets.shape, int, True), self.view.strides, strict=True
        ):
            offsets += steps * stride
        shape, _, strides = self.base
        index = [np.zeros_like(offsets)] * len(shape)
        for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
            if shape[axis] > 1:
                steps, offsets = np.divmod(offsets, abs(strides[axis]))
                index[axis] = np.asarray(steps if strides[axis] > 0 else shape[axis] - 1 - steps)
        return tuple(index)


@op(cost=moves_only, ignores=(0,), effect=Effect.VIEWS)
def read_view(needs: Needs, base: Array, *, window: Window) -> Result:
    def vjp(grad: Array) -> Grads:
        if grad.size * _SMALL_VIEW <= window.span:
            return (Sliced(window.positions(), grad),)
        grad_base = window.new_base(0)
        copy_into(window.view_of(grad_base), grad)
        return (grad_base,)

    return window.view_of(base), vjp, ()


@op(cost=moves_only, ignores=(0, 1), effect=Effect.WRITES)
def write_view(needs: Needs, base: Array, values: Array, *, window: Window, copy: bool) -> Result:
    """The base, or a `copy` with its strides, with `values` in the view's place."""
    out = window.new_base(base) if copy else base
    copy_into(window.view_of(out), values)

    def vjp(grad: Array) -> Grads:
        grad_base = grad if grad.strides == window.base.strides else window.new_base(grad)
        part = window.view_of(grad_base)
        grad_values = part.copy()
        copy_into(part, 0)
        return grad_base, grad_values

    return out, vjp, ()


def check_in_place(target: Array, result: Array) -> None:
    """Refuse the result of an in-place op that cannot stand in for its target."""
    if result.shape != target.shape:
        raise ValueError(f"an in-place result must have shape {target.shape}, got {result.shape}")
    both_integers = result.dtype.kind in "iu" and target.dtype.kind in "iu"
    if not both_integers and not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"an in-place result must fit dtype {target.dtype}, got {result.dtype}")


@op(cost=moves_only, effect=Effect.WRITES)
def write(needs: Needs, x: Array, values: Value) -> Result:
    """Overwrite `x`, with nothing to record."""
    return copy_into(x, values), None, ()


def _in_place(binary: Op, kernel: Elementwise) -> Op:
    """`write` of the result of `binary`, in one pass where the kernel can."""

    def rule(needs: Needs, x: Array, b: Value) -> Result:
        if not kernel.update(x, b):
            result = np.asarray(binary(needs, x, b)[0])
            check_in_place(x, result)
            copy_into(x, result)
        return x, None, ()

    return Op(binary.name, rule, effect=Effect.WRITES)


in_place = {
    arithmetic.add: _in_place(arithmetic.add, maps.add),
    arithmetic.sub: _in_place(arithmetic.sub, maps.subtract),
    arithmetic.multiply: _in_place(arithmetic.multiply, maps.multiply),
    arithmetic.div: _in_place(arithmetic.div, maps.divide),
}
