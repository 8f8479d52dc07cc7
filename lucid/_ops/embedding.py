"""Ops from indices to vectors. Indices may be of any dtype that holds whole numbers."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, sum_over
from lucid._base.sparse import SparseGradient
from lucid._ops import maps
from lucid._ops.ranges import LONG_RUN, widest
from lucid._ops.record import Effect, Grads, Needs, Result, moves_only, op, without_gradient
from lucid._ops.staging import as_indices, computable, stored_as

__all__ = ["embedding", "embedding_bag", "limit_norms", "one_hot"]


def _rows_of(table: Array, indices: Array) -> Array:
    indices = as_indices("embedding: input_", indices)
    outside = _kernels.first_index_outside(indices, len(table))
    if outside is not None:
        raise IndexError(
            f"embedding: input_ must hold indices from 0 to {len(table) - 1} for a weight of "
            f"shape {table.shape}, got {outside}"
        )
    return indices


def _sum_by_row(
    terms: Array,
    indices: Array,
    rows: int,
    skipped: int = -1,
    sources: Array | None = None,
    scales: Array | None = None,
) -> Array:
    """A matrix whose row `indices[i]` gains `scales[i] * terms[sources[i]]`."""
    is_long = indices.size > LONG_RUN and (
        np.bincount(indices[indices != skipped]).max(initial=0) > LONG_RUN
    )
    if sources is not None and (is_long or not _suits_kernels(terms)):
        terms, sources = terms[sources], None  # So that no whole table is converted.
    terms = widest(computable(terms)) if is_long else computable(terms)
    return _kernels.embedding_grad(terms, indices, rows, skipped, sources, scales)


def _sparse_sum_by_row(
    terms: Array,
    indices: Array,
    rows: int,
    skipped: int = -1,
    sources: Array | None = None,
    scales: Array | None = None,
) -> SparseGradient:
    used, places = _kernels.distinct_rows(indices, rows)
    values = _sum_by_row(terms, places, len(used), -1, sources, scales)
    if skipped >= 0 and not (kept := used != skipped).all():
        used, values = used[kept], values[kept]
    return SparseGradient._unchecked(used, values, (rows, values.shape[1]))


def _distinct_terms(grad: Array) -> tuple[Array, Array | None]:
    """The gradient of pooled rows is broadcast. This reads it in place, through `sources`."""
    if 0 not in grad.strides[:-1] or not grad.size:
        return grad, None
    terms = grad[tuple([slice(None if stride else 1) for stride in grad.strides[:-1]])]
    count = terms.size // grad.shape[-1]
    sources = np.empty(grad.shape[:-1], np.int64)
    sources[...] = np.arange(count).reshape(terms.shape[:-1])
    return terms.reshape(count, -1), sources


def _suits_kernels(table: Array) -> bool:
    return table.dtype.char in "fd" and table.flags.c_contiguous


@op(cost=moves_only, ignores=(0,))
def embedding(
    needs: Needs, table: Array, indices: Array, *, padding_idx: int | None, sparse: bool = False
) -> Result:
    """`table[indices]`. Row `padding_idx` gets no gradient."""
    indices = _rows_of(table, indices)
    if _suits_kernels(table):
        out = _kernels.embedding(table, indices)
    else:
        out = table[indices[..., None]][..., 0, :]  # The extra axis makes a 0-d index copy too.
    table_rows, skipped = len(table), -1 if padding_idx is None else padding_idx

    summed = _sparse_sum_by_row if sparse else _sum_by_row

    def vjp(grad: Array) -> Grads:
        terms, sources = _distinct_terms(grad)
        return summed(terms, indices, table_rows, skipped, sources), None

    return out, vjp, (indices,)


def _bag_cost(out: Array, table: Array, indices: Array, *rest: object, **options: object) -> int:
    return 2 * indices.size * table.shape[1]


@op(cost=_bag_cost, linear_in=(0, 3))
def embedding_bag(
    needs: Needs,
    table: Array,
    indices: Array,
    bags: Array,
    scales: Array | None,
    *,
    count: int,
    sparse: bool,
) -> Result:
    """`count` sums, of which number `bags[i]` has the term `scales[i] * table[indices[i]]`."""
    indices, table_rows = _rows_of(table, indices), len(table)
    out = stored_as(_sum_by_row(table, bags, count, -1, indices, scales), table.dtype)
    summed = _sparse_sum_by_row if sparse else _sum_by_row

    def vjp(grad: Array) -> Grads:
        for_table = summed(grad, indices, table_rows, -1, bags, scales) if needs[0] else None
        if not needs[3]:
            return for_table, None, None, None
        products = maps.multiply(computable(table[indices]), computable(grad[bags]))
        return for_table, None, None, sum_over(products, (1,)).reshape(-1)

    return out, vjp, (indices, bags, scales, table if needs[3] else None)


@op(cost=moves_only, ignores=(0, 1), effect=Effect.WRITES)
def limit_norms(
    needs: Needs, table: Array, indices: Array, *, max_norm: float, norm_type: float
) -> Result:
    """The table, with the rows at `indices` scaled down in place. The gradient passes unchanged."""
    used = np.unique(_rows_of(table, indices))
    norms = np.linalg.norm(table[used].astype(np.float64), norm_type, axis=1)
    too_long = norms > max_norm
    if too_long.any():
        table[used[too_long]] *= (max_norm / (norms[too_long] + 1e-7))[:, None]
    else:
        table = table.view()  # Only the array itself counts as written.
    return table, lambda grad: (grad, None), ()


@without_gradient
def one_hot(labels: Array, *, classes: int, dtype: np.dtype[np.generic]) -> Array:
    """With -1 `classes`, there is one more than the largest label."""
    labels = as_indices("one_hot: input_", labels)
    if classes == -1:
        if labels.size == 0:
            raise ValueError("one_hot: num_classes must be given for an empty input_, got -1")
        classes = max(int(labels.max()), 0) + 1
    outside = _kernels.first_index_outside(labels, classes)
    if outside is not None:
        raise IndexError(f"one_hot: input_ must hold labels from 0 to {classes - 1}, got {outside}")
    out = _kernels.zeros((labels.size, classes), dtype)
    out[np.arange(labels.size), labels.reshape(-1)] = 1
    return out.reshape(*labels.shape, classes)
