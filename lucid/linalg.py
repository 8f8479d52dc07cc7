"""Linear algebra with gradients, on matrices or stacks of them in the last two axes.

Integers are computed in the default float dtype, and float16 in float32. A matrix that cannot be
inverted or factorised raises `numpy.linalg.LinAlgError`.
"""

import math
from typing import NamedTuple

import numpy as np

from lucid._base import spelling as _spelling
from lucid._base.axes import AxisLike, check_axes
from lucid._base.checks import check_choice, check_flag, check_int, check_number
from lucid._base.dtypes import compute_dtype, floating, result_dtype
from lucid._ops import linalg as rules
from lucid._ops import solvers, spectra, unary
from lucid._tensor import Tensor, apply, as_tensor, beside

__all__ = [
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matrix_power",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
]

_MATRIX_ORDERS = (1, -1, 2, -2, math.inf, -math.inf, "fro", "nuc")


class _Default(float):
    """A number that the caller did not choose."""


_RCOND = _Default(1e-12)


class SignAndLog(NamedTuple):
    """The result of `slogdet`."""

    sign: Tensor
    logabsdet: Tensor


class Eigenpairs(NamedTuple):
    """The result of `eigh`."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class LeastSquares(NamedTuple):
    """The result of `lstsq`."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _widened(a: Tensor) -> Tensor:
    return a if a.data.dtype.kind == "c" else a.astype(compute_dtype(a.data.dtype))


def _matrices(a: Tensor, square: bool = True) -> Tensor:
    a = as_tensor("a", a)
    if a.ndim < 2 or (square and a.shape[-2] != a.shape[-1]):
        raise ValueError(f"a must have shape (..., {'n' if square else 'm'}, n), got {a.shape}")
    return a


