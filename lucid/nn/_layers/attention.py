"""Attention layers."""

import math

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._functions.creation import arange, zeros
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate
from lucid._ops import attention as rules
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter
from lucid.nn._torch_names import TorchNamed
from lucid.nn.functional._attention import check_mask
from lucid.nn.functional._dropout import new_key

__all__ = ["MultiHeadAttention", "ScaledDotProductAttention"]

_NAME = "MultiHeadAttention"


class ScaledDotProductAttention(Module):
    """`functional.scaled_dot_product_attention` with fixed options, and dropout only in training.

    As there, a boolean `attn_mask` is True where a query may attend.
    """

    def __init__(
        self,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
    ) -> None:
        super().__init__()
        self.attn_mask = None if attn_mask is None else check_tensor("attn_mask", attn_mask)
        self.dropout_p = check_number("dropout_p", dropout_p, 0, 1)
        self.is_causal = check_optional_flag("is_causal", is_causal)
        self.scale = None if scale is None else check_number("scale", scale)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        dropout_p = self.dropout_p if self.training else 0.0
        return F.scaled_dot_product_attention(
            query, key, value, self.attn_mask, dropout_p, self.is_causal, self.scale
        )

    def extra_repr(self) -> str:
        return f"dropout_p={self.dropout_p}, is_causal={self.is_causal}, scale={self.scale}"


