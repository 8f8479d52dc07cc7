"""Cholesky routines whose gradients, to any order, also cover the entries that are not read.

A factor gets its gradient as if all of it were multiplied by its adjoint, which PyTorch does too.
"""

from typing import Any

import lucid.linalg
from lucid import Tensor
from lucid.autograd import Function
from lucid.torch._ops.products import adjoint

__all__ = ["ComplexFactor", "Solution", "substituted"]

L = lucid.linalg


def substituted(b: Tensor, lower: Tensor) -> Tensor:
    """Solve `lower @ adjoint(lower) @ x = b`."""
    return L.solve_triangular(adjoint(lower), L.solve_triangular(lower, b, upper=False), upper=True)


class Solution(Function):
    """`substituted`."""

    @staticmethod
    def forward(ctx: Any, b: Tensor, lower: Tensor) -> Tensor:
        x = substituted(b, lower)
        ctx.save_for_backward(lower, x)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        lower, x = ctx.saved_tensors
        grad_b = Solution.apply(grad, lower)
        outer = grad_b @ adjoint(x)
        return grad_b, -(outer + adjoint(outer)) @ lower


class ComplexFactor(Function):
    """The lower factor, from either triangle. Unlike lucid's, its gradient is not Hermitian."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, upper: bool) -> Tensor:
        lower = L.cholesky(adjoint(a) if upper else a)
        ctx.save_for_backward(lower)
        return lower

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (lower,) = ctx.saved_tensors
        half = (adjoint(lower) @ grad).tril()
        middle = (half + adjoint(half.tril(-1))) / 2
        left = L.solve_triangular(adjoint(lower), middle, upper=True)
        return L.solve_triangular(lower, left, upper=False, left=False)