def _system(a: Tensor, b: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Matrices that have the same size along `axis`, in one dtype."""
    size = a.shape[axis]
    if b.ndim < 2 or b.shape[axis] != size:
        needed = f"(..., {size}, k)" if axis == -2 else f"(..., k, {size})"
        raise ValueError(f"b must have shape {needed}, got {b.shape}")
    if any(1 != m != n != 1 for m, n in zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)):
        raise ValueError(
            f"the leading axes of a and b must broadcast together, got {a.shape} and {b.shape}"
        )
    dtype = result_dtype((a.data, b.data))
    return _widened(a.astype(dtype)), _widened(b.astype(dtype))


def _lower_triangle(a: Tensor, side: str) -> Tensor:
    """A matrix whose lower triangle is that of the Hermitian matrix which one side of `a` gives."""
    a = _widened(_matrices(a))
    if check_choice("UPLO", side, ("L", "U", "l", "u")) in "Ll":
        return a
    return (apply(unary.conjugate, a)[0] if a.data.dtype.kind == "c" else a).mT


def inv(a: Tensor, /) -> Tensor:
    """Return the inverse."""
    return apply(rules.inv, _widened(_matrices(a)))


def det(a: Tensor, /) -> Tensor:
    """Return the determinant. Its gradient is right for singular matrices too."""
    return apply(rules.det, _widened(_matrices(a)))


def slogdet(a: Tensor, /) -> SignAndLog:
    """Return the determinant's sign and the logarithm of its size: 0 and -inf if it is singular."""
    return SignAndLog(*apply(solvers.slogdet, _widened(_matrices(a))))


def solve(a: Tensor, b: Tensor, /) -> Tensor:
    """Return the `x` with `a @ x = b`, for `b` of shape (n,) or (..., n, k)."""
    a, b = _matrices(a), as_tensor("b", b)
    n = a.shape[-1]
    if b.ndim == 0 or b.shape[-2 if b.ndim > 1 else 0] != n:
        raise ValueError(f"b must have shape ({n},) or (..., {n}, k), got {b.shape}")
    if b.ndim == 1:
        return solve(a, b.unsqueeze(1)).squeeze(-1)
    return apply(rules.solve, *_system(a, b, -2))


def solve_triangular(
    a: Tensor, b: Tensor, /, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Return the `x` with `a @ x = b`, or unless `left` with `x @ a = b`, reading one triangle.

    With `unitriangular` the diagonal counts as ones. A zero there gives infinities or NaN.
    """
    upper, left = check_flag("upper", upper), check_flag("left", left)
    a, b = _system(_matrices(a), as_tensor("b", b), -2 if left else -1)
    if check_flag("unitriangular", unitriangular):
        a = a.masked_fill(beside(np.eye(a.shape[-1], dtype=bool), a), 1)
    if left:
        return apply(solvers.solve_triangular, a, b, upper=upper)
    return apply(solvers.solve_triangular, a.mT, b.mT, upper=not upper).mT


def lstsq(a: Tensor, b: Tensor, /, rcond: float | None = None) -> LeastSquares:
    """Return the shortest `x` that minimises `|a @ x - b|`, for `b` of shape (..., m[, k]).

    With it come each column's sum of squared residuals (empty unless `a` is taller than wide), the
    rank and the singular values. Those below `rcond` times the largest count as zero; by default
    that is `max(m, n)` times the machine epsilon.
    """
    a, b = _matrices(a, square=False), as_tensor("b", b)
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    a, b = _system(a, b.unsqueeze(-1) if is_vector else b, -2)
    dtype, limits = a.data.dtype, np.finfo(a.data.dtype)
    rcond = float(limits.eps) * max(a.shape[-2:]) if rcond is None else rcond
    rcond = check_number("rcond", rcond, 0)
    # The pseudo-inverse is large where `a` is nearly singular, and its products then cancel.
    given, wide = a, np.promote_types(dtype, np.float64)
    a, b = (x.to("cpu").astype(wide) for x in (a, b))
    x, values = apply(rules.pinv, a, rcond=rcond)[0] @ b, apply(spectra.singular_values, a)
    if a.shape[-2] > a.shape[-1]:
        misses = a @ x - b
        residuals = (abs(misses) if dtype.kind == "c" else misses).square().sum(-2)
    else:
        residuals = values.ravel()[:0]
    results = (
        (x.squeeze(-1) if is_vector else x).astype(dtype),
        residuals.astype(limits.dtype),
        (values > values[..., :1] * rcond).sum(-1),
        values.astype(limits.dtype),
    )
    return LeastSquares(*[beside(each, given) for each in results])


def cholesky(a: Tensor, /) -> Tensor:
    """Return the lower triangle `L` with `L @ L.T = a`, for a symmetric positive definite `a`."""
    return apply(rules.cholesky, _widened(_matrices(a)))[0]


def pinv(a: Tensor, /, rcond: float = _RCOND) -> Tensor:
    """Return the pseudo-inverse. Singular values below `rcond` times the largest count as zero.

    Unless `rcond` is given, it is at least the rounding noise of the matrix: `2 * sqrt(min(m, n))`
    times the machine epsilon of its dtype.
    """
    a = _matrices(a, square=False)
    if isinstance(rcond, _Default):
        epsilon = float(np.finfo(floating(a.data.dtype)).eps)
        rcond = max(rcond, 2 * math.sqrt(min(a.shape[-2:])) * epsilon)
    return apply(rules.pinv, _widened(a), rcond=check_number("rcond", rcond, 0))[0]


def qr(a: Tensor, /) -> tuple[Tensor, Tensor]:
    """Return the reduced factors: `q` with orthonormal columns, and upper triangular `r`."""
    return apply(rules.qr, _widened(_matrices(a, square=False)))


def svd(a: Tensor, /, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """Return `u`, the singular values from the largest down, and `vh`.

    The extra vectors that `full_matrices` adds are arbitrary, and pass no gradient on.
    """
    return apply(rules.svd, _widened(_matrices(a, square=False)), full_matrices=full_matrices)


def eig(a: Tensor, /, eps: float = 1e-12) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues, and unit eigenvectors as columns. They are complex only if needed.

    The gradient treats eigenvalues that are closer than `eps` as equal. If all are smaller than
    one, `eps` is relative to the largest.
    """
    return apply(rules.eig, _widened(_matrices(a)), eps=check_number("eps", eps, 0))


def eigh(a: Tensor, /, UPLO: str = "L") -> Eigenpairs:
    """Return a symmetric or Hermitian matrix's eigenvalues, ascending, and eigenvectors as columns.

    Only the lower triangle is read, or the upper with `UPLO="U"`. The gradient is symmetric, and
    leaves out rotations among the eigenvectors of exactly equal eigenvalues.
    """
    return Eigenpairs(*apply(spectra.eigh, _lower_triangle(a, UPLO)))


def eigvalsh(a: Tensor, /, UPLO: str = "L") -> Tensor:
    """Return only the eigenvalues of `eigh`, which takes less time."""
    return apply(spectra.eigvalsh, _lower_triangle(a, UPLO))


def matrix_power(a: Tensor, /, n: int) -> Tensor:
    """Multiply a matrix by itself `n` times. A negative `n` takes powers of the inverse."""
    a, n = _matrices(a), check_int("n", n)
    if n == 0:
        # Filling, rather than a new tensor, keeps the result in the graph.
        return a.masked_fill(True, beside(np.eye(a.shape[-1], dtype=a.data.dtype), a))
    base = inv(a) if n < 0 else a
    result = base.clone()
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def norm(
    a: Tensor, /, ord: float | str | None = 2, axis: AxisLike = None, keepdims: bool = False
) -> Tensor:
    """Return the vector norm along one axis, or the matrix norm over two.

    Without `axis`, a matrix gets its matrix norm and anything else the norm of all its elements.
    A vector takes any number as `ord`. A matrix takes 1, -1, inf, -inf, "fro", "nuc", and 2 or -2
    for its largest or smallest singular value. `ord=None` is the root of the sum of squares.
    """
    a = as_tensor("a", a)
    axes, x = check_axes(axis, a.ndim), _widened(a)
    if axis is not None and len(axes) not in (1, 2):
        raise ValueError(f"axis must name one or two axes, got {axis}")
    if ord is None or ord == "fro":
        out = _vector_norm(x, 2, axes)
    elif len(axes) == 2:
        order = ord if isinstance(ord, str) else check_number("ord", ord)
        out = _matrix_norm(x, order, axes)
    else:
        out = _vector_norm(x, check_number("ord", ord), axes)
    if a.data.dtype.kind != "c":
        out = out.astype(floating(a.data.dtype))
    return out if keepdims else out.squeeze(axes)


def _vector_norm(x: Tensor, order: float, axes: tuple[int, ...]) -> Tensor:
    if order == 0:
        return x.abs().sign().sum(axes, True)
    if order == 1:
        return x.abs().sum(axes, True)
    if math.isinf(order):
        return x.abs().max(axes, True) if order > 0 else x.abs().min(axes, True)
    real = x.abs() if x.data.dtype.kind == "c" else x
    return apply(rules.vector_norm, real, axes=axes, order=order)


def _matrix_norm(x: Tensor, order: float | str, axes: tuple[int, ...]) -> Tensor:
    if order not in _MATRIX_ORDERS:
        check_choice("a matrix's ord", order, _MATRIX_ORDERS)
    if isinstance(order, str) or abs(order) == 2:
        others = [axis for axis in range(x.ndim) if axis not in axes]
        values = apply(spectra.singular_values, x.transpose([*others, *axes]))
        out = values.sum(-1) if order == "nuc" else values[..., 0 if order == 2 else -1]
        return out.unsqueeze(axes)
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    return _vector_norm(x.abs().sum(summed, True), order * math.inf, (compared,))


_spelling.explain_keywords(globals())
