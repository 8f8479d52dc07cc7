"""Linear-chain conditional random fields.

`moves` (tags + 2, tags) holds the transitions, then the scores of starting and of ending at each
tag. The ops compute in its dtype, and skip the steps at which `mask` is false. Steps are laid out
as in `scans`.
"""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, sum_over
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.scans import staged, timeline_of
from lucid._ops.staging import as_indices, stored_as

__all__ = ["crf", "crf_viterbi"]


def _count(out: Array, emissions: Array, *operands: object, **options: object) -> int:
    return 2 * emissions.size * emissions.shape[-1]


@op(cost=_count)
def crf(
    needs: Needs,
    emissions: Array,
    moves: Array,
    tags: Array | None,
    mask: Array | None,
    batch_sizes: Array | None,
    order: Array | None,
    *,
    batch_first: bool,
) -> Result:
    """Each sequence's log-likelihood of `tags`, or without those the probability of every tag.

    Backward runs the recursion again, so that no lattice is kept in between.
    """
    dtype, emissions, moves = moves.dtype, staged(emissions, moves), staged(moves, moves)
    if tags is not None and mask is not None and tags.dtype.kind in "fu":
        tags = np.where(mask, tags, 0)  # Padding need not fit an index.
    path = None if tags is None else as_indices("tags", tags)
    line = timeline_of(emissions, batch_sizes, order, batch_first)
    out = _kernels.crf(emissions, moves, path, mask, line)

    def vjp(grad: Array) -> Grads:
        grad_emissions, shares = _kernels.crf(emissions, moves, path, mask, line, grad)
        return grad_emissions, sum_over(shares, (0,))[0], None, None, None, None

    return stored_as(out, dtype), vjp, (emissions, moves, path, mask)


@op(cost=_count)
def crf_viterbi(
    needs: Needs,
    emissions: Array,
    moves: Array,
    mask: Array | None,
    batch_sizes: Array | None,
    order: Array | None,
    *,
    batch_first: bool,
) -> Result:
    """The tags of each sequence's best path, with -1 outside the mask."""
    line = timeline_of(emissions, batch_sizes, order, batch_first)
    return _kernels.crf_viterbi(staged(emissions, moves), moves, mask, line), None, ()
