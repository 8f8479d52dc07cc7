"""Distances between all pairs of two sets of points, without an array of all their differences."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from lucid._base.arrays import Array, broadcast_view, contiguous, copy_into, sum_over
from lucid._kernels import empty
from lucid._ops import maps
from lucid._ops.linalg import vector_norm
from lucid._ops.matmul import matrix_product
from lucid._ops.ranges import SAFE_SQUARE, within
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.reductions import amax

# The differences that are held at once.
_CHUNK = 1 << 18
# With fewer differences than this in all, or coordinates to a point, a product does not pay.
_FEW_DIFFERENCES, _FEW_COORDINATES = 1 << 15, 4
# A squared distance is taken from the product if it is this share of the points' squared norms.
_FAR = 1 / 16


def _norms(gaps: Array, axis: int, p: float) -> tuple[Array, Callable[[Array], Array]]:
    """The norms along an axis, which stays, and the function for the gradient of the gaps."""
    if p == 0:
        return sum_over(maps.sign(maps.absolute(gaps)), (axis,)), lambda grad: np.zeros_like(gaps)
    if p == 1:
        return sum_over(maps.absolute(gaps), (axis,)), lambda grad: maps.absolute_grad(grad, gaps)
    if p == math.inf:
        norms, vjp, _ = amax((True,), maps.absolute(gaps), axes=(axis,), keepdims=True)
        return norms, lambda grad: maps.absolute_grad(vjp(grad)[0], gaps)
    norms, vjp, _ = vector_norm((True,), gaps, axes=(axis,), order=p)
    return norms, lambda grad: vjp(grad)[0]


def _by_differences(a: Array, b: Array, p: float) -> Result:
    """For `a` and `b` with the same leading axes, a few rows of `a` at a time."""
    stack, axis = a.shape[:-2], a.ndim - 1
    rows = max(_CHUNK // max(b.size, 1), 1)
    # The coordinates come before the points of `b`, so that few of them still fill vectors.
    columns = contiguous(b.mT)[..., None, :, :]

    def chunks() -> Iterator[tuple[slice, Array, Callable[[Array], Array]]]:
        for start in range(0, a.shape[-2], rows):
            part = slice(start, start + rows)
            yield part, *_norms(maps.subtract(a[..., part, :, None], columns), axis, p)

    def vjp(grad: Array) -> Grads:
        grad_a, grad_b = empty(a.shape, a.dtype), np.zeros(columns.shape, a.dtype)
        for part, _, slopes_of in chunks():
            slopes = slopes_of(grad[..., part, None, :])
            copy_into(grad_a[..., part, :, None], sum_over(slopes, (axis + 1,)))
            grad_b = maps.subtract(grad_b, sum_over(slopes, (axis - 1,)))
        return grad_a, grad_b[..., 0, :, :].mT

    out = empty((*stack, a.shape[-2], b.shape[-2]), a.dtype)
    for part, norms, _ in chunks():
        copy_into(out[..., part, None, :], norms)
    return out, vjp, (a, b)


def _by_product(a: Array, b: Array) -> Result | None:
    """Euclidean distances from `|a|^2 + |b|^2 - 2 a.b`, or None if too many terms would cancel.

    The few pairs for which they do are computed from their differences.
    """
    last, width = a.ndim - 1, a.shape[-1]
    centre = sum_over(b, (last - 1,), b.shape[-2])
    u, v = maps.subtract(a, centre), maps.subtract(b, centre)
    u_squares, v_squares = (sum_over(maps.multiply(x, x), (last,)) for x in (u, v))
    bound = SAFE_SQUARE[a.itemsize]
    if not (within(u_squares, 0, bound) and within(v_squares, 1 / bound, bound)):
        return None
    sizes = maps.add(u_squares, v_squares.mT)
    squares = matrix_product(u, maps.multiply(v, -2).mT)
    maps.add.update(squares, sizes)
    maps.multiply.update(sizes, _FAR)
    close = np.flatnonzero(squares < sizes)
    if len(close) * width > max(squares.size, a.size + b.size):
        return None
    pairs = np.unravel_index(close, squares.shape)
    of_a, of_b = pairs[:-1], (*pairs[:-2], pairs[-1])
    out = maps.sqrt(squares)
    out[pairs] = _norms(maps.subtract(a[of_a], b[of_b]), 1, 2)[0][:, 0]

    def vjp(grad: Array) -> Grads:
        weights = maps.divide(grad, out)
        weights[pairs] = 0
        slopes = _norms(maps.subtract(a[of_a], b[of_b]), 1, 2)[1](grad[pairs][:, None])
        grad_a, grad_b = (
            maps.subtract(maps.multiply(x, sum_over(w, (last,))), matrix_product(w, other))
            for x, w, other in ((u, weights, v), (v, weights.mT, u))
        )
        np.add.at(grad_a, of_a, slopes)
        np.subtract.at(grad_b, of_b, slopes)
        return grad_a, grad_b

    return out, vjp, (a, b, out)


@op(cost=lambda out, a, b, **options: 3 * out.size * a.shape[-1])
def cdist(needs: Needs, a: Array, b: Array, *, p: float) -> Result:
    """For float32 or float64 points of shapes (..., m, d) and (..., n, d), with d > 0."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (broadcast_view(x, stack + x.shape[-2:]) for x in (a, b))
    is_large = a.size * b.shape[-2] >= _FEW_DIFFERENCES and a.shape[-1] >= _FEW_COORDINATES
    return (p == 2 and is_large and _by_product(a, b)) or _by_differences(a, b, p)
