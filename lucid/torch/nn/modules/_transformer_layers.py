"""One layer of a Transformer's encoder or decoder."""

from collections.abc import Callable

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._attention import MultiheadAttention
from lucid.torch.nn.modules._fusion import feed_forward
from lucid.torch.nn.modules.activation import GELU, ReLU
from lucid.torch.nn.modules.dropout import Dropout
from lucid.torch.nn.modules.linear import Linear
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.modules.normalization import LayerNorm

__all__ = ["Activation", "Mask", "TransformerDecoderLayer", "TransformerEncoderLayer"]

Activation = str | Callable[[Tensor], Tensor]
Mask = Tensor | None


def _get_activation_fn(activation: str) -> Callable[[Tensor], Tensor]:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation must be 'relu', 'gelu' or a function, got {activation!r}")
    return getattr(F, activation)


def _attend(
    attention: Module, x: Tensor, memory: Tensor, mask: Mask, padding: Mask, is_causal: bool
) -> Tensor:
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
    return attention(x, memory, memory, need_weights=False, **masks)[0]


def _residual(
    x: Tensor, norm: Module, norm_first: bool, block: Callable[..., Tensor], *args: object
) -> Tensor:
    return x + block(norm(x), *args) if norm_first else norm(x + block(x, *args))


class _TransformerLayer(Module):
    _attention_names: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        for name in self._attention_names:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
            )
            setattr(self, name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        self.norm_first = norm_first
        blocks = range(1, len(self._attention_names) + 2)
        for block in blocks:
            setattr(
                self, f"norm{block}", LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            )
        for block in blocks:
            setattr(self, f"dropout{block}", Dropout(dropout))
        self.activation = act = (
            _get_activation_fn(activation) if isinstance(activation, str) else activation
        )
        is_relu, is_gelu = (
            act is F.relu or isinstance(act, ReLU),
            act is F.gelu or isinstance(act, GELU),
        )
        self.activation_relu_or_gelu = is_relu + 2 * is_gelu

    def _sa_block(
        self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Tensor:
        last_dropout = self.dropout2 if len(self._attention_names) == 1 else self.dropout3
        return last_dropout(
            feed_forward(x, self.linear1, self.activation, self.dropout, self.linear2)
        )


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and a feed-forward network, each on a residual branch."""

    _attention_names = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = src_mask, src_key_padding_mask, is_causal
        x = _residual(src, self.norm1, self.norm_first, self._sa_block, *masks)
        return _residual(x, self.norm2, self.norm_first, self._ff_block)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's `memory`, and a feed-forward network."""

    _attention_names = ("self_attn", "multihead_attn")

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Mask,
        key_padding_mask: Mask,
        is_causal: bool = False,
    ) -> Tensor:
        masks = attn_mask, key_padding_mask, is_causal
        return self.dropout2(_attend(self.multihead_attn, x, mem, *masks))

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        masks = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        x = _residual(tgt, self.norm1, self.norm_first, self._sa_block, *masks)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = _residual(x, self.norm2, self.norm_first, self._mha_block, memory, *masks)
        return _residual(x, self.norm3, self.norm_first, self._ff_block)
