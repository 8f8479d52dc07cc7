"""Linear-chain conditional random fields, one step at a time."""

from collections.abc import Callable

import numpy as np

from lucid._composed.precision import narrowed, widened
from lucid._composed.table import composition
from lucid._composed.timeline import Timeline
from lucid._functions.creation import ones_like, zeros_like
from lucid._functions.elementwise import where
from lucid._functions.joining import stack
from lucid._ops import crf as ops
from lucid._tensor import Tensor

# Stands for -inf in sums over paths, so that a tag which none reaches has finite derivatives.
_FORBIDDEN = -1e30


def _softmax(scores: Tensor) -> Tensor:
    """Along axis 1."""
    weights = (scores - scores.detach().max(1, keepdims=True)).exp()
    return weights / weights.sum(1, keepdims=True)


def _log_sum(scores: Tensor, axis: int) -> Tensor:
    top = scores.detach().max(axis, keepdims=True)
    return (scores - top).exp().sum(axis).log() + top.squeeze(axis)


class _Lattice:
    """The forward recursion, which merges the paths into a tag with `merge(scores, axis)`.

    `arrivals[t]` (batch, from, to) scores the moves into step t, and `ends` (batch, tags) whole
    paths, less `shift`. Steps outside the mask pass everything on as it is.
    """

    def __init__(
        self,
        emissions: Tensor,
        moves: Tensor,
        mask: Tensor | None,
        line: Timeline,
        merge: Callable[[Tensor, int], Tensor],
    ) -> None:
        live = ones_like(emissions[..., 0]) if mask is None else mask.astype(np.int64)
        self.live = line.padded(live).unsqueeze(2) > 0
        self.emissions = where(self.live, line.padded(widened(emissions, moves)), 0)
        moves = widened(moves).clip(_FORBIDDEN, None)
        self.arrivals = []
        alpha = zeros_like(self.emissions.sum(0))
        self.shift, self.started = alpha[:, 0], alpha[:, :1] > 0
        for scores, counts in zip(self.emissions.clip(_FORBIDDEN, None), self.live, strict=True):
            self.arrivals.append(alpha.unsqueeze(2) + moves[:-2])
            arrived = where(self.started, merge(self.arrivals[-1], 1), moves[-2]) + scores
            alpha, self.started = where(counts, arrived, alpha), self.started | counts
            top = alpha.detach().max(1)
            alpha, self.shift = alpha - top.unsqueeze(1), self.shift + top
        self.ends = alpha + moves[-1]

    def backwards(self, last: Tensor, step: Callable[[Tensor, Tensor], Tensor]) -> list[Tensor]:
        """A value for each step, where `step(value, arrivals)` gives that of the step before."""
        values = [last]
        for arrivals, counts in zip(self.arrivals[:0:-1], self.live.unbind()[:0:-1], strict=True):
            values.append(where(counts, step(values[-1], arrivals), values[-1]))
        return values[::-1]


def _path_scores(lattice: _Lattice, moves: Tensor, tags: Tensor) -> Tensor:
    tags = where(lattice.live, tags.unsqueeze(2), 0).astype(np.int64)
    scores = lattice.emissions.gather(2, tags).sum(0)
    before = zeros_like(scores, dtype=np.int64) + (len(moves) - 2)
    for tag, counts in zip(tags, lattice.live, strict=True):
        scores = scores + where(counts, moves[before, tag], 0)
        before = where(counts, tag, before)
    return (scores + moves[-1][where(lattice.started, before, 0)]).squeeze(1)


@composition(ops.crf)
def _crf(
    emissions: Tensor,
    moves: Tensor,
    tags: Tensor | None,
    mask: Tensor | None,
    batch_sizes: Tensor | None,
    order: Tensor | None,
    *,
    batch_first: bool,
) -> Tensor:
    line = Timeline(emissions, batch_sizes, order, batch_first)
    lattice = _Lattice(emissions, moves, mask, line, _log_sum)
    if tags is None:
        marginals = lattice.backwards(
            _softmax(lattice.ends),
            lambda after, arrivals: (_softmax(arrivals) * after.unsqueeze(1)).sum(2),
        )
        return narrowed(line.unpadded(where(lattice.live, stack(marginals), 0)), moves)
    scores = _path_scores(lattice, widened(moves), line.padded(tags))
    out = where(lattice.started.squeeze(1), scores - lattice.shift - _log_sum(lattice.ends, 1), 0)
    # Rounding must not make a path likelier than all of them together.
    return narrowed(out - out.detach().clip(0, None), moves)


@composition(ops.crf_viterbi)
def _crf_viterbi(
    emissions: Tensor,
    moves: Tensor,
    mask: Tensor | None,
    batch_sizes: Tensor | None,
    order: Tensor | None,
    *,
    batch_first: bool,
) -> Tensor:
    line = Timeline(emissions, batch_sizes, order, batch_first)
    lattice = _Lattice(emissions, moves, mask, line, Tensor.max)
    path = lattice.backwards(
        lattice.ends.argmax(1, keepdims=True),
        lambda after, arrivals: arrivals.argmax(1).gather(1, after),
    )
    return line.unpadded(where(lattice.live, stack(path), -1).squeeze(2))
