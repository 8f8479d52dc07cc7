"""Scaled dot-product attention."""

import math
from typing import Any

from lucid import _kernels
from lucid._base.arrays import Array, broadcast_view
from lucid._ops.dropout import draw_key
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["attention", "multi_head_attention"]


def _with_four_axes(array: Array, stack: tuple[int, ...]) -> Array:
    """The last stacking axis counts as the heads, and those before it as the samples."""
    if array.ndim < 4:
        return array.reshape((1,) * (4 - array.ndim) + array.shape)
    if len(stack) <= 2:
        return array
    tail = array.shape[-3:]
    return broadcast_view(array, stack[:-1] + tail).reshape(math.prod(stack[:-1]), *tail)


def _stretched(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else broadcast_view(array, shape)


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
    key = draw_key() if dropout else 0
    call = _kernels.AttentionCall(q, k, v, masks, true_ignores, causal, scale, dropout, key)
    out = call.out

    def unstacked(array: Array, heads: int) -> Array:
        if 1 < heads < grid[1]:
            array = array.reshape(grid[0], heads, grid[1] // heads, *array.shape[2:]).sum(2)
        if grid is stack:
            return array
        leading = (*stack[:-1], array.shape[1]) if stack else ()
        return array.reshape(leading + array.shape[2:])

    def vjp(grad: Array) -> Grads:
        grad_q, grad_k, grad_v, scores = call.gradients(grad.reshape(out.shape), any(needs[3:]))
        return (
            unstacked(grad_q, 1),
            unstacked(grad_k, k.shape[1]),
            unstacked(grad_v, v.shape[1]),
            *[None if scores is None else unstacked(scores, 1)] * len(masks),
        )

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
        return (*map(joined, grads[:3]), *grads[3:])

    return joined(out), vjp, saved
