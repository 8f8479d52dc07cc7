"""Rules for stacks of matrices, on NumPy's LAPACK. Operands arrive as float32 or wider.

Rules that are not holomorphic return tuples, and so take their own conjugates.
"""

import math
from typing import Any

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._ops import maps
from lucid._ops.matmul import product_summed_to
from lucid._ops.ranges import norm_factors, unit_of, widest, within
from lucid._ops.record import Grads, Needs, Result, op, per_input_element
from lucid._ops.reductions import products_of_others


def count_cubic(out: object, a: Array, *others: Array, **options: object) -> int:
    return a.size * min(a.shape[-2:])


_cubic = op(cost=count_cubic)
quiet = np.errstate(all="ignore")


def adjoint(a: Array) -> Array:
    return a.conj().mT


def _diagonal(a: Array) -> Array:
    return a.diagonal(0, -2, -1)


def _embedded(diagonal: Array) -> Array:
    return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], 0)


def or_zeros(grads: list[Array | None], outputs: tuple[Array, ...]) -> list[Array]:
    return [np.zeros_like(y) if g is None else g for g, y in zip(grads, outputs, strict=True)]


def ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, with zero for 0 / 0: an unused factor adds nothing, even if degenerate."""
    return np.where(top == 0, 0, top / bottom)


@op(cost=count_cubic, ignores=(0,), reads_result=True)
@quiet
def inv(needs: Needs, a: Array) -> Result:
    out = np.linalg.inv(a)
    return out, quiet(lambda grad: (-out.mT @ grad @ out.mT,)), (out,)


@_cubic
@quiet
def det(needs: Needs, a: Array) -> Result:
    exact = np.asarray(np.linalg.det(widest(a)))
    out = cast(exact, a.dtype)

    @quiet
    def vjp(grad: Array) -> Grads:
        wide = widest(a)
        if within(np.asarray(abs(exact)), 1e-300) or not np.isfinite(a).all():
            return (grad[..., None, None] * (exact[..., None, None] * np.linalg.inv(wide).mT),)
        # A matrix still has cofactors if it is singular, or its determinant is out of range.
        u, s, vh = np.linalg.svd(wide)
        scale = grad * np.linalg.det(u) * np.linalg.det(vh)
        return ((u.conj() * (scale[..., None] * products_of_others(s))[..., None, :]) @ vh.conj(),)

    return out, vjp, (a, out)


def solved(a: Array, b: Array) -> Array:
    """Right sides that share a matrix become columns of one, so that it is factorised once."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if math.prod(stack) <= math.prod(a.shape[:-2]):
        return np.linalg.solve(a, b)
    a = a.reshape((1,) * (len(stack) + 2 - a.ndim) + a.shape)
    shared = [axis for axis, size in enumerate(stack) if a.shape[axis] < size]
    last = range(-len(shared), 0)
    moved = np.moveaxis(np.broadcast_to(b, stack + b.shape[-2:]), shared, last)
    front = len(stack) - len(shared) + 1
    columns = moved.reshape(*moved.shape[:front], math.prod(moved.shape[front:]))
    x = np.linalg.solve(a.squeeze(tuple(shared)), columns)
    return np.ascontiguousarray(np.moveaxis(x.reshape(moved.shape), last, shared))


@op(cost=count_cubic, ignores=(1,), reads_result=True)
@quiet
def solve(needs: Needs, a: Array, b: Array) -> Result:
    x = solved(a, b)

    @quiet
    def vjp(grad: Array) -> Grads:
        grad_b = solved(a.mT, grad)
        return (product_summed_to(a.shape, -grad_b, x.mT) if needs[0] else None), grad_b

    return x, vjp, (a, x)


@_cubic
@quiet
def cholesky(needs: Needs, a: Array) -> Result:
    lower = np.linalg.cholesky(a)

    @quiet
    def vjp(grads: list[Any]) -> Grads:
        half = np.tril(adjoint(lower) @ grads[0])
        middle = (half + adjoint(half) - _embedded(_diagonal(half).real)) / 2
        inverse = np.linalg.inv(lower)
        return (adjoint(inverse) @ middle @ inverse,)

    return (lower,), vjp, (lower,)


def _pinv_gradient(a: Array, p: Array, grad: Array) -> Array:
    """Every product is grouped so that no square of the longer side arises."""
    if a.shape[-2] < a.shape[-1]:
        return _pinv_gradient(a.mT, p.mT, grad.mT).mT
    unit = unit_of(p, (-2, -1))
    a, p = widest(a) * unit, p / unit
    ph, gh = adjoint(p), adjoint(grad)
    left, right = gh @ (p @ ph), ph @ (p @ gh)
    return (left - a @ (p @ left) + right - right @ (p @ a) - ph @ (grad @ ph)) * unit * unit


