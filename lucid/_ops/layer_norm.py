"""Normalization of each sample by its own statistics."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast, contiguous, sum_over
from lucid._ops import maps
from lucid._ops.ranges import SAFE_SQUARE, norm_factors, only_used_rows, rescaled_for_norm, within
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["SAFE_SCALES", "layer_norm", "normalize"]

# By item size, the bounds within which the kernel's `1 / sqrt(variance + eps)` can be trusted.
SAFE_SCALES = {size: (bound**-0.5, bound**0.5) for size, bound in SAFE_SQUARE.items()}


@op(cost=lambda out, *arrays, centered, **options: (7 if centered else 4) * out.size, ignores=(2,))
def layer_norm(
    needs: Needs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    axes: int,
    eps: float,
    centered: bool,
) -> Result:
    """Layer norm over the last `axes` axes, or without `centered` RMS norm."""
    shape, dtype = x.shape, x.dtype if weight is None else weight.dtype
    tail = shape[len(shape) - axes :]
    matrix = math.prod(shape[: len(shape) - axes]), math.prod(tail)
    rows = contiguous(computable(x, dtype)).reshape(matrix)
    if axes != 1:
        weight, bias = (None if array is None else array.reshape(-1) for array in (weight, bias))
    out, moments = _kernels.layer_norm(rows, weight, bias, eps, centered)
    values, unit, (low, high) = rows, None, SAFE_SCALES[rows.itemsize]
    if rows.size and not within(moments[:, 2], low, high):
        if centered:  # In a constant row `eps` counts, however large the values are.
            first = rows[:, :1]
            values = maps.subtract(rows, np.where((rows == first).all(1, keepdims=True), first, 0))
        values, unit = rescaled_for_norm(values, (1,), eps)
        out, moments = _kernels.layer_norm(values, weight, bias, eps, centered)
        out = cast(out, rows.dtype)

    def vjp(grad: Array) -> Grads:
        grad, arrays = contiguous(grad).reshape(matrix), (values, weight, moments)
        if unit is not None:  # A row of NaNs that nothing used, such as padding, adds nothing.
            arrays = only_used_rows(values, grad), weight, only_used_rows(moments, grad)
        grad_rows, affine = _kernels.layer_norm_grad(*arrays, grad, centered, needs[1] or needs[2])
        if unit is not None:
            grad_rows = maps.divide(grad_rows, unit)
        if affine is None:
            return grad_rows.reshape(shape), None, None
        return grad_rows.reshape(shape), affine[0].reshape(tail), affine[1].reshape(tail)

    return stored_as(out.reshape(shape), dtype), vjp, (rows, weight)


@op(cost=lambda out, x, **options: 3 * out.size)
def normalize(needs: Needs, x: Array, *, order: float, axes: tuple[int, ...], eps: float) -> Result:
    """`x / max(norm(x), eps)`, with the norm of a positive order taken over `axes`."""
    values = computable(x)
    if order == math.inf:
        unit, norms = None, np.maximum.reduce(np.abs(values), axes, keepdims=True, initial=0)
    else:
        unit, norms = norm_factors(values, axes, order)
    # The norm is never formed whole, since it may be out of range where the result is not.
    short = np.asarray((norms if unit is None else maps.multiply(norms, unit)) < eps)
    divisors = maps.select(short, eps, norms)
    unit = None if unit is None else maps.select(short, 1, unit)
    out = maps.divide(values if unit is None else maps.divide(values, unit), divisors)

    def vjp(grad: Array) -> Grads:
        with np.errstate(all="ignore"):
            if order == 2:
                slopes = out  # The gradient of the norm.
            elif order == math.inf:
                peaks = np.sign(out) * (np.abs(out) == 1)
                slopes = peaks / np.maximum(np.add.reduce(np.abs(peaks), axes, keepdims=True), 1)
            else:
                slopes = np.where(out == 0, 0, np.sign(out) * np.abs(out) ** (order - 1))
            along = sum_over(maps.multiply(grad, out), axes) * ~short
            result = (grad - slopes * along) / divisors
            return (result if unit is None else result / unit,)

    return stored_as(out, x.dtype), vjp, (out,)
