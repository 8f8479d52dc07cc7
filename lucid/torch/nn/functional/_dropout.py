"""Dropout."""

import math

from lucid import Tensor, random
from lucid.nn import functional as L
from lucid.nn.functional._activation import SELU_ALPHA, SELU_SCALE
from lucid.torch._bridge import translated
from lucid.torch.nn.functional._activation import stored

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]


def check_probability(p: float) -> float:
    """Return a dropout probability, if it is one."""
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must be between 0 and 1, got {p}")
    return p


@translated
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return stored(input, L.dropout(input, check_probability(p), bool(training)), inplace)


@translated
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    return stored(input, L.dropout1d(input, check_probability(p), bool(training)), inplace)


@translated
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    drop = L.dropout3d if input.ndim == 5 else L.dropout2d
    return stored(input, drop(input, check_probability(p), bool(training)), inplace)


@translated
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    p = check_probability(p)
    if input.ndim in (4, 5):
        return stored(input, L.dropout3d(input, p, bool(training)), inplace)
    return stored(input, L.drop_path(input, p, training=bool(training)), inplace)


@translated
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    return stored(input, L.alpha_dropout(input, check_probability(p), bool(training)), inplace)


@translated
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    if not check_probability(p) or not training:
        return input
    floor = -SELU_ALPHA * SELU_SCALE
    dropped = random.rand((*input.shape[:2], *[1] * (input.ndim - 2))) < p
    scale = 0.0 if p == 1 else 1 / math.sqrt((1 - p) * (1 + p * floor**2))
    return stored(input, (input.masked_fill(dropped, floor) - p * floor) * scale, inplace)
