"""Scaled dot-product attention, with all its scores in memory."""

import functools
import math
import operator

from lucid._base.axes import plain_shape
from lucid._composed.precision import cancelled_by, narrowed, widened
from lucid._composed.table import composition, no_gradient
from lucid._functions.creation import arange
from lucid._functions.elementwise import where
from lucid._ops import attention as ops
from lucid._ops.activation import softmax
from lucid._ops.dropout import keep_scale
from lucid._tensor import Tensor, apply

no_gradient(ops.attention_mask)


def for_each_head(x: Tensor, stack: tuple[int, ...]) -> Tensor:
    """Keys or values, repeated if each serves a group of heads."""
    if x.ndim < 3 or x.data.shape[-3] in (1, *plain_shape(stack[-1:])):
        return x
    return x[..., arange(stack[-1]) // (stack[-1] // x.shape[-3]), :, :]


def hidden_by(mask: Tensor, true_ignores: bool) -> Tensor:
    if mask.data.dtype.kind != "b":
        return mask == -math.inf
    return mask if true_ignores else ~mask


@composition(ops.attention)
def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key: Tensor | int,
    *masks: Tensor,
    stack: tuple[int, ...],
    true_ignores: bool,
    causal: bool,
    scale: float,
    dropout: float,
) -> Tensor:
    k, v = (for_each_head(widened(x, q), stack) for x in (k, v))
    queries, keys = q.shape[-2], k.shape[-2]
    hiding = [hidden_by(mask, true_ignores) for mask in masks]
    if causal:
        hiding.append(arange(keys) > arange(queries).unsqueeze(1))
    scaled = widened(q) * scale
    if hiding:
        hidden = functools.reduce(operator.or_, hiding)
        hidden = hidden.broadcast_to((*hidden.shape[:-2], queries, keys))
        # Padding may hold anything.
        is_blind, is_unseen = hidden.all(-1, True), hidden.all(-2, True).mT
        scores = cancelled_by(is_blind, scaled) @ cancelled_by(is_unseen, k).mT
        v = cancelled_by(is_unseen, v)
        for mask in masks:
            scores = scores if mask.data.dtype.kind == "b" else scores + widened(mask, q)
        scores = where(hidden, where(is_blind, 0.0, -math.inf).astype(scores.dtype), scores)
    else:
        scores = scaled @ k.mT
    weights = apply(softmax, scores, axis=scores.ndim - 1, logarithm=False)
    if dropout:
        is_kept = apply(ops.attention_mask, key, shape=(*stack, queries, keys), p=dropout)
        weights = where(is_kept, weights * keep_scale(dropout), 0)
    out = weights @ v
    return narrowed(where(is_blind, 0, out) if hiding else out, q)


@composition(ops.multi_head_attention)
def _multi_head_attention(
    q: Tensor, k: Tensor, v: Tensor, *others: Tensor | int, heads: int, **options: object
) -> Tensor:
    split = [x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2) for x in (q, k, v)]
    out = apply(ops.attention, *split, *others, stack=(len(q), heads), **options)
    return out.swapaxes(1, 2).flatten(2)
