"""Beam search over any decoder that predicts one token at a time."""

from typing import NamedTuple, Protocol

import numpy as np

from lucid._base.arrays import Array
from lucid._tensor import Tensor, wrap
from lucid.nn import functional as F

__all__ = ["Decoded", "beam_search"]


class Decoder(Protocol):
    """Holds some sentences, each with the same number of beams, at first one."""

    def step(self, tokens: Array) -> Tensor:
        """Append `tokens` (sentences, beams), and return logits (sentences, beams, vocabulary)."""

    def select(self, sentences: Array, beams: Array) -> None:
        """Keep these sentences, given in rising order, each with a row of `beams` to continue."""


class Decoded(NamedTuple):
    """`tokens` (N, longest), each row's length with its end token, and its log-probability."""

    tokens: Tensor
    lengths: Tensor
    log_probs: Tensor


def _largest(values: Array, count: int) -> Array:
    """The positions of each row's `count` largest values, in any order."""
    if count == 1:
        return values.argmax(1, keepdims=True)
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, 1)[:, -count:]


def _padded(rows: list[Array], pad: int, log_probs: Array) -> Decoded:
    lengths = np.array([len(row) for row in rows], np.int64)
    tokens = np.full((len(rows), lengths.max(initial=0)), pad, np.int64)
    for padded, row in zip(tokens, rows, strict=True):
        padded[: len(row)] = row
    return Decoded(wrap(tokens), wrap(lengths), wrap(log_probs))


def beam_search(
    decoder: Decoder,
    count: int,
    *,
    bos: int,
    eos: int | None,
    pad: int,
    max_length: int,
    beam_size: int,
    length_penalty: float,
) -> Decoded:
    """The best output found for each of the decoder's `count` sentences.

    Every step keeps the `beam_size` likeliest continuations, and sets aside those that end. So one
    beam is greedy search. Ended outputs compete by log-probability over Wu et al.'s (2016) penalty.
    """

    def discount(length: int) -> float:
        return (6 / (5 + length)) ** length_penalty

    outputs = [np.empty(0, np.int64)] * count
    scores, output_log_probs = np.full((2, count), -np.inf)
    # From here on, a row stands for one of the sentences that are still open.
    sentences, log_probs = np.arange(count), np.zeros((count, 1))
    prefixes = np.full((count, 1, 1), bos, np.int64)
    while len(sentences):
        length, rows = prefixes.shape[2], np.arange(len(sentences))[:, None]
        following = F.log_softmax(decoder.step(prefixes[:, :, -1])).data
        totals = (log_probs[:, :, None] + following).reshape(len(sentences), -1)
        picks = _largest(totals, beam_size)
        log_probs = totals[rows, picks]
        if np.isnan(log_probs).any():
            raise FloatingPointError(f"the model gave NaN for token {length}; check its weights")
        beams, tokens = np.divmod(picks, following.shape[2])
        prefixes = np.concatenate([prefixes[rows, beams], tokens[:, :, None]], 2)

        ended = (tokens == eos) | (length == max_length)
        for row, beam in np.argwhere(ended):
            sentence, log_prob = sentences[row], log_probs[row, beam]
            if log_prob > -np.inf and log_prob * discount(length) > scores[sentence]:
                outputs[sentence] = prefixes[row, beam, 1:].copy()
                scores[sentence], output_log_probs[sentence] = log_prob * discount(length), log_prob
        log_probs[ended] = -np.inf

        # A beam only gets less likely, so at best it ends as it stands with the longest's discount.
        hopes = log_probs.max(1)
        going = np.flatnonzero(hopes > -np.inf)
        going = going[hopes[going] * discount(max_length) > scores[sentences[going]]]
        sentences, log_probs, prefixes = sentences[going], log_probs[going], prefixes[going]
        decoder.select(going, beams[going])
    return _padded(outputs, pad, output_log_probs)
