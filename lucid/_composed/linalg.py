"""Ops on stacks of matrices, and the vector norm.

The gradient of a factorisation factorises again, so that its factors are in the graph.
"""

import math

import numpy as np

from lucid._composed.precision import widest
from lucid._composed.reductions import unit_of
from lucid._composed.table import Gradients, composition, gradient
from lucid._composed.unary import conjugate
from lucid._functions.creation import arange, zeros_like
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate
from lucid._ops import linalg as ops
from lucid._ops import logic
from lucid._ops.record import Needs
from lucid._ops.reductions import Axes
from lucid._tensor import Tensor, apply, wrap

_Grads = list[Tensor | None]

# A singular value that is this much smaller than the largest is rounding noise in float64.
_NOISE = 1e-13


def adjoint(a: Tensor) -> Tensor:
    return conjugate(a).mT


def on_diagonal(size: int) -> Tensor:
    return arange(size) == arange(size).unsqueeze(1)


def embedded(diagonal: Tensor) -> Tensor:
    return where(on_diagonal(diagonal.shape[-1]), diagonal.unsqueeze(-1), 0)


def _real_diagonal(a: Tensor) -> Tensor:
    diagonal = a.diagonal(0, -2, -1)
    return (diagonal + conjugate(diagonal)) / 2


def _hermitian(a: Tensor) -> Tensor:
    """The Hermitian matrix with the lower triangle of `a`."""
    below = a.tril(-1)
    return below + adjoint(below) + embedded(_real_diagonal(a))


def or_zeros(grads: _Grads, outputs: tuple[Tensor, ...]) -> list[Tensor]:
    return [zeros_like(y) if g is None else g for g, y in zip(grads, outputs, strict=True)]


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """`top / bottom`, with zero for 0 / 0."""
    return top / where((top == 0) & (bottom == 0), 1, bottom)


@composition(ops.inv)
def _inv(a: Tensor) -> Tensor:
    return apply(ops.solve, a, on_diagonal(a.shape[-1]).astype(a.dtype))


@gradient(ops.inv)
def _inv_grad(needs: Needs, grad: Tensor, result: Tensor, a: Tensor) -> Gradients:
    return (-(result.mT @ grad @ result.mT),)


@gradient(ops.solve)
def _solve(needs: Needs, grad: Tensor, result: Tensor, a: Tensor, b: Tensor) -> Gradients:
    grad_b = apply(ops.solve, a.mT, grad)
    return -grad_b @ result.mT if needs[0] else None, grad_b


def _cofactors(a: Tensor) -> Tensor:
    """The cofactors of matrices whose rows and columns are of size one, singular or not.

    For a constant `shift` of rank `d`, those of `a + z * shift` are a polynomial of degree `d` in
    `z`, and so its value at zero is its mean over `d + 1` roots of unity. The shift lifts the
    smallest singular values, so that each of these matrices has an inverse.
    """
    size, fixed = a.shape[-1], a.detach()
    u, s, vh = apply(ops.svd, where(apply(logic.isfinite, fixed), fixed, 0), full_matrices=False)
    is_small = (s <= _NOISE * s[..., :1]) | (arange(size) == size - 1)
    lift = 2 * where(is_small, s[..., :1] + 1, s).min(-1, True)
    shift = (u * where(is_small, lift, 0).unsqueeze(-2)) @ vh
    count = 1 + int(is_small.sum(-1).max())
    roots = np.exp(2j * np.pi * np.arange(count) / count)
    z = wrap(roots if count > 2 else roots.real).reshape(count, *[1] * a.ndim)
    lifted = a + z * shift
    return (apply(ops.det, lifted)[..., None, None] * apply(ops.inv, lifted).mT).mean(0)


@gradient(ops.det)
def _det(needs: Needs, grad: Tensor, result: None, a: Tensor) -> Gradients:
    if not math.prod(a.shape):
        return (zeros_like(a),)
    wide = widest(a)
    rows = unit_of(wide, (a.ndim - 1,))
    columns = unit_of(wide / rows, (a.ndim - 2,))
    scale = (rows * columns.mT).prod(-2, True) / rows / columns
    return (grad[..., None, None] * scale * _cofactors(wide / rows / columns).astype(wide.dtype),)


@gradient(ops.cholesky)
def _cholesky(needs: Needs, grads: list[Tensor], result: None, a: Tensor) -> Gradients:
    (lower,) = apply(ops.cholesky, a)
    inverse = apply(ops.inv, lower)
    return (adjoint(inverse) @ _hermitian(adjoint(lower) @ grads[0]) @ inverse / 2,)


