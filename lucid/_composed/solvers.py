"""Log-determinants and triangular systems."""

import math

from lucid._composed.linalg import adjoint, on_diagonal, or_zeros
from lucid._composed.table import Gradients, composition, gradient
from lucid._composed.unary import conjugate
from lucid._functions.elementwise import where
from lucid._ops import linalg
from lucid._ops import solvers as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


@gradient(ops.slogdet)
def _slogdet(needs: Needs, grads: list[Tensor | None], result: None, a: Tensor) -> Gradients:
    sign, log = apply(ops.slogdet, a)
    grad_sign, scale = or_zeros(grads, (sign, log))
    if a.data.dtype.kind == "c":
        turn = grad_sign * conjugate(sign)
        scale = scale + (turn - conjugate(turn)) / 2
    scale, is_regular = scale[..., None, None], log.isfinite()[..., None, None]
    inverse = apply(linalg.inv, where(is_regular, a, on_diagonal(a.shape[-1])))
    return (where(is_regular | (scale == 0), scale * adjoint(inverse), math.nan),)


@composition(ops.solve_triangular)
def _solve_triangular(a: Tensor, b: Tensor, *, upper: bool) -> Tensor:
    if upper:
        return apply(linalg.solve, a.triu(), b)
    # Reversed, it is an upper triangle, which is solved with no exchange of rows.
    return apply(linalg.solve, a.tril().flip((-2, -1)), b.flip(-2)).flip(-2)
