"""One layer of a Transformer's encoder or decoder."""

from collections.abc import Callable

from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._base.spelling import with_keywords_explained
from lucid._ops import linear as rules
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn import functional as F
from lucid.nn._fusion import is_stock
from lucid.nn._layers.activation import ReLU
from lucid.nn._layers.attention import MultiHeadAttention
from lucid.nn._layers.dropout import Dropout
from lucid.nn._layers.layer_norm import LayerNorm
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn.functional._dropout import new_key

__all__ = ["TransformerDecoderLayer", "TransformerEncoderLayer"]

Activation = Callable[[Tensor], Tensor]


def _check_activation(activation: Activation | str) -> Activation:
    if isinstance(activation, str):
        return getattr(F, check_choice("activation", activation, ("relu", "gelu")))
    if not callable(activation) or isinstance(activation, type):
        raise TypeError(f"activation must be a function, a module or a name, got {activation!r}")
    return activation


class _TransformerLayer(Module):
    """Blocks of attention and then a feed-forward block, each on a residual branch."""

    _attentions: tuple[str, ...]

    self_attn: MultiHeadAttention
    norm1: LayerNorm
    norm2: LayerNorm
    dropout1: Dropout
    dropout2: Dropout

    @with_keywords_explained
    def __init__(
        self,
        d_model: int,
        num_heads: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation | str = F.relu,
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.d_model = check_int("d_model", d_model, 1)
        self.norm_first = check_optional_flag("norm_first", norm_first)
        for name in self._attentions:
            self.add_module(name, MultiHeadAttention(d_model, num_heads, dropout, bias))
        self.linear1 = Linear(d_model, check_int("dim_feedforward", dim_feedforward, 1), bias)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        for block in range(1, len(self._attentions) + 2):
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps))
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.activation = _check_activation(activation)

    def _tokens(self, name: str, x: Tensor) -> Tensor:
        x = check_tensor(name, x)
        if x.ndim not in (2, 3) or x.shape[-1] != self.d_model:
            raise ValueError(
                f"{type(self).__name__}: {name} must have shape (N, L, {self.d_model}) or "
                f"(L, {self.d_model}), got {x.shape}"
            )
        return x

    def _residual(self, x: Tensor, block: Activation, norm: Module, dropout: Module) -> Tensor:
        branch = dropout(block(norm(x) if self.norm_first else x))
        if x.data.dtype != branch.data.dtype:
            x = x.astype(branch.data.dtype)
        return x + branch if self.norm_first else norm(x + branch)

    def _feed_forward(self, x: Tensor) -> Tensor:
        first, second = self.linear1, self.linear2
        activation, dropout = self.activation, self.dropout
        if (
            (is_stock(activation, ReLU) if isinstance(activation, Module) else activation is F.relu)
            and is_stock(first, Linear)
            and is_stock(dropout, Dropout)
            and is_stock(second, Linear)
            and first.weight.data.dtype.char in "fd"
            and first.weight.data.dtype == second.weight.data.dtype
        ):
            p = dropout.p if dropout.training else 0.0
            parameters = first.weight, first.bias, second.weight, second.bias
            return apply(rules.feed_forward, x, *parameters, new_key() if p else 0, p=p)
        return second(dropout(activation(first(x))))

    def extra_repr(self) -> str:
        return f"norm_first={self.norm_first}"


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and a feed-forward network, on (N, L, d_model) or (L, d_model).

    Each is followed by dropout and added to its input. A layer norm follows the sum, or with
    `norm_first` begins the branch. `activation` is a function, a module, "relu" or "gelu".
    `bias=False` removes the biases of the linear maps; the norms keep theirs.
    """

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """The masks are those of `MultiHeadAttention`: True means "ignore"."""

        def attend(x: Tensor) -> Tensor:
            return self.self_attn(x, x, x, src_key_padding_mask, src_mask, is_causal)

        x = self._residual(self._tokens("src", src), attend, self.norm1, self.dropout1)
        return self._residual(x, self._feed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's `memory`, and a feed-forward network.

    The arguments and shapes are those of `TransformerEncoderLayer`.
    """

    _attentions = ("self_attn", "multihead_attn")

    multihead_attn: MultiHeadAttention
    norm3: LayerNorm
    dropout3: Dropout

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
        """The masks are those of `MultiHeadAttention`: True means "ignore"."""
        tgt, memory = self._tokens("tgt", tgt), self._tokens("memory", memory)
        tgt_is_causal = check_optional_flag("tgt_is_causal", tgt_is_causal)
        mem_is_causal = check_optional_flag("mem_is_causal", mem_is_causal)

        def attend(x: Tensor) -> Tensor:
            return self.self_attn(x, x, x, tgt_key_padding_mask, tgt_mask, tgt_is_causal)

        def consult(x: Tensor) -> Tensor:
            return self.multihead_attn(
                x, memory, memory, mem_key_padding_mask, mem_mask, mem_is_causal
            )

        x = self._residual(tgt, attend, self.norm1, self.dropout1)
        x = self._residual(x, consult, self.norm2, self.dropout2)
        return self._residual(x, self._feed_forward, self.norm3, self.dropout3)
