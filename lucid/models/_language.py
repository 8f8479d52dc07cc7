"""What the language models share: sizes, layers, first weights and the check of tokens."""

from lucid import nn
from lucid._base.checks import check_int, check_layers, check_number
from lucid._tensor import Tensor, check_tensor

__all__ = ["INITIAL_STD", "LanguageModel"]

INITIAL_STD = 0.02


class LanguageModel(nn.Module):
    """Embeddings of tokens and of learned positions, before a stack of Transformer layers."""

    def __init__(
        self,
        vocab_size: int,
        max_length: int,
        embedding_dim: int,
        depth: int,
        num_heads: int,
        mlp_dim: int | None,
        dropout_rate: float,
        layer_norm_eps: float,
        *,
        gelu: str,
        norm_first: bool,
    ) -> None:
        super().__init__()
        self.vocab_size = check_int("vocab_size", vocab_size, 1)
        self.max_length = check_int("max_length", max_length, 1)
        self.embedding_dim = width = check_int("embedding_dim", embedding_dim, 1)
        if width % check_int("num_heads", num_heads, 1):
            raise ValueError(f"num_heads must divide embedding_dim ({width}), got {num_heads}")
        hidden = 4 * width if mlp_dim is None else check_int("mlp_dim", mlp_dim, 1)
        depth = check_layers("depth", depth, 1, 8 * width * (2 * width + hidden))
        rate = check_number("dropout_rate", dropout_rate, 0, 1)
        eps = check_number("layer_norm_eps", layer_norm_eps, 0)

        self.token_emb = nn.Embedding(self.vocab_size, width)
        self.pos_emb = nn.Embedding(self.max_length, width)
        self.norm = nn.LayerNorm(width, eps)
        self.dropout = nn.Dropout(rate)
        self.layers = nn.ModuleList()
        for _ in range(depth):
            layer = nn.TransformerEncoderLayer(
                width, num_heads, hidden, rate, nn.GELU(gelu), eps, norm_first
            )
            layer.dropout.p = 0.0
            self.layers.append(layer)

    def reset_parameters(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal(module.weight, std=INITIAL_STD)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.constant(module.bias, 0.0)

    def _embedded(self, tokens: Tensor, start: int = 0) -> Tensor:
        """The tokens' embeddings, plus those of the positions from `start` on."""
        name, tokens = type(self).__name__, check_tensor("tokens", tokens)
        if tokens.ndim != 2 or not tokens.shape[1]:
            raise ValueError(f"{name}: tokens must have shape (N, L), L > 0, got {tokens.shape}")
        stop = start + tokens.shape[1]
        if stop > self.max_length:
            raise ValueError(f"{name}: tokens must number at most {self.max_length}, got {stop}")
        return self.token_emb(tokens) + self.pos_emb.weight[start:stop]
