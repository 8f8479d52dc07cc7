"""Losses that compare each value with its own target."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops import maps
from lucid._ops.ranges import scalar, widest
from lucid._ops.record import Grads, Needs, Op, Result, op
from lucid._ops.staging import computable, memory_order, permuted, restored, stored_as

__all__ = ["pair_losses", "weigh"]


def _times(weights: Array, values: Array) -> Array:
    return maps.select(weights, maps.multiply(weights, values), 0)


@op(linear_in=(0,))
def weigh(needs: Needs, losses: Array, weights: Array) -> Result:
    """`losses * weights`, where a weight of zero also cancels an infinite or NaN loss."""

    def vjp(grad: Array) -> Grads:
        return _times(weights, grad), _times(grad, losses) if needs[1] else None

    return _times(weights, losses), vjp, (losses if needs[1] else None, weights)


def _check_chances(name: str, values: Array) -> None:
    if values.size and (np.fmin.reduce(values, None) < 0 or np.fmax.reduce(values, None) > 1):
        outside = values[(values < 0) | (values > 1)][0]
        raise ValueError(
            f"binary_cross_entropy: {name} must hold values from 0 to 1, got {outside}"
        )


def _pair_loss(name: str) -> Op:
    def rule(
        needs: Needs, x: Array, target: Array, *, reduction: str, a: float, b: float
    ) -> Result:
        if name == "bce":
            _check_chances("input_", x)
            _check_chances("target", target)
        dtype = x.dtype if x.dtype.kind == "f" else target.dtype
        order = memory_order(x)
        x, target = (
            permuted(computable(x, dtype), order),
            permuted(computable(target, dtype), order),
        )
        share = 1.0 if reduction != "mean" else 1 / x.size if x.size else math.nan
        if reduction == "none":
            out = restored(_kernels.pair_loss(name, x, target, a, b, "values"), order)
        else:
            total = _kernels.pair_loss(name, x, target, a, b, "sum") * share
            if not math.isfinite(total):  # A loss or a partial sum may be what has overflowed.
                total = _kernels.pair_loss(name, widest(x), target, a, b, "sum", None, share)
            out = scalar(total, x.dtype)

        def vjp(grad: Array) -> Grads:
            each = (permuted(grad, order), 1.0) if grad.ndim else (None, float(grad) * share)
            return [
                restored(_kernels.pair_loss(name, x, target, a, b, term, *each), order)
                if needed
                else None
                for needed, term in zip(needs, ("slopes", "target_slopes"), strict=True)
            ]

        return stored_as(out, dtype), vjp, (x, target)

    return Op(name, rule, cost=lambda out, x, target, **options: 3 * x.size)


# The losses in csrc/kernels/pair_loss.h.
pair_losses = {
    name: _pair_loss(name)
    for name in (
        "mse_loss",
        "l1_loss",
        "huber_loss",
        "bce",
        "bce_with_logits",
        "kl_div",
        "kl_div_of_logs",
    )
}
