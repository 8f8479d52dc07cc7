"""Keeping intermediate results within the range of their precision.

A rule computes in the plain way first, and asks `within` whether a few of its numbers stayed where
that is accurate. In the rare case that they did not, it computes again on rescaled values.
"""

import math

import numpy as np

from lucid._base.arrays import Array, cast, sum_over
from lucid._kernels import within
from lucid._ops import maps

__all__ = [
    "LONG_RUN",
    "SAFE_SQUARE",
    "norm_factors",
    "only_used_rows",
    "rescaled_for_norm",
    "scalar",
    "unit_of",
    "widest",
    "within",
]

Axes = tuple[int, ...]

# By item size. A sum of squares between this and its inverse has lost no term that counts, and
# leaves room for the factors that a gradient brings.
SAFE_SQUARE = {4: 1e24, 8: 1e240}

# Added one by one in float32, this many equal terms lose about 1e-4 of their sum.
LONG_RUN = 1 << 13


def scalar(value: float, dtype: np.dtype[np.generic]) -> Array:
    """A 0-d array, which is infinite without a warning if the value does not fit."""
    return np.array(value, dtype) if abs(value) < 3e38 else cast(np.array(value), dtype)


def widest(x: Array) -> Array:
    """Real or complex values in double precision."""
    return cast(x, np.promote_types(x.dtype, np.float64))


def only_used_rows(x: Array, grad: Array) -> Array:
    """The matrix `x`, with zeros for the rows whose gradient is zero throughout."""
    return maps.select(grad.any(1, keepdims=True), x, 0)


def _largest_size(x: Array, axes: Axes) -> Array:
    return np.asarray(np.maximum.reduce(np.abs(x), axes, keepdims=True, initial=0))


def unit_of(x: Array, axes: Axes) -> Array:
    """The power of two just below the largest size along `axes`, which stay with size one."""
    largest = _largest_size(x, axes)
    usable = np.where((largest > 0) & (largest < math.inf), largest, 1)
    return np.asarray(np.ldexp(largest.dtype.type(1), np.frexp(usable)[1] - 1))


def norm_factors(x: Array, axes: Axes, order: float) -> tuple[Array | None, Array]:
    """The norm of real values as a unit, or None for one, and the norm of `x / unit`."""

    def total_of(values: Array) -> Array:
        if order == 2:
            return sum_over(maps.multiply(values, values), axes)
        return sum_over(maps.power(maps.absolute(values), order), axes)

    unit, total, bound = None, total_of(x), SAFE_SQUARE[x.itemsize]
    if x.size and not within(total, 1 / bound, bound):
        # The value with the largest term, so that the total lies between one and the count.
        unit = _largest_size(x, axes) if order > 0 else np.abs(x).min(axes, keepdims=True)
        unit = np.where((unit > 0) & (unit < math.inf), unit, 1)
        total = total_of(maps.divide(x, unit))
    return unit, maps.sqrt(total) if order == 2 else maps.power(total, 1 / order)


def rescaled_for_norm(x: Array, axes: Axes, eps: float) -> tuple[Array, Array]:
    """`x / unit` in float64, and the unit, for a layer that divides by `sqrt(variance + eps)`.

    The unit is one unless squares leave even that range, and then `eps` counts for nothing before
    or after.
    """
    x = widest(x)
    unit = unit_of(x, axes)
    is_tiny = (unit < 2.0**-400) & (eps == 0)
    unit = np.where(unit > 2.0**400, unit * 2.0**-300, np.where(is_tiny, unit, 1))
    return maps.divide(x, unit), unit
