"""The maps of linear layers. Each computes in its weight's dtype."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, sum_over
from lucid._ops import maps
from lucid._ops.dropout import Key, keep_scale
from lucid._ops.matmul import LONG_SUM, long_product
from lucid._ops.ranges import only_used_rows, within
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.shapes import reshaped
from lucid._ops.staging import computable, stored_as

__all__ = ["bilinear", "feed_forward", "linear"]

# `bilinear` takes so many samples at a time that its intermediate results have about this size.
_BILINEAR_VALUES = 1 << 21


def _as_rows(x: Array, weight: Array) -> Array:
    x = computable(x, weight.dtype)
    return x if x.ndim == 2 else reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))


@op(
    cost=lambda out, x, weight, bias: 2 * out.size * weight.shape[1], linear_in=(0, 1), ignores=(2,)
)
def linear(needs: Needs, x: Array, weight: Array, bias: Array | None) -> Result:
    """`x @ weight.T + bias` over the last axis of `x`."""
    shape, rows = x.shape, _as_rows(x, weight)
    multiply = _kernels.matmul if rows.size + weight.size <= LONG_SUM else long_product
    out = multiply(rows, weight.T, bias).reshape(*shape[:-1], len(weight))
    kept_rows = rows if needs[1] else None

    def vjp(grad: Array) -> Grads:
        grad = _as_rows(grad, weight)
        grad_weight = None
        if kept_rows is not None:
            grad_weight = multiply(grad.T, kept_rows)
            # A NaN in a row that nothing used, such as padding, has spoiled whole columns.
            if not within(grad_weight[:1]):
                grad_weight = multiply(grad.T, only_used_rows(kept_rows, grad))
        return (
            multiply(grad, weight).reshape(shape) if needs[0] else None,
            grad_weight,
            sum_over(grad, (0,))[0] if needs[2] else None,
        )

    return stored_as(out, weight.dtype), vjp, (kept_rows, weight if needs[0] else None)


def _count_bilinear(out: Array, x1: Array, x2: Array, weight: Array, bias: Array | None) -> int:
    return 2 * out.size * weight.shape[1] * (weight.shape[2] + 1)


@op(cost=_count_bilinear, ignores=(3,))
def bilinear(needs: Needs, x1: Array, x2: Array, weight: Array, bias: Array | None) -> Result:
    """`x1 @ weight[i] @ x2 + bias[i]` for each `i`, over the last axes of `x1` and `x2`."""
    shape1, shape2 = x1.shape, x2.shape
    left, right = _as_rows(x1, weight), _as_rows(x2, weight)
    count, (outputs, in1, in2) = len(left), weight.shape
    stacked = weight.reshape(outputs * in1, in2)
    step = max(_BILINEAR_VALUES // max(outputs * in1, 1), in2, 1)
    batches = [slice(start, start + step) for start in range(0, max(count, 1), step)]

    def halfway(batch: slice) -> Array:
        rows = right[batch]
        return long_product(rows, stacked.T).reshape(len(rows), outputs, in1)

    # With several batches, backward computes this again.
    kept = halfway(batches[0]) if len(batches) == 1 and needs[0] else None
    out = _kernels.empty((count, outputs), left.dtype)
    for batch in batches:
        out[batch] = long_product(halfway(batch) if kept is None else kept, left[batch, :, None])[
            ..., 0
        ]
    if bias is not None:
        out = maps.add(out, computable(bias, out.dtype))
    out = out.reshape(*shape1[:-1], outputs)

    def vjp(grad: Array) -> Grads:
        grad = _as_rows(grad, weight)
        grad_left, grad_right = [_kernels.empty(x.shape, x.dtype) for x in (left, right)]
        grad_weight = None
        for batch in batches:
            rows = grad[batch]
            if needs[0]:
                grad_left[batch] = long_product(
                    rows[:, None], halfway(batch) if kept is None else kept
                )[:, 0]
            grad_halfway = maps.multiply(rows[:, :, None], left[batch, None])
            grad_halfway = grad_halfway.reshape(len(rows), outputs * in1)
            if needs[1]:
                grad_right[batch] = long_product(grad_halfway, stacked)
            if needs[2]:
                share = long_product(grad_halfway.T, right[batch]).reshape(weight.shape)
                grad_weight = share if grad_weight is None else maps.add(grad_weight, share)
        return (
            grad_left.reshape(shape1) if needs[0] else None,
            grad_right.reshape(shape2) if needs[1] else None,
            grad_weight,
            sum_over(grad, (0,))[0] if needs[3] else None,
        )

    return stored_as(out, weight.dtype), vjp, (left, right, weight)


def _count_feed_forward(out: Array, x: Array, w1: Array, *others: Array, p: float) -> int:
    return math.prod(x.shape[:-1]) * len(w1) * (2 * x.shape[-1] + 2 * out.shape[-1] + 1 + (p > 0))


@op(cost=_count_feed_forward, ignores=(4,))
def feed_forward(
    needs: Needs,
    x: Array,
    w1: Array,
    b1: Array | None,
    w2: Array,
    b2: Array | None,
    key: Key,
    *,
    p: float,
) -> Result:
    """`linear(dropout(relu(linear(x))))` for float32 or float64 weights.

    The wide hidden layer is changed in place, in one pass each way, and is kept only once.
    """
    hidden, first_vjp, first_saved = linear(needs[:3], x, w1, b1)
    _kernels.gate_and_drop(hidden, hidden, int(key), p, keep_scale(p))
    out, second_vjp, second_saved = linear((any(needs[:3]), *needs[3:5]), hidden, w2, b2)

    def vjp(grad: Array) -> Grads:
        grad_hidden, *second = second_vjp(grad)
        if not isinstance(grad_hidden, np.ndarray):
            return None, None, None, *second, None
        # A dropped value is zero in `hidden`, so the gate stands for both masks.
        _kernels.gate_and_drop(grad_hidden, hidden, 0, 0.0, keep_scale(p))
        return *first_vjp(grad_hidden), *second, None

    return out, vjp, (*first_saved, *second_saved)
