"""LU factors and Householder reflections, composed from lucid's ops."""

from typing import Any

import lucid
from lucid import Tensor
from lucid.torch._errors import refuse
from lucid.torch._ops.matrices import identity, matrices, solve_triangular
from lucid.torch._ops.pointwise import conj, imag, real
from lucid.torch._ops.products import adjoint
from lucid.torch._ops.shapes import expand
from lucid.torch._ops.table import both, function, linalg
from lucid.torch._types import named


def _rows(A: Tensor, order: Tensor) -> Tensor:
    return A.gather(-2, expand(order.unsqueeze(-1), A.shape))


def _eliminated(A: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The packed factors, the row swapped with each row, and the order that the rows end in.

    Halving the columns leaves most of the work to matrix products.
    """
    *stack, rows, columns = A.shape
    steps = expand(lucid.arange(rows), (*stack, rows))
    if not min(rows, columns):
        return A.clone(), steps[..., :0], steps
    if min(rows, columns) == 1:
        first = A[..., 0].detach()
        size = abs(real(first)) + abs(imag(first)) if A.data.dtype.kind == "c" else abs(first)
        best = size.argmax(-1, True)
        order = lucid.where(steps == 0, best, lucid.where(steps == best, 0, steps))
        top, below = _rows(A, order).split([1, rows - 1], -2)
        return lucid.concatenate([top, below / top.masked_fill(top == 0, 1)], -2), best, order
    half = min(rows, columns) // 2
    left, swaps, order = _eliminated(A[..., :half])
    corner, under = left.split([half, rows - half], -2)
    beside, rest = _rows(A[..., half:], order).split([half, rows - half], -2)
    beside = solve_triangular(corner, beside, upper=False, unitriangular=True)
    rest, later_swaps, later = _eliminated(rest - under @ beside)
    packed = [[corner, beside], [_rows(under, later), rest]]
    return (
        lucid.concatenate([lucid.concatenate(row, -1) for row in packed], -2),
        lucid.concatenate([swaps, later_swaps + half], -1),
        lucid.concatenate([order[..., :half], order[..., half:].gather(-1, later)], -1),
    )


@linalg()
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> Any:
    refuse("lu_factor", pivot=not pivot)
    packed, swaps, _ = _eliminated(matrices(A))
    is_zero = (packed.diagonal(0, -2, -1) == 0).pad([(0, 0)] * (A.ndim - 2) + [(1, 0)])
    info = is_zero.argmax(-1).int()
    if check_errors and info.any():
        raise RuntimeError("the matrix is singular: its factor U has a zero on the diagonal")
    return named("linalg_lu_factor_ex", LU=packed, pivots=(swaps + 1).int(), info=info)


@linalg()
def lu_factor(A: Tensor, *, pivot: bool = True) -> Any:
    packed, pivots, _ = lu_factor_ex(A, pivot=pivot, check_errors=True)
    return named("linalg_lu_factor", LU=packed, pivots=pivots)


@both("lu")
def old_lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    factors = lu_factor_ex(A, pivot=pivot)
    return factors if get_infos else factors[:2]


def _permutation(packed: Tensor, pivots: Tensor) -> Tensor:
    steps = lucid.arange(packed.shape[-2])
    order = expand(steps, (*pivots.shape[:-1], len(steps)))
    for row in range(pivots.shape[-1]):
        other = pivots[..., row : row + 1].long() - 1
        moved = lucid.where(steps == other, order[..., row : row + 1], order)
        order = lucid.where(steps == row, order.gather(-1, other), moved)
    return (steps.unsqueeze(1) == order.unsqueeze(-2)).astype(packed.data.dtype)


@function()
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> Any:
    size = min(LU_data.shape[-2:])
    p = lower = upper = lucid.empty(0, dtype=LU_data.data.dtype)
    if unpack_data:
        lower = LU_data[..., :size].tril(-1) + identity(LU_data, None, size)
        upper = LU_data[..., :size, :].triu()
    if unpack_pivots:
        p = _permutation(LU_data, LU_pivots)
    return named("lu_unpack", P=p, L=lower, U=upper)


@linalg()
def lu(A: Tensor, *, pivot: bool = True) -> Any:
    return named("linalg_lu", **lu_unpack(*lu_factor_ex(A, pivot=pivot)[:2])._asdict())


_adjoint = adjoint


@linalg()
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return _adjoint(lu_solve(LU, pivots, _adjoint(B), adjoint=not adjoint))
    p = _permutation(matrices(LU, square=True), pivots)
    if adjoint:
        x = solve_triangular(_adjoint(LU), B, upper=False)
        return p @ solve_triangular(_adjoint(LU), x, upper=True, unitriangular=True)
    x = solve_triangular(LU, p.mT @ B, upper=False, unitriangular=True)
    return solve_triangular(LU, x, upper=True)


@both("lu_solve")
def old_lu_solve(b: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    return lu_solve(LU_data, LU_pivots, b)


def _reflected(A: Tensor, tau: Tensor, x: Tensor, inverse: bool) -> Tensor:
    """The product of the reflections, or its inverse, times `x`."""
    count = tau.shape[-1]
    vectors = A[..., :count].tril(-1) + identity(A, None, count)
    for k in range(count) if inverse else reversed(range(count)):
        v, scale = vectors[..., k : k + 1], tau[..., k, None, None]
        x = x - v * (conj(scale) if inverse else scale) * (adjoint(v) @ x)
    return x


@linalg()
@both("orgqr")
def householder_product(A: Tensor, tau: Tensor) -> Tensor:
    rows, columns = matrices(A).shape[-2:]
    if not rows >= columns >= tau.shape[-1]:
        raise RuntimeError(f"A must be tall, with a column for each of tau, got shape {A.shape}")
    return _reflected(A, tau, A.masked_fill(True, identity(A, rows, columns)), False)


@both()
def ormqr(
    input: Tensor, tau: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    if left:
        return _reflected(matrices(input), tau, other.clone(), transpose)
    return adjoint(ormqr(input, tau, adjoint(other), True, not transpose))


@both()
def geqrf(input: Tensor) -> Any:
    refuse("geqrf", complex_input=input.data.dtype.kind == "c")
    work, size = matrices(input).detach(), min(input.shape[-2:])
    tau = lucid.zeros((*input.shape[:-2], size), dtype=work.data.dtype)
    for k in range(size):
        column, rest = work[..., k:, k : k + 1], work[..., k:, k + 1 :]
        head, tail = column[..., :1, :], column[..., 1:, :]
        is_done = (tail == 0).all(-2, True)
        norm = lucid.linalg.norm(column, 2, -2, True)
        peak = lucid.where(is_done, head, lucid.where(head < 0, norm, -norm))
        scale = lucid.where(is_done, 0, (peak - head) / peak)
        tail /= lucid.where(is_done, 1, head - peak)
        head[...] = 1
        rest -= column * scale * (column.mT @ rest)
        head[...], tau[..., k] = peak, scale[..., 0, 0]
    return named("geqrf", a=work, tau=tau)
