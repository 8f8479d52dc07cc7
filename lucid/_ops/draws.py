"""Random draws from the library's generator. None has a gradient."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, floating
from lucid._base.generator import generator
from lucid._ops.record import without_gradient

Shape = tuple[int, ...]
DType = np.dtype[np.generic]


@without_gradient
def uniform(*, low: float, high: float, shape: Shape, dtype: DType) -> Array:
    values = _kernels.empty(shape, compute_dtype(dtype))
    generator().random(dtype=values.dtype, out=values)
    if high - low > float(np.finfo(values.dtype).max):
        values = values * (high / 2 - low / 2) + low / 2
        values *= 2
    elif (low, high) != (0, 1):
        values *= high - low
        values += low
    # Rounding may reach the upper bound, which is excluded.
    top = np.nextafter(np.asarray(high, dtype), np.asarray(low, dtype))
    values = cast(np.asarray(values), dtype)
    return np.minimum(values, top, out=values)


@without_gradient
def normal(mean: Array | float, std: Array | float, *, shape: Shape, dtype: DType) -> Array:
    are_numbers = isinstance(mean, float) and isinstance(std, float)
    if not are_numbers:
        if not np.all(std >= 0):
            raise ValueError(f"std must be at least 0, got {np.min(std)}")
        mean, std = np.broadcast_to(mean, shape), np.broadcast_to(std, shape)
    values = _kernels.empty(shape, compute_dtype(dtype))
    generator().standard_normal(dtype=values.dtype, out=values)
    if not are_numbers:
        values = cast(values, dtype)
    if not are_numbers or (mean, std) != (0, 1):
        values *= std
        values += mean
    return cast(values, dtype)


@without_gradient
def randint(*, low: int, high: int, shape: Shape) -> Array:
    return generator().integers(low, high, shape)


@without_gradient
def permutation(*, count: int) -> Array:
    return generator().permutation(count)


@without_gradient
def bernoulli(chances: Array) -> Array:
    outside = chances[~((chances >= 0) & (chances <= 1))]
    if outside.size:
        raise ValueError(f"probs must be in [0, 1], got {outside[0]}")
    return cast(np.asarray(generator().random(chances.shape) < chances), floating(chances.dtype))


@without_gradient
def multinomial(probs: Array, *, count: int, replacement: bool) -> Array:
    """For a vector of weights, or for each row of a matrix, `count` positions."""
    weights = probs.astype(np.float64)
    invalid = weights[~(np.isfinite(weights) & (weights >= 0))]
    if invalid.size:
        raise ValueError(f"probs must be finite and at least 0, got {invalid[0]}")
    rows, needed = np.atleast_2d(weights), 1 if replacement else count
    fewest = np.count_nonzero(rows, 1).min(initial=needed)
    if fewest < needed:
        raise ValueError(f"probs must have {needed} positive weights in each row, got {fewest}")
    if count == 1 or replacement:
        totals = (rows / rows.max(1, keepdims=True, initial=0)).cumsum(1)
        points = generator().random((len(rows), count)) * totals[:, -1:]
        picks = [total.searchsorted(at, "right") for total, at in zip(totals, points, strict=True)]
    else:
        # A race of exponential waiting times orders the indices as repeated draws would.
        with np.errstate(divide="ignore"):
            waits = np.log(generator().standard_exponential(rows.shape)) - np.log(rows)
        picks = list(waits.argsort(1)[:, :count])
    return np.array(picks, np.int64).reshape(*weights.shape[:-1], count)
