"""Log-determinants and triangular systems. Operands are float32 or wider."""

import numpy as np

from lucid._base.arrays import Array, broadcast_view, contiguous, copy_into
from lucid._kernels import back_substitution, empty
from lucid._ops.linalg import adjoint, count_cubic, quiet
from lucid._ops.matmul import matrix_product, product_summed_to
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.shapes import triangle

# The kernel takes real triangles up to this size. Halving larger ones leaves matrix products.
_BLOCK = 64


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
    if x.dtype.kind == "f" and size <= _BLOCK:
        copy_into(x, back_substitution(broadcast_view(a, (*x.shape[:-1], size)), x))
        return
    if size == 1:
        x /= a
        return
    half = size // 2
    _substitute(a[..., half:, half:], x[..., half:, :])
    x[..., :half, :] -= matrix_product(a[..., :half, half:], x[..., half:, :])
    _substitute(a[..., :half, :half], x[..., :half, :])


@quiet
def _solved_triangular(a: Array, b: Array, upper: bool) -> Array:
    shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    order = slice(None, None, 1 if upper else -1)
    if b.size and a.shape[:-2] != shape[:-2] and a.size == a.shape[-1] ** 2:
        # Right sides that share the matrix become columns of one, so that it is not repeated.
        columns = np.moveaxis(b, -2, 0)
        x = _solved_triangular(a.reshape(a.shape[-2:]), columns.reshape(len(columns), -1), upper)
        return contiguous(np.moveaxis(x.reshape(columns.shape), 0, -2)).reshape(shape)
    x = copy_into(empty(shape, b.dtype), b[..., order, :])
    if x.size:
        _substitute(contiguous(a[..., order, order]), x)
    return contiguous(x[..., order, :])


@op(cost=lambda out, a, b, **options: out.size * a.shape[-1])
def solve_triangular(needs: Needs, a: Array, b: Array, *, upper: bool) -> Result:
    x = _solved_triangular(a, b, upper)

    def vjp(grad: Array) -> Grads:
        grad_b = _solved_triangular(a.mT, grad, not upper)
        if not needs[0]:
            return None, grad_b
        whole = product_summed_to(a.shape, -grad_b, x.mT)
        return triangle((False,), whole, diagonal=0, upper=upper)[0], grad_b

    return x, vjp, (a, x)
