"""Beam search over any model that predicts one token at a time."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number, check_room
from lucid._base.modes import no_grad
from lucid.decoding._decoded import Decoded, check_pad, padded
from lucid.decoding._stepping import BatchAxes, Reorder, State, Step, Stepper
from lucid.nn.functional._indices import Integers

__all__ = ["beam_search", "largest"]


def largest(values: Array, count: int) -> Array:
    """The positions of each row's `count` largest values, in any order."""
    if count == 1:
        return values.argmax(1, keepdims=True)
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, 1)[:, -count:]


class _Ended:
    """The best outputs so far of each sequence, best first."""

    def __init__(self, count: int, kept: int) -> None:
        self.outputs = [[np.empty(0, np.int64)] * kept for _ in range(count)]
        self.scores, self.log_probs = np.full((2, count, kept), -np.inf)

    def offer(self, sequence: int, tokens: Array, log_prob: float, score: float) -> None:
        scores, log_probs = self.scores[sequence], self.log_probs[sequence]
        if (place := np.count_nonzero(scores >= score)) < len(scores):
            scores[place:] = score, *scores[place:-1]
            log_probs[place:] = log_prob, *log_probs[place:-1]
            self.outputs[sequence].insert(place, tokens.copy())
            self.outputs[sequence].pop()

    def decoded(self, shape: tuple[int, ...], pad: int) -> Decoded:
        outputs = [tokens for best in self.outputs for tokens in best]
        lengths = np.array([len(tokens) for tokens in outputs], np.int64).reshape(shape)
        tokens = np.concatenate([np.empty(0, np.int64), *outputs])
        return padded(tokens, lengths, self.log_probs.reshape(shape), pad)


def beam_search(
    step: Step[State],
    start: Integers,
    state: State,
    *,
    max_length: int,
    eos: int | Sequence[int] | None = None,
    beam_size: int = 4,
    length_penalty: float = 0.6,
    n_best: int | None = None,
    pad: int | None = None,
    batch_axis: BatchAxes = 0,
    reorder: Reorder[State] | None = None,
) -> Decoded:
    """Search for the likeliest output after each of the N tokens in `start`, without gradients.

    `step(tokens, state)` takes one token for each row, and returns logits (rows, vocabulary) for
    the next and the new state. A logit of -inf forbids its token. At first there are N rows.
    Between steps they are repeated and dropped, in every tensor and array of the state, which may
    be nested in tuples, lists, dicts and dataclasses. `batch_axis` is the axis of rows: one for
    all, or nested like the state, with None for parts that all rows share. Any other state needs
    `reorder(state, rows)`, which returns it with those rows.

    Every step keeps the `beam_size` likeliest continuations and sets aside those that end, at a
    token of `eos` or at `max_length`. So one beam is greedy search. Ended outputs compete by
    `log_prob / ((5 + length) / 6) ** length_penalty`, and `n_best` asks for several. Where there
    are too few, the rest have length 0 and log-probability -inf. `pad` is by default the first
    `eos`.
    """
    stepper = Stepper(step, start, state, eos, batch_axis, reorder)
    max_length = check_int("max_length", max_length, 1)
    beam_size = check_int("beam_size", beam_size, 1)
    length_penalty = check_number("length_penalty", length_penalty, 0, open_high=True)
    kept = 1 if n_best is None else check_int("n_best", n_best, 1, beam_size)
    pad = check_pad(pad, (*stepper.ends, 0)[0])

    def discount(length: int) -> float:
        return (6 / (5 + length)) ** length_penalty

    count = len(stepper.start)
    ended = _Ended(count, kept)
    # These arrays have a row for each sequence that is still open, and a column for each beam.
    sequences, log_probs = np.arange(count), np.zeros((count, 1))
    prefixes, parents = stepper.start.reshape(count, 1, 1), sequences[:, None]
    while len(sequences):
        length, rows = prefixes.shape[2], np.arange(len(sequences))[:, None]
        with no_grad():
            following = stepper.advance(
                prefixes[:, :, -1].ravel(), parents.ravel(), log_probs.ravel() == -np.inf
            ).reshape(*log_probs.shape, -1)
        if length == 1:
            # Beams multiply step by step, so too many would exhaust memory only late.
            most = min(beam_size, following.shape[2] ** min(max_length - 1, 64))
            check_room("beam_size", beam_size, 8 * most * following.size)
        totals = (log_probs[:, :, None] + following).reshape(len(sequences), -1)
        picks = largest(totals, beam_size)
        beams, tokens = np.divmod(picks, following.shape[2])
        log_probs, parents = totals[rows, picks], rows * following.shape[1] + beams
        prefixes = np.concatenate([prefixes[rows, beams], tokens[:, :, None]], 2)

        ends = (stepper.is_end(tokens) | (length == max_length)) & (log_probs > -np.inf)
        for row, beam in np.argwhere(ends):
            found = log_probs[row, beam]
            ended.offer(sequences[row], prefixes[row, beam, 1:], found, found * discount(length))
        log_probs[ends] = -np.inf

        # A beam only gets less likely, so at best it ends as it stands with the longest's discount.
        hopes = log_probs.max(1)
        going = np.flatnonzero(hopes > -np.inf)
        going = going[hopes[going] * discount(max_length) > ended.scores[sequences[going], -1]]
        sequences, log_probs = sequences[going], log_probs[going]
        prefixes, parents = prefixes[going], parents[going]
    return ended.decoded((count,) if n_best is None else (count, kept), pad)
