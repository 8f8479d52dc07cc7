"""Functions from indices to vectors."""

from __future__ import annotations

from lucid._base.checks import check_int, check_number
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._ops import embedding as rules
from lucid._tensor import Tensor, apply, check_tensor

__all__ = ["embedding", "one_hot"]


def check_padding_idx(padding_idx: int | None, rows: int) -> int | None:
    """The index counted from the start of the table."""
    if padding_idx is None:
        return None
    return check_int("padding_idx", padding_idx, -rows, rows - 1) % rows


def check_max_norm(max_norm: float | None, norm_type: float) -> None:
    """Refuse a bound or an order that no norm can have."""
    if max_norm is not None:
        check_number("max_norm", max_norm, 0)
        check_number("norm_type", norm_type, 0, open_low=True)


def embedding(
    input_: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
) -> Tensor:
    """Return the rows of `weight` (n, width) at the indices `input_`, with shape (..., width).

    Row `padding_idx` gets no gradient. With `max_norm`, each row used whose `norm_type`-norm is
    larger is first scaled down to it, in `weight` itself.
    """
    input_, weight = check_tensor("input_", input_), check_tensor("weight", weight)
    shape = weight.shape
    if len(shape) != 2:
        raise ValueError(f"embedding: weight must have shape (n, width), got {shape}")
    padding_idx = check_padding_idx(padding_idx, shape[0])
    if max_norm is not None:
        check_max_norm(max_norm, norm_type)
        weight = apply(rules.limit_norms, weight, input_, max_norm=max_norm, norm_type=norm_type)
    return apply(rules.embedding, weight, input_, padding_idx=padding_idx)


def one_hot(input_: Tensor, num_classes: int = -1, dtype: DTypeLike | None = None) -> Tensor:
    """Return shape (..., num_classes), with 1 at each label of `input_` and 0 elsewhere.

    By default there is one class more than the largest label, and the result is int64.
    """
    input_, classes = check_tensor("input_", input_), check_int("num_classes", num_classes, -1)
    stored = numpy_dtype(int if dtype is None else dtype)
    return apply(rules.one_hot, input_, classes=classes, dtype=stored)
