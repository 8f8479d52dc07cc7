"""Tables of vectors."""

from typing import Any, Self

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn import init
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._layer import Layer, listed
from lucid.torch.nn.parameter import Parameter, new_parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Layer):
    def _make_table(
        self,
        rows: int,
        width: int,
        padding_idx: int | None,
        given: Tensor | None,
        device: Device,
        dtype: DType,
    ) -> None:
        if padding_idx and not -rows <= padding_idx < rows:
            raise AssertionError(f"padding_idx must name one of {rows} rows, got {padding_idx}")
        if given is not None and given.shape != (rows, width):
            raise AssertionError(f"_weight must have shape {rows, width}, got {tuple(given.shape)}")
        self.num_embeddings, self.embedding_dim = rows, width
        self.padding_idx = padding_idx and padding_idx % rows
        if given is None:
            self.weight = new_parameter((rows, width), device, dtype)
            self.reset_parameters()
        else:
            self.weight = Parameter(given, given.is_floating_point() or given.is_complex())

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0


def _loaded(cls: Any, embeddings: Tensor, freeze: bool, **options: object) -> Any:
    if embeddings.ndim != 2:
        raise AssertionError(f"embeddings must be a matrix, got shape {tuple(embeddings.shape)}")
    rows, width = embeddings.shape
    table = cls(num_embeddings=rows, embedding_dim=width, _weight=embeddings, **options)
    return table.requires_grad_(not freeze)


class Embedding(_Table):
    """Looks up a row of `weight` for each index."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self._start_with(max_norm=max_norm, norm_type=norm_type, sparse=sparse)
        self.scale_grad_by_freq = scale_grad_by_freq
        self._make_table(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype)
        if _freeze:
            self.weight.requires_grad_(False)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """Make a table in the memory of a matrix."""
        return _loaded(
            cls,
            embeddings,
            freeze,
            padding_idx=padding_idx,
            max_norm=max_norm,
            norm_type=norm_type,
            scale_grad_by_freq=scale_grad_by_freq,
            sparse=sparse,
        )

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *options)

    def extra_repr(self) -> str:
        usual = {"max_norm": None, "norm_type": 2, "scale_grad_by_freq": False, "sparse": False}
        return listed(self, "=num_embeddings", "=embedding_dim", padding_idx=None, **usual)


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of the rows of `weight` for each bag of indices."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self._start_with(max_norm=max_norm, norm_type=norm_type, mode=mode, sparse=sparse)
        self.scale_grad_by_freq, self.include_last_offset = scale_grad_by_freq, include_last_offset
        self._make_table(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """Make a table in the memory of a matrix."""
        return _loaded(
            cls,
            embeddings,
            freeze,
            max_norm=max_norm,
            norm_type=norm_type,
            scale_grad_by_freq=scale_grad_by_freq,
            mode=mode,
            sparse=sparse,
            include_last_offset=include_last_offset,
            padding_idx=padding_idx,
        )

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        bags = per_sample_weights, self.include_last_offset, self.padding_idx
        return F.embedding_bag(input, self.weight, offsets, *options, *bags)

    def extra_repr(self) -> str:
        usual = {"max_norm": None, "norm_type": 2, "scale_grad_by_freq": False}
        parts = listed(self, "=num_embeddings", "=embedding_dim", **usual), f"mode={self.mode!r}"
        return ", ".join(filter(None, (*parts, listed(self, padding_idx=None))))
