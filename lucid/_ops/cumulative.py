"""Ops that accumulate along an axis."""

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.dtypes import floating
from lucid._ops.ranges import widest
from lucid._ops.record import Grads, Needs, Result, op, without_gradient


@op(cost=lambda out, x, **options: 4 * x.size)
@np.errstate(all="ignore")
def logcumsumexp(needs: Needs, x: Array, *, axis: int) -> Result:
    if x.dtype.kind == "c":
        raise TypeError(f"logcumsumexp needs a real tensor, got {x.dtype}")

    @np.errstate(all="ignore")
    def vjp(grad: Array) -> Grads:
        y = np.logaddexp.accumulate(widest(x), axis)

        def part(weights: Array) -> Array:
            terms = np.flip(
                np.where((weights > 0) & (y > -np.inf), np.log(weights) - y, -np.inf), axis
            )
            return np.exp(np.flip(np.logaddexp.accumulate(terms, axis), axis) + x)

        return (part(widest(grad)) - part(-widest(grad)),)

    return cast(np.logaddexp.accumulate(widest(x), axis), floating(x.dtype)), vjp, (x,)


@without_gradient
def running_argmax(x: Array, *, axis: int, largest: bool) -> Array:
    """Where the largest or smallest value so far last occurred. NaN beats every number."""
    best = (np.maximum if largest else np.minimum).accumulate(x, axis)
    steps = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return np.maximum.accumulate(np.where((x == best) | (x != x), steps, 0), axis)
