"""Ops that make, rearrange, pad and index tensors."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._capture.sizes import Number, Size
from lucid._functions.creation import arange, zeros
from lucid._ops import borders, indexing, scattering, shapes, unary
from lucid._tensor import Tensor, apply
from lucid.deploy._onnx.arithmetic import working
from lucid.deploy._onnx.graph import BOOL, INT64, Graph, Shape, Wire
from lucid.deploy._onnx.table import lowering, translation

_FAR = 2**63 - 1
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@translation(unary.full, shapes.broadcast_to)
def _full(g: Graph, value: Wire | Number, *, shape: Shape, **_: object) -> Wire:
    return g.cast(value, g.dtype).op("Expand", shape)


@translation(unary.full_like)
def _full_like(g: Graph, x: Wire, value: Wire | Number, *, dtype: object) -> Wire:
    filled = g.cast(value, g.dtype).op("Expand", x.shape)
    extra = value.ndim - x.ndim if isinstance(value, Wire) else 0
    return filled.op("Squeeze", list(range(extra))) if extra > 0 else filled


@translation(unary.arange)
def _arange(g: Graph, *, start: Number, stop: Number, step: Number, dtype: object) -> Wire:
    bounds = start, stop, step
    is_real = any(x.is_real if isinstance(x, Size) else isinstance(x, float) for x in bounds)
    return g.node("Range", *[g.cast(x, np.dtype(float) if is_real else INT64) for x in bounds])


@translation(shapes.reshape, shapes.flatten)
def _reshape(g: Graph, x: Wire, **options: Any) -> Wire:
    """A constant shape where ONNX's 0, for a size that stays, and -1 can say it."""
    shape = [
        n if g.knows(n) else options["shape"][axis] if "shape" in options else -1
        for axis, n in enumerate(g.results[0][1])
    ]
    kept = [type(n) is Size and x.shape[axis : axis + 1] == (n,) for axis, n in enumerate(shape)]
    short = [
        0 if stays else -1 if type(n) is Size else n for n, stays in zip(shape, kept, strict=True)
    ]
    # Beside an empty axis, such as that of a new cache, -1 has no value.
    if 0 in shape or short.count(-1) > 1 or (-1 in short and any(kept)):
        return x.op("Reshape", shape, allowzero=1)
    return x.op("Reshape", short)


@translation(shapes.squeeze)
def _squeeze(g: Graph, x: Wire, *, axes: Sequence[int]) -> Wire:
    ones = [axis for axis in axes if x.shape[axis] == 1]
    if len(ones) != x.ndim - len(g.results[0][1]):
        return _reshape(g, x)
    return x.op("Squeeze", ones) if ones else x


translation(shapes.unsqueeze)(lambda g, x, axis: x.unsqueezed(axis))
translation(shapes.transpose)(lambda g, x, axes: x.transposed(*axes))


@translation(shapes.concatenate)
def _concatenate(g: Graph, *parts: Wire, axis: int) -> Wire:
    return g.node("Concat", *[x.to(g.dtype) for x in parts], axis=axis)


@translation(shapes.split)
def _split(g: Graph, x: Wire, *, sizes: Shape, axis: int) -> list[Wire]:
    return g.nodes_of("Split", [x, g.ints(sizes)], len(sizes), axis=axis)


@translation(shapes.triangle)
def _triangle(g: Graph, x: Wire, *, diagonal: Number, upper: bool) -> Wire:
    x = x if x.dtype == BOOL else x.to(working(x.dtype))
    return x.op("Trilu", g.cast(diagonal, INT64), upper=int(upper))


@translation(shapes.pad, borders.pad_constant, borders.pad_repeating)
def _pad(g: Graph, x: Wire, *, widths: Shape, value: Number = 0, mode: str = "constant") -> Wire:
    pads = [pair[side] for side in (0, 1) for pair in widths]
    x = x.to(working(x.dtype))
    if mode in ("reflect", "replicate") and any(type(n) is Size or n < 0 for n in pads):
        # ONNX would crop first, and then have less to repeat.
        x = x.op("Pad", g.ints(pads).op("Max", 0), mode=_PAD_MODES[mode])
        return x.op("Pad", g.ints(pads).op("Min", 0))
    return x.op("Pad", pads, value, mode=_PAD_MODES[mode]) if pads else x


def _sliced(x: Wire, cuts: dict[int, slice]) -> Wire:
    rows = []
    for axis, cut in cuts.items():
        step = 1 if cut.step is None else cut.step
        if isinstance(step, Size):
            raise NotImplementedError("the step of a slice must not depend on a free size")
        first, last = (0, _FAR) if step > 0 else (_FAR, -_FAR)
        row = first if cut.start is None else cut.start, last if cut.stop is None else cut.stop
        if (*row, step) != (0, _FAR, 1):
            rows.append((*row, axis, step))
    return x.op("Slice", *zip(*rows, strict=True)) if rows else x


