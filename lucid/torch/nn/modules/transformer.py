"""Stacks of Transformer layers."""

import copy
import math
from typing import Any

from lucid import grad_enabled
from lucid._base.modes import modes
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn import init
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._transformer_layers import (
    Activation,
    Mask,
    TransformerDecoderLayer,
    TransformerEncoderLayer,
    _get_activation_fn,  # noqa: F401
)
from lucid.torch.nn.modules.container import ModuleList
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.modules.normalization import LayerNorm
from lucid.torch.nn.parameter import new_tensor

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList([copy.deepcopy(module) for _ in range(N)])


def _generate_square_subsequent_mask(sz: int, device: Device = None, dtype: DType = None) -> Tensor:
    """Return the mask that hides from each of `sz` tokens those after it."""
    return new_tensor((), device, dtype).new_full((sz, sz), -math.inf).triu(1)


def _get_seq_len(src: Tensor, batch_first: bool) -> int:
    return src.shape[bool(batch_first) and src.ndim > 2]


def _detect_is_causal_mask(
    mask: Mask, is_causal: bool | None = None, size: int | None = None
) -> bool:
    if is_causal is not None or mask is None:
        return bool(is_causal)
    causal = _generate_square_subsequent_mask(mask.shape[-2] if size is None else size)
    return mask.shape == causal.shape and mask.equal(causal.to(mask.dtype))


def _is_causal(stack: Module, x: Tensor, mask: Mask, hint: bool | None) -> bool:
    """A causal mask that is known as one lets the kernel skip the hidden half."""
    if hint is not None or mask is None or mask.requires_grad or modes.watchers:
        return bool(hint)
    return _detect_is_causal_mask(
        mask, None, _get_seq_len(x, stack.layers[0].self_attn.batch_first)
    )


def _suits_nested_tensors(layer: Any) -> bool:
    return bool(
        isinstance(layer, TransformerEncoderLayer)
        and not layer.norm_first
        and layer.activation_relu_or_gelu
        and getattr(attention := layer.self_attn, "batch_first", False)
        and getattr(attention, "_qkv_same_embed_dim", False)
        and attention.in_proj_bias is not None
        and attention.num_heads % 2 == 0
        and getattr(layer.norm1, "eps", 0) == getattr(layer.norm2, "eps", 1)
    )


def _with_blank_padding(encoder: Module, out: Tensor, padding: Tensor) -> Tensor:
    """PyTorch's inference skips the padding at the ends of sequences, and gives zeros there."""
    is_tracked = grad_enabled() and out.requires_grad
    if not encoder.use_nested_tensor or encoder.layers[0].training or is_tracked or out.ndim != 3:
        return out
    padding = padding != 0
    if (padding[:, :-1] & ~padding[:, 1:]).any():
        return out
    return out.masked_fill(padding.unsqueeze(-1), 0)


class TransformerEncoder(Module):
    """Copies of one encoder layer, and an optional last norm."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = _get_clones(encoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and _suits_nested_tensors(encoder_layer)

    def forward(
        self,
        src: Tensor,
        mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        is_causal, padding = _is_causal(self, src, mask, is_causal), src_key_padding_mask
        for layer in self.layers:
            src = layer(src, src_mask=mask, is_causal=is_causal, src_key_padding_mask=padding)
        if padding is not None and mask is None:
            src = _with_blank_padding(self, src, padding)
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module):
    """Copies of one decoder layer, and an optional last norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = _get_clones(decoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        tgt_is_causal = _is_causal(self, tgt, tgt_mask, tgt_is_causal)
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=tgt_is_causal,
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder and a decoder (Vaswani et al., 2017)."""

    generate_square_subsequent_mask = staticmethod(_generate_square_subsequent_mask)

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        blocks = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
        options = *blocks, batch_first, norm_first, bias, device, dtype
        norm = d_model, layer_norm_eps, True, bias, device, dtype
        if custom_encoder is None:
            custom_encoder = TransformerEncoder(
                TransformerEncoderLayer(*options), num_encoder_layers, LayerNorm(*norm)
            )
        if custom_decoder is None:
            custom_decoder = TransformerDecoder(
                TransformerDecoderLayer(*options), num_decoder_layers, LayerNorm(*norm)
            )
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        if not src.shape[-1] == tgt.shape[-1] == self.d_model:
            raise RuntimeError(
                f"src and tgt must have {self.d_model} features, "
                f"got shapes {tuple(src.shape)} and {tuple(tgt.shape)}"
            )
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
