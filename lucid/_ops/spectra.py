"""Eigenvalues of Hermitian matrices, and singular values. Operands are float32 or wider."""

import numpy as np

from lucid._base.arrays import Array
from lucid._ops.linalg import adjoint, count_cubic, quiet, ratio
from lucid._ops.matmul import matrix_product
from lucid._ops.record import Grads, Needs, Result, op


def _finite(a: Array) -> tuple[Array, Array]:
    """The matrices with zeros for any that LAPACK would fail on, and NaN for those, else one."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    spoiler = np.where(is_finite, 1, np.nan).astype(a.real.dtype)
    return a if is_finite.all() else np.where(is_finite, a, 0), spoiler


@op(cost=count_cubic)
@quiet
def eigh(needs: Needs, a: Array) -> Result:
    """Only the lower triangle is read, and the gradient is Hermitian."""
    finite, spoiler = _finite(np.tril(a))
    values, vectors = np.linalg.eigh(finite)
    values, vectors = values * spoiler[..., 0], vectors * spoiler

    @quiet
    def vjp(grads: list[Array | None]) -> Grads:
        grad_values, grad_vectors = grads
        left = vectors * (0 if grad_values is None else grad_values[..., None, :])
        if grad_vectors is not None:
            along = matrix_product(adjoint(vectors), grad_vectors)
            gaps = values[..., None, :] - values[..., None]
            left += matrix_product(
                vectors, ratio(np.where(gaps == 0, 0, along - adjoint(along)), 2 * gaps)
            )
        return (matrix_product(left, adjoint(vectors)),)

    return (values, vectors), vjp, (values, vectors)


@op(cost=count_cubic)
@quiet
def eigvalsh(needs: Needs, a: Array) -> Result:
    if needs[0]:
        (values, _), vjp, saved = eigh(needs, a)
        return values, lambda grad: vjp([grad, None]), saved
    finite, spoiler = _finite(np.tril(a))
    return np.linalg.eigvalsh(finite) * spoiler[..., 0], None, ()


@op(cost=count_cubic)
@quiet
def singular_values(needs: Needs, a: Array) -> Result:
    """The vectors take several times as long, and are left until a gradient needs them."""

    @quiet
    def vjp(grad: Array) -> Grads:
        u, _, vh = np.linalg.svd(a, full_matrices=False)
        return (matrix_product(u * grad[..., None, :], vh),)

    return np.linalg.svd(a, compute_uv=False), vjp, (a,)
