"""BERT (Devlin et al., 2019), and MiniLM (Wang et al., 2020), which is a small one."""

from typing import Any

from lucid import nn
from lucid._base.checks import check_flag, check_int
from lucid._tensor import Tensor, check_tensor
from lucid.models._language import LanguageModel
from lucid.models._legacy import State, has_key, renamed
from lucid.models._registry import register_model
from lucid.nn import functional as F
from lucid.nn._parameter import new_parameter

__all__ = ["BERT", "bert_base", "minilm_l6"]

_LAYER = r"encoder\.layer\.(\d+)\."
_OLD_NORMS = {r"(.*LayerNorm\.)gamma$": r"\1weight", r"(.*LayerNorm\.)beta$": r"\1bias"}
_RENAMES = {
    r"embeddings\.word_embeddings\.": "token_emb.",
    r"embeddings\.position_embeddings\.": "pos_emb.",
    r"embeddings\.token_type_embeddings\.": "segment_emb.",
    r"embeddings\.LayerNorm\.": "norm.",
    _LAYER + r"attention\.self\.([qkv])(?:uery|ey|alue)\.": r"layers.\1.self_attn.\2_proj.",
    _LAYER + r"attention\.output\.dense\.": r"layers.\1.self_attn.out_proj.",
    _LAYER + r"attention\.output\.LayerNorm\.": r"layers.\1.norm1.",
    _LAYER + r"intermediate\.dense\.": r"layers.\1.linear1.",
    _LAYER + r"output\.dense\.": r"layers.\1.linear2.",
    _LAYER + r"output\.LayerNorm\.": r"layers.\1.norm2.",
    r"pooler\.dense\.": "pooler.",
    r"embeddings\.position_ids|cls\.seq_relationship\.": None,
}
_HEAD_RENAMES = {
    r"cls\.predictions\.transform\.dense\.": "head.0.",
    r"cls\.predictions\.transform\.LayerNorm\.": "head.2.",
    r"cls\.predictions\.bias": "token_bias",
    # The token embedding and that bias, under second names.
    r"cls\.predictions\.decoder\.": None,
}


class BERT(LanguageModel):
    """Encodes tokens with a post-norm Transformer that looks both ways.

    With `masked_lm` it has the head that `predict` needs. Matrices start normal with std 0.02.
    `mlp_dim` defaults to four times `embedding_dim`.
    """

    def __init__(
        self,
        vocab_size: int = 30522,
        max_length: int = 512,
        embedding_dim: int = 768,
        depth: int = 12,
        num_heads: int = 12,
        mlp_dim: int | None = None,
        dropout_rate: float = 0.1,
        *,
        layer_norm_eps: float = 1e-12,
        num_segments: int = 2,
        masked_lm: bool = False,
    ) -> None:
        sizes = vocab_size, max_length, embedding_dim, depth, num_heads, mlp_dim
        super().__init__(*sizes, dropout_rate, layer_norm_eps, gelu="none", norm_first=False)
        width = self.embedding_dim
        self.masked_lm = check_flag("masked_lm", masked_lm)
        self.segment_emb = nn.Embedding(check_int("num_segments", num_segments, 1), width)
        self.pooler = nn.Linear(width, width)
        if self.masked_lm:
            norm = nn.LayerNorm(width, layer_norm_eps)
            self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), norm)
            self.token_bias = new_parameter(self.vocab_size)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.masked_lm:
            nn.init.constant(self.token_bias, 0.0)

    def forward(
        self, tokens: Tensor, attention_mask: Tensor | None = None, segments: Tensor | None = None
    ) -> Tensor:
        """Return the states (N, L, embedding_dim) of `tokens` (N, L).

        `attention_mask` (N, L) is as tokenizers give it: 0 or False on padding. `segments` (N, L)
        tells which text of a pair each token belongs to, by default the first.
        """
        x = self._embedded(tokens)
        for name, given in ("attention_mask", attention_mask), ("segments", segments):
            if given is not None and check_tensor(name, given).shape != tokens.shape:
                raise ValueError(f"BERT: {name} must have shape {tokens.shape}, got {given.shape}")
        x = x + (self.segment_emb.weight[0] if segments is None else self.segment_emb(segments))
        padding = None if attention_mask is None else attention_mask == 0
        x = self.dropout(self.norm(x))
        for layer in self.layers:
            x = layer(x, None, padding)
        return x

    def embed(self, tokens: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Return a vector of length one for each text: the direction of its tokens' mean state."""
        states = self(tokens, attention_mask)
        if attention_mask is not None:
            states = states.masked_fill((attention_mask == 0)[:, :, None], 0.0)
        return F.normalize(states.sum(1), 2, 1)

    def pool(self, states: Tensor) -> Tensor:
        """Return (N, embedding_dim) from each text's first state, as the input of a classifier."""
        if check_tensor("states", states).ndim != 3:
            raise ValueError(f"BERT: states must have three axes, got shape {states.shape}")
        return self.pooler(states[:, 0]).tanh()

    def predict(self, states: Tensor) -> Tensor:
        """Return logits (..., vocab_size) for the token that each of the states stands for."""
        if not self.masked_lm:
            raise RuntimeError("BERT: predict needs a model that was built with masked_lm=True")
        return F.linear(self.head(states), self.token_emb.weight, self.token_bias)

    def _translate_state(self, state: State) -> State:
        if not has_key(state, r"(?:bert\.)?" + _LAYER):
            return state
        head = _HEAD_RENAMES if self.masked_lm else {r"cls\.predictions\.": None}
        for renames in {r"bert\.": ""}, _OLD_NORMS, {**_RENAMES, **head}:
            state = renamed(state, renames)
        return state


@register_model
def bert_base(**kwargs: Any) -> BERT:
    """BERT-Base: 12 layers of width 768. `lucid.weights.BERT_Base_Weights` has its weights."""
    return BERT(**kwargs)


@register_model
def minilm_l6(**kwargs: Any) -> BERT:
    """6 layers of width 384. `lucid.weights.MiniLM_L6_Weights` has weights that embed sentences."""
    return BERT(**{"embedding_dim": 384, "depth": 6, **kwargs})
