"""Losses of scores for classes."""

import numpy as np

from lucid._composed.pair_losses import reduced, weighed
from lucid._composed.precision import cancelled_by, narrowed, widened
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.creation import arange
from lucid._functions.elementwise import where
from lucid._ops import class_losses as ops
from lucid._ops.activation import softmax
from lucid._ops.indexing import gather
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


def _classes_last(scores: Tensor) -> Tensor:
    return widened(scores.transpose([0, *range(2, scores.ndim), 1]) if scores.ndim > 2 else scores)


def _softmax(scores: Tensor, logarithm: bool) -> Tensor:
    return apply(softmax, scores, axis=scores.ndim - 1, logarithm=logarithm)


def _times_weight(values: Tensor, weight: Tensor | None) -> Tensor:
    return values if weight is None else weighed(values, widened(weight, values))


def _labelled(
    scores: Tensor, target: Tensor, weight: Tensor | None, ignored: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's class, one if it counts, and its weight. All keep the last axis of the scores."""
    labels = target.astype(np.int64).unsqueeze(-1)
    counts = labels >= 0 if ignored is None else labels != ignored
    labels, ones = where(counts, labels, 0), counts.astype(scores.dtype)
    return labels, ones, ones if weight is None else ones * widened(weight, scores)[labels]


def _picked(scores: Tensor, labels: Tensor) -> Tensor:
    return apply(gather, scores, labels, axis=scores.ndim - 1)


def _weighted_mean(losses: Tensor, weights: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return losses.sum() / weights.sum()
    return reduced(losses.squeeze(-1), reduction)


@composition(ops.nll_loss)
def _nll_loss(
    log_probs: Tensor, target: Tensor, weight: Tensor | None, *, ignored: int | None, reduction: str
) -> Tensor:
    scores = _classes_last(log_probs)
    labels, _, weights = _labelled(scores, target, weight, ignored)
    losses = weighed(-_picked(scores, labels), weights)
    return narrowed(_weighted_mean(losses, weights, reduction), log_probs)


@composition(ops.cross_entropy)
def _cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    *,
    ignored: int | None,
    smoothing: float,
    reduction: str,
) -> Tensor:
    log_probs = _softmax(_classes_last(logits), True)
    labels, ones, weights = _labelled(log_probs, target, weight, ignored)
    losses = weighed(_picked(log_probs, labels), weights * (smoothing - 1))
    if smoothing:
        losses = losses - weighed(_times_weight(log_probs, weight).mean(-1, True), ones * smoothing)
    return narrowed(_weighted_mean(losses, weights, reduction), logits)


@gradient(ops.cross_entropy)
def _cross_entropy_grad(
    needs: Needs,
    grad: Tensor,
    result: None,
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    *,
    ignored: int | None,
    smoothing: float,
    reduction: str,
) -> Gradients:
    scores = _classes_last(logits)
    classes, (labels, ones, weights) = scores.shape[-1], _labelled(scores, target, weight, ignored)
    wanted = where(labels == arange(classes), weights * (1 - smoothing), 0)
    if smoothing:
        wanted = (
            wanted + ones * (1 if weight is None else widened(weight, scores)) * smoothing / classes
        )
    totals, each = wanted.sum(-1, True), widened(grad).unsqueeze(-1)
    each = where(totals == 0, 0, each / weights.sum() if reduction == "mean" else each)
    chances = _softmax(scores, False)
    slopes = (cancelled_by(each == 0, chances) * totals - wanted) * each
    last = scores.ndim - 1
    return (slopes.transpose([0, last, *range(1, last)]) if last > 1 else slopes,)


@composition(ops.soft_cross_entropy)
def _soft_cross_entropy(
    logits: Tensor, target: Tensor, weight: Tensor | None, *, smoothing: float, reduction: str
) -> Tensor:
    log_probs = _softmax(_classes_last(logits), True)
    wanted = widened(_classes_last(target), logits)
    if smoothing:
        wanted = wanted * (1 - smoothing) + smoothing / max(wanted.shape[-1], 1)
    losses = -weighed(log_probs, _times_weight(wanted, weight)).sum(-1)
    return narrowed(reduced(losses, reduction), logits)
