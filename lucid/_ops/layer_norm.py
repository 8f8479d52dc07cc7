"""Normalization of each sample by its own statistics."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, contiguous
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["layer_norm", "normalize"]


@op(cost=lambda out, *arrays, centered, **options: (7 if centered else 4) * out.size)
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

    def vjp(grad: Array) -> Grads:
        grad_rows, affine = _kernels.layer_norm_grad(
            rows, weight, moments, contiguous(grad).reshape(matrix), centered, needs[1] or needs[2]
        )
        if affine is None:
            return grad_rows.reshape(shape), None, None
        return grad_rows.reshape(shape), affine[0].reshape(tail), affine[1].reshape(tail)

    return stored_as(out.reshape(shape), dtype), vjp, (rows, weight)


def _norms(sizes: Array, order: float, axes: tuple[int, ...]) -> Array:
    """Powers are taken relative to the largest size, so that none overflows."""
    largest = np.maximum.reduce(sizes, axes, keepdims=True, initial=0)
    if order == math.inf:
        return largest
    unit = np.where((largest > 0) & (largest < math.inf), largest, 1)
    total = np.add.reduce((sizes / unit) ** order, axes, np.float64, keepdims=True)
    return (unit * total ** (1 / order)).astype(sizes.dtype)


@op(cost=lambda out, x, **options: 3 * out.size)
def normalize(needs: Needs, x: Array, *, order: float, axes: tuple[int, ...], eps: float) -> Result:
    """`x / max(norm(x), eps)`, with the norm of a positive order taken over `axes`."""
    values = computable(x)
    with np.errstate(invalid="ignore", over="ignore"):
        norms = _norms(np.abs(values), order, axes)
        divisors = np.maximum(norms, eps)
        out = values / divisors

    def vjp(grad: Array) -> Grads:
        with np.errstate(invalid="ignore", divide="ignore"):
            if order == 2:
                slopes = out  # The gradient of the norm.
            elif order == math.inf:
                peaks = np.sign(out) * (np.abs(out) == 1)
                slopes = peaks / np.maximum(np.add.reduce(np.abs(peaks), axes, keepdims=True), 1)
            else:
                slopes = np.where(out == 0, 0, np.sign(out) * np.abs(out) ** (order - 1))
            along = np.add.reduce(grad * out, axes, keepdims=True) * (norms >= eps)
            return ((grad - slopes * along) / divisors,)

    return stored_as(out, x.dtype), vjp, (out,)
