"""Dropout. Results and gradients have the memory layout of the input."""

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.generator import generator
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, memory_order, permuted, restored, stored_as

__all__ = ["apply_mask", "draw_key", "dropout", "keep_scale"]


def draw_key() -> int:
    """64 bits from the library's stream, from which a kernel derives a whole mask."""
    return generator().bit_generator.random_raw()


def keep_scale(p: float) -> float:
    """The factor for kept values that leaves the mean as it was."""
    return 1 / (1 - p) if p < 1 else 0.0


@op()
def dropout(
    needs: Needs, x: Array, *, p: float, scale: float, shift: float = 0.0, fill: float = 0.0
) -> Result:
    """Each value becomes `fill` with probability `p`, and otherwise `x * scale + shift`."""
    key, order = draw_key(), memory_order(x)
    out = _kernels.dropout(permuted(computable(x), order), key, p, scale, shift, fill)

    def vjp(grad: Array) -> Grads:
        grad = permuted(computable(grad), order)
        return (restored(_kernels.dropout(grad, key, p, scale), order),)

    return stored_as(restored(out, order), x.dtype), vjp, ()


@op()
def apply_mask(needs: Needs, x: Array, *, factors: Array) -> Result:
    """`x * factors`, for constant factors that have the axes of `x` and broadcast along some."""
    values = computable(x)
    factors = cast(factors, values.dtype)
    order = memory_order(x)

    def masked(array: Array) -> Array:
        return restored(maps.multiply(permuted(array, order), permuted(factors, order)), order)

    return stored_as(masked(values), x.dtype), lambda grad: (masked(grad),), ()
