"""Draws for `lucid.distributions`, beyond those of `draws`."""

import numpy as np

from lucid._base.arrays import Array
from lucid._base.generator import generator
from lucid._ops import maps
from lucid._ops.record import Needs, Result, op, without_gradient

# NumPy draws counts as int64. Past this mean, a normal draw is the same to nine digits.
_LARGEST_RATE = 1e18

_quantile_slope = maps.on_floats("gamma_quantile_slope")


@op(reads_result=True)
def log_gamma_variate(needs: Needs, concentration: Array) -> Result:
    """The logarithms of gamma variates, which stay in range where the variates would not.

    The gradient is the implicit one: that of the quantile at which each variate lies.
    """
    is_small = concentration < 1
    with np.errstate(all="ignore"):
        logs = np.asarray(np.log(generator().standard_gamma(concentration + is_small)))
        # A variate for a + 1, times U^(1 / a), is one for a.
        small = concentration[is_small]
        logs[is_small] -= generator().standard_exponential(small.shape) / small
    out = logs.astype(concentration.dtype, copy=False)
    return (
        out,
        lambda grad: (maps.multiply(grad, _quantile_slope(concentration, out)),),
        (concentration, out),
    )


@without_gradient
def poisson(rate: Array) -> Array:
    if not np.all(rate >= 0):
        raise ValueError(f"rate must be at least 0, got {np.min(rate)}")
    wide = rate.astype(np.float64)
    is_huge = wide > _LARGEST_RATE
    counts = np.array(generator().poisson(np.where(is_huge, 0, wide)), np.float64)
    huge = wide[is_huge]
    counts[is_huge] = huge * (1 + generator().standard_normal(huge.shape) / np.sqrt(huge))
    with np.errstate(over="ignore"):
        return counts.astype(rate.dtype)


@without_gradient
def binomial(count: Array, probs: Array) -> Array:
    return np.asarray(generator().binomial(count.astype(np.int64), probs), probs.dtype)


@without_gradient
def multinomial_counts(probs: Array, *, count: int, shape: tuple[int, ...]) -> Array:
    """How often each class of the last axis comes in `count` draws, for each index of `shape`."""
    # NumPy gives the last class whatever rounding leaves over, so the likeliest goes last.
    order = probs.argsort(-1)
    chances = np.take_along_axis(probs, order, -1).astype(np.float64)
    counts = generator().multinomial(count, chances / chances.sum(-1, keepdims=True), shape)
    places = np.broadcast_to(order.argsort(-1), counts.shape)
    return np.take_along_axis(counts, places, -1).astype(probs.dtype)


@without_gradient
def categorical(probs: Array, *, shape: tuple[int, ...]) -> Array:
    """A class of the last axis for each index of `shape`, which the other axes broadcast to."""
    totals = probs.cumsum(-1, np.float64)
    if not (np.all(probs >= 0) and np.all((totals[..., -1] > 0) & (totals[..., -1] < np.inf))):
        raise ValueError(f"probs must be finite, at least 0 and not all 0, got {probs}")
    classes = totals.shape[-1]
    points = generator().random(shape) * totals[..., -1]
    starts = np.arange(0, totals.size, classes).reshape(totals.shape[:-1])
    # Bisects all rows at once, for the number of totals that are at most each point.
    flat, found = totals.reshape(-1), np.zeros(shape, np.int64)
    for bit in reversed(range((classes - 1).bit_length())):
        trial = np.minimum(found + (1 << bit), classes)
        found = np.where(flat[starts + trial - 1] <= points, trial, found)
    return found
