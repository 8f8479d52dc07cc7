"""GPT-2 (Radford et al., 2019), and its distilled form (Sanh et al., 2019)."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid import nn
from lucid._base.checks import check_int
from lucid._functions.creation import arange, zeros
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor, check_tensor
from lucid.models._key_value_cache import attend, keys_and_values
from lucid.models._language import INITIAL_STD, LanguageModel
from lucid.models._legacy import State, has_key, renamed, shape_of
from lucid.models._registry import register_model
from lucid.nn import functional as F

__all__ = ["GPT2", "distilgpt2", "gpt2"]

_LAYER = r"(?:transformer\.)?h\.(\d+)\."
_RENAMES = {
    r"(?:transformer\.)?wte\.": "token_emb.",
    r"(?:transformer\.)?wpe\.": "pos_emb.",
    r"(?:transformer\.)?ln_f\.": "norm.",
    _LAYER + r"ln_([12])\.": r"layers.\1.norm\2.",
    _LAYER + r"attn\.c_attn\.": r"layers.\1.self_attn.qkv.",
    _LAYER + r"attn\.c_proj\.": r"layers.\1.self_attn.out_proj.",
    _LAYER + r"mlp\.c_fc\.": r"layers.\1.linear1.",
    _LAYER + r"mlp\.c_proj\.": r"layers.\1.linear2.",
    # The causal mask, and the number that it stands for.
    _LAYER + r"attn\.(?:masked_)?bias$": None,
}


class GPT2(LanguageModel):
    """Predicts each next token with a pre-norm Transformer that looks only back.

    The logits come from the token embedding's own matrix. Matrices start normal with std 0.02,
    which is divided by `sqrt(2 * depth)` where they end a residual branch. `mlp_dim` defaults to
    four times `embedding_dim`.
    """

    def __init__(
        self,
        vocab_size: int = 50257,
        max_length: int = 1024,
        embedding_dim: int = 768,
        depth: int = 12,
        num_heads: int = 12,
        mlp_dim: int | None = None,
        dropout_rate: float = 0.1,
        *,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        sizes = vocab_size, max_length, embedding_dim, depth, num_heads, mlp_dim
        super().__init__(*sizes, dropout_rate, layer_norm_eps, gelu="tanh", norm_first=True)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for layer in self.layers:
            for last in layer.self_attn.out_proj, layer.linear2:
                nn.init.normal(last.weight, std=INITIAL_STD / (2 * len(self.layers)) ** 0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return logits (N, L, vocab_size) for what follows each of `tokens` (N, L).

        Pad a batch on the right, where the padding cannot change what comes before it.
        """
        x = self.dropout(self._embedded(tokens))
        for layer in self.layers:
            x = layer(x, is_causal=True)
        return self._logits(x)

    def new_cache(self, batch_size: int = 1) -> list[Tensor]:
        """Return the cache of `step` before any token."""
        shape = check_int("batch_size", batch_size, 0), 2, 0, self.embedding_dim
        weight = self.token_emb.weight
        return [zeros(*shape, dtype=weight.dtype, device=weight.device) for _ in self.layers]

    def step(self, tokens: Tensor, cache: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Read more `tokens`, (N, L) or (N,). Return the next logits (N, vocab_size) and cache.

        The cache has each layer's keys and values so far, (N, 2, S, embedding_dim). This is a step
        function for `lucid.decoding`, and is meant for eval mode.
        """
        if check_tensor("tokens", tokens).ndim == 1:
            tokens = tokens[:, None]
        start = self._cached_length(tokens, cache)
        x = self._embedded(tokens, start)
        keys = arange(0, start + x.shape[1], device=x.device)
        later = keys > keys[start:, None]
        grown: list[Tensor] = []

        def look_back(attention: nn.MultiHeadAttention, x: Tensor) -> Tensor:
            grown.append(concatenate([cache[len(grown)], keys_and_values(attention, x)], 2))
            return attend(attention, x, grown[-1], later)

        for layer in self.layers:
            block = functools.partial(look_back, layer.self_attn)
            x = layer._residual(x, block, layer.norm1, layer.dropout1)
            x = layer._residual(x, layer._feed_forward, layer.norm2, layer.dropout2)
        return self._logits(x[:, -1]), grown

    def _cached_length(self, tokens: Tensor, cache: Sequence[Tensor]) -> int:
        parts = cache if isinstance(cache, list | tuple) else ()
        shapes = [check_tensor("cache", part).shape for part in parts]
        length = shapes[0][2] if shapes and len(shapes[0]) == 4 else 0
        if shapes != [(*tokens.shape[:1], 2, length, self.embedding_dim)] * len(self.layers):
            raise ValueError(
                f"GPT2: cache must come from new_cache or step, for tokens of shape "
                f"{tokens.shape}, got {shapes or type(cache).__name__}"
            )
        return length

    def _logits(self, x: Tensor) -> Tensor:
        return F.linear(self.norm(x), self.token_emb.weight)

    def _translate_state(self, state: State) -> State:
        if not has_key(state, _LAYER):
            return state
        state = renamed(state, _RENAMES)
        if np.array_equal(state.get("lm_head.weight", ()), state.get("token_emb.weight", 0)):
            del state["lm_head.weight"]
        for key in [key for key in state if re.match(r"layers\.", str(key))]:
            if len(shape := shape_of(state, key) or ()) == 2:
                state[key] = state[key].T  # Published matrices are (in, out).
            if ".qkv." in key and shape:
                thirds = np.array_split(np.asarray(state.pop(key)), 3)
                names = [key.replace("qkv", f"{letter}_proj") for letter in "qkv"]
                state.update(zip(names, thirds, strict=True))
        return state


@register_model
def gpt2(**kwargs: Any) -> GPT2:
    """The smallest GPT-2: 12 layers of width 768. `lucid.weights.GPT2_Weights` has its weights."""
    return GPT2(**kwargs)


@register_model
def distilgpt2(**kwargs: Any) -> GPT2:
    """GPT-2 with 6 layers. `lucid.weights.DistilGPT2_Weights` has its weights."""
    return GPT2(**{"depth": 6, **kwargs})
