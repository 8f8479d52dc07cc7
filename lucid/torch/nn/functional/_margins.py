"""Losses of margins between scores or distances."""

from collections.abc import Callable
from typing import Any

import lucid
from lucid import Tensor, where
from lucid.nn import functional as L
from lucid.torch._bridge import translated, unwrap, wrap
from lucid.torch.nn.functional._normalization import vector_norm
from lucid.torch.nn.functional._reductions import Old, reduced

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


@translated
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    return reduced(L.softplus(-input * target, 1, 40), reduction, size_average, reduce)


@translated
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    losses = target * L.softplus(-input, 1, 40) + (1 - target) * L.softplus(input, 1, 40)
    losses = losses if weight is None else losses * weight
    return reduced(losses.sum(-1) / input.shape[-1], reduction, size_average, reduce)


@translated
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, got {p}")
    scores, labels = input.reshape(-1, (input.shape or (1,))[-1]), target.reshape(-1, 1)
    gaps = L.relu(margin - scores.gather(1, labels) + scores) ** p
    losses = gaps.masked_fill(labels == lucid.arange(scores.shape[1]), 0).mean(1)
    losses = losses if weight is None else losses * weight.ravel()[labels[:, 0]]
    return reduced(losses.reshape(target.shape), reduction, size_average, reduce)


@translated
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    scores = input.reshape(-1, (input.shape or (1,))[-1])
    labels = target.reshape(scores.shape)
    counted = (labels < 0).cumsum(1) == 0
    labels = labels.masked_fill(~counted, 0)
    is_label = lucid.zeros_like(labels).scatter_add(1, labels, counted.long()) > 0
    gaps = L.relu(1 - scores.gather(1, labels)[:, :, None] + scores[:, None])
    losses = gaps.masked_fill(~counted[:, :, None] | is_label[:, None], 0).sum((1, 2))
    return reduced(
        losses.reshape(input.shape[:-1]) / scores.shape[1], reduction, size_average, reduce
    )


@translated
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    return reduced((margin - target * (input1 - input2)).clip(0), reduction, size_average, reduce)


@translated
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    losses = where(target != 1, (margin - input).clip(0), 0) + where(target != -1, input, 0)
    return reduced(losses, reduction, size_average, reduce)


@translated
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    first, second = (x.square().sum(-1) + 1e-12 for x in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second).sqrt()
    losses = where(target == 1, 1 - cosine, 0) + where(target == -1, (cosine - margin).clip(0), 0)
    return reduced(losses, reduction, size_average, reduce)


def _triplet(
    distance: Callable[[Tensor, Tensor], Tensor],
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float,
    swap: bool,
) -> Tensor:
    if margin <= 0:
        raise ValueError(f"margin must be positive, got {margin}")
    far = distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return (margin + distance(anchor, positive) - far).clip(0)


@translated
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    losses = _triplet(
        lambda a, b: vector_norm(a - b + eps, p, -1), anchor, positive, negative, margin, swap
    )
    return reduced(losses, reduction, size_average, reduce)


@translated
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[..., Any] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    def distance(a: Tensor, b: Tensor) -> Tensor:
        if distance_function is None:
            return vector_norm(a - b + 1e-6, 2, -1)
        return unwrap(distance_function(wrap(a), wrap(b)))

    return reduced(_triplet(distance, anchor, positive, negative, margin, swap), reduction)
