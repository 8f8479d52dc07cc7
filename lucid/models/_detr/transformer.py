"""Runs an `nn.Transformer` as DETR does: positions join the queries and keys of every attention."""

import math

import numpy as np

from lucid import nn
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor, beside

__all__ = ["check_transformer", "decoded", "encoded", "sine_positions"]

_TEMPERATURE = 10_000
_EPS = 1e-6


def check_transformer(transformer: nn.Transformer) -> nn.Transformer:
    """Return the transformer, if it is made of the layers that this module can run."""
    if not isinstance(transformer, nn.Transformer):
        raise TypeError(f"transformer must be an nn.Transformer, got {type(transformer).__name__}")
    encoder, decoder = transformer.encoder, transformer.decoder
    if not (
        isinstance(encoder, nn.TransformerEncoder)
        and isinstance(decoder, nn.TransformerDecoder)
        and all(isinstance(layer, nn.TransformerEncoderLayer) for layer in encoder.layers)
        and all(isinstance(layer, nn.TransformerDecoderLayer) for layer in decoder.layers)
    ):
        raise TypeError("transformer must be made of nn's encoder and decoder layers, got others")
    if not len(decoder.layers) or transformer.d_model % 2:
        raise ValueError(
            "transformer must have a decoder layer and an even d_model, got "
            f"{len(decoder.layers)} and {transformer.d_model}"
        )
    return transformer


def sine_positions(inside: Tensor, width: int) -> Tensor:
    """Codes (N, H * W, width) of row and column, where `inside` (N, H, W) is 1 and padding 0."""
    index, dtype = np.arange(width // 2), inside.data.dtype
    rates = (2 * math.pi / _TEMPERATURE ** (index // 2 * 2 / len(index))).astype(dtype)
    phases = (index % 2 * math.pi / 2).astype(dtype)
    codes = []
    for axis in 1, 2:
        places = inside.cumsum(axis) / (inside.sum(axis, keepdims=True) + _EPS)
        codes.append((places[..., None] * beside(rates, inside) + beside(phases, inside)).sin())
    return concatenate(codes, 3).reshape(-1, inside.shape[1] * inside.shape[2], width)


def _self_attention(
    layer: nn.TransformerEncoderLayer | nn.TransformerDecoderLayer,
    tokens: Tensor,
    positions: Tensor,
    padding: Tensor | None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        placed = x + positions
        return layer.self_attn(placed, placed, x, padding)

    return layer._residual(tokens, attend, layer.norm1, layer.dropout1)


def encoded(
    encoder: nn.Module, tokens: Tensor, positions: Tensor, padding: Tensor | None
) -> Tensor:
    assert isinstance(encoder, nn.TransformerEncoder)
    for layer in encoder.layers:
        tokens = _self_attention(layer, tokens, positions, padding)
        tokens = layer._residual(tokens, layer._feed_forward, layer.norm2, layer.dropout2)
    return tokens if encoder.norm is None else encoder.norm(tokens)


def decoded(
    decoder: nn.Module, queries: Tensor, memory: Tensor, positions: Tensor, padding: Tensor | None
) -> list[Tensor]:
    """Each layer's result (N, Q, width), for the learned `queries` (Q, width)."""
    assert isinstance(decoder, nn.TransformerDecoder)
    keys = memory + positions
    # Zeros that get their batch size from the memory, so that a captured graph leaves it free.
    tokens = memory[:, :1].detach() * beside(np.zeros(queries.shape, memory.data.dtype), memory)
    results = []
    for layer in decoder.layers:

        def consult(x: Tensor, attention: nn.Module = layer.multihead_attn) -> Tensor:
            return attention(x + queries, keys, memory, padding)

        tokens = _self_attention(layer, tokens, queries, None)
        tokens = layer._residual(tokens, consult, layer.norm2, layer.dropout2)
        tokens = layer._residual(tokens, layer._feed_forward, layer.norm3, layer.dropout3)
        results.append(tokens if decoder.norm is None else decoder.norm(tokens))
    return results
