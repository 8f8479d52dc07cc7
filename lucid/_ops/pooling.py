"""Pooling. Results are channels-last in memory."""

import math
from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.channels_last import Windows, laid_out
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["pool"]


def _pool_flops(out: Array, x: Array, *, windows: Windows, adaptive: bool, **options: Any) -> int:
    if adaptive:
        return max(x.size, out.size)
    return out.size * math.prod(axis.kernel for axis in windows)


@op(cost=_pool_flops)
def pool(needs: Needs, x: Array, *, windows: Windows, kind: str, adaptive: bool) -> Result:
    """The "max", "mean" or "padded_mean" of each window; csrc/kernels/pooling.h defines them."""
    keeps_integers = kind == "max" and x.dtype.kind in "iub"
    values = x.astype(np.float64) if keeps_integers else computable(x)
    out, choices = _kernels.pool_windows(values, windows, kind, adaptive, needs[0])
    c_order = x.flags.c_contiguous

    def vjp(grad: Array) -> Grads:
        grad = _kernels.pool_windows_backward(computable(grad), windows, kind, adaptive, choices)
        return (laid_out(grad, c_order),)

    return out.astype(x.dtype) if keeps_integers else stored_as(out, x.dtype), vjp, ()
