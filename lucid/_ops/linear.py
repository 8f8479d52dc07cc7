"""The maps of linear layers. Each computes in its weight's dtype."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, sum_over
from lucid._ops.dropout import draw_key, keep_scale
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.shapes import reshaped
from lucid._ops.staging import computable, stored_as

__all__ = ["bilinear", "feed_forward", "linear"]


def _as_rows(x: Array, weight: Array) -> Array:
    x = computable(x, weight.dtype)
    return x if x.ndim == 2 else reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1]))


@op(cost=lambda out, x, weight, bias: 2 * out.size * weight.shape[1])
def linear(needs: Needs, x: Array, weight: Array, bias: Array | None) -> Result:
    """`x @ weight.T + bias` over the last axis of `x`."""
    shape, rows = x.shape, _as_rows(x, weight)
    out = _kernels.matmul(rows, weight.T, bias).reshape(*shape[:-1], len(weight))
    kept_rows = rows if needs[1] else None

    def vjp(grad: Array) -> Grads:
        grad = _as_rows(grad, weight)
        return (
            _kernels.matmul(grad, weight).reshape(shape) if needs[0] else None,
            None if kept_rows is None else _kernels.matmul(grad.T, kept_rows),
            sum_over(grad, (0,))[0] if needs[2] else None,
        )

    return stored_as(out, weight.dtype), vjp, (kept_rows, weight if needs[0] else None)


@op(cost=lambda out, x1, x2, weight, bias: 2 * out.size * weight.shape[1] * (weight.shape[2] + 1))
def bilinear(needs: Needs, x1: Array, x2: Array, weight: Array, bias: Array | None) -> Result:
    """`x1 @ weight[i] @ x2 + bias[i]` for each `i`, over the last axes of `x1` and `x2`."""
    shape1, shape2 = x1.shape, x2.shape
    left, right = _as_rows(x1, weight), _as_rows(x2, weight)
    count, (outputs, in1, in2) = len(left), weight.shape
    stacked = weight.reshape(outputs * in1, in2)
    halfway = _kernels.matmul(right, stacked.T).reshape(count, outputs, in1)
    out = _kernels.matmul(halfway, left[:, :, None]).reshape(*shape1[:-1], outputs)
    if bias is not None:
        out += computable(bias, out.dtype)

    def vjp(grad: Array) -> Grads:
        grad = _as_rows(grad, weight)
        grad_halfway = np.multiply(grad[:, :, None], left[:, None]).reshape(count, outputs * in1)
        return (
            _kernels.matmul(grad[:, None], halfway).reshape(shape1) if needs[0] else None,
            _kernels.matmul(grad_halfway, stacked).reshape(shape2) if needs[1] else None,
            _kernels.matmul(grad_halfway.T, right).reshape(weight.shape) if needs[2] else None,
            sum_over(grad, (0,))[0] if needs[3] else None,
        )

    return stored_as(out, weight.dtype), vjp, (left, right, weight)


def _count_feed_forward(out: Array, x: Array, w1: Array, *others: Array, p: float) -> int:
    return math.prod(x.shape[:-1]) * len(w1) * (2 * x.shape[-1] + 2 * out.shape[-1] + 1 + (p > 0))


@op(cost=_count_feed_forward)
def feed_forward(
    needs: Needs, x: Array, w1: Array, b1: Array | None, w2: Array, b2: Array | None, *, p: float
) -> Result:
    """`linear(dropout(relu(linear(x))))` for float32 or float64 weights.

    The wide hidden layer is changed in place, in one pass each way, and is kept only once.
    """
    hidden, first_vjp, first_saved = linear(needs[:3], x, w1, b1)
    _kernels.gate_and_drop(hidden, hidden, draw_key() if p else 0, p, keep_scale(p))
    out, second_vjp, second_saved = linear((any(needs[:3]), *needs[3:]), hidden, w2, b2)

    def vjp(grad: Array) -> Grads:
        grad_hidden, *second = second_vjp(grad)
        if not isinstance(grad_hidden, np.ndarray):
            return None, None, None, *second
        # A dropped value is zero in `hidden`, so the gate stands for both masks.
        _kernels.gate_and_drop(grad_hidden, hidden, 0, 0.0, keep_scale(p))
        return *first_vjp(grad_hidden), *second

    return out, vjp, (*first_saved, *second_saved)
