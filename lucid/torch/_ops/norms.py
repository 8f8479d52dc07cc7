"""Norms, distances and statistics."""

import math
from collections.abc import Sequence
from typing import Any

import lucid
import lucid.linalg
from lucid import Tensor
from lucid._base.axes import check_axes
from lucid._base.dtypes import compute_dtype
from lucid._engine import apply
from lucid._ops import shapes, spectra
from lucid.linalg import _vector_norm
from lucid.torch._errors import refuse
from lucid.torch._ops.creation import cast, number
from lucid.torch._ops.pointwise import conj, floated, real
from lucid.torch._ops.reductions import MaybeDType, check_inexact, diff
from lucid.torch._ops.shapes import movedim
from lucid.torch._ops.table import Dims, axes_of, axis_of, both, function, linalg

Order = float | str | None


@linalg()
def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: MaybeDType = None
) -> Tensor:
    x, order = check_inexact("a norm", cast(x, dtype)), float(number(ord))
    axes, own = axes_of(x, dim), x.data.dtype
    if not x.size and (order == math.inf or order < 0) and not all(x.shape[i] for i in axes):
        raise RuntimeError(f"a norm of order {order} needs values, got shape {x.shape}")
    if not x.size:
        return abs(x).sum(axes, keepdim)
    if own.kind == "c":
        out = _vector_norm(x, order, axes)
    else:
        out = _vector_norm(x.astype(compute_dtype(own)), order, axes).astype(own)
    return out if keepdim else apply(shapes.squeeze, out, axes=axes)


@linalg()
def matrix_norm(
    input: Tensor,
    ord: Order = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: MaybeDType = None,
) -> Tensor:
    x, axes = check_inexact("a norm", cast(input, dtype)), check_axes(dim, input.ndim, "dim")
    if len(axes) != 2:
        raise RuntimeError(f"dim must name two axes, got {dim}")
    if not x.size and (isinstance(ord, str) or (ord or 0) > 0):
        return abs(x).sum(axes, keepdim)
    if ord in (2, -2):
        # Equal singular values share the gradient.
        values = apply(spectra.singular_values, movedim(x, axes, (-2, -1)))
        out = values.max(-1) if ord == 2 else values.min(-1)
        return out.unsqueeze(axes) if keepdim else out
    return lucid.linalg.norm(x, ord, axes, keepdim)


@linalg("norm")
def linalg_norm(
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: MaybeDType = None,
) -> Tensor:
    axes = axes_of(input, dim)
    if (ord is not None or dim is not None) and len(axes) > 2:
        raise RuntimeError(f"this norm is over one or two axes, got {len(axes)}")
    if isinstance(ord, str) or (ord is not None and len(axes) == 2):
        return matrix_norm(input, ord, axes, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@both()
def norm(
    input: Tensor,
    p: Order = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: MaybeDType = None,
) -> Tensor:
    if p is None or p == "fro":
        p = 2
    if isinstance(p, str):
        return matrix_norm(input, p, axes_of(input, dim), keepdim, dtype=dtype)
    return vector_norm(input, p, dim, keepdim, dtype=dtype)


@function()
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    if dim == -1:
        return vector_norm(v, pow)
    others = [axis for axis in range(v.ndim) if axis != axis_of(v, dim)]
    return vector_norm(v, pow, others, True) if others else abs(v)


@both()
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return vector_norm(input - other, p)


@both(writes=True)
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    if input.ndim < 2 or p <= 0 or maxnorm < 0:
        raise RuntimeError("renorm needs at least 2 axes, p > 0 and maxnorm >= 0")
    norms = vector_norm(input, p, [i for i in range(input.ndim) if i != axis_of(input, dim)], True)
    return input * lucid.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)


@function()
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    return lucid.cdist(check_inexact("cdist", x1), x2, p)


@both()
def cov(
    input: Tensor,
    *,
    correction: float = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"cov needs at most 2 axes, got shape {input.shape}")
    rows = floated(input if input.ndim == 2 else input.reshape(1, input.size))
    weights = real(lucid.ones(rows.shape[1], dtype=rows.data.dtype))
    for given in (fweights, aweights):
        if given is not None:
            if given.size != weights.size or (given < 0).any():
                raise RuntimeError(f"cov needs {weights.size} weights, none of them negative")
            weights = weights * given
    total = weights.sum()
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    centred = rows - (rows * weights).sum(1, True) / total
    return (centred @ conj(centred * weights).T / (total - lost).maximum(0)).squeeze()


@both()
def corrcoef(input: Tensor) -> Tensor:
    spread = cov(input)
    refuse("corrcoef", complex_input=spread.data.dtype.kind == "c")
    if not spread.ndim:
        return spread / spread
    scales = spread.diagonal().sqrt()
    return (spread / scales.unsqueeze(1) / scales).clip(-1, 1)


def _trapezia(y: Tensor, x: Tensor | None, dx: float, dim: int) -> tuple[Tensor, int]:
    """The area under each step, and the axis along which the steps lie."""
    axis = axis_of(y, dim) - y.ndim
    before = (slice(None),) * (axis + y.ndim)
    heights = y[(*before, slice(1, None))] + y[(*before, slice(-1))]
    if x is None:
        return heights * (dx / 2), axis
    if x.ndim == 1:
        if len(x) != y.shape[axis]:
            raise RuntimeError(f"x must have {y.shape[axis]} points, got {len(x)}")
        x = x.reshape(len(x), *[1] * (-axis - 1))
    return heights * diff(x.reshape((1,) * (y.ndim - x.ndim) + x.shape), 1, axis) / 2, axis


@function("trapezoid trapz")
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    return Tensor.sum(*_trapezia(y, x, dx, dim))


@function()
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1
) -> Tensor:
    return Tensor.cumsum(*_trapezia(y, x, dx, dim))


def _slopes(y: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Derivatives along the last axis, from the parabola through each three neighbours."""
    size = y.shape[-1]
    if edge_order not in (1, 2) or size <= edge_order:
        raise RuntimeError(f"edge_order must be 1 or 2, and below {size}, got {edge_order}")
    is_even = not isinstance(spacing, Tensor) or not spacing.ndim
    gaps = lucid.ones(size - 1, dtype=y.data.dtype) * spacing if is_even else diff(spacing)
    chords = diff(y) / gaps
    bends = diff(chords) / (gaps[1:] + gaps[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * gaps[:1], last + bends[..., -1:] * gaps[-1:]
    return lucid.concatenate([first, chords[..., :-1] + bends * gaps[:-1], last], -1)


@function()
def gradient(
    input: Tensor, *, spacing: Any = 1, dim: Dims = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    axes = check_axes(dim, input.ndim, "dim")
    if not isinstance(spacing, list | tuple):
        spacing = [1 if spacing is None else spacing] * len(axes)
    return tuple(
        [
            movedim(_slopes(movedim(floated(input), axis, -1), each, edge_order), -1, axis)
            for axis, each in zip(axes, spacing, strict=True)
        ]
    )
