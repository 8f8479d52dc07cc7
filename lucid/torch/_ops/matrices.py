"""Inverses, systems and spectra of matrices, under the names of `linalg` and the older ones."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid
import lucid.linalg
from lucid import Tensor
from lucid._engine import apply
from lucid._ops import spectra
from lucid.torch._errors import LinAlgError, refuse, unsupported
from lucid.torch._ops.cholesky_gradients import ComplexFactor, Solution, substituted
from lucid.torch._ops.creation import number
from lucid.torch._ops.norms import Order, matrix_norm
from lucid.torch._ops.products import adjoint, check_dtypes
from lucid.torch._ops.shapes import expand, movedim
from lucid.torch._ops.table import both, linalg
from lucid.torch._types import named

L = lucid.linalg


def matrices(A: Tensor, square: bool = False) -> Tensor:
    """Return `A`, if it is a stack of matrices in single or double precision."""
    if A.ndim < 2 or (square and A.shape[-1] != A.shape[-2]):
        raise RuntimeError(f"A must have shape (..., {'n' if square else 'm'}, n), got {A.shape}")
    if A.data.dtype.char not in "fdFD":
        raise RuntimeError(f"A must hold 32- or 64-bit floats, got {A.data.dtype}")
    return A


def identity(like: Tensor, rows: int | None = None, columns: int | None = None) -> Tensor:
    """An identity matrix, by default with as many rows as `like`."""
    return lucid.eye(like.shape[-2] if rows is None else rows, columns, dtype=like.data.dtype)


@linalg()
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return A.diagonal(offset, dim1, dim2)


@linalg()
def inv(A: Tensor) -> Tensor:
    return L.inv(matrices(A))


@linalg()
@both()
def det(A: Tensor) -> Tensor:
    return L.det(matrices(A))


@linalg()
@both()
def slogdet(A: Tensor) -> Any:
    return named("slogdet", **L.slogdet(matrices(A))._asdict())


@both()
def logdet(input: Tensor) -> Tensor:
    sign, size = L.slogdet(matrices(input))
    if sign.data.dtype.kind == "c":
        return size + sign.log()
    return size.masked_fill(sign < 0, math.nan)


@linalg()
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    check_dtypes(matrices(A), B)
    if not left:
        return L.solve(A.mT, B.mT).mT
    if B.ndim > 1 and B.shape == A.shape[:-1]:
        return L.solve(A, B.unsqueeze(-1)).squeeze(-1)
    return L.solve(A, B)


@linalg()
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    return L.solve_triangular(matrices(A), B, upper=upper, left=left, unitriangular=unitriangular)


@both()
def triangular_solve(
    b: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    system = A.mT if transpose else A
    x = solve_triangular(system, b, upper=upper != transpose, unitriangular=unitriangular)
    copy = expand(A, x.shape[:-2] + A.shape[-2:]).clone()
    return named("triangular_solve", solution=x, cloned_coefficient=copy)


@linalg()
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    if matrices(A).data.dtype.kind == "c":
        lower = ComplexFactor.apply(A, upper=upper)
    else:
        lower = L.cholesky(A.mT if upper else A)
    return adjoint(lower) if upper else lower


@both("cholesky")
def old_cholesky(input: Tensor, upper: bool = False) -> Tensor:
    return cholesky(input, upper=upper)


@both()
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    lower = adjoint(input2) if upper else input2
    is_recorded = matrices(lower).requires_grad and lucid.grad_enabled()
    return Solution.apply(input, lower) if is_recorded else substituted(input, lower)


@both()
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    return cholesky_solve(identity(matrices(input)), input, upper)


def _with_info(
    rule: Callable[[Tensor], Tensor], fault: Callable[[Tensor], int], A: Tensor, check: bool
) -> tuple[Tensor, Tensor]:
    """`rule(A)` with NaN for the matrices that it fails for, and the `fault` of each matrix."""
    try:
        return rule(A), lucid.zeros(A.shape[:-2], dtype=np.int32)
    except np.linalg.LinAlgError:
        if check:
            raise
    faults = [fault(each) for each in A.detach().reshape(-1, *A.shape[-2:])]
    info = lucid.tensor(faults, dtype=np.int32).reshape(A.shape[:-2])
    failed = (info > 0)[..., None, None]
    out = rule(lucid.where(failed, identity(A), A))
    return out.masked_fill(failed if out.ndim >= A.ndim else failed[..., 0], math.nan), info


def _fails(rule: Callable[[Tensor], Tensor], A: Tensor) -> bool:
    try:
        rule(A)
    except np.linalg.LinAlgError:
        return True
    return False


def _first_dependent_column(A: Tensor) -> int:
    if not _fails(inv, A):
        return 0
    return next((k for k in range(1, len(A)) if matrix_rank(A[:, :k]) < k), len(A))


@linalg()
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    def factor(x: Tensor) -> Tensor:
        return cholesky(x, upper=upper)

    def first_bad_minor(x: Tensor) -> int:
        return bisect.bisect(range(len(x) + 1), False, key=lambda k: _fails(factor, x[:k, :k])) % (
            len(x) + 1
        )

    out, info = _with_info(factor, first_bad_minor, A, check_errors)
    return named("linalg_cholesky_ex", L=out, info=info)


@linalg()
def inv_ex(A: Tensor, *, check_errors: bool = False) -> Any:
    out, info = _with_info(inv, _first_dependent_column, A, check_errors)
    return named("linalg_inv_ex", inverse=out, info=info)


@linalg()
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    out, info = _with_info(
        lambda x: solve(x, B, left=left), _first_dependent_column, A, check_errors
    )
    return named("linalg_solve_ex", result=out, info=info)


@linalg()
def qr(A: Tensor, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f'mode must be "reduced", "complete" or "r", got {mode!r}')
    rows, columns = matrices(A).shape[-2:]
    if mode == "complete" and rows > columns:
        # The reflections for columns of zeros change nothing.
        widths = [(0, 0)] * (A.ndim - 1) + [(0, rows - columns)]
        refuse("qr", complete_with_gradient=A.requires_grad and lucid.grad_enabled())
        q, r = L.qr(A.pad(widths))
        return named("linalg_qr", Q=q, R=r[..., :columns])
    q, r = L.qr(A)
    return named("linalg_qr", Q=lucid.empty(0, dtype=q.data.dtype) if mode == "r" else q, R=r)


@both("qr")
def old_qr(input: Tensor, some: bool = True) -> Any:
    return named("qr", **qr(input, "reduced" if some else "complete")._asdict())


def _finite(name: str, A: Tensor) -> Tensor:
    if not matrices(A).isfinite().all():
        raise LinAlgError(f"{name} needs finite values")
    return A


@linalg()
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    refuse("svd", driver=driver)
    u, s, vh = L.svd(matrices(A), full_matrices)
    return named("linalg_svd", U=u, S=s, Vh=vh)


@linalg()
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    refuse("svdvals", driver=driver)
    return apply(spectra.singular_values, matrices(A))


@both("svd")
def old_svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> Any:
    if compute_uv:
        u, s, vh = svd(input, not some)
        return named("svd", U=u, S=s, V=adjoint(vh))
    u, v = [
        lucid.zeros((*input.shape[:-2], n, n), dtype=input.data.dtype) for n in input.shape[-2:]
    ]
    return named("svd", U=u, S=svdvals(input), V=v)


@linalg()
def eig(A: Tensor) -> Any:
    dtype = np.promote_types(A.data.dtype, np.complex64)
    values, vectors = [x.astype(dtype) for x in L.eig(_finite("eig", A))]
    return named("linalg_eig", eigenvalues=values, eigenvectors=vectors)


@linalg()
def eigvals(A: Tensor) -> Tensor:
    return eig(A).eigenvalues


@linalg()
def eigh(A: Tensor, UPLO: str = "L") -> Any:
    return named("linalg_eigh", **L.eigh(matrices(A), UPLO)._asdict())


@linalg()
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    return L.eigvalsh(matrices(A), UPLO)


def _hermitian(A: Tensor) -> Tensor:
    """The matrix that the lower triangle stands for. Its gradient is passed on whole."""
    fixed = A.detach()
    change = adjoint(fixed.tril(-1)) - fixed.triu(1)
    if A.requires_grad and A.size and abs(change).max() > abs(fixed).max() * 1e-4:
        unsupported("the gradient with hermitian=True for a matrix that is not Hermitian")
    return A + change


def _cutoff(A: Tensor, values: Tensor, atol: Any, rtol: Any) -> Tensor:
    """The size up to which the singular values count as zero."""
    absolute = lucid.to_tensor(0.0 if atol is None else atol).double()
    if rtol is None:
        rtol = lucid.where(absolute > 0, 0, float(np.finfo(A.data.dtype).eps) * max(A.shape[-2:]))
    relative = lucid.to_tensor(rtol).double()
    return absolute.unsqueeze(-1).maximum(relative.unsqueeze(-1) * values[..., :1])


@linalg()
def matrix_rank(
    A: Tensor,
    tol: Any = None,
    hermitian: bool = False,
    *,
    atol: Any = None,
    rtol: Any = None,
) -> Tensor:
    values = svdvals(_hermitian(A.detach()) if hermitian else A.detach())
    atol, rtol = (atol, rtol) if tol is None else (tol, 0)
    return (values > _cutoff(A, values, atol, rtol)).sum(-1)


@linalg()
def pinv(
    A: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    A, rtol = (
        _hermitian(matrices(A)) if hermitian else matrices(A),
        rtol if rcond is None else rcond,
    )
    if not A.size:
        return A.mT.clone()
    if atol is None and not (isinstance(rtol, Tensor) and rtol.size > 1):
        usual = float(np.finfo(A.data.dtype).eps) * max(A.shape[-2:])
        return L.pinv(A, usual if rtol is None else number(rtol))
    values = svdvals(A.detach())
    shares = (_cutoff(A, values, atol, rtol) / values[..., :1]).nan_to_num().ravel().tolist()
    each = zip(A.reshape(-1, *A.shape[-2:]), shares, strict=True)
    return lucid.stack([L.pinv(x, share) for x, share in each]).reshape(A.mT.shape)


both("inverse")(inv)


@both()
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    return pinv(input, rcond)


@linalg()
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None) -> Any:
    if driver not in (None, "gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"driver must be gels, gelsy, gelsd or gelss, got {driver!r}")
    check_dtypes(matrices(A), B)
    fit = L.lstsq(A, B, 0 if driver == "gels" else None if rcond is None or rcond < 0 else rcond)
    nothing, by_values = fit.singular_values.ravel()[:0].detach(), driver in ("gelsd", "gelss")
    has_residuals = driver == "gels" or (by_values and (fit.rank == A.shape[-1]).all())
    stack = np.broadcast_shapes(A.shape[:-2], B.shape[: A.ndim - 2])
    values = expand(fit.singular_values.detach(), (*stack, -1))
    return named(
        "linalg_lstsq",
        solution=fit.solution,
        residuals=fit.residuals if has_residuals else nothing,
        rank=nothing.long() if driver == "gels" else expand(fit.rank, stack),
        singular_values=values if by_values else nothing,
    )


@linalg()
def cond(A: Tensor, p: Order = None) -> Tensor:
    if not matrices(A).size:
        return abs(A).sum((-2, -1))
    if p is None or p in (2, -2):
        values = svdvals(A)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    out = matrix_norm(A, p) * matrix_norm(inv_ex(A).inverse, p)
    return out.masked_fill(out.isnan(), math.inf)


@linalg()
@both()
def matrix_power(input: Tensor, n: int) -> Tensor:
    return L.matrix_power(input, n)


# A series of this many terms is exact in float64 for a matrix whose norm is at most a half.
_EXP_TERMS = 15


@linalg()
@both()
def matrix_exp(A: Tensor) -> Tensor:
    x = matrices(A, square=True).astype(np.promote_types(A.data.dtype, np.float64))
    if not x.size:
        return A.clone()
    norms = abs(x.detach()).sum(-2, True).max(-1, True).nan_to_num(0, 0)
    halvings = (norms.log2().ceil() + 1).maximum(0)
    x, out = x * 0.5**halvings, identity(x)
    for term in range(_EXP_TERMS, 0, -1):
        out = identity(x) + x @ out / term
    for step in range(int(halvings.max())):
        base = lucid.where(halvings > step, out, 0)
        out = lucid.where(halvings > step, base @ base, out)
    return out.astype(A.data.dtype)


@linalg()
def tensorinv(A: Tensor, ind: int = 2) -> Tensor:
    square = A.reshape(math.prod(A.shape[:ind]), math.prod(A.shape[ind:]))
    return inv(square).reshape(A.shape[ind:] + A.shape[:ind])


@linalg()
def tensorsolve(A: Tensor, B: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    if dims:
        A = movedim(A, dims, range(-len(dims), 0))
    shape = A.shape[B.ndim :]
    return solve(A.reshape(B.size, math.prod(shape)), B.ravel()).reshape(shape)
