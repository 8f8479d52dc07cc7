"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, broadcast_view, contiguous, sum_over
from lucid._base.dtypes import compute_dtype
from lucid._ops.attention_repair import Piece, RepairedCall
from lucid._ops.dropout import draw_key
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["attention", "multi_head_attention"]

# So many values may go into copies of a broadcast operand or its gradient, however small it is.
_SPARE_VALUES = 1 << 20


def _with_four_axes(array: Array, stack: tuple[int, ...]) -> Array:
    """The last stacking axis counts as the heads, and those before it as the samples."""
    if array.ndim < 4:
        return array.reshape((1,) * (4 - array.ndim) + array.shape)
    if len(stack) <= 2:
        return array
    tail = array.shape[-3:]
    if math.prod(array.shape[:-3]) == 1:
        return array.reshape(1, *tail)
    return broadcast_view(array, stack[:-1] + tail).reshape(math.prod(stack[:-1]), *tail)


def _stretched(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else broadcast_view(array, shape)


def _is_copied_often(array: Array, stack: tuple[int, ...]) -> bool:
    """Whether `_with_four_axes` would make large copies of an operand that some samples share."""
    samples = math.prod(stack[:-1])
    is_shared = 1 < math.prod(array.shape[:-3]) < samples
    return is_shared and samples * math.prod(array.shape[-3:]) > _SPARE_VALUES


def _slice_by_slice(needs: Needs, *arrays: Array, stack: tuple[int, ...], **options: Any) -> Result:
    """`attention` for each index along the first stacking axis in turn."""
    full = [x.reshape((1,) * (len(stack) + 2 - x.ndim) + x.shape) for x in arrays]
    results = [
        attention(needs, *[x[i % len(x)] for x in full], stack=stack[1:], **options)
        for i in range(stack[0])
    ]

    def vjp(grad: Array) -> Grads:
        totals = [
            _kernels.zeros(x.shape, compute_dtype(grad.dtype)) if needed else None
            for x, needed in zip(full, needs, strict=True)
        ]
        for i, (_, slice_vjp, _) in enumerate(results):
            shares: Any = slice_vjp(grad[i])
            for total, share in zip(totals, shares, strict=True):
                if total is not None:
                    _add_summed(total[i % len(total)], share)
        return totals

    return np.stack([out for out, _, _ in results]), vjp, arrays


@np.errstate(all="ignore")
def _add_summed(total: Array, share: Array) -> None:
    """Add `share`, summed over the axes along which `total` has size one."""
    share = share.reshape((1,) * (total.ndim - share.ndim) + share.shape)
    axes = tuple([axis for axis, size in enumerate(total.shape) if size < share.shape[axis]])
    total += sum_over(share, axes) if axes else share


def _pieces(operands: tuple[Array, ...], of_scores: bool) -> list[Piece]:
    """The parts in which backward goes, so that what heads share gets few gradients at a time."""
    q, k, v = operands[:3]
    samples, heads, queries = q.shape[:3]
    per_head = k.shape[2] * (k.shape[3] + v.shape[3] + queries * of_scores)
    if samples * heads * per_head <= 4 * max(sum([x.size for x in operands]), _SPARE_VALUES):
        return []
    count = max(_SPARE_VALUES // per_head, 2)
    step = max(count // heads, 1)
    return [
        (slice(sample, sample + step), slice(head, head + count))
        for sample in range(0, samples, step)
        for head in range(0, heads, count)
    ]


def _add_piece(total: Array, share: Array, piece: Piece, heads: int) -> None:
    """Add the gradient of some samples and heads to that of the operand which they share."""
    samples, first = total if len(total) == 1 else total[piece[0]], piece[1].start
    group = heads // total.shape[1]
    if group == 1:
        _add_summed(samples[:, piece[1]], share)
        return
    for shared in range(first // group, (first + share.shape[1] - 1) // group + 1):
        own = slice(max(shared * group - first, 0), (shared + 1) * group - first)
        _add_summed(samples[:, shared : shared + 1], share[:, own])


def _count_flops(out: Array, q: Array, k: Array, *others: Array, **options: object) -> int:
    """Both products in full, whatever is masked."""
    return 2 * math.prod(out.shape[:-1]) * k.shape[-2] * (q.shape[-1] + out.shape[-1])


@op(cost=_count_flops)
def attention(
    needs: Needs,
    q: Array,
    k: Array,
    v: Array,
    *masks: Array,
    stack: tuple[int, ...],
    true_ignores: bool,
    causal: bool,
    scale: float,
    dropout: float,
) -> Result:
    """Attention for matrices whose leading axes broadcast to `stack`.

    Along the last of those axes, a key or value may also serve a group of neighbouring queries.
    """
    if len(stack) > 2 and any(_is_copied_often(x, stack) for x in (k, v, *masks)):
        return _slice_by_slice(
            needs,
            q,
            k,
            v,
            *masks,
            stack=stack,
            true_ignores=true_ignores,
            causal=causal,
            scale=scale,
            dropout=dropout,
        )
    dtype = q.dtype
    q, k, v = computable(q), computable(k, dtype), computable(v, dtype)
    grid = stack if len(stack) == 2 else (math.prod(stack[:-1]), stack[-1] if stack else 1)
    if not (q.ndim == k.ndim == v.ndim == 4 and q.shape[:2] == stack):
        q = _stretched(_with_four_axes(q, stack), grid + q.shape[-2:])
        k, v = _with_four_axes(k, stack), _with_four_axes(v, stack)
    if masks:
        masks = tuple([x if x.dtype.kind == "b" else computable(x, dtype) for x in masks])
        masks = tuple([_with_four_axes(mask, stack) for mask in masks])
        masks = tuple([_stretched(mask, (*mask.shape[:3], k.shape[2])) for mask in masks])
    operands = (q, k, v, *masks)
    settings = (true_ignores, causal, scale, dropout, draw_key() if dropout else 0)
    call = _kernels.AttentionCall(q, k, v, masks, *settings)
    repaired = RepairedCall(call.out, operands, settings) if call.spoiled else None
    out = call.out if repaired is None else repaired.out

    def unstacked(array: Array, heads: int) -> Array:
        if 1 < heads < array.shape[1]:
            groups = array.reshape(len(array), heads, array.shape[1] // heads, *array.shape[2:])
            array = sum_over(groups, (2,))[:, :, 0]
        if grid is stack:
            return array
        leading = stack[:-1] if len(array) == grid[0] else (1,) * (len(stack) - 1)
        return array.reshape((*leading, *array.shape[1:]) if stack else array.shape[2:])

    def gradients(grad: Array, piece: Piece | None = None) -> list[Any]:
        """One for each operand, for each sample and head."""
        nonlocal repaired
        of_scores = any(needs[3:])
        if repaired is None:
            *grads, scores = call.gradients(grad, of_scores, piece)
            if call.spoiled:
                repaired = RepairedCall(call.out, operands, settings)
        if repaired is not None:
            *grads, scores = repaired.gradients(grad, of_scores, piece)
        return grads + [scores] * len(masks)

    def vjp(grad: Array) -> Grads:
        grad, pieces = grad.reshape(out.shape), _pieces(operands, any(needs[3:]))
        if pieces:
            grad = contiguous(computable(grad, q.dtype))  # Once, and not for each piece.
            totals = [
                _kernels.zeros(x.shape, q.dtype) if needed else None
                for x, needed in zip(operands, needs, strict=True)
            ]
            for piece in pieces:
                for total, share in zip(totals, gradients(grad, piece), strict=True):
                    if total is not None:
                        _add_piece(total, share, piece, grid[1])
        else:
            totals = gradients(grad)
        return [
            None if total is None else unstacked(total, x.shape[1])
            for total, x in zip(totals, operands, strict=True)
        ]

    return stored_as(unstacked(out, 1), dtype), vjp, (q, k, v, out, *masks)


@op(cost=_count_flops)
def multi_head_attention(needs: Needs, *arrays: Array, heads: int, **options: Any) -> Result:
    """`attention` for (batch, tokens, features) whose features are cut into heads, as views."""

    def split(x: Array) -> Array:
        return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)

    def joined(x: Array) -> Array:
        return x.swapaxes(1, 2).reshape(len(x), x.shape[2], heads * x.shape[3])

    out, split_vjp, saved = attention(
        needs, *map(split, arrays[:3]), *arrays[3:], stack=(len(arrays[0]), heads), **options
    )

    def vjp(grad: Array) -> Grads:
        grads: Any = split_vjp(split(grad))
        return (*[None if x is None else joined(x) for x in grads[:3]], *grads[3:])

    return joined(out), vjp, saved
