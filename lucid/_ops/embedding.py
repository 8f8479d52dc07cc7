"""Ops from indices to vectors. Indices may be of any dtype that holds whole numbers."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.ranges import LONG_RUN, widest
from lucid._ops.record import Effect, Grads, Needs, Result, moves_only, op, without_gradient
from lucid._ops.staging import as_indices, computable

__all__ = ["embedding", "limit_norms", "one_hot"]


def _rows_of(table: Array, indices: Array) -> Array:
    indices = as_indices("embedding: input_", indices)
    outside = _kernels.first_index_outside(indices, len(table))
    if outside is not None:
        raise IndexError(
            f"embedding: input_ must hold indices from 0 to {len(table) - 1} for a weight of "
            f"shape {table.shape}, got {outside}"
        )
    return indices


@op(cost=moves_only, ignores=(0,))
def embedding(needs: Needs, table: Array, indices: Array, *, padding_idx: int | None) -> Result:
    """`table[indices]`. Row `padding_idx` gets no gradient."""
    indices = _rows_of(table, indices)
    if table.dtype.char in "fd" and table.flags.c_contiguous:
        out = _kernels.embedding(table, indices)
    else:
        out = table[indices[..., None]][..., 0, :]  # The extra axis makes a 0-d index copy too.
    table_rows, skipped = len(table), -1 if padding_idx is None else padding_idx

    def vjp(grad: Array) -> Grads:
        grad = computable(grad)
        if indices.size > LONG_RUN:
            uses = np.bincount(indices[indices != skipped])
            grad = widest(grad) if uses.max(initial=0) > LONG_RUN else grad
        return _kernels.embedding_grad(grad, indices, table_rows, skipped), None

    return out, vjp, (indices,)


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
