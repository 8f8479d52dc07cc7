"""Dropout, and the draws that it depends on.

A kernel derives a whole mask from a key of 64 bits. The key is an operand, so that every derivative
sees the same mask, and an op draws it, so that a graph that runs again gets a new one.
"""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.generator import generator
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, op, without_gradient
from lucid._ops.staging import Order, computable, memory_order, permuted, restored, stored_as

__all__ = [
    "Key",
    "apply_mask",
    "block_factors",
    "draw_key",
    "dropout",
    "dropout_mask",
    "keep_scale",
    "later_key",
    "random_key",
    "slice_factors",
]

# A number, or a 0-d array of uint64.
Key = Array | int

_FLOAT32 = np.dtype(np.float32)


def draw_key() -> int:
    """The next 64 bits of the library's stream."""
    return generator().bit_generator.random_raw()


@without_gradient
def random_key(*, shape: tuple[int, ...] = ()) -> Array:
    """The keys that as many calls of `draw_key` would give."""
    return np.asarray(generator().bit_generator.random_raw(shape), np.uint64)


def later_key(key: int, streams: int) -> int:
    """The key whose streams are those of `key`, less the first few. See csrc/simd/random.h."""
    return (key + streams * 0x9E3779B97F4A7C15) % 2**64


def keep_scale(p: float) -> float:
    """The factor for kept values that leaves the mean as it was."""
    return 1 / (1 - p) if p < 1 else 0.0


@op(ignores=(0,))
def dropout(
    needs: Needs,
    x: Array,
    key: Key,
    *,
    p: float,
    scale: float,
    order: Order = None,
    shift: float = 0.0,
    fill: float = 0.0,
) -> Result:
    """Each value becomes `fill` with probability `p`, and otherwise `x * scale + shift`.

    The mask runs through the axes in `order`, which is also the layout of results and gradients.
    """
    bits = int(key)

    def vjp(grad: Array) -> Grads:
        grad = permuted(computable(grad), order)
        return restored(_kernels.dropout(grad, bits, p, scale), order), None

    if order is None and x.dtype is _FLOAT32 and x.flags.c_contiguous:
        return _kernels.dropout(x, bits, p, scale, shift, fill), vjp, ()
    out = _kernels.dropout(permuted(computable(x), order), bits, p, scale, shift, fill)
    return stored_as(restored(out, order), x.dtype), vjp, ()


@without_gradient
def dropout_mask(x: Array, key: Key, *, p: float, order: Order) -> Array:
    """True for the values that `dropout` keeps."""
    ones = permuted(np.ones(x.shape, np.float32), order)
    return restored(_kernels.dropout(ones, int(key), p, 1.0), order) != 0


@without_gradient
def slice_factors(x: Array, *, axes: int, p: float, scale: float) -> Array:
    """For each index of the first `axes` axes, zero with probability `p` and otherwise `scale`."""
    return (generator().random(x.shape[:axes] + (1,) * (x.ndim - axes)) >= p) * scale


@without_gradient
def block_factors(x: Array, *, size: int, p: float, eps: float) -> Array:
    """For images, zero in random squares, and elsewhere one over `eps` plus the share kept."""
    batch, channels, height, width = x.shape
    tall, wide = min(size, height), min(size, width)
    tops, lefts = height - tall + 1, width - wide + 1
    rate = p * height * width / (tall * wide * tops * lefts)
    corners = generator().random((batch, channels, tops, lefts), np.float32) < rate

    bars = np.zeros((batch, channels, height, lefts), bool)
    for down in range(tall):
        bars[:, :, down : down + tops] |= corners
    dropped = np.zeros(x.shape, bool)
    for right in range(wide):
        dropped[..., right : right + lefts] |= bars
    kept_share = 1 - np.count_nonzero(dropped) / dropped.size
    return ~dropped * (1 / (kept_share + eps) if kept_share else 0.0)


@op(ignores=(0,))
def apply_mask(needs: Needs, x: Array, factors: Array) -> Result:
    """`x * factors`, for constant factors that have the axes of `x` and broadcast along some."""
    values, order = computable(x), memory_order(x)
    factors = permuted(cast(factors, values.dtype), order)

    def masked(array: Array) -> Array:
        return restored(maps.multiply(permuted(array, order), factors), order)

    return stored_as(masked(values), x.dtype), lambda grad: (masked(grad), None), ()
