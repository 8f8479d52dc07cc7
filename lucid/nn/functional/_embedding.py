"""Functions from indices to vectors."""

from __future__ import annotations

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._engine import stamp
from lucid._ops import embedding as rules
from lucid._tensor import Tensor, apply, check_tensor, wrap
from lucid.nn.functional._indices import as_indices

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


def _limit_norms(table: Array, indices: Array, max_norm: float, norm_type: float) -> None:
    used = np.unique(indices)
    norms = np.linalg.norm(table[used].astype(np.float64), norm_type, axis=1)
    too_long = norms > max_norm
    if too_long.any():
        table[used[too_long]] *= (max_norm / (norms[too_long] + 1e-7))[:, None]
        stamp((table,))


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
    indices = as_indices("embedding: input_", check_tensor("input_", input_).data)
    weight = check_tensor("weight", weight)
    table = weight.data
    if table.ndim != 2:
        raise ValueError(f"embedding: weight must have shape (n, width), got {table.shape}")
    padding_idx = check_padding_idx(padding_idx, len(table))
    outside = _kernels.first_index_outside(indices, len(table))
    if outside is not None:
        raise IndexError(
            f"embedding: input_ must hold indices from 0 to {len(table) - 1} for a weight of "
            f"shape {table.shape}, got {outside}"
        )
    if max_norm is not None:
        check_max_norm(max_norm, norm_type)
        _limit_norms(table, indices, max_norm, norm_type)
    return apply(rules.embedding, weight, indices=indices, padding_idx=padding_idx)


def one_hot(input_: Tensor, num_classes: int = -1, dtype: DTypeLike | None = None) -> Tensor:
    """Return shape (..., num_classes), with 1 at each label of `input_` and 0 elsewhere.

    By default there is one class more than the largest label, and the result is int64.
    """
    labels = as_indices("one_hot: input_", check_tensor("input_", input_).data)
    if check_int("num_classes", num_classes, -1) == -1:
        if labels.size == 0:
            raise ValueError("one_hot: num_classes must be given for an empty input_, got -1")
        num_classes = max(int(labels.max()), 0) + 1
    outside = _kernels.first_index_outside(labels, num_classes)
    if outside is not None:
        raise IndexError(
            f"one_hot: input_ must hold labels from 0 to {num_classes - 1}, got {outside}"
        )
    stored = numpy_dtype(int if dtype is None else dtype)
    out = _kernels.zeros((labels.size, num_classes), stored)
    out[np.arange(labels.size), labels.reshape(-1)] = 1
    return wrap(out.reshape(*labels.shape, num_classes))
