"""Runs a Transformer's decoder layer on one new token, reusing the earlier keys and values."""

import numpy as np

from lucid import nn
from lucid._base.arrays import Array
from lucid._functions.creation import empty
from lucid._functions.joining import stack
from lucid._ops.attention import multi_head_attention
from lucid._tensor import Tensor, apply

__all__ = ["CachedLayer", "attend", "keys_and_values"]

_FIRST_CAPACITY = 16


def attend(layer: nn.MultiHeadAttention, x: Tensor, pairs: Tensor, *ignored: Tensor) -> Tensor:
    """Attention from `x` (N, L, width) to projected keys and values (N, 2, S, width)."""
    out = apply(
        multi_head_attention,
        *(layer.q_proj(x), pairs[:, 0], pairs[:, 1], 0, *ignored),
        heads=layer.num_heads,
        true_ignores=True,
        causal=False,
        scale=layer.head_dim**-0.5,
        dropout=0.0,
    )
    return layer.out_proj(out)


def keys_and_values(layer: nn.MultiHeadAttention, x: Tensor) -> Tensor:
    """The `pairs` of `attend` for tokens (N, S, width)."""
    return stack([layer.k_proj(x), layer.v_proj(x)], 1)


class CachedLayer:
    """A decoder layer bound to `memory` (sentences, S, width), for use under `no_grad`.

    `padding` (sentences, S) is True where the memory is to be ignored. A sentence's beams are
    queries to one copy of its memory, and each has its own past.
    """

    def __init__(
        self, layer: nn.TransformerDecoderLayer, memory: Tensor, padding: Tensor | None
    ) -> None:
        self.layer = layer
        self.memory = keys_and_values(layer.multihead_attn, memory)
        self.ignored = [] if padding is None else [padding[:, None, None]]
        self.past = empty(
            len(memory),
            2,
            _FIRST_CAPACITY,
            layer.d_model,
            dtype=self.memory.dtype,
            device=memory.device,
        )
        self.length = 0

    def step(self, x: Tensor) -> Tensor:
        """The layer's output for the next token of each beam, `x` (sentences, beams, width)."""
        layer = self.layer
        x = layer._residual(x, self._look_back, layer.norm1, layer.dropout1)
        x = layer._residual(x, self._consult, layer.norm2, layer.dropout2)
        return layer._residual(x, layer._feed_forward, layer.norm3, layer.dropout3)

    def select(self, sentences: Array, beams: Array) -> None:
        """Keep these sentences, given in rising order, each with a row of `beams` to continue."""
        rows = (sentences[:, None] * (len(self.past) // len(self.memory)) + beams).ravel()
        if not np.array_equal(rows, np.arange(len(self.past))):
            self._move(self.past[rows, :, : self.length], self.past.shape[2])
        if len(sentences) < len(self.memory):
            self.memory = self.memory[sentences]
            self.ignored = [mask[sentences] for mask in self.ignored]

    def _move(self, past: Tensor, capacity: int) -> None:
        self.past = empty(
            len(past), 2, capacity, past.shape[3], dtype=past.dtype, device=past.device
        )
        self.past[:, :, : self.length] = past

    def _look_back(self, x: Tensor) -> Tensor:
        attention, tokens = self.layer.self_attn, x.reshape(len(self.past), 1, x.shape[2])
        if self.length == self.past.shape[2]:
            self._move(self.past, 2 * self.length)
        self.past[:, :, self.length, None] = keys_and_values(attention, tokens)
        self.length += 1
        return attend(attention, tokens, self.past[:, :, : self.length]).reshape(x.shape)

    def _consult(self, x: Tensor) -> Tensor:
        return attend(self.layer.multihead_attn, x, self.memory, *self.ignored)