def _gathered(x: Wire, ndim: int, picks: dict[int, Wire], rank: int, place: int) -> Wire:
    """Index with arrays that broadcast to `rank` axes, which go to `place` in the result."""
    if len(picks) == 1 and place in picks:
        return x.at(picks[place], place)
    shape = functools.reduce(Wire.__add__, picks.values()).op("Shape")
    columns = [each.op("Expand", shape).unsqueezed(-1) for each in picks.values()]
    x = x.transposed(*picks, *[axis for axis in range(ndim) if axis not in picks])
    out = x.op("GatherND", x.graph.node("Concat", *columns, axis=-1))
    rest = list(range(rank, rank + ndim - len(picks)))
    return out.transposed(*rest[:place], *range(rank), *rest[place:])


@translation(indexing.getitem, indexing.take)
def _index(g: Graph, x: Wire, *arrays: Wire, index: indexing.Index) -> Wire:
    """Slice and add new axes first, and then pick."""
    remaining = iter(arrays)
    parts: list[Any] = [next(remaining) if isinstance(part, str) else part for part in index]
    masks = [part for part in parts if isinstance(part, Wire) and part.dtype == BOOL]
    if any(not mask.ndim for mask in masks):
        raise NotImplementedError("a boolean index must have an axis")
    named = sum(part is not None and part is not ... for part in parts)
    skipped = x.ndim - named - sum(mask.ndim - 1 for mask in masks)
    cuts, new, picks, positions, axis = {}, [], {}, [], 0
    for position, part in enumerate(parts):
        if part is ... or part is None or isinstance(part, slice):
            if part is None:
                new.append(axis)
            elif part is not ...:
                cuts[axis - len(new)] = part
            axis += skipped if part is ... else 1
            continue
        positions.append(position)
        is_mask = part in masks
        for row in range(part.ndim if is_mask else 1):
            picks[axis] = part.op("NonZero").at(row) if is_mask else g.cast(part, INT64)
            axis += 1
    out = _sliced(x, cuts).unsqueezed(*new)
    if not arrays:
        for axis in reversed(picks):
            out = out.at(picks[axis], axis)
        return out
    rank = max(1 if each in masks else each.ndim for each in arrays)
    place = min(picks) if positions[-1] - positions[0] < len(positions) else 0
    return _gathered(out, x.ndim + len(new), picks, rank, place)


@translation(indexing.gather)
def _gather(g: Graph, x: Wire, positions: Wire, *, axis: int, **_: bool) -> Wire:
    return x.op("GatherElements", positions.to(INT64), axis=axis)


def _scatter(g: Graph, x: Wire, values: Wire, positions: Wire, axis: int, reduction: str) -> Wire:
    x = x.to(working(g.dtype))
    values = x.like(values.to(g.dtype))
    return x.op("ScatterElements", positions.to(INT64), values, axis=axis, reduction=reduction)


for _op, _reduction in (
    (scattering.scatter, "none"),
    (indexing.scatter_add, "add"),
    (scattering.scatter_prod, "mul"),
):
    translation(_op)(functools.partial(_scatter, reduction=_reduction))


@translation(scattering.scatter_extreme)
def _scatter_extreme(
    g: Graph, x: Wire, values: Wire, positions: Wire, *, axis: int, largest: bool, own: bool
) -> Wire:
    start = x if own else _scatter(g, x, values, positions, axis, "none")
    return _scatter(g, start, values, positions, axis, "max" if largest else "min")


def _written(
    op: Any, x: Tensor, values: Tensor | Number, arrays: Sequence[Tensor], index: indexing.Index
) -> Tensor:
    """Number the elements, and let the index say which are meant."""
    cells = arange(x.size).reshape(x.shape)
    cells = apply(indexing.take if arrays else indexing.getitem, cells, *arrays, index=index)
    if isinstance(values, Tensor) and values.ndim > cells.ndim:
        values = values.reshape(values.shape[values.ndim - cells.ndim :])
    values = apply(unary.full_like, cells, values, dtype=x.data.dtype)  # type: ignore[arg-type]
    return apply(op, x.ravel(), values.ravel(), cells.ravel(), axis=0).reshape(x.shape)


@lowering(indexing.setitem)
def _setitem(x: Tensor, values: Any, *arrays: Tensor, index: indexing.Index, copy: bool) -> Tensor:
    return _written(scattering.scatter, x, values, arrays, index)


@lowering(indexing.index_sum)
def _index_sum(values: Tensor, *arrays: Tensor, index: indexing.Index, shape: Shape) -> Tensor:
    return _written(indexing.scatter_add, zeros(shape, dtype=values.dtype), values, arrays, index)
