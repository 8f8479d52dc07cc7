"""The embedding layer."""

from lucid._base.checks import check_int, check_optional_flag
from lucid._tensor import Tensor, check_tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import Parameter, new_parameter
from lucid.nn.functional._embedding import check_max_norm, check_padding_idx

__all__ = ["Embedding"]


class Embedding(Module):
    """A table of vectors, from indices of shape (...) to (..., embedding_dim).

    `weight` (num_embeddings, embedding_dim) is `_weight` if given. Otherwise it starts standard
    normal, with zeros in row `padding_idx`. That row gets no gradient. With `max_norm`, a row is
    scaled down to that norm, in place, when it is looked up.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        _weight: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings = check_int("num_embeddings", num_embeddings, 0)
        self.embedding_dim = check_int("embedding_dim", embedding_dim, 0)
        self.padding_idx = check_padding_idx(padding_idx, self.num_embeddings)
        check_max_norm(max_norm, norm_type)
        self.max_norm, self.norm_type = max_norm, norm_type
        shape = (self.num_embeddings, self.embedding_dim)
        if _weight is None:
            self.weight = new_parameter(*shape)
            self.reset_parameters()
        elif check_tensor("_weight", _weight).shape == shape:
            self.weight = Parameter(_weight)
        else:
            raise ValueError(f"Embedding: _weight must have shape {shape}, got {_weight.shape}")

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
    ) -> "Embedding":
        """Return a layer around the given matrix, which is not trained if `freeze` is set."""
        shape = check_tensor("embeddings", embeddings).shape
        if len(shape) != 2:
            raise ValueError(f"Embedding: embeddings must have shape (n, width), got {shape}")
        layer = cls(shape[0], shape[1], padding_idx, max_norm, norm_type, embeddings)
        layer.weight.requires_grad = not check_optional_flag("freeze", freeze)
        return layer

    def reset_parameters(self) -> None:
        init.normal(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, input_: Tensor) -> Tensor:
        return F.embedding(input_, self.weight, self.padding_idx, self.max_norm, self.norm_type)

    def extra_repr(self) -> str:
        options = {"padding_idx": self.padding_idx, "max_norm": self.max_norm}
        given = "".join(f", {name}={value}" for name, value in options.items() if value is not None)
        return f"{self.num_embeddings}, {self.embedding_dim}{given}"
