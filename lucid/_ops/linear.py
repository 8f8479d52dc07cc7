"""The affine map of a linear layer."""

import math

from lucid import _kernels
from lucid._dtypes import compute_dtype
from lucid._rules import Array, Grads, Needs, Result, flops

__all__ = ["linear"]


@flops(lambda out, x, weight, bias: 2 * out.size * weight.shape[1])
def linear(needs: Needs, x: Array, weight: Array, bias: Array | None) -> Result:
    """`x @ weight.T + bias` over the last axis of `x`, in the weight's dtype."""
    dtype = compute_dtype(weight.dtype)
    out_features, in_features = weight.shape
    shape = x.shape
    count = math.prod(shape[:-1])
    rows = x.reshape(count, in_features).astype(dtype, copy=False)
    out = _kernels.matmul(rows, weight.T, bias).reshape(*shape[:-1], out_features)
    if weight.dtype.kind == "f":
        out = out.astype(weight.dtype, copy=False)

    def vjp(grad: Array) -> Grads:
        grad = grad.reshape(count, out_features).astype(dtype, copy=False)
        return (
            _kernels.matmul(grad, weight).reshape(shape) if needs[0] else None,
            _kernels.matmul(grad.T, rows) if needs[1] else None,
            grad if needs[2] else None,
        )

    return out, vjp, (rows if needs[1] else None, weight if needs[0] else None)
