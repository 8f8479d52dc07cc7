"""The matrix product, with NumPy's rules for vectors and stacks."""

import math
from collections.abc import Callable

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast, contiguous
from lucid._base.dtypes import compute_dtype, result_dtype
from lucid._ops import maps
from lucid._ops.ranges import widest
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.shapes import reshaped

__all__ = ["LONG_SUM", "long_product", "matmul", "matrix_product", "product_summed_to"]

_FLOAT32 = np.dtype(np.float32)
# The kernel adds blocks of terms one after the other. Up to this many terms, that costs float32
# about 1e-5 at worst.
LONG_SUM = 1 << 17
# A matrix of so many values takes longer to read than to multiply by one that is thinner than this.
_LARGE_MATRIX, _THIN_MATRIX = 4096, 16


def long_product(a: Array, b: Array, bias: Array | None = None) -> Array:
    """`_kernels.matmul`, with a long sum cut into pieces that are added in double precision."""
    depth = a.shape[-1]
    if depth <= LONG_SUM:
        return _kernels.matmul(a, b, bias)
    total = widest(_kernels.matmul(a[..., :LONG_SUM], b[..., :LONG_SUM, :], bias))
    for start in range(LONG_SUM, depth, LONG_SUM):
        terms = slice(start, start + LONG_SUM)
        total = maps.add(total, widest(_kernels.matmul(a[..., terms], b[..., terms, :])))
    return cast(total, a.dtype)


def _product(a: Array, b: Array) -> Array:
    """`a @ b` for matrices or stacks of one dtype."""
    if a.dtype is _FLOAT32 and a.size <= LONG_SUM:
        return _kernels.matmul(a, b)
    if a.dtype.kind != "f":
        with np.errstate(all="ignore"):
            if a.dtype.kind == "c" and a.shape[-1] > LONG_SUM:
                return cast(np.matmul(widest(a), widest(b)), a.dtype)
            return np.matmul(a, b)
    if a.itemsize == 2:
        return cast(long_product(cast(a, compute_dtype(a.dtype)), b), a.dtype)
    return long_product(a, b)


def _broadcast_product(a: Array, b: Array) -> Array:
    """`_product`, which reads a large matrix once if it meets a whole stack of thin ones."""
    (m, k), n, ndim = a.shape[-2:], b.shape[-1], max(a.ndim, b.ndim)
    if b.size == k * n >= _LARGE_MATRIX and m < _THIN_MATRIX:
        out = _product(reshaped(a, (a.size // k, k)), b.reshape(k, n))
        return out.reshape((1,) * (ndim - a.ndim) + (*a.shape[:-1], n))
    if a.size == m * k >= _LARGE_MATRIX and n < _THIN_MATRIX <= m:
        return contiguous(_broadcast_product(b.mT, a.mT).mT)
    return _product(a, b)


def product_summed_to(shape: tuple[int, ...], a: Array, b: Array) -> Array:
    """`a @ b` as the gradient of an operand of `shape`, which the graph sums where it must.

    If a matrix for each use of that operand would take more memory than `a` and `b`, the axes
    along which it was broadcast join the product's own sum.
    """
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    own = (1,) * (len(stack) + 2 - len(shape)) + shape[:-2]
    shared = [axis for axis, size in enumerate(stack) if own[axis] < size]
    if a.itemsize == 2:  # Only the whole sum is rounded to float16.
        a = cast(a, compute_dtype(a.dtype))
    if not shared or math.prod(stack + shape[-2:]) <= a.size + b.size:
        return _broadcast_product(a, b)

    def joined(x: Array) -> Array:
        """(..., depth, n), with the shared axes moved into the depth."""
        x = x.reshape((1,) * (len(stack) + 2 - x.ndim) + x.shape)
        x = np.moveaxis(x, shared, range(-2 - len(shared), -2))
        kept = x.shape[: len(stack) - len(shared)]
        return reshaped(x, (*kept, math.prod(x.shape[len(kept) : -1]), x.shape[-1]))

    return _product(joined(a.mT).mT, joined(b)).reshape(shape)


def _of_matrices(
    needs: Needs, a: Array, b: Array
) -> tuple[Array, Callable[[Array], Grads], tuple[Array | None, ...]]:
    a_shape, b_shape = a.shape, b.shape
    is_plain = a.ndim == b.ndim == 2 or a_shape[:-2] == b_shape[:-2]
    out = _product(a, b) if is_plain else _broadcast_product(a, b)
    for_a, for_b = (b if needs[0] else None), (a if needs[1] else None)

    def vjp(grad: Array) -> Grads:
        if is_plain:
            return (
                None if for_a is None else _product(grad, for_a.mT),
                None if for_b is None else _product(for_b.mT, grad),
            )
        return (
            None if for_a is None else product_summed_to(a_shape, grad, for_a.mT),
            None if for_b is None else product_summed_to(b_shape, for_b.mT, grad),
        )

    return out, vjp, (for_a, for_b)


@op(cost=lambda out, a, b: 2 * out.size * a.shape[-1], linear_in=(0, 1))
def matmul(needs: Needs, a: Array, b: Array) -> Result:
    a_shape, b_shape = a.shape, b.shape
    if not a_shape or not b_shape or a_shape[-1] != b_shape[-2 if len(b_shape) > 1 else 0]:
        raise ValueError(
            f"matmul needs shapes (..., m, k) and (..., k, n), got {a_shape} and {b_shape}"
        )
    if a.dtype is not b.dtype:
        dtype = result_dtype((a, b))
        a, b = cast(a, dtype), cast(b, dtype)
    if a.ndim == b.ndim == 2 or (a.ndim >= 2 and b.ndim > 2):
        return _of_matrices(needs, a, b)

    # Vectors become matrices, and a stack times one matrix becomes a single tall product.
    rows = reshaped(a, (math.prod(a_shape[:-1]), a_shape[-1]))
    out, matrix_vjp, saved = _of_matrices(needs, rows, b[:, None] if b.ndim == 1 else b)
    matrix_shape = out.shape

    def vjp(grad: Array) -> Grads:
        grad_a, grad_b = matrix_vjp(reshaped(grad, matrix_shape))
        if isinstance(grad_a, np.ndarray) and len(b_shape) <= 2:
            grad_a = grad_a.reshape(a_shape)
        if isinstance(grad_b, np.ndarray):
            grad_b = grad_b.reshape(b_shape)
        return grad_a, grad_b

    columns = b_shape[-1:] if b.ndim > 1 else ()
    return out.reshape((*b_shape[:-2], *a_shape[:-1], *columns)), vjp, saved


def matrix_product(a: Array, b: Array) -> Array:
    """`a @ b` on our kernels, for other rules."""
    return matmul((False, False), a, b)[0]
