"""Ops that accumulate along an axis. They work in double precision, as rounding errors pile up."""

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, floating
from lucid._kernels import cumulative
from lucid._ops import maps
from lucid._ops.ranges import widest, within
from lucid._ops.record import Grads, Needs, Result, op, without_gradient
from lucid._ops.reductions import running_product, shifted
from lucid._ops.staging import computable

_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)


def _running_sum(x: Array, axis: int, name: str) -> Array:
    """The kernel's "sum" or "sum_to_end", for any dtype."""
    if x.dtype.kind in "biu":
        return np.cumsum(x, axis, _INT64)
    if x.dtype.kind == "c":
        out = np.empty_like(x)
        out.real, out.imag = _running_sum(x.real, axis, name), _running_sum(x.imag, axis, name)
        return out
    if x.itemsize == 2 and x.size < 8 * x.shape[axis]:
        # The kernel has a faster way with a few lines, but not for float16.
        return cast(_running_sum(cast(x, np.dtype(np.float32)), axis, name), x.dtype)
    out = cumulative(name, axis, x.dtype, x)
    if x.itemsize < 8 or not x.size or within(out.take([-1 if name == "sum" else 0], axis)):
        return out
    # A sum may have overflowed on the way. None can once the terms are this much smaller.
    growth = 2.0 ** x.shape[axis].bit_length()
    again = maps.multiply(cumulative(name, axis, x.dtype, maps.divide(x, growth)), growth)
    return np.where(np.isfinite(out), out, again)


@op(ignores=(0,))
def cumsum(needs: Needs, x: Array, *, axis: int) -> Result:
    return _running_sum(x, axis, "sum"), lambda grad: (_running_sum(grad, axis, "sum_to_end"),), ()


@np.errstate(all="ignore")
def _product_gradient(x: Array, grad: Array, axis: int) -> Array:
    """The gradient of `cumprod` for complex numbers, and for products far from one."""
    # Past the first zero the gradient vanishes; at that zero it is the gradient for a one.
    zeros_so_far = np.cumsum(x == 0, axis)
    first_zero = (x == 0) & (zeros_so_far == 1)
    weighted = grad * shifted(*running_product(np.where(first_zero, 1, x), axis))
    before = _running_sum(np.where(zeros_so_far == 0, weighted, 0), axis, "sum_to_end") / x
    at_zero = np.where(first_zero, _running_sum(weighted, axis, "sum_to_end"), 0)
    return np.where(zeros_so_far == 0, before, at_zero)


@op()
def cumprod(needs: Needs, x: Array, *, axis: int) -> Result:
    if x.dtype.kind in "biu":
        return np.cumprod(x, axis, _INT64), None, ()
    if x.dtype.kind == "c":
        with np.errstate(all="ignore"):
            out = cast(shifted(*running_product(x, axis)), x.dtype)
        return out, lambda grad: (_product_gradient(x, grad, axis),), (x,)
    out = cumulative("product", axis, x.dtype, x)
    # The kernel multiplies the product before a step by a sum over the later steps, and only a
    # huge product could make up for that sum's underflow.
    is_plain = needs[0] and within(computable(out), -1e100, 1e100)

    def vjp(grad: Array) -> Grads:
        if is_plain:
            later = cumulative("horner", axis, _FLOAT64, x, grad)
            if within(
                found := cumulative("product_before", axis, compute_dtype(x.dtype), x, later)
            ):
                return (found,)
        return (_product_gradient(x, grad, axis),)

    return out, vjp, (x,)


@op(cost=lambda out, x, **options: 4 * x.size)
def logcumsumexp(needs: Needs, x: Array, *, axis: int) -> Result:
    if x.dtype.kind == "c":
        raise TypeError(f"logcumsumexp needs a real tensor, got {x.dtype}")
    dtype = floating(x.dtype)
    values = x if x.dtype.kind == "f" else widest(x)

    def vjp(grad: Array) -> Grads:
        # The rounded result would cost large inputs most of their gradient's digits.
        exact = cumulative("logsumexp", axis, _FLOAT64, x)
        return (cumulative("logsumexp_grad", axis, dtype, x, exact, grad),)

    return cumulative("logsumexp", axis, dtype, values), vjp, (x,)


@without_gradient
def running_argmax(x: Array, *, axis: int, largest: bool) -> Array:
    """Where the largest or smallest value so far last occurred. NaN beats every number."""
    if x.dtype.kind == "f":
        return cumulative("argmax" if largest else "argmin", axis, _INT64, x)
    best = (np.maximum if largest else np.minimum).accumulate(x, axis)
    steps = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return np.maximum.accumulate(np.where(x == best, steps, 0), axis)
