"""Labels from the outputs of a model that was trained with the CTC loss."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.checks import check_int
from lucid._base.devices import on_host
from lucid._ops.staging import computable
from lucid._tensor import Tensor, check_tensor
from lucid.decoding._decoded import Decoded, check_pad, padded
from lucid.nn.functional._indices import Integers, check_integers

__all__ = ["ctc_beam_search", "ctc_greedy_search"]


def _read(
    log_probs: Tensor, input_lengths: Integers | int | None, blank: int
) -> tuple[Array, Array, Array, int]:
    """The scores (steps, batch, classes), the lengths, each step's best score, and the blank.

    The best scores are (batch, steps), with zeros past the lengths.
    """
    scores = computable(on_host(check_tensor("log_probs", log_probs).data))
    if scores.ndim not in (2, 3) or not scores.shape[-1]:
        raise ValueError(
            "log_probs must have shape (steps, batch, classes) or (steps, classes), "
            f"got {scores.shape}"
        )
    scores = scores if scores.ndim == 3 else scores[:, None]
    steps, batch, classes = scores.shape
    blank, lengths = check_int("blank", blank, 0, classes - 1), np.full(batch, steps)
    if input_lengths is not None:
        is_one = isinstance(input_lengths, int)
        lengths = check_integers("input_lengths", [input_lengths] if is_one else input_lengths)
    if len(lengths) != batch or ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"input_lengths must be {batch} numbers from 0 to {steps}, got {lengths}")
    best = np.where(np.arange(steps) < lengths[:, None], scores.max(2).T, 0)
    if (spoiled := np.argwhere(~(best < np.inf))).size:
        sequence, step = spoiled[0]
        raise ValueError(
            f"log_probs must hold log-probabilities, got {best[sequence, step]} at step {step} of "
            f"sequence {sequence}"
        )
    return scores, lengths, best, blank


def ctc_greedy_search(
    log_probs: Tensor,
    input_lengths: Integers | int | None = None,
    blank: int = 0,
    *,
    pad: int | None = None,
) -> Decoded:
    """Take the likeliest class at each step, then merge repeats and drop blanks.

    The arguments are those of `ctc_loss`, and (steps, classes) counts as a batch of one. The
    log-probabilities are those of that one alignment. `pad` is by default `blank`.
    """
    scores, lengths, best, blank = _read(log_probs, input_lengths, blank)
    path = scores.argmax(2).T
    kept = (path != blank) & (np.arange(len(scores)) < lengths[:, None])
    kept[:, 1:] &= path[:, 1:] != path[:, :-1]
    return padded(path[kept], kept.sum(1), best.sum(1, np.float64), check_pad(pad, blank))


def ctc_beam_search(
    log_probs: Tensor,
    input_lengths: Integers | int | None = None,
    blank: int = 0,
    *,
    beam_size: int = 16,
    n_best: int | None = None,
    pad: int | None = None,
) -> Decoded:
    """Search for the labels whose alignments together are likeliest, by prefix beam search.

    It keeps the `beam_size` likeliest prefixes at each step, and returns the best or the `n_best`.
    Their log-probabilities lack the alignments that were dropped on the way, so they are at most
    minus `ctc_loss`. The other arguments are those of `ctc_greedy_search`.
    """
    scores, lengths, _, blank = _read(log_probs, input_lengths, blank)
    beam_size, pad = check_int("beam_size", beam_size, 1, 2**20), check_pad(pad, blank)
    kept = 1 if n_best is None else check_int("n_best", n_best, 1, beam_size)
    labels, counts, totals = _kernels.ctc_search(scores, lengths, blank, beam_size, kept)
    tokens = labels[np.arange(len(scores)) < counts[..., None]]
    if n_best is None:
        counts, totals = counts[:, 0], totals[:, 0]
    return padded(tokens, counts, totals, pad)
