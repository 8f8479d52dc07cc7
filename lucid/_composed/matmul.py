"""The matrix product."""

import math

from lucid._composed.table import Gradients, gradient
from lucid._ops import matmul as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor


def as_rows(x: Tensor) -> Tensor:
    """A matrix with one row for each vector along the last axis."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@gradient(ops.matmul)
def _matmul(needs: Needs, grad: Tensor, result: None, a: Tensor, b: Tensor) -> Gradients:
    left, right = a, b
    if b.ndim == 1:
        right, grad = b.unsqueeze(1), grad.unsqueeze(-1)
    if a.ndim == 1:
        left, grad = a.unsqueeze(0), grad.unsqueeze(-2)
    grad_a = grad_b = None
    if needs[0]:
        grad_a = grad @ right.mT
    if needs[1]:
        # One matrix that served a whole stack gets one product, and not one for each of the stack.
        grad_b = as_rows(left).mT @ as_rows(grad) if right.ndim == 2 else left.mT @ grad
        grad_b = grad_b.squeeze(-1) if b.ndim == 1 else grad_b
    return grad_a, grad_b
