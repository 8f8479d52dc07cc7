"""Sorting, ranking, searching and counting."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid.torch._ops.arithmetic import alike
from lucid.torch._ops.creation import contiguous, number
from lucid.torch._ops.reductions import check_inexact, filled_axes, picked
from lucid.torch._ops.shapes import along, movedim
from lucid.torch._ops.table import Operand, axis_of, both, function
from lucid.torch._types import DType, named
from lucid.torch._writes import detached


@both()
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Any:
    values, indices = input.sort(dim, descending)
    return named("sort", values=values, indices=indices)


@both()
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    return input.argsort(dim, descending)


@both()
def msort(input: Tensor) -> Tensor:
    return input.sort(0)[0]


@both()
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    values, indices = input.topk(number(k), -1 if dim is None else dim, largest)
    return named("topk", values=values, indices=indices)


def _ranked(name: str, x: Tensor, dim: int, ranks: Tensor | int, keepdim: bool) -> Any:
    """The values that come at `ranks` along an axis, in ascending order."""
    axis = axis_of(x, dim)
    filled_axes(x, axis)
    order = x.argsort(axis)
    if x.ndim and isinstance(ranks, Tensor):
        order = order.gather(axis, ranks)
    elif x.ndim:
        order = contiguous(order[along(axis, slice(ranks, ranks + 1))])
    return picked(name, x, axis, order, keepdim)


@both()
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    size = (input.shape or (1,))[axis_of(input, dim)]
    if not 1 <= (k := number(k)) <= size:
        raise (RuntimeError if size else IndexError)(f"k must be in [1, {size}], got {k}")
    return _ranked("kthvalue", input, dim, k - 1, keepdim)


@both()
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return input.median()
    filled_axes(input, dim)
    return named("median", **input.median(dim, keepdim)._asdict())


@both()
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return input[~input.isnan()].median()
    ranks = ((~input.isnan()).sum(dim, True) - 1).maximum(0) // 2
    return _ranked("nanmedian", input, dim, ranks, keepdim)


@both()
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    if not input.ndim or not input.size:
        return _ranked("mode", input, dim, 0, keepdim)
    lines = input.detach().swapaxes(dim, -1).sort()[0]
    steps = lucid.arange(lines.shape[-1])
    starts = lucid.where(lines != lines.roll(1, -1), steps, 0).cummax().values
    ends = (steps - starts).argmax(-1, True)
    return _ranked("mode", input, dim, ends.swapaxes(dim, -1), keepdim)


@both()
def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    share = q if isinstance(q, Tensor) else float(q.real)
    return check_inexact("quantile", input).quantile(
        share, dim, keepdim, interpolation=interpolation
    )


@both()
def nanquantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    if not input.isnan().any():
        return quantile(input, q, dim, keepdim, interpolation=interpolation)
    shape = lucid.empty_like(input).sum(dim, keepdim).shape
    lines = (
        input.reshape(1, -1)
        if dim is None
        else movedim(input, dim, -1).reshape(math.prod(shape), -1)
    )
    known = [line if line.isnan().all() else line[~line.isnan()] for line in lines]
    out = lucid.stack([quantile(line, q, interpolation=interpolation) for line in known], -1)
    return out.reshape(out.shape[:-1] + shape)


@function()
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    return lucid.searchsorted(
        sorted_sequence, input, out_int32=out_int32, right=right, side=side, sorter=sorter
    )


@function()
def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    if boundaries.ndim != 1:
        raise RuntimeError(f"boundaries must be a vector, got shape {boundaries.shape}")
    return lucid.searchsorted(boundaries, input, out_int32=out_int32, right=right)


@function()
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    values, known = alike(elements, test_elements)
    if not known.size:
        return lucid.full(values.shape, bool(invert))
    known = known.detach().ravel().sort()[0]
    places = lucid.searchsorted(known, values.ravel()).minimum(known.size - 1)
    nearest = known[places].reshape(values.shape)
    return nearest != values if invert else nearest == values


def _grouped(
    values: Tensor, inverse: Tensor, count: int, return_inverse: bool, return_counts: bool
) -> Any:
    extras = [inverse] * bool(return_inverse)
    if return_counts:
        extras.append(inverse.ravel().bincount(minlength=count))
    return (values, *extras) if extras else values


def _runs(x: Tensor, dim: int | None) -> tuple[Tensor, Tensor]:
    """The first of each run of equal elements or slices, and the run that each belongs to."""
    rows = x.ravel() if dim is None else x.swapaxes(0, dim)
    changes = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    is_first = lucid.concatenate([lucid.ones(min(len(rows), 1), dtype=bool), changes])
    firsts = rows[is_first].detach()
    return firsts if dim is None else firsts.swapaxes(0, dim), is_first.cumsum() - 1


@both()
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    if dim is not None and input.size:
        values, inverse = input.unique(True, dim, True)
    elif dim is not None:
        values, inverse = _runs(input, dim)
    else:
        ordered, order = input.detach().ravel().sort()
        values, runs = _runs(ordered, None)
        inverse = lucid.zeros_like(order).scatter(0, order, runs).reshape(input.shape)
    return _grouped(values, inverse, values.shape[dim or 0], return_inverse, return_counts)


@both()
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    values, runs = _runs(input, dim)
    inverse = runs.reshape(input.shape) if dim is None else runs
    return _grouped(values, inverse, values.shape[dim or 0], return_inverse, return_counts)


@both()
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    if weights is not None and weights.data.dtype != np.float32:
        weights = weights.double()
    return input.bincount(weights, number(minlength))


def _extent(x: Tensor, given: Sequence[float] | None, margin: float) -> tuple[float, float]:
    low, high = given or ((x.min().item(), x.max().item()) if x.size else (0, 1))
    if not low <= high or not math.isfinite(high - low):
        raise RuntimeError(f"the range must be finite and in order, got {low} to {high}")
    return (low - margin, high + margin) if low == high else (low, high)


@both()
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    x, bounds = check_inexact("histc", input).detach().ravel(), (number(min), number(max))
    if bins < 1:
        raise RuntimeError(f"bins must be positive, got {bins}")
    low, high = _extent(x, None if bounds[0] == bounds[1] and x.size else bounds, 1)
    inside = x[(x >= low) & (x <= high)]
    places = ((inside - low) * bins / (high - low)).long().minimum(bins - 1)
    return places.bincount(minlength=bins).astype(x.data.dtype)


def _even_edges(low: float, high: float, bins: int, dtype: DType) -> Tensor:
    """Each is measured from the nearer end, and so rounded as in PyTorch."""
    if bins < 1:
        raise RuntimeError(f"bins must be positive, got {bins}")
    first, last = lucid.tensor([low, high], dtype=dtype)
    steps, width = lucid.arange(bins + 1), (last - first) / bins
    return lucid.where(
        steps < (bins + 1) // 2, first + width * steps, last - width * (bins - steps)
    )


@function()
def histogramdd(
    input: Tensor,
    bins: int | Sequence[int | Tensor],
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    dtype, columns = input.data.dtype, input.detach().reshape(-1, input.shape[-1]).unbind(1)
    if not isinstance(bins, int) and len(bins) != len(columns):
        raise RuntimeError(f"bins must have {len(columns)} entries, got {len(bins)}")
    edges: list[Tensor] = []
    cells, inside, volume = lucid.tensor(0), lucid.tensor(True), lucid.ones((), dtype=dtype)
    for x, given in zip(
        columns, [bins] * len(columns) if isinstance(bins, int) else bins, strict=True
    ):
        if not isinstance(given, Tensor):
            bounds = range and range[2 * len(edges) : 2 * len(edges) + 2]
            given = _even_edges(*_extent(x, bounds, 0.5), given, dtype)
        edges.append(detached(given))
        places = (lucid.searchsorted(given, x, right=True) - 1).clip(0, given.size - 2)
        cells = cells * (given.size - 1) + places
        inside = inside & (x >= given[0]) & (x <= given[-1])
        volume = volume.unsqueeze(-1) * (edges[-1][1:] - edges[-1][:-1])
    weights = lucid.where(inside, 1 if weight is None else weight.detach().ravel(), 0)
    counts = cells.bincount(weights.astype(dtype), volume.size).reshape(volume.shape)
    hist = counts / counts.sum() / volume if density else counts
    return named("histogramdd", hist=hist, bin_edges=tuple(edges))


@both()
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    points = input.reshape(input.size, 1)
    hist, (edges,) = histogramdd(points, [bins], range=range, weight=weight, density=density)
    return named("histogram", hist=hist, bin_edges=edges.clone())
