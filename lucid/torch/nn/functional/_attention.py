"""Attention."""

import math

import lucid
from lucid import Tensor
from lucid._ops import attention as rules
from lucid._tensor import apply
from lucid.nn import functional as L
from lucid.nn.functional._dropout import new_key
from lucid.torch._bridge import translated
from lucid.torch._types import dtype_of, to_numpy_dtype
from lucid.torch.nn.common_types import DType
from lucid.torch.nn.functional._linear import check_same_dtype

__all__ = ["multi_head_attention_forward", "scaled_dot_product_attention"]


@translated
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    check_same_dtype(query, key)
    check_same_dtype(query, value)
    options = dropout_p, bool(is_causal), None if scale is None else float(scale), enable_gqa
    return L.scaled_dot_product_attention(query, key, value, attn_mask, *options)


def _checked_mask(name: str, mask: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    if mask.data.dtype.kind not in "bf":
        raise AssertionError(f"{name} must be boolean or float, got {mask.data.dtype}")
    if mask.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise RuntimeError(f"{name} must have shape {expected}, got {mask.shape}")
    return mask


def _heads(x: Tensor, heads: int) -> Tensor:
    """(N, tokens, features) as (N, heads, tokens, features / heads)."""
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def _attended(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    masks: list[Tensor],
    heads: int,
    causal: bool,
    dropout: float,
    need_weights: bool,
) -> tuple[Tensor, Tensor | None]:
    """The output for batch-first operands. The fused kernel serves unless weights are wanted."""
    scale = 1 / math.sqrt(q.shape[2] // heads)
    if not need_weights:
        options = {"true_ignores": True, "causal": causal, "scale": scale, "dropout": dropout}
        key = new_key() if dropout else 0
        return apply(rules.multi_head_attention, q, k, v, key, *masks, heads=heads, **options), None
    scores = _heads(q * scale, heads) @ _heads(k, heads).mT
    for mask in masks:
        is_added = mask.data.dtype.kind == "f"
        scores = scores + mask if is_added else scores.masked_fill(mask, -math.inf)
    weights = L.dropout(L.softmax(scores), dropout)
    return (weights @ _heads(v, heads)).swapaxes(1, 2).reshape(q.shape), weights


@translated
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    _batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    width, is_batched = embed_dim_to_check, query.ndim == 3
    if (
        query.ndim not in (2, 3)
        or query.ndim != key.ndim
        or key.shape[:-1] != value.shape[:-1]
        or query.shape[-1] != width
        or width % num_heads
    ):
        raise AssertionError(
            f"query, key and value of shapes {query.shape}, {key.shape} and {value.shape} do not "
            f"fit attention over {width} features with {num_heads} heads"
        )
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal only describes attn_mask, which must be given too")
    check_same_dtype(query, out_proj_weight)
    is_packed = in_proj_weight is not None and not use_separate_proj_weight
    maps = (
        in_proj_weight.chunk(3)
        if in_proj_weight is not None and is_packed
        else (q_proj_weight, k_proj_weight, v_proj_weight)
    )
    biases = (None,) * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
    swaps = is_batched and not _batch_first

    def projected(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
        if weight is None:
            raise AssertionError("attention needs in_proj_weight, or all three separate weights")
        x = L.linear(x, weight, bias)
        return x.swapaxes(0, 1) if swaps else x if is_batched else x[None]

    q, k, v = map(projected, (query, key, value), maps, biases)
    (batch, queries, _), keys = q.shape, k.shape[1]
    if k.shape[0] != batch:
        raise RuntimeError(f"query has a batch of {batch} and key one of {k.shape[0]}")

    def extended(x: Tensor, learned: Tensor | None, static: Tensor | None) -> Tensor:
        if static is not None:
            x = static.reshape(batch, num_heads, *static.shape[1:]).swapaxes(1, 2).flatten(2)
        more = [] if learned is None else [learned.broadcast_to((batch, 1, width))]
        if add_zero_attn:
            more.append(lucid.zeros((batch, 1, width), dtype=x.dtype))
        return lucid.concatenate([x, *more], 1) if more else x

    k, v, masks = extended(k, bias_k, static_k), extended(v, bias_v, static_v), []
    keys = keys if static_k is None else static_k.shape[1]
    causal = bool(is_causal) and key_padding_mask is None and not need_weights
    if key_padding_mask is not None:
        shape = (batch, keys) if is_batched else (keys,)
        masks.append(
            _checked_mask("key_padding_mask", key_padding_mask, shape).reshape(batch, 1, 1, keys)
        )
    if attn_mask is not None and not causal:
        mask = _checked_mask(
            "attn_mask", attn_mask, (queries, keys), (batch * num_heads, queries, keys)
        )
        masks.append(mask if mask.ndim == 2 else mask.reshape(batch, num_heads, queries, keys))
    if extra := k.shape[1] - keys:
        masks = [L.pad(mask, (0, extra)) for mask in masks]
    dropout = float(dropout_p) if training else 0.0
    out, weights = _attended(q, k, v, masks, num_heads, causal, dropout, need_weights)
    out = L.linear(out.swapaxes(0, 1) if swaps else out, out_proj_weight, out_proj_bias)
    if weights is not None and average_attn_weights:
        weights = weights.mean(1)
    return (out, weights) if is_batched else (out[0], None if weights is None else weights[0])


# Packages that have their own copy of a Transformer layer call these three.
@translated
def _canonical_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: DType,
    other_name: str,
    target_type: DType,
    check_other: bool = True,
) -> Tensor | None:
    if mask is None or _checked_mask(mask_name, mask, mask.shape).data.dtype.kind == "f":
        return mask
    return lucid.zeros(mask.shape, dtype=to_numpy_dtype(target_type)).masked_fill(mask, -math.inf)


@translated
def _none_or_dtype(input: Tensor | None) -> DType:
    return None if input is None else dtype_of(input.data.dtype)


@translated
def _in_projection_packed(
    q: Tensor, k: Tensor, v: Tensor, w: Tensor, b: Tensor | None = None
) -> list[Tensor]:
    return list(map(L.linear, (q, k, v), w.chunk(3), (None,) * 3 if b is None else b.chunk(3)))
