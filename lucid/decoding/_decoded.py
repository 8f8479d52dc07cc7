"""What every decoder returns."""

from typing import NamedTuple

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_int
from lucid._tensor import Tensor, wrap

__all__ = ["Decoded", "check_pad", "padded"]


class Decoded(NamedTuple):
    """`tokens` (N, longest), each row's length with its end token, and its log-probability.

    With `n_best`, each has an axis of that size after N, best first.
    """

    tokens: Tensor
    lengths: Tensor
    log_probs: Tensor


def check_pad(pad: int | None, default: int) -> int:
    return default if pad is None else check_int("pad", pad, -(2**63), 2**63 - 1)


def padded(tokens: Array, lengths: Array, log_probs: Array, pad: int) -> Decoded:
    """The result for the `tokens` of all outputs, one after another."""
    filled = np.arange(lengths.max(initial=0)) < lengths[..., None]
    rows = np.full(filled.shape, pad, np.int64)
    rows[filled] = tokens
    return Decoded(wrap(rows), wrap(lengths), wrap(log_probs))