def _padding_mask(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A `key_padding_mask` as a boolean or added mask for (batch, heads, queries, keys)."""
    mask = check_tensor("key_padding_mask", mask)
    if mask.shape != shape:
        raise ValueError(f"{_NAME}: key_padding_mask must have shape {shape}, got {mask.shape}")
    kind = mask.data.dtype.kind
    if kind == "c":
        raise TypeError(f"{_NAME}: key_padding_mask must be real, got {mask.data.dtype}")
    if kind != "b":
        mask = where(mask > 0, -math.inf, mask)
    return mask.reshape(*shape[:-1], 1, 1, shape[-1])


def _score_mask(mask: Tensor, scores: tuple[int, int, int, int]) -> Tensor:
    """An `attn_mask` with axes that line up with (batch, heads, queries, keys)."""
    mask = check_tensor("attn_mask", mask)
    batch, heads = scores[:2]
    if mask.ndim == 3 and mask.shape[0] == batch * heads:
        mask = mask.reshape(batch, heads, *mask.shape[1:])
    elif mask.ndim == 3:
        mask = mask.reshape(mask.shape[0], 1, *mask.shape[1:])
    return check_mask(_NAME, mask, scores)


def _with_open_keys(mask: Tensor, keys: int, extra: int) -> Tensor:
    """The mask with `extra` more keys, which every query sees."""
    leading = mask.shape[:-1]
    open_keys = zeros((*leading, extra), dtype=mask.data.dtype, device=mask.device)
    return concatenate([mask.broadcast_to((*leading, keys)), open_keys], -1)


class MultiHeadAttention(TorchNamed):
    """Attention with `num_heads` heads between linear maps (Vaswani et al., 2017), batch first.

    `q_proj`, `k_proj` and `v_proj` map `embed_dim`, `kdim` and `vdim` features to `embed_dim`,
    and `out_proj` maps the joined heads. `dropout` acts on the attention weights in training.
    `add_bias_kv` appends a learned key and value, and `add_zero_attn` a pair of zeros.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
    ) -> None:
        super().__init__()
        self.embed_dim = width = check_int("embed_dim", embed_dim, 1)
        self.num_heads = check_int("num_heads", num_heads, 1)
        if width % self.num_heads:
            raise ValueError(f"num_heads must divide embed_dim ({width}), got {num_heads}")
        self.head_dim = width // self.num_heads
        self.dropout = check_number("dropout", dropout, 0, 1)
        self.add_zero_attn = check_optional_flag("add_zero_attn", add_zero_attn)
        add_bias_kv = check_optional_flag("add_bias_kv", add_bias_kv)
        self.kdim = width if kdim is None else check_int("kdim", kdim, 1)
        self.vdim = width if vdim is None else check_int("vdim", vdim, 1)
        self.q_proj = Linear(width, width, bias)
        self.k_proj = Linear(self.kdim, width, bias)
        self.v_proj = Linear(self.vdim, width, bias)
        self.out_proj = Linear(width, width, bias)
        self.bias_k = new_parameter(1, 1, width) if add_bias_kv else None
        self.bias_v = new_parameter(1, 1, width) if add_bias_kv else None
        self.reset_parameters()

    def _torch_names(self) -> dict[str, list[str]]:
        if self.kdim == self.vdim == self.embed_dim:
            names = {"in_proj_weight": [f"{letter}_proj.weight" for letter in "qkv"]}
        else:
            names = {f"{letter}_proj_weight": [f"{letter}_proj.weight"] for letter in "qkv"}
        return {**names, "in_proj_bias": [f"{letter}_proj.bias" for letter in "qkv"]}

    def reset_parameters(self) -> None:
        # Glorot's bound. Maps of one size count as a single (3 * embed_dim, embed_dim) matrix.
        width = self.embed_dim
        fan_out = 3 * width if self.kdim == self.vdim == width else width
        for projection in self.q_proj, self.k_proj, self.v_proj:
            bound = math.sqrt(6 / (projection.in_features + fan_out))
            init.uniform(projection.weight, -bound, bound)
        self.out_proj.reset_parameters()
        for projection in self.q_proj, self.k_proj, self.v_proj, self.out_proj:
            if projection.bias is not None:
                init.constant(projection.bias, 0.0)
        for appended in self.bias_k, self.bias_v:
            if appended is not None:
                init.normal(appended, 0.0, 1 / math.sqrt(width))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        attn_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Return (N, L, embed_dim) for `query` (N, L, embed_dim), `key` and `value` (N, S, ...).

        The batch axis may be left out. In both masks True means "ignore". `key_padding_mask` is
        (N, S); a positive number in it also marks padding, and a negative one is added to the
        scores. `attn_mask` is (L, S), (N, L, S), (N * num_heads, L, S) or (N, num_heads, L, S),
        and is added if it is float. With `is_causal`, query i also sees only keys 0 to i.
        """
        query, key = check_tensor("query", query), check_tensor("key", key)
        value, is_causal = check_tensor("value", value), check_optional_flag("is_causal", is_causal)
        self._check_shapes(query.shape, key.shape, value.shape)
        batch, queries, keys = math.prod(query.shape[:-2]), query.shape[-2], key.shape[-2]
        masks = []
        if key_padding_mask is not None:
            masks.append(_padding_mask(key_padding_mask, key.shape[:-1]))
        if attn_mask is not None:
            masks.append(_score_mask(attn_mask, (batch, self.num_heads, queries, keys)))

        q, k, v = self.q_proj(query), self.k_proj(key), self.v_proj(value)
        if query.ndim == 2:
            q, k, v = q[None], k[None], v[None]
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        if extra := k.shape[1] - keys:
            if is_causal:  # The kernel's own rule would hide the appended keys too.
                masks.append((arange(keys) > arange(queries).unsqueeze(1)).to(q.device))
            masks, is_causal = [_with_open_keys(mask, keys, extra) for mask in masks], False
        dropout = self.dropout if self.training else 0.0
        out = apply(
            rules.multi_head_attention,
            q,
            k,
            v,
            new_key() if dropout else 0,
            *masks,
            heads=self.num_heads,
            true_ignores=True,
            causal=is_causal,
            scale=1 / math.sqrt(self.head_dim),
            dropout=dropout,
        )
        return self.out_proj(out[0] if query.ndim == 2 else out)

    def _check_shapes(self, *shapes: tuple[int, ...]) -> None:
        query, key, value = shapes
        if not (
            len(query) == len(key) in (2, 3)
            and query[-1] == self.embed_dim
            and key == (*query[:-2], key[-2], self.kdim)
            and value == (*key[:-1], self.vdim)
        ):
            raise ValueError(
                f"{_NAME}: query, key and value must have shapes (N, L, {self.embed_dim}), "
                f"(N, S, {self.kdim}) and (N, S, {self.vdim}), got {query}, {key} and {value}"
            )

    def _extended(self, tokens: Tensor, learned: Tensor | None) -> Tensor:
        """Keys or values, followed by those that the layer appends."""
        shape = (tokens.shape[0], 1, self.embed_dim)
        appended = [] if learned is None else [learned.broadcast_to(shape)]
        if self.add_zero_attn:
            appended.append(zeros(shape, dtype=tokens.data.dtype, device=tokens.device))
        return concatenate([tokens, *appended], 1) if appended else tokens

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, num_heads={self.num_heads}, dropout={self.dropout}"
