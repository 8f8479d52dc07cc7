"""Attention for the rare operands with infinities, NaNs or products that overflow.

The kernel multiplies a hidden value by a weight of zero, which keeps a NaN. So it runs again with
zeros for such values, and once more on flags, to learn which results truly depend on them.
"""

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._kernels import AttentionCall
from lucid._ops.ranges import widest

__all__ = ["Piece", "RepairedCall", "Settings"]

# `AttentionCall`'s last arguments: true_ignores, causal, scale, dropout and key.
Settings = tuple[bool, bool, float, float, int]
# Some samples and some heads.
Piece = tuple[slice, slice]


def _finite_part(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


def _bad_rows(x: Array) -> Array:
    return np.asarray(~np.isfinite(x).all(-1, keepdims=True))


class RepairedCall:
    """Stands in for a spoiled `AttentionCall`, whose result was `first_out`."""

    spoiled = False

    def __init__(self, first_out: Array, operands: tuple[Array, ...], settings: Settings) -> None:
        q, k, v, *masks = operands
        dtype, (true_ignores, causal, *_) = q.dtype, settings
        clean = [_finite_part(x) for x in (q, k, v)]
        clean[0] = np.broadcast_to(clean[0], first_out.shape[:2] + q.shape[2:])
        self._call = AttentionCall(clean[0], clean[1], clean[2], tuple(masks), *settings)
        if self._call.spoiled and dtype == np.float32:
            self._call = AttentionCall(
                widest(clean[0]), clean[1], clean[2], tuple(masks), *settings
            )

        def spread(flags: Array) -> AttentionCall:
            """Equal scores under the same masks: a result is nonzero if it sees a flag."""
            blank_q, blank_k = [np.zeros((*x.shape[:3], 1), dtype) for x in (first_out, k)]
            return AttentionCall(
                blank_q, blank_k, flags, tuple(masks), true_ignores, causal, 1, 0, 0
            )

        self._keys_seen = spread(np.ones((1, 1, k.shape[2], 1), dtype))
        self._bad_weights = (spread(_bad_rows(k)).out != 0) | (
            _bad_rows(q) & (self._keys_seen.out != 0)
        )
        self._bad_out = self._bad_weights | (spread(~np.isfinite(v)).out != 0)
        self.out = np.where(self._bad_out, first_out, cast(self._call.out, dtype))

    def gradients(
        self, grad: Array, of_scores: bool, piece: Piece | None = None
    ) -> tuple[Array, Array, Array, Array | None]:
        """A bad result whose gradient is not zero gives NaN to its query and the keys it sees."""
        grad_q, grad_k, grad_v, scores = self._call.gradients(_finite_part(grad), of_scores, piece)
        used, bad_grad = grad != 0, _bad_rows(grad) & (self._keys_seen.out != 0)
        for_values = bad_grad | (self._bad_weights & used.any(-1, keepdims=True))
        for_scores = bad_grad | (self._bad_out & used).any(-1, keepdims=True)
        if for_scores.any():
            queries = for_scores[piece or ...]
            np.copyto(grad_q, np.nan, where=queries)
            if scores is not None:
                np.copyto(scores, np.nan, where=queries)
            for target, flags in (grad_k, for_scores), (grad_v, for_values):
                seen = self._keys_seen.gradients(flags, False, piece)[2]
                np.copyto(target, np.nan, where=seen != 0)
        return grad_q, grad_k, grad_v, scores
