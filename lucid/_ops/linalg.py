"""Rules for stacks of matrices, on NumPy's LAPACK. Operands arrive as float32 or wider.

Rules that are not holomorphic return tuples, and so take their own conjugates.
"""

from typing import Any

import numpy as np

from lucid._base.arrays import Array, sum_over
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, op, per_input_element
from lucid._ops.reductions import products_of_others

_cubic = op(cost=lambda out, a, *others, **options: a.size * min(a.shape[-2:]))
_quiet = np.errstate(all="ignore")


def _adjoint(a: Array) -> Array:
    return a.conj().mT


def _diagonal(a: Array) -> Array:
    return a.diagonal(0, -2, -1)


def _embedded(diagonal: Array) -> Array:
    return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], 0)


def _or_zeros(grads: list[Any], outputs: tuple[Array, ...]) -> list[Array]:
    return [np.zeros_like(y) if g is None else g for g, y in zip(grads, outputs, strict=True)]


def _ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, with zero for 0 / 0: an unused factor adds nothing, even if degenerate."""
    return np.where(top == 0, 0, top / bottom)


@_cubic
def inv(needs: Needs, a: Array) -> Result:
    out = np.linalg.inv(a)
    return out, _quiet(lambda grad: (-out.mT @ grad @ out.mT,)), (out,)


@_cubic
@_quiet
def det(needs: Needs, a: Array) -> Result:
    out = np.asarray(np.linalg.det(a))

    @_quiet
    def vjp(grad: Array) -> Grads:
        if out.all() or not np.isfinite(a).all():
            return ((grad * out)[..., None, None] * np.linalg.inv(a).mT,)
        # A singular matrix has no inverse, but still has cofactors.
        u, s, vh = np.linalg.svd(a)
        scale = grad * np.linalg.det(u) * np.linalg.det(vh)
        return ((u.conj() * (scale[..., None] * products_of_others(s))[..., None, :]) @ vh.conj(),)

    return out, vjp, (a, out)


@_cubic
def solve(needs: Needs, a: Array, b: Array) -> Result:
    x = np.linalg.solve(a, b)

    @_quiet
    def vjp(grad: Array) -> Grads:
        grad_b = np.linalg.solve(a.mT, grad)
        return (-grad_b @ x.mT if needs[0] else None), grad_b

    return x, vjp, (a, x)


@_cubic
def cholesky(needs: Needs, a: Array) -> Result:
    lower = np.linalg.cholesky(a)

    @_quiet
    def vjp(grads: list[Array]) -> Grads:
        half = np.tril(_adjoint(lower) @ grads[0])
        middle = (half + _adjoint(half) - _embedded(_diagonal(half).real)) / 2
        inverse = np.linalg.inv(lower)
        return (_adjoint(inverse) @ middle @ inverse,)

    return (lower,), vjp, (lower,)


@_cubic
def pinv(needs: Needs, a: Array, *, rcond: float) -> Result:
    # In double precision, since rounding noise in float32 would pass a cutoff as small as 1e-12.
    p = np.linalg.pinv(a.astype(np.promote_types(a.dtype, np.float64)), rcond).astype(a.dtype)

    @_quiet
    def vjp(grads: list[Array]) -> Grads:
        ph, gh = _adjoint(p), _adjoint(grads[0])
        left, right = gh @ (p @ ph), (ph @ p) @ gh
        return (left - a @ (p @ left) + right - (right @ p) @ a - ph @ grads[0] @ ph,)

    return (p,), vjp, (a, p)


@_cubic
def qr(needs: Needs, a: Array) -> Result:
    q, r = np.linalg.qr(a)
    k = q.shape[-1]

    @_quiet
    def vjp(grads: list[Array | None]) -> Grads:
        grad_q, grad_r = _or_zeros(grads, (q, r))
        # Columns beyond the square part are q @ r[k:], and feed the gradient of q.
        square, grad_rest = r[..., :k], grad_r[..., k:]
        grad_q = grad_q + q @ (r[..., k:] @ _adjoint(grad_rest))
        m = square @ _adjoint(grad_r[..., :k]) - _adjoint(grad_q) @ q
        below = np.tril(m, -1)
        target = grad_q + q @ (below + _adjoint(below) + _embedded(_diagonal(m).real))
        grad_square = _adjoint(np.linalg.solve(square, _adjoint(target)))
        return (np.concatenate([grad_square, q @ grad_rest], -1),)

    return (q, r), vjp, (q, r)


@_cubic
def svd(needs: Needs, a: Array, *, full_matrices: bool) -> Result:
    outputs = tuple(np.linalg.svd(a, full_matrices))
    s = outputs[1]
    k = s.shape[-1]
    u, vh = outputs[0][..., :k], outputs[2][..., :k, :]

    @_quiet
    def vjp(grads: list[Array | None]) -> Grads:
        grad_u, grad_s, grad_vh = _or_zeros(grads, outputs)
        grad_u, grad_vh = grad_u[..., :k], grad_vh[..., :k, :]
        along_u, along_v = _adjoint(u) @ grad_u, vh @ _adjoint(grad_vh)
        skew_u, skew_v = along_u - _adjoint(along_u), along_v - _adjoint(along_v)
        row, column = s[..., None, :], s[..., None]
        turning = _ratio(skew_u * row + column * skew_v, (row - column) * (row + column))
        scaling = grad_s + _ratio(_diagonal(skew_u), 2 * s)
        total = u @ np.where(np.eye(k, dtype=bool), scaling[..., None], turning) @ vh
        if u.shape[-2] > k:
            total += _ratio(grad_u - u @ along_u, row) @ vh
        if vh.shape[-1] > k:
            total += u @ _ratio(grad_vh - _adjoint(along_v) @ vh, column)
        return (total,)

    return outputs, vjp, outputs


@_cubic
def eig(needs: Needs, a: Array, *, eps: float) -> Result:
    values, vectors = np.linalg.eig(a)
    if a.dtype.kind == "f" and not values.imag.any():
        values, vectors = values.real, vectors.real

    @_quiet
    def vjp(grads: list[Array | None]) -> Grads:
        grad_values, grad_vectors = _or_zeros(grads, (values, vectors))
        vh = _adjoint(vectors)
        along = vh @ grad_vectors
        # The vectors have unit length, so a gradient along one of them changes nothing.
        along -= (vh @ vectors) * _diagonal(along).real[..., None, :]
        gaps = (values[..., None, :] - values[..., None]).conj()
        inner = np.where(abs(gaps) > eps, along / gaps, 0) + _embedded(grad_values)
        return (np.linalg.solve(vh, inner @ vh),)

    return (values, vectors), vjp, (values, vectors)


@op(cost=per_input_element)
def vector_norm(needs: Needs, x: Array, *, axes: tuple[int, ...], order: float) -> Result:
    """The norm of real values, with its axes kept. Its gradient at a zero is zero."""
    if order == 2:
        out = maps.sqrt(sum_over(maps.multiply(x, x), axes))
    else:
        out = maps.power(sum_over(maps.power(maps.absolute(x), order), axes), 1 / order)

    def vjp(grad: Array) -> Grads:
        if order == 2:
            return (maps.multiply(x, maps.select(out, maps.divide(grad, out), 0)),)
        slope = maps.power(maps.divide(maps.absolute(x), out), order - 1)
        return (maps.select(x, maps.product(grad, slope, maps.sign(x)), 0),)

    return out, vjp, (x, out)
