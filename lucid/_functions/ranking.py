"""Functions that pick values by their rank, and find the ranks of values."""

from typing import overload

import numpy as np

from lucid._base.checks import check_choice, check_optional_flag
from lucid._base.dtypes import result_dtype
from lucid._ops import ranking
from lucid._tensor import Tensor, apply, as_operand, as_tensor, widest_float
from lucid._tensor.coercion import values_of
from lucid._tensor.fields import Operand
from lucid._tensor.ranking import Picked


def cummax(a: Tensor, /, axis: int = -1) -> Picked[Tensor]:
    """Return the largest values so far along an axis, and where each last occurred."""
    return as_tensor("a", a).cummax(axis)


def cummin(a: Tensor, /, axis: int = -1) -> Picked[Tensor]:
    """Return the smallest values so far along an axis, and where each last occurred."""
    return as_tensor("a", a).cummin(axis)


@overload
def median(a: Tensor, /, axis: None = None, keepdims: bool = False) -> Tensor: ...
@overload
def median(a: Tensor, /, axis: int, keepdims: bool = False) -> Picked[Tensor]: ...
def median(
    a: Tensor, /, axis: int | None = None, keepdims: bool = False
) -> Tensor | Picked[Tensor]:
    """Return the middle value, or the lower of two; along an axis, its index too."""
    return as_tensor("a", a).median(axis, keepdims)


def quantile(
    a: Tensor,
    /,
    q: Operand,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """Return the value below which the share `q` lies; a vector `q` gives a new first axis.

    Between two values, `interpolation` is "linear", "lower", "higher", "nearest" or "midpoint".
    """
    return as_tensor("a", a).quantile(q, axis, keepdims, interpolation=interpolation)


def searchsorted(
    sorted_sequence: Tensor,
    values: Operand,
    /,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return the index at which each value would keep the sequence in order, with NaN last.

    It lies before any equal elements, or after them with `right` or `side="right"`. A stack of
    sequences needs values with the same leading axes. `sorter` is an `argsort` of the sequence.
    """
    edges, wanted = as_tensor("sorted_sequence", sorted_sequence), as_operand("values", values)
    right, narrow = check_optional_flag("right", right), check_optional_flag("out_int32", out_int32)
    if check_choice("side", side, (None, "left", "right")) == "left" and right:
        raise ValueError('side must not be "left" with right=True')
    dtype = result_dtype((edges.data, values_of(wanted)))
    if dtype.kind == "c":
        raise TypeError(f"searchsorted needs real tensors, got {dtype}")
    if edges.data.dtype.kind != "f":
        # Nothing is rounded or wrapped to fit the sequence's integers.
        dtype = widest_float(edges) if dtype.kind == "f" else np.dtype(np.int64)
    if not isinstance(wanted, Tensor):
        wanted = Tensor(wanted, dtype=dtype)
    if not edges.ndim or (edges.ndim > 1 and edges.shape[:-1] != wanted.shape[:-1]):
        raise ValueError(
            "sorted_sequence must be a vector or have the leading axes of the values, "
            f"got shapes {edges.shape} and {wanted.shape}"
        )
    if sorter is not None:
        order = as_tensor("sorter", sorter)
        if order.shape != edges.shape:
            raise ValueError(f"sorter must have shape {edges.shape}, got {order.shape}")
        edges = edges.gather(-1, order)
    right = right or side == "right"
    found = apply(ranking.searchsorted, edges.astype(dtype), wanted.astype(dtype), right=right)
    return found.int() if narrow else found
