"""Ops from indices to vectors."""

import numpy as np

from lucid._base.dtypes import compute_dtype
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.creation import arange
from lucid._functions.elementwise import where
from lucid._ops import embedding as ops
from lucid._ops import indexing
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


@composition(ops.embedding)
def _embedding(
    table: Tensor, indices: Tensor, *, padding_idx: int | None, sparse: bool = False
) -> Tensor:
    indices = indices.astype(np.int64)
    rows = apply(indexing.take, table, indices.unsqueeze(-1), index=(indexing.OPERAND,)).squeeze(-2)
    if padding_idx is None:
        return rows
    return where((indices == padding_idx).unsqueeze(-1), rows.detach(), rows)


@composition(ops.embedding_bag)
def _embedding_bag(
    table: Tensor, indices: Tensor, bags: Tensor, scales: Tensor | None, *, count: int, sparse: bool
) -> Tensor:
    dtype = table.data.dtype
    rows = _embedding(table, indices, padding_idx=None).astype(compute_dtype(dtype))
    terms = rows if scales is None else rows * scales.unsqueeze(1)
    shape = (count, table.shape[1])
    return apply(indexing.index_sum, terms, bags, index=(indexing.OPERAND,), shape=shape).astype(
        dtype
    )


@gradient(ops.limit_norms)
def _limit_norms(
    needs: Needs, grad: Tensor, result: None, *operands: Tensor, **options: float
) -> Gradients:
    return (grad,)


@composition(ops.one_hot)
def _one_hot(labels: Tensor, *, classes: int, dtype: np.dtype[np.generic]) -> Tensor:
    count = int(labels.max()) + 1 if classes == -1 else classes
    return (labels.unsqueeze(-1) == arange(count)).astype(dtype)
