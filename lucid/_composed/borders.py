"""Padding, and sliding patches."""

import math
from collections.abc import Sequence

from lucid._composed.table import Gradients, composition, gradient
from lucid._composed.taps import picked
from lucid._functions.creation import full
from lucid._functions.joining import stack
from lucid._ops import borders as ops
from lucid._ops.borders import Widths
from lucid._ops.indexing import setitem
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


@composition(ops.pad_constant)
def _pad_constant(x: Tensor, *, widths: Widths, value: complex) -> Tensor:
    shape, inner, kept = ops.overlap(x.shape, widths)
    frame = full(shape, value, dtype=x.data.dtype)
    return apply(setitem, frame, x[tuple(kept)], index=(*inner, ...), copy=True)


@gradient(ops.pad_constant)
def _pad_constant_grad(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, widths: Widths, value: complex
) -> Gradients:
    undone = [(-before, -after) for before, after in widths]
    return (apply(ops.pad_constant, grad, widths=undone, value=0),)


@composition(ops.pad_repeating)
def _pad_repeating(x: Tensor, *, widths: Widths, mode: str) -> Tensor:
    out = x
    for axis, (size, width) in enumerate(zip(x.shape, widths, strict=True)):
        if any(width):
            out = picked(out, axis, ops.border_sources(size, *width, mode))
    return x.clone() if out is x else out


@composition(ops.unfold)
def _unfold(
    x: Tensor,
    *,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    as_rows: bool,
) -> Tensor:
    padded = x.pad([(0, 0), (0, 0), *((width, width) for width in padding)])
    counts, views = ops.patch_places(padded.shape[2:], kernel, stride, dilation)
    features, length = x.shape[1] * len(views), math.prod(counts)
    patches = stack([padded[view] for view in views], 2).reshape(len(x), features, length)
    return patches.mT.reshape(len(x) * length, features) if as_rows else patches


@gradient(ops.fold)
def _fold(
    needs: Needs,
    grad: Tensor,
    result: None,
    x: Tensor,
    *,
    size: Sequence[int],
    **geometry: Sequence[int],
) -> Gradients:
    return (apply(ops.unfold, grad, **geometry, as_rows=False),)
