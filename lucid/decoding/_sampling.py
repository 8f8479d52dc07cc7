"""Random outputs from any model that predicts one token at a time."""

from collections.abc import Sequence

import numpy as np

from lucid import random
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._base.generator import Generator, check_generator
from lucid._base.modes import no_grad
from lucid.decoding._beam_search import largest
from lucid.decoding._decoded import Decoded, check_pad, padded
from lucid.decoding._stepping import BatchAxes, Reorder, State, Step, Stepper
from lucid.nn.functional._indices import Integers

__all__ = ["sample"]


def _nucleus(weights: Array, share: float) -> Array:
    """The weights, with zeros outside the fewest largest that make up `share` of their row."""
    falling = np.sort(weights, 1)[:, ::-1]
    totals = falling.cumsum(1)
    count = (totals[:, :-1] < share * totals[:, -1:]).sum(1, keepdims=True) + 1
    least = np.take_along_axis(falling, count - 1, 1)
    above, tied = weights > least, weights == least
    return weights * (above | (tied & (tied.cumsum(1) <= count - above.sum(1, keepdims=True))))


def _draw(
    log_probs: Array,
    temperature: float,
    top_k: int | None,
    top_p: float,
    generator: Generator | None,
) -> Array:
    if temperature == 0:
        return log_probs.argmax(1)
    choices = None if top_k is None else largest(log_probs, top_k)
    scores = log_probs if choices is None else np.take_along_axis(log_probs, choices, 1)
    with np.errstate(over="ignore"):
        weights = np.exp((scores - scores.max(1, keepdims=True)).astype(np.float64) / temperature)
    weights = _nucleus(weights, top_p) if top_p < 1 else weights
    picks = random.multinomial(weights, generator=generator).data
    return (picks if choices is None else np.take_along_axis(choices, picks, 1))[:, 0]


def sample(
    step: Step[State],
    start: Integers,
    state: State,
    *,
    max_length: int,
    eos: int | Sequence[int] | None = None,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    pad: int | None = None,
    batch_axis: BatchAxes = 0,
    reorder: Reorder[State] | None = None,
    generator: Generator | None = None,
) -> Decoded:
    """Draw an output after each token in `start`. The other arguments are those of `beam_search`.

    The logits are divided by `temperature`, where 0 takes the likeliest token. `top_k` then keeps
    that many tokens, and `top_p` the fewest of those that have that share of their probability.
    The returned log-probabilities are the model's own, from before all that. Outputs that have
    ended leave the batch.
    """
    stepper = Stepper(step, start, state, eos, batch_axis, reorder)
    max_length = check_int("max_length", max_length, 1)
    temperature = check_number("temperature", temperature, 0, open_high=True)
    top_k = None if top_k is None else check_int("top_k", top_k, 1)
    top_p = 1 if top_p is None else check_number("top_p", top_p, 0, 1, open_low=True)
    pad, generator = check_pad(pad, (*stepper.ends, 0)[0]), check_generator(generator)

    tokens = stepper.start
    sequences = going = np.arange(len(tokens))
    lengths, totals = np.zeros(len(tokens), np.int64), np.zeros(len(tokens))
    drawn, owners = [tokens[:0]], [sequences[:0]]
    while len(sequences) and stepper.length < max_length:
        with no_grad():
            log_probs = stepper.advance(tokens, going)
        if (stuck := log_probs.max(1) == -np.inf).any():
            raise ValueError(
                f"step must allow some token, got only -inf for token {stepper.length} of "
                f"sequence {sequences[stuck][0]}"
            )
        tokens = _draw(log_probs, temperature, top_k, top_p, generator)
        drawn.append(tokens)
        owners.append(sequences)
        lengths[sequences] += 1
        totals[sequences] += log_probs[np.arange(len(tokens)), tokens]
        going = np.flatnonzero(~stepper.is_end(tokens))
        sequences, tokens = sequences[going], tokens[going]
    order = np.concatenate(owners).argsort(kind="stable")
    return padded(np.concatenate(drawn)[order], lengths, totals, pad)
