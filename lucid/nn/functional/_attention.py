"""Attention."""

import math

import numpy as np

from lucid._base.axes import plain_shape, traced_shape
from lucid._base.checks import check_number, check_optional_flag
from lucid._base.modes import modes
from lucid._ops import attention as rules
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn.functional._dropout import new_key

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"

_Shape = tuple[int, ...]


def check_mask(layer: str, mask: Tensor, scores: _Shape) -> Tensor:
    """Return `attn_mask` as a tensor, if it is boolean or float and broadcasts to the scores."""
    mask = check_tensor("attn_mask", mask)
    if mask.data.dtype.kind not in "bf":
        raise TypeError(f"{layer}: attn_mask must be boolean or float, got {mask.data.dtype}")
    sizes = zip(reversed(mask.data.shape), reversed(plain_shape(scores)), strict=False)
    if mask.ndim > len(scores) or any(size not in (1, full) for size, full in sizes):
        raise ValueError(
            f"{layer}: attn_mask must broadcast to the scores' shape {scores}, got {mask.shape}"
        )
    return mask


def _common_stack(q: _Shape, k: _Shape, v: _Shape, grouped: bool) -> _Shape | None:
    """What the leading axes of query, key and value broadcast to; None if the shapes do not fit."""
    stacks = [q[:-2], k[:-2], v[:-2]]
    if len(q) < 2 or len(k) < 2 or len(v) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        return None
    if stacks[0] == stacks[1] == stacks[2]:
        return stacks[0]
    if grouped and all(stack and stack[-1] for stack in stacks):
        heads = stacks[0][-1]
        stacks = [stack if heads % stack[-1] else (*stack[:-1], heads) for stack in stacks]
    try:
        return np.broadcast_shapes(*stacks)
    except ValueError:
        return None


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `dropout(softmax(scale * query @ key.mT + mask)) @ value`, storing no scores.

    Shapes: `query` (..., L, E), `key` (..., S, E), `value` (..., S, V), result (..., L, V). The
    leading axes broadcast. With `enable_gqa`, the heads (axis -3) of `key` and `value` may divide
    those of `query`, and each then serves a group of neighbours. `scale` defaults to `E ** -0.5`.

    `attn_mask` broadcasts to (..., L, S). A boolean one is True where a query may attend, which is
    the opposite of `MultiHeadAttention`'s masks; a float one is added. With `is_causal`, query i
    also sees only keys 0 to i. A query that sees no key gives zeros. Dropout always applies, so
    pass `dropout_p=0` to evaluate.
    """
    query, key = check_tensor("query", query), check_tensor("key", key)
    value = check_tensor("value", value)
    q_shape, k_shape, v_shape = query.data.shape, key.data.shape, value.data.shape
    stack = _common_stack(q_shape, k_shape, v_shape, check_optional_flag("enable_gqa", enable_gqa))
    if stack is None:
        raise ValueError(
            f"{_NAME}: query, key and value must have shapes (..., L, E), (..., S, E) and "
            f"(..., S, V) whose leading axes broadcast, got {q_shape}, {k_shape} and {v_shape}"
        )
    if modes.watchers:
        stack = traced_shape(stack, query.shape[:-2], key.shape[:-2], value.shape[:-2])
    masks = []
    if attn_mask is not None:
        masks.append(check_mask(_NAME, attn_mask, (*stack, q_shape[-2], k_shape[-2])))
    causal = check_optional_flag("is_causal", is_causal)
    scale = (
        1 / math.sqrt(int(query.shape[-1]) or 1) if scale is None else check_number("scale", scale)
    )
    dropout = check_number("dropout_p", dropout_p, 0, 1)
    return apply(
        rules.attention,
        query,
        key,
        value,
        new_key() if dropout else 0,
        *masks,
        stack=stack,
        true_ignores=False,
        causal=causal,
        scale=scale,
        dropout=dropout,
    )
