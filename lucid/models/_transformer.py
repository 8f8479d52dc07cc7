"""The sequence-to-sequence Transformer (Vaswani et al., 2017)."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import TracedNumber, check_int, check_number
from lucid._base.generator import Generator
from lucid._functions.creation import arange
from lucid._functions.elementwise import where
from lucid._tensor import Tensor, beside, check_tensor, wrap
from lucid.decoding import Decoded, beam_search, sample
from lucid.models._key_value_cache import CachedLayer
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.nn._inference import inference
from lucid.nn.functional._indices import as_indices

__all__ = ["Transformer", "transformer_base", "transformer_big"]

_SPARE_TOKENS = 50  # By how much an output may outgrow its source, as in the paper.


def _wavelengths(width: int) -> Array:
    return 10000 ** (np.arange(width) // 2 * 2 / width)


@functools.lru_cache(maxsize=16)
def _sinusoids(length: int, width: int, dtype: np.dtype[Any]) -> Array:
    """(length, width), with sines in the even columns and their cosines in the odd."""
    angles = np.arange(length)[:, None] / _wavelengths(width)
    table = np.where(np.arange(width) % 2, np.cos(angles), np.sin(angles)).astype(dtype)
    table.flags.writeable = False
    return table


def _positions(start: int, stop: int, like: Tensor) -> Tensor:
    """The encodings of these positions. Tables come in powers of two, so that few are needed."""
    width, dtype = like.data.shape[-1], like.data.dtype
    if isinstance(stop, TracedNumber):  # No table holds every length.
        angles = arange(start, stop, dtype=np.float64).unsqueeze(1) / _wavelengths(width)
        return where(np.arange(width) % 2 == 1, angles.cos(), angles.sin()).astype(dtype)
    return beside(_sinusoids(1 << stop.bit_length(), width, dtype)[start:stop], like)


def _check_tokens(name: str, tokens: Tensor, vocab_size: int) -> Tensor:
    ids = as_indices(name, np.asarray(check_tensor(name, tokens).data))
    if ids.ndim != 2:
        raise ValueError(f"Transformer: {name} must have shape (N, length), got {ids.shape}")
    if (unknown := (ids < 0) | (ids >= vocab_size)).any():
        raise IndexError(
            f"Transformer: {name} must hold tokens from 0 to {vocab_size - 1}, "
            f"got {ids[unknown][0]}"
        )
    return check_tensor(name, tokens).astype(ids.dtype)


def _check_padding(name: str, mask: Tensor | None, tokens: Tensor) -> Tensor | None:
    if mask is None:
        return None
    mask = check_tensor(name, mask)
    if mask.shape != tokens.shape:
        raise ValueError(f"Transformer: {name} must have shape {tokens.shape}, got {mask.shape}")
    return wrap(mask.data != 0)


def _either(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    if first is None or second is None:
        return second if first is None else first
    return first | second


class Transformer(nn.Module):
    """Maps source tokens and the target's tokens so far to logits for the next target token.

    Embeddings are scaled by `sqrt(d_model)` and get sinusoidal positions, so there is no limit on
    lengths. They pass through an `nn.Transformer` and a linear layer. No weights are shared.
    """

    def __init__(
        self,
        src_vocab_size: int,
        tgt_vocab_size: int,
        d_model: int,
        num_heads: int,
        num_encoder_layers: int,
        num_decoder_layers: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        *,
        norm_first: bool = False,
    ) -> None:
        super().__init__()
        self.src_vocab_size = check_int("src_vocab_size", src_vocab_size, 1)
        self.tgt_vocab_size = check_int("tgt_vocab_size", tgt_vocab_size, 1)
        self.d_model = check_int("d_model", d_model, 1)
        if self.d_model % check_int("num_heads", num_heads, 1):
            raise ValueError(f"num_heads must divide d_model ({d_model}), got {num_heads}")
        self.src_embedding = nn.Embedding(src_vocab_size, d_model)
        self.tgt_embedding = nn.Embedding(tgt_vocab_size, d_model)
        for embedding in self.src_embedding, self.tgt_embedding:
            nn.init.normal(embedding.weight, 0.0, self.d_model**-0.5)
        self.dropout = nn.Dropout(check_number("dropout", dropout, 0, 1))
        sizes = d_model, num_heads, num_encoder_layers, num_decoder_layers, dim_feedforward
        self.transformer = nn.Transformer(*sizes, dropout, norm_first=norm_first)
        self.output = nn.Linear(d_model, tgt_vocab_size)

    def _embedded(self, embedding: nn.Module, tokens: Tensor, start: int, stop: int) -> Tensor:
        vectors = embedding(tokens) * math.sqrt(self.d_model)
        return self.dropout(vectors + _positions(start, stop, vectors))

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        src_padding_mask: Tensor | None = None,
        tgt_padding_mask: Tensor | None = None,
        *,
        mem_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        mem_key_padding_mask: Tensor | None = None,
    ) -> Tensor:
        """Return logits (N, T, tgt_vocab_size) for the tokens `src` (N, S) and `tgt` (N, T).

        A target position never sees later ones. The padding masks have the shapes of the tokens,
        and are True or nonzero at padding. `src_mask` and `tgt_mask` hide more from the
        self-attentions, as `attn_mask` does in `nn.MultiHeadAttention`, and `mem_mask` (T, S) from
        the attention to the source.

        `src_padding_mask` serves the encoder and the decoder's attention to it, while
        `src_key_padding_mask` serves only the first and `mem_key_padding_mask` only the second.
        Given several padding masks, an attention ignores what any of them marks.
        """
        src = _check_tokens("src", src, self.src_vocab_size)
        tgt = _check_tokens("tgt", tgt, self.tgt_vocab_size)
        if len(src) != len(tgt):
            raise ValueError(
                f"Transformer: src and tgt must have as many rows, got {src.shape} and {tgt.shape}"
            )
        src_padding = _check_padding("src_padding_mask", src_padding_mask, src)
        tgt_padding = _check_padding("tgt_padding_mask", tgt_padding_mask, tgt)
        src_keys = _check_padding("src_key_padding_mask", src_key_padding_mask, src)
        tgt_keys = _check_padding("tgt_key_padding_mask", tgt_key_padding_mask, tgt)
        mem_keys = _check_padding("mem_key_padding_mask", mem_key_padding_mask, src)
        states = self.transformer(
            self._embedded(self.src_embedding, src, 0, src.shape[1]),
            self._embedded(self.tgt_embedding, tgt, 0, tgt.shape[1]),
            src_mask,
            tgt_mask,
            mem_mask,
            src_key_padding_mask=_either(src_padding, src_keys),
            tgt_key_padding_mask=_either(tgt_padding, tgt_keys),
            mem_key_padding_mask=_either(src_padding, mem_keys),
            tgt_is_causal=True,
        )
        return self.output(states)

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"(src|tgt)_tok_emb\."):
            refuse(
                self,
                "its positions count the samples of a batch, and its heads are cut across tokens",
            )
        return state

    def generate(
        self,
        src: Tensor,
        bos: int,
        eos: int | None,
        *,
        src_padding_mask: Tensor | None = None,
        max_length: int | None = None,
        beam_size: int = 1,
        length_penalty: float = 0.6,
        pad: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        generator: Generator | None = None,
    ) -> Decoded:
        """Decode each row of `src` (N, S): greedily, or with a `beam_size` above 1 by beam search.

        Return `(tokens, lengths, log_probs)`. An output starts after the token `bos`, and ends with
        `eos` or at `max_length`, by default 50 more than S. Shorter rows are filled with `pad`, by
        default `eos`. Ended beams compete by `log_prob / ((5 + length) / 6) ** length_penalty`.
        Any of the last four arguments asks for a random output, as in `decoding.sample`.
        The model runs in eval mode, without gradients, over a cache of keys and values.
        """
        src = _check_tokens("src", src, self.src_vocab_size)
        padding = _check_padding("src_padding_mask", src_padding_mask, src)
        bos = check_int("bos", bos, 0, self.tgt_vocab_size - 1)
        eos = None if eos is None else check_int("eos", eos, 0, self.tgt_vocab_size - 1)
        if max_length is None:
            max_length = src.shape[1] + _SPARE_TOKENS
        search: Callable[..., Decoded] = functools.partial(
            beam_search, beam_size=beam_size, length_penalty=length_penalty
        )
        if any(option is not None for option in (temperature, top_k, top_p, generator)):
            if check_int("beam_size", beam_size) != 1:
                raise ValueError(f"beam_size must be 1 when sampling, got {beam_size}")
            temperature = 1.0 if temperature is None else temperature
            search = functools.partial(
                sample, temperature=temperature, top_k=top_k, top_p=top_p, generator=generator
            )
        with inference(self):
            return search(
                _CachedDecoder.step,
                np.full(len(src), bos),
                _CachedDecoder(self, src, padding),
                max_length=max_length,
                eos=eos,
                pad=pad,
                reorder=_CachedDecoder.reorder,
            )


class _CachedDecoder:
    """A model with its sources encoded: the state of a search. A sentence's rows stay together."""

    def __init__(self, model: Transformer, src: Tensor, padding: Tensor | None) -> None:
        sources = model._embedded(model.src_embedding, src, 0, src.shape[1])
        memory = model.transformer.encoder(sources, None, padding)
        stack: Any = model.transformer.decoder
        self.layers = [CachedLayer(layer, memory, padding) for layer in stack.layers]
        self.model, self.norm, self.length, self.beams = model, stack.norm, 0, 1

    @staticmethod
    def step(tokens: Tensor, state: "_CachedDecoder") -> tuple[Tensor, "_CachedDecoder"]:
        model, beams = (
            state.model,
            beside(tokens, state.model.output.weight).reshape(-1, state.beams),
        )
        x = model._embedded(model.tgt_embedding, beams, state.length, state.length + 1)
        state.length += 1
        for layer in state.layers:
            x = layer.step(x)
        return model.output(state.norm(x)).reshape(len(tokens), -1), state

    def reorder(self, rows: Tensor) -> Self:
        owners, beams = np.divmod(rows.data, self.beams)
        self.beams = int((owners == owners[0]).sum())
        for layer in self.layers:
            layer.select(owners[:: self.beams], beams.reshape(-1, self.beams))
        return self


@register_model
def transformer_base(src_vocab_size: int = 12000, tgt_vocab_size: int = 12000) -> Transformer:
    """The paper's base model: 6 + 6 layers of width 512, with 8 heads and dropout 0.1."""
    return Transformer(src_vocab_size, tgt_vocab_size, 512, 8, 6, 6, 2048, 0.1)


@register_model
def transformer_big(src_vocab_size: int = 12000, tgt_vocab_size: int = 12000) -> Transformer:
    """The paper's big model: 6 + 6 layers of width 1,024, with 16 heads and dropout 0.3."""
    return Transformer(src_vocab_size, tgt_vocab_size, 1024, 16, 6, 6, 4096, 0.3)
