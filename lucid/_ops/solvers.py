"""Log-determinants and triangular systems. Operands are float32 or wider."""

import contextlib

import numpy as np

from lucid._base.arrays import Array, broadcast_view, copy_into
from lucid._kernels import empty
from lucid._ops.linalg import adjoint, count_cubic, quiet, solved
from lucid._ops.matmul import matrix_product, product_summed_to
from lucid._ops.record import Grads, Needs, Result, op

# LAPACK takes triangles up to this size; larger ones are halved, which leaves matrix products.
_BLOCK = 32


@op(cost=count_cubic)
@quiet
def slogdet(needs: Needs, a: Array) -> Result:
    """A singular matrix has a gradient of NaN, unless its result is unused."""
    sign, log = map(np.asarray, np.linalg.slogdet(a))

    @quiet
    def vjp(grads: list[Array | None]) -> Grads:
        scale = np.zeros_like(log) if grads[1] is None else grads[1]
        if grads[0] is not None and a.dtype.kind == "c":
            scale = scale + 1j * (grads[0] * sign.conj()).imag
        scale, is_regular = scale[..., None, None], np.isfinite(log)[..., None, None]
        inverse = np.linalg.inv(np.where(is_regular, a, np.eye(a.shape[-1], dtype=a.dtype)))
        return (np.where(is_regular | (scale == 0), scale * adjoint(inverse), np.nan),)

    return (sign, log), vjp, (a, sign, log)


def _substitute(a: Array, x: Array) -> None:
    """Overwrite `x` with its solution for the upper triangle of `a`."""
    size = a.shape[-1]
    if size <= 1:
        x /= a[..., :1]
        return
    if size <= _BLOCK:
        # An upper triangle needs no pivoting, so this is back substitution. It refuses a zero on
        # the diagonal, which the halving below then divides by.
        with contextlib.suppress(np.linalg.LinAlgError):
            x[...] = solved(np.triu(a), x)
            return
    half = size // 2
    _substitute(a[..., half:, half:], x[..., half:, :])
    x[..., :half, :] -= matrix_product(a[..., :half, half:], x[..., half:, :])
    _substitute(a[..., :half, :half], x[..., :half, :])


@quiet
def _solved_triangular(a: Array, b: Array, upper: bool) -> Array:
    shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    order = slice(None, None, 1 if upper else -1)
    x = copy_into(empty(shape, b.dtype), broadcast_view(b, shape)[..., order, :])
    if x.size:
        _substitute(np.ascontiguousarray(a[..., order, order]), x)
    return np.ascontiguousarray(x[..., order, :])


@op(cost=lambda out, a, b, **options: out.size * a.shape[-1])
def solve_triangular(needs: Needs, a: Array, b: Array, *, upper: bool) -> Result:
    x = _solved_triangular(a, b, upper)

    def vjp(grad: Array) -> Grads:
        grad_b = _solved_triangular(a.mT, grad, not upper)
        if not needs[0]:
            return None, grad_b
        return (np.triu if upper else np.tril)(product_summed_to(a.shape, -grad_b, x.mT)), grad_b

    return x, vjp, (a, x)
