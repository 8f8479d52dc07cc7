"""Eigenvalues of Hermitian matrices, and singular values."""

from lucid._composed.linalg import adjoint, embedded, or_zeros
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.elementwise import where
from lucid._ops import linalg
from lucid._ops import spectra as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


@gradient(ops.eigh)
def _eigh(needs: Needs, grads: list[Tensor | None], result: None, a: Tensor) -> Gradients:
    values, vectors = apply(ops.eigh, a)
    grad_values, grad_vectors = or_zeros(grads, (values, vectors))
    along, gaps = adjoint(vectors) @ grad_vectors, values.unsqueeze(-2) - values.unsqueeze(-1)
    turning = where(gaps == 0, 0, along - adjoint(along)) / where(gaps == 0, 1, 2 * gaps)
    return (vectors @ (turning + embedded(grad_values)) @ adjoint(vectors),)


composition(ops.eigvalsh)(lambda a: apply(ops.eigh, a)[0])
composition(ops.singular_values)(lambda a: apply(linalg.svd, a, full_matrices=False)[1])
