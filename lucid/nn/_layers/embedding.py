"""The embedding layers."""

from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._tensor import Tensor, check_tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import Parameter, new_parameter
from lucid.nn.functional._embedding import BAG_MODES, check_max_norm, check_padding_idx

__all__ = ["Embedding", "EmbeddingBag"]


def _sizes_of(layer: type, embeddings: Tensor) -> tuple[int, int]:
    shape = check_tensor("embeddings", embeddings).shape
    if len(shape) != 2:
        raise ValueError(f"{layer.__name__}: embeddings must have shape (n, width), got {shape}")
    return shape[0], shape[1]


class _Table(Module):
    sparse = False  # For pickles that lack it.

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        _weight: Tensor | None = None,
        *,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        self.sparse = check_optional_flag("sparse", sparse)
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
            raise ValueError(
                f"{type(self).__name__}: _weight must have shape {shape}, got {_weight.shape}"
            )

    def reset_parameters(self) -> None:
        init.normal(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def extra_repr(self) -> str:
        options = {"padding_idx": self.padding_idx, "max_norm": self.max_norm}
        given = "".join(f", {name}={value}" for name, value in options.items() if value is not None)
        return f"{self.num_embeddings}, {self.embedding_dim}{given}{', sparse=True' * self.sparse}"


class Embedding(_Table):
    """A table of vectors, from indices of shape (...) to (..., embedding_dim).

    `weight` (num_embeddings, embedding_dim) is `_weight` if given. Otherwise it starts standard
    normal, with zeros in row `padding_idx`. That row gets no gradient. With `max_norm`, a row is
    scaled down to that norm, in place, when it is looked up. With `sparse`, the gradient of
    `weight` is a `SparseGradient` of the rows that were used.
    """

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        sparse: bool = False,
    ) -> "Embedding":
        """Return a layer around the given matrix, which is not trained if `freeze` is set."""
        layer = cls(*_sizes_of(cls, embeddings), padding_idx, max_norm, norm_type, embeddings)
        layer.sparse |= check_optional_flag("sparse", sparse)  # A subclass may not take it.
        layer.weight.requires_grad = not check_optional_flag("freeze", freeze)
        return layer

    def forward(self, input_: Tensor) -> Tensor:
        options = self.padding_idx, self.max_norm, self.norm_type
        return F.embedding(input_, self.weight, *options, sparse=self.sparse)


class EmbeddingBag(_Table):
    """An `Embedding` that gives the "sum", "mean" or "max" of each bag of indices.

    See `functional.embedding_bag` for the forms of its input.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> None:
        self.mode = check_choice("mode", mode, BAG_MODES)
        self.include_last_offset = check_optional_flag("include_last_offset", include_last_offset)
        super().__init__(
            num_embeddings, embedding_dim, padding_idx, max_norm, norm_type, _weight, sparse=sparse
        )

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> "EmbeddingBag":
        """Return a layer around the given matrix, which is not trained if `freeze` is set."""
        layer = cls(
            *_sizes_of(cls, embeddings),
            max_norm,
            norm_type,
            mode=mode,
            sparse=sparse,
            _weight=embeddings,
            include_last_offset=include_last_offset,
            padding_idx=padding_idx,
        )
        layer.weight.requires_grad = not check_optional_flag("freeze", freeze)
        return layer

    def forward(
        self,
        input_: Tensor,
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
    ) -> Tensor:
        return F.embedding_bag(
            input_,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            mode=self.mode,
            sparse=self.sparse,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