@_cubic
@quiet
def pinv(needs: Needs, a: Array, *, rcond: float) -> Result:
    # In double precision, so that the decomposition adds no noise that would pass the cut-off.
    p = np.linalg.pinv(widest(a), rcond)
    return (cast(p, a.dtype),), quiet(lambda grads: (_pinv_gradient(a, p, grads[0]),)), (a, p)


@_cubic
@quiet
def qr(needs: Needs, a: Array) -> Result:
    q, r = np.linalg.qr(a)
    k = q.shape[-1]

    @quiet
    def vjp(grads: list[Array | None]) -> Grads:
        grad_q, grad_r = or_zeros(grads, (q, r))
        # Columns beyond the square part are q @ r[k:], and feed the gradient of q.
        square, grad_rest = r[..., :k], grad_r[..., k:]
        grad_q = grad_q + q @ (r[..., k:] @ adjoint(grad_rest))
        m = square @ adjoint(grad_r[..., :k]) - adjoint(grad_q) @ q
        below = np.tril(m, -1)
        target = grad_q + q @ (below + adjoint(below) + _embedded(_diagonal(m).real))
        grad_square = adjoint(np.linalg.solve(square, adjoint(target)))
        return (np.concatenate([grad_square, q @ grad_rest], -1),)

    return (q, r), vjp, (q, r)


@_cubic
@quiet
def svd(needs: Needs, a: Array, *, full_matrices: bool) -> Result:
    outputs = tuple(np.linalg.svd(a, full_matrices))
    s = outputs[1]
    k = s.shape[-1]
    u, vh = outputs[0][..., :k], outputs[2][..., :k, :]

    @quiet
    def vjp(grads: list[Array | None]) -> Grads:
        grad_u, grad_s, grad_vh = or_zeros(grads, outputs)
        grad_u, grad_vh = grad_u[..., :k], grad_vh[..., :k, :]
        along_u, along_v = adjoint(u) @ grad_u, vh @ adjoint(grad_vh)
        skew_u, skew_v = along_u - adjoint(along_u), along_v - adjoint(along_v)
        row, column = s[..., None, :], s[..., None]
        # The divisor is row**2 - column**2, in two steps since the squares may be out of range.
        mixed = skew_u * ratio(row, row + column) + skew_v * ratio(column, row + column)
        turning = ratio(mixed, row - column)
        scaling = grad_s + ratio(_diagonal(skew_u), 2 * s)
        total = u @ np.where(np.eye(k, dtype=bool), scaling[..., None], turning) @ vh
        if u.shape[-2] > k:
            total += ratio(grad_u - u @ along_u, row) @ vh
        if vh.shape[-1] > k:
            total += u @ ratio(grad_vh - adjoint(along_v) @ vh, column)
        return (total,)

    return outputs, vjp, outputs


@_cubic
@quiet
def eig(needs: Needs, a: Array, *, eps: float) -> Result:
    values, vectors = np.linalg.eig(a)
    if a.dtype.kind == "f" and not values.imag.any():
        values, vectors = values.real, vectors.real

    @quiet
    def vjp(grads: list[Array | None]) -> Grads:
        grad_values, grad_vectors = or_zeros(grads, (values, vectors))
        vh = adjoint(vectors)
        along = vh @ grad_vectors
        # The vectors have unit length, so a gradient along one of them changes nothing.
        along -= (vh @ vectors) * _diagonal(along).real[..., None, :]
        gaps = (values[..., None, :] - values[..., None]).conj()
        least = eps * abs(values).max(-1, initial=0).clip(max=1)[..., None, None]
        inner = np.where(abs(gaps) > least, along / gaps, 0) + _embedded(grad_values)
        return (np.linalg.solve(vh, inner @ vh),)

    return (values, vectors), vjp, (values, vectors)


@op(cost=per_input_element, reads_result=True)
def vector_norm(needs: Needs, x: Array, *, axes: tuple[int, ...], order: float) -> Result:
    """The norm of real values, with its axes kept. Its gradient at a zero is zero."""
    unit, norm = norm_factors(x, axes, order)

    def vjp(grad: Array) -> Grads:
        values = x if unit is None else maps.divide(x, unit)
        if order == 2:
            return (maps.multiply(values, maps.select(norm, maps.divide(grad, norm), 0)),)
        slope = maps.power(maps.divide(maps.absolute(values), norm), order - 1)
        return (maps.select(x, maps.product(grad, slope, maps.sign(x)), 0),)

    return norm if unit is None else maps.multiply(norm, unit), vjp, (x, norm)
