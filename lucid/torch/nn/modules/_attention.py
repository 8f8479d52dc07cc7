"""Attention with several heads."""

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn import init
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._layer import Layer
from lucid.torch.nn.modules.linear import NonDynamicallyQuantizableLinear
from lucid.torch.nn.parameter import new_parameter

__all__ = ["MultiheadAttention"]

_SEPARATE = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class MultiheadAttention(Layer):
    """Attention between linear maps. In boolean masks, True means "ignore"."""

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
        batch_first: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"sizes must be positive, got {embed_dim=} and {num_heads=}")
        if embed_dim % num_heads:
            raise AssertionError(f"num_heads must divide embed_dim ({embed_dim}), got {num_heads}")
        self._start_with(embed_dim=embed_dim, num_heads=num_heads, head_dim=embed_dim // num_heads)
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self._qkv_same_embed_dim = is_packed = self.kdim == self.vdim == embed_dim

        def add(name: str, is_wanted: bool, *shape: int) -> None:
            self.register_parameter(
                name, new_parameter(shape, device, dtype) if is_wanted else None
            )

        add("in_proj_weight", is_packed, 3 * embed_dim, embed_dim)
        for name, size in zip(_SEPARATE, (embed_dim, self.kdim, self.vdim), strict=True):
            add(name, not is_packed, embed_dim, size)
        add("in_proj_bias", bias, 3 * embed_dim)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        add("bias_k", add_bias_kv, 1, 1, embed_dim)
        add("bias_v", add_bias_kv, 1, 1, embed_dim)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name in ("in_proj_weight",) if self._qkv_same_embed_dim else _SEPARATE:
            init.xavier_uniform_(getattr(self, name))
        if self.in_proj_bias is not None:
            init.zeros_(self.in_proj_bias)
            init.zeros_(self.out_proj.bias)
        if self.bias_k is not None:
            init.xavier_normal_(self.bias_k)
            init.xavier_normal_(self.bias_v)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output and the weights. Without those, no scores are stored."""
        is_packed, out_proj = self._qkv_same_embed_dim, self.out_proj
        return F.multi_head_attention_forward(
            *(query, key, value, self.embed_dim, self.num_heads),
            *(self.in_proj_weight, self.in_proj_bias, self.bias_k, self.bias_v, self.add_zero_attn),
            *(self.dropout, out_proj.weight, out_proj.bias, self.training),
            *(key_padding_mask, need_weights, attn_mask, not is_packed),
            *([] if is_packed else [getattr(self, name) for name in _SEPARATE]),
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            _batch_first=self.batch_first,
        )
