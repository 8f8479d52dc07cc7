"""Dropout layers. In evaluation mode, each returns its input."""

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.dtypes import compute_dtype
from lucid._functions.creation import arange, ones
from lucid._ops.dropout import apply_mask
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn import functional as F
from lucid.nn._module import Module
from lucid.nn._packed import PackedSequence, checked_fields
from lucid.nn._timeline import Sequences

__all__ = [
    "AlphaDropout",
    "DropBlock",
    "DropPath",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "VariationalDropout",
]


class _Dropout(Module):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = check_number("p", p, 0, 1)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout(_Dropout):
    """Zeroes each value with probability `p`, and scales the others by `1 / (1 - p)`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.dropout(input_, self.p, self.training)


class Dropout1d(_Dropout):
    """Dropout of whole channels of (N, C, L) or (C, L)."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.dropout1d(input_, self.p, self.training)


class Dropout2d(_Dropout):
    """Dropout of whole channels of (N, C, H, W)."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.dropout2d(input_, self.p, self.training)


class Dropout3d(_Dropout):
    """Dropout of whole channels of (N, C, D, H, W) or (C, D, H, W)."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.dropout3d(input_, self.p, self.training)


def drop_for_all_steps(input_: Sequences, p: float, batch_first: bool) -> Sequences:
    """Dropout with one mask for each sequence, drawn in the caller's order."""

    def factors(like: Tensor, *shape: int) -> Tensor:
        return F.dropout(ones(shape, dtype=compute_dtype(like.data.dtype), device=like.device), p)

    if isinstance(input_, PackedSequence):
        sizes, order, packing = checked_fields(input_)
        data = input_.data
        ranks = arange(len(data)) - (sizes.cumsum() - sizes).repeat(sizes)
        masks = factors(data, packing.batch, *data.shape[1:])
        masks = masks[(ranks if order is None else order[ranks]).to(data.device)]
        return input_._replace(data=apply(apply_mask, data, masks))
    x = check_tensor("input_", input_)
    if x.ndim < 2:
        raise ValueError(f"input_ must have an axis of steps and one of features, got {x.shape}")
    time = int(batch_first and x.ndim > 2)
    return apply(apply_mask, x, factors(x, *x.shape[:time], 1, *x.shape[time + 1 :]))


class VariationalDropout(_Dropout):
    """Dropout that zeroes the same features at every step of a sequence.

    The input is (steps, batch, ...), with `batch_first` (batch, steps, ...), a single sequence
    (steps, features), or a `PackedSequence`.
    """

    def __init__(self, p: float = 0.5, batch_first: bool = False) -> None:
        super().__init__(p)
        self.batch_first = check_optional_flag("batch_first", batch_first)

    def forward(self, input_: Sequences) -> Sequences:
        if not (self.training and self.p):
            return input_
        return drop_for_all_steps(input_, self.p, self.batch_first)

    def extra_repr(self) -> str:
        return f"p={self.p}, batch_first={self.batch_first}"


class AlphaDropout(_Dropout):
    """Dropout for SELU networks, which keeps a mean of zero and a variance of one."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.alpha_dropout(input_, self.p, self.training)


class DropBlock(_Dropout):
    """Zeroes squares that cover about a share `p` of each channel; see `functional.drop_block`."""

    def __init__(self, block_size: int, p: float = 0.1, eps: float = 1e-7) -> None:
        super().__init__(p)
        self.block_size = check_int("block_size", block_size, 1)
        self.eps = check_number("eps", eps, 0)

    def forward(self, input_: Tensor) -> Tensor:
        return F.drop_block(input_, self.block_size, self.p, self.eps, training=self.training)

    def extra_repr(self) -> str:
        return f"{self.block_size}, p={self.p}"


class DropPath(Module):
    """Zeroes each sample with probability `drop_prob`; see `functional.drop_path`."""

    def __init__(self, drop_prob: float = 0.1, scale_by_keep: bool = True) -> None:
        super().__init__()
        self.drop_prob = check_number("drop_prob", drop_prob, 0, 1)
        self.scale_by_keep = check_optional_flag("scale_by_keep", scale_by_keep)

    def forward(self, input_: Tensor) -> Tensor:
        return F.drop_path(input_, self.drop_prob, self.scale_by_keep, training=self.training)

    def extra_repr(self) -> str:
        return f"drop_prob={self.drop_prob}, scale_by_keep={self.scale_by_keep}"
