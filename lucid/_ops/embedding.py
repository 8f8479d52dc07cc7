"""Looking rows up in a table."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.ranges import LONG_RUN, widest
from lucid._ops.record import Grads, Needs, Result, moves_only, op
from lucid._ops.staging import computable

__all__ = ["embedding"]


@op(cost=moves_only)
def embedding(needs: Needs, table: Array, *, indices: Array, padding_idx: int | None) -> Result:
    """`table[indices]`. Row `padding_idx` gets no gradient."""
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
        return (_kernels.embedding_grad(grad, indices, table_rows, skipped),)

    return out, vjp, (indices,)
