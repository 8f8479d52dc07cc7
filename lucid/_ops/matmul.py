"""The matrix product, with NumPy's rules for vectors and stacks."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, result_dtype
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.shapes import reshaped


def _product(a: Array, b: Array) -> Array:
    """`a @ b` for matrices or stacks of one dtype."""
    if a.dtype.kind != "f":
        with np.errstate(all="ignore"):
            return np.matmul(a, b)
    if a.itemsize == 2:
        return cast(_kernels.matmul(cast(a, compute_dtype(a.dtype)), b), a.dtype)
    return _kernels.matmul(a, b)


def _of_matrices(needs: Needs, a: Array, b: Array) -> Result:
    out = _product(a, b)
    for_a, for_b = (b if needs[0] else None), (a if needs[1] else None)

    def vjp(grad: Array) -> Grads:
        return (
            None if for_a is None else _product(grad, for_a.mT),
            None if for_b is None else _product(for_b.mT, grad),
        )

    return out, vjp, (for_a, for_b)


@op(cost=lambda out, a, b: 2 * out.size * a.shape[-1])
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
