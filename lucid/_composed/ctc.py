"""The loss of connectionist temporal classification, by its forward recursion."""

import math

import numpy as np

from lucid._composed.pair_losses import reduced
from lucid._composed.precision import narrowed, widest
from lucid._composed.table import composition
from lucid._functions.creation import arange, full
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate, stack
from lucid._ops import ctc as ops
from lucid._tensor import Tensor


def _states(targets: Tensor, lengths: Tensor, steps: int, blank: int) -> Tensor:
    """Each sequence's classes, with blanks between and around them, and blanks for padding."""
    width = targets.shape[-1]
    states = arange(2 * min(width, steps) + 1)
    starts = arange(len(lengths)) * width if targets.ndim == 2 else lengths.cumsum() - lengths
    is_label = (states % 2 == 1) & (states // 2 < lengths.unsqueeze(1))
    labels = concatenate([targets.astype(np.int64).flatten(), full((1,), blank)])
    return labels[where(is_label, starts.unsqueeze(1) + states // 2, -1)]


def _moved(x: Tensor, by: int, fill: float) -> Tensor:
    """For each state, the value of the one that is so many earlier."""
    return where(arange(x.shape[1]) < by, fill, x.roll(by, 1))


@composition(ops.ctc_loss)
def _ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Tensor:
    lengths = target_lengths.astype(np.int64)
    classes = _states(targets, lengths, len(log_probs), blank)
    may_skip = (classes != blank) & (classes != _moved(classes, 2, blank))
    emitted = widest(log_probs)[:, arange(len(classes)).unsqueeze(1), classes]
    states = arange(classes.shape[1])
    alpha = where(states == 0, 0, -math.inf).astype(emitted.dtype).broadcast_to(classes.shape)
    for step, chances in enumerate(emitted.unbind()):
        skipping = where(may_skip, _moved(alpha, 2, -math.inf), -math.inf)
        reached = stack([alpha, _moved(alpha, 1, -math.inf), skipping]).logsumexp(0)
        alpha = where(input_lengths.unsqueeze(1) > step, reached + chances, alpha)
    to_go = 2 * lengths.unsqueeze(1) - states
    losses = -where((to_go == 0) | (to_go == 1), alpha, -math.inf).logsumexp(1)
    # The factor leaves an impossible target's loss as it is, and makes its gradient NaN.
    is_impossible = losses == math.inf
    if zero_infinity:
        losses = where(is_impossible, 0, losses)
    else:
        losses = losses * where(is_impossible, math.inf, 1)
    losses = losses / lengths.clip(1, None) if reduction == "mean" else losses
    return narrowed(reduced(losses, reduction), log_probs)