def _through_pinv(a: Tensor, p: Tensor, grad: Tensor) -> Tensor:
    if a.shape[-2] < a.shape[-1]:
        return _through_pinv(a.mT, p.mT, grad.mT).mT
    ph, gh = adjoint(p), adjoint(grad)
    left, right = gh @ (p @ ph), ph @ (p @ gh)
    return left - a @ (p @ left) + right - right @ (p @ a) - ph @ (grad @ ph)


@gradient(ops.pinv)
def _pinv(needs: Needs, grads: list[Tensor], result: None, a: Tensor, *, rcond: float) -> Gradients:
    wide = widest(a)
    return (_through_pinv(wide, apply(ops.pinv, wide, rcond=rcond)[0], grads[0]),)


@gradient(ops.qr)
def _qr(needs: Needs, grads: _Grads, result: None, a: Tensor) -> Gradients:
    q, r = apply(ops.qr, a)
    k, (grad_q, grad_r) = q.shape[-1], or_zeros(grads, (q, r))
    square, grad_rest = r[..., :k], grad_r[..., k:]
    grad_q = grad_q + q @ (r[..., k:] @ adjoint(grad_rest))
    target = grad_q + q @ _hermitian(square @ adjoint(grad_r[..., :k]) - adjoint(grad_q) @ q)
    grad_square = adjoint(apply(ops.solve, square, adjoint(target)))
    return (concatenate([grad_square, q @ grad_rest], -1),)


@gradient(ops.svd)
def _svd(needs: Needs, grads: _Grads, result: None, a: Tensor, *, full_matrices: bool) -> Gradients:
    u, s, vh = outputs = apply(ops.svd, a, full_matrices=full_matrices)
    k, (grad_u, grad_s, grad_vh) = s.shape[-1], or_zeros(grads, outputs)
    u, vh, grad_u, grad_vh = u[..., :k], vh[..., :k, :], grad_u[..., :k], grad_vh[..., :k, :]
    row, column = s.unsqueeze(-2), s.unsqueeze(-1)
    total = (u * grad_s.unsqueeze(-2)) @ vh
    if grads[0] is None and grads[2] is None:
        return (total,)
    along_u, along_v = adjoint(u) @ grad_u, vh @ adjoint(grad_vh)
    skew_u, skew_v = along_u - adjoint(along_u), along_v - adjoint(along_v)
    # On the diagonal, the first sum is zero unless the loss depends on an arbitrary phase.
    together = ratio(where(on_diagonal(k), 0, skew_u + skew_v), row - column)
    total = total + u @ (together + ratio(skew_u - skew_v, row + column)) @ vh / 2
    if u.shape[-2] > k:
        total = total + ratio(grad_u - u @ along_u, row) @ vh
    if vh.shape[-1] > k:
        total = total + u @ ratio(grad_vh - adjoint(along_v) @ vh, column)
    return (total,)


@gradient(ops.eig)
def _eig(needs: Needs, grads: _Grads, result: None, a: Tensor, *, eps: float) -> Gradients:
    values, vectors = apply(ops.eig, a, eps=eps)
    grad_values, grad_vectors = or_zeros(grads, (values, vectors))
    vh = adjoint(vectors)
    along = vh @ grad_vectors
    along = along - (vh @ vectors) * _real_diagonal(along).unsqueeze(-2)
    gaps = conjugate(values.unsqueeze(-2) - values.unsqueeze(-1))
    least = eps * unit_of(values, (values.ndim - 1,)).clip(None, 1).unsqueeze(-1)
    are_apart = abs(gaps) > least
    inner = where(are_apart, along, 0) / where(are_apart, gaps, 1) + embedded(grad_values)
    return (apply(ops.solve, vh, inner @ vh),)


@composition(ops.vector_norm)
def _vector_norm(x: Tensor, *, axes: Axes, order: float) -> Tensor:
    unit = unit_of(x, axes)
    sizes = x / unit if order == 2 else abs(x / unit)
    total = (sizes**order).sum(axes, True)
    return where(total == 0, 0 if order > 0 else math.inf, total ** (1 / order)) * unit


@gradient(ops.vector_norm)
def _vector_norm_grad(
    needs: Needs, grad: Tensor, result: Tensor, x: Tensor, *, axes: Axes, order: float
) -> Gradients:
    is_flat = result == 0
    grad, shares = where(is_flat, 0, grad), x / where(is_flat, 1, result)
    if order == 2:
        return (grad * shares,)
    return (grad * x.sign() * where(x == 0, 1, abs(shares)) ** (order - 1),)
