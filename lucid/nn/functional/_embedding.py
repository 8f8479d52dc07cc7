"""Functions from indices to vectors."""

from __future__ import annotations

import numpy as np

from lucid._base.checks import check_choice, check_int, check_number, check_optional_flag
from lucid._base.dtypes import DTypeLike, compute_dtype, numpy_dtype
from lucid._functions.creation import arange, tensor, zeros
from lucid._functions.joining import concatenate
from lucid._ops import embedding as rules
from lucid._tensor import Tensor, apply, check_tensor, wrap
from lucid.nn.functional._indices import check_integers

__all__ = ["embedding", "embedding_bag", "one_hot"]

BAG_MODES = ("sum", "mean", "max")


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


def _limited(
    weight: Tensor, indices: Tensor, max_norm: float, norm_type: float, sparse: bool
) -> Tensor:
    check_max_norm(max_norm, norm_type)
    table = wrap(weight.data) if sparse else weight  # Only a leaf keeps a gradient sparse.
    table = apply(rules.limit_norms, table, indices, max_norm=max_norm, norm_type=norm_type)
    return weight if sparse else table


def embedding(
    input_: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    *,
    sparse: bool = False,
) -> Tensor:
    """Return the rows of `weight` (n, width) at the indices `input_`, with shape (..., width).

    Row `padding_idx` gets no gradient. With `max_norm`, each row used whose `norm_type`-norm is
    larger is first scaled down to it, in `weight` itself. With `sparse`, the gradient of a leaf
    `weight` is a `SparseGradient`.
    """
    input_, weight = check_tensor("input_", input_), check_tensor("weight", weight)
    shape = weight.shape
    if len(shape) != 2:
        raise ValueError(f"embedding: weight must have shape (n, width), got {shape}")
    padding_idx = check_padding_idx(padding_idx, shape[0])
    sparse = sparse is not False and check_optional_flag("sparse", sparse)
    if max_norm is not None:
        weight = _limited(weight, input_, max_norm, norm_type, sparse)
    if sparse:
        return apply(rules.embedding, weight, input_, padding_idx=padding_idx, sparse=True)
    return apply(rules.embedding, weight, input_, padding_idx=padding_idx)


def _bags_of(input_: Tensor, offsets: Tensor | None, has_end: bool) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags."""
    if input_.ndim == 2 and offsets is None:
        return arange(len(input_)).repeat(input_.shape[1]).to(input_.device), len(input_)
    if input_.ndim != 1 or offsets is None:
        raise ValueError(
            "embedding_bag: input_ must be a vector with offsets or a matrix without, got shape "
            f"{input_.shape} {'without' if offsets is None else 'with'} offsets"
        )
    offsets, end = check_tensor("offsets", offsets).to("cpu"), input_.size
    starts = check_integers("offsets", offsets)
    edges = starts if has_end else np.append(starts, end)
    if not edges.size or edges[0] != 0 or edges[-1] != end or (edges[1:] < edges[:-1]).any():
        raise ValueError(
            f"embedding_bag: offsets must rise from 0 to {'' if has_end else 'at most '}{end}, "
            f"the length of input_, got {starts}"
        )
    bounds = offsets.to("cpu").astype(np.int64)
    bounds = bounds if has_end else concatenate([bounds, tensor(edges[-1:])])
    count = len(edges) - 1
    return arange(count).repeat(bounds[1:] - bounds[:-1]).to(input_.device), count


def embedding_bag(
    input_: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    *,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Return the "sum", "mean" or "max" of the rows of `weight` in each bag, as (bags, width).

    A bag is a row of the matrix `input_`, or the part of a vector from one of `offsets` to the
    next; with `include_last_offset` those end with its length. `padding_idx` is left out, and an
    empty bag gives zeros. `per_sample_weights`, shaped like `input_`, scale the terms of a sum.
    See `embedding` for the rest.
    """
    input_, weight = check_tensor("input_", input_), check_tensor("weight", weight)
    if weight.ndim != 2:
        raise ValueError(f"embedding_bag: weight must have shape (n, width), got {weight.shape}")
    if (dtype := weight.data.dtype).kind != "f":
        raise TypeError(f"embedding_bag: weight must hold real floats, got {dtype}")
    mode, sparse = check_choice("mode", mode, BAG_MODES), check_optional_flag("sparse", sparse)
    padding_idx = check_padding_idx(padding_idx, len(weight))
    has_end = check_optional_flag("include_last_offset", include_last_offset)
    bags, count = _bags_of(input_, offsets, has_end)
    indices, scales = input_.ravel(), None
    if per_sample_weights is not None:
        scales = check_tensor("per_sample_weights", per_sample_weights)
        if mode != "sum" or scales.shape != input_.shape:
            raise ValueError(
                f"embedding_bag: per_sample_weights need mode='sum' and shape {input_.shape}, "
                f"got mode={mode!r} and shape {scales.shape}"
            )
        scales = scales.ravel()
    if max_norm is not None:
        weight = _limited(weight, indices, max_norm, norm_type, sparse)
    if padding_idx is not None:
        kept = (indices != padding_idx).to("cpu")
        indices, bags, scales = indices[kept], bags[kept], None if scales is None else scales[kept]

    if mode == "max":
        rows = embedding(indices, weight, sparse=sparse)
        places = bags.unsqueeze(1).broadcast_to(rows.shape)
        empty = zeros(count, weight.shape[1], dtype=dtype, device=weight.device)
        return empty.scatter_reduce(0, places, rows, "amax", include_self=False)
    if mode == "mean":
        sizes = zeros(count, dtype=compute_dtype(dtype), device=bags.device).scatter_add(0, bags, 1)
        scales = (1 / sizes[bags]).to(weight.device)
    return apply(rules.embedding_bag, weight, indices, bags, scales, count=count, sparse=sparse)


def one_hot(input_: Tensor, num_classes: int = -1, dtype: DTypeLike | None = None) -> Tensor:
    """Return shape (..., num_classes), with 1 at each label of `input_` and 0 elsewhere.

    By default there is one class more than the largest label, and the result is int64.
    """
    input_, classes = check_tensor("input_", input_), check_int("num_classes", num_classes, -1)
    stored = numpy_dtype(int if dtype is None else dtype)
    return apply(rules.one_hot, input_, classes=classes, dtype=stored)
