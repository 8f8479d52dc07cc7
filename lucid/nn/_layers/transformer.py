"""Stacks of Transformer layers, and the whole model."""

import copy

import numpy as np

from lucid._base.checks import check_int, check_layers, check_optional_flag
from lucid._base.dtypes import default_float
from lucid._base.spelling import with_keywords_explained
from lucid._tensor import Tensor, wrap
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._containers import ModuleList
from lucid.nn._layers.attention import MultiHeadAttention
from lucid.nn._layers.layer_norm import LayerNorm
from lucid.nn._layers.linear import Linear
from lucid.nn._layers.transformer_layers import (
    Activation,
    TransformerDecoderLayer,
    TransformerEncoderLayer,
)
from lucid.nn._module import Module, check_module

__all__ = ["Transformer", "TransformerDecoder", "TransformerEncoder"]


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        layer_bytes = sum(parameter.data.nbytes for parameter in layer.parameters())
        self.num_layers = check_layers("num_layers", num_layers, 0, layer_bytes)
        self.layers = ModuleList([copy.deepcopy(layer) for _ in range(self.num_layers)])
        self.norm = None if norm is None else check_module("norm", norm)

    def _through(self, x: Tensor, *arguments: object) -> Tensor:
        for layer in self.layers:
            x = layer(x, *arguments)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of `encoder_layer`, which all start with its weights, and then `norm`."""

    def __init__(self, encoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(check_module("encoder_layer", encoder_layer), num_layers, norm)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Every layer gets the same masks."""
        return self._through(
            src, src_mask, src_key_padding_mask, check_optional_flag("is_causal", is_causal)
        )


class TransformerDecoder(_Stack):
    """`num_layers` copies of `decoder_layer`, which all start with its weights, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(check_module("decoder_layer", decoder_layer), num_layers, norm)

    @with_keywords_explained
    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        mem_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        mem_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        mem_is_causal: bool = False,
    ) -> Tensor:
        """Every layer gets the same memory and masks."""
        masks = tgt_mask, mem_mask, tgt_key_padding_mask, mem_key_padding_mask
        causal = (
            check_optional_flag("tgt_is_causal", tgt_is_causal),
            check_optional_flag("mem_is_causal", mem_is_causal),
        )
        return self._through(tgt, memory, *masks, *causal)


class Transformer(Module):
    """An encoder and a decoder, each ending in a layer norm (Vaswani et al., 2017), batch first.

    Most arguments are those of `TransformerEncoderLayer`. Every matrix starts from Glorot's uniform
    distribution, except in a `custom_encoder` or `custom_decoder`, which keeps its weights.
    """

    @with_keywords_explained
    def __init__(
        self,
        d_model: int = 512,
        num_heads: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation | str = F.relu,
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        bias: bool = True,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.num_heads = d_model, num_heads

        def built(stack: type, layer: type, count: int) -> Module:
            options = dim_feedforward, dropout, activation, layer_norm_eps, norm_first, bias
            norm = LayerNorm(d_model, layer_norm_eps)
            return _with_new_matrices(stack(layer(d_model, num_heads, *options), count, norm))

        if custom_encoder is None:
            count = check_layers("num_encoder_layers", num_encoder_layers, 0)
            custom_encoder = built(TransformerEncoder, TransformerEncoderLayer, count)
        if custom_decoder is None:
            count = check_layers("num_decoder_layers", num_decoder_layers, 0)
            custom_decoder = built(TransformerDecoder, TransformerDecoderLayer, count)
        self.encoder = check_module("custom_encoder", custom_encoder)
        self.decoder = check_module("custom_decoder", custom_decoder)

    @with_keywords_explained
    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        mem_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        mem_key_padding_mask: Tensor | None = None,
        src_is_causal: bool = False,
        tgt_is_causal: bool = False,
        mem_is_causal: bool = False,
    ) -> Tensor:
        """Return (N, T, d_model) for `src` (N, S, d_model) and `tgt` (N, T, d_model).

        The masks are those of `MultiHeadAttention`: True means "ignore".
        """
        # The causal flags go only where they are set, so that a custom stack need not take them.
        causal = _set(tgt_is_causal=tgt_is_causal, mem_is_causal=mem_is_causal)
        src_is_causal = check_optional_flag("src_is_causal", src_is_causal)
        memory = self.encoder(src, src_mask, src_key_padding_mask, **_set(is_causal=src_is_causal))
        masks = tgt_mask, mem_mask, tgt_key_padding_mask, mem_key_padding_mask
        return self.decoder(tgt, memory, *masks, **causal)

    @staticmethod
    def generate_square_subsequent_mask(size: int) -> Tensor:
        """Return the (size, size) causal mask: minus infinity above the diagonal, else zero."""
        size = check_int("size", size, 0)
        return wrap(np.triu(np.full((size, size), -np.inf, default_float()), 1))


def _set(**flags: bool) -> dict[str, bool]:
    return {name: flag for name, flag in flags.items() if check_optional_flag(name, flag)}


def _with_new_matrices(stack: _Stack) -> _Stack:
    """Draw each layer's matrices anew, since the layers are copies of one."""
    for layer in stack.layers:
        for child in layer.children():
            if isinstance(child, MultiHeadAttention):
                child.reset_parameters()
                init.xavier_uniform(child.out_proj.weight)
            elif isinstance(child, Linear):
                init.xavier_uniform(child.weight)
    return stack
