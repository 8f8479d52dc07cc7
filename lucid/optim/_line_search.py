"""A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

import math
from collections.abc import Callable
from typing import NamedTuple

from lucid._base.arrays import Array

__all__ = ["Trial", "strong_wolfe"]

_DECREASE, _CURVATURE = 1e-4, 0.9


class Trial(NamedTuple):
    """The loss after a step of some length, its slope along the line, and the whole gradient."""

    length: float
    loss: float
    slope: float
    grad: Array


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where the cubic through two trials is lowest, within bounds; or else the middle of those."""
    a, b = (a, b) if a.length <= b.length else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.length - a.length)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        share = (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        share = math.nan
    if not math.isfinite(share):
        return (low + high) / 2
    return min(max(b.length - share * (b.length - a.length), low), high)


def strong_wolfe(
    evaluate: Callable[[float], Trial], start: Trial, length: float, budget: int, resolution: float
) -> Trial:
    """Return a trial that lowers the loss and flattens the slope enough, or the best one found.

    It tries `length`, then at most `budget` others, and tells none apart below `resolution`.
    """

    def is_too_high(trial: Trial) -> bool:  # As is a NaN.
        return not trial.loss <= start.loss + _DECREASE * trial.length * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * start.slope

    # Go further until a minimum lies between two trials.
    behind, trial, spent = start, evaluate(length), 0
    while spent < budget:
        if is_too_high(trial) or (spent > 1 and trial.loss >= behind.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        nearest = trial.length + 0.01 * (trial.length - behind.length)
        length = _cubic_minimum(behind, trial, nearest, 10 * trial.length)
        behind, trial, spent = trial, evaluate(length), spent + 1
    else:
        behind = start

    best, other = (trial, behind) if trial.loss < behind.loss else (behind, trial)
    was_at_edge = False
    for _ in range(budget - spent):
        low, high = sorted((best.length, other.length))
        if high - low < resolution:
            break
        length, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        is_at_edge = min(high - length, length - low) < margin
        # Trials that keep to an edge would hardly narrow the interval.
        if is_at_edge and (was_at_edge or not low < length < high):
            length, is_at_edge = min(max(length, low + margin), high - margin), False
        trial, was_at_edge = evaluate(length), is_at_edge
        if is_too_high(trial) or trial.loss >= best.loss:
            best, other = (trial, best) if trial.loss < best.loss else (best, trial)
        elif is_flat(trial):
            return trial
        else:
            has_passed = trial.slope * (other.length - best.length) >= 0
            best, other = trial, best if has_passed else other
    return best
