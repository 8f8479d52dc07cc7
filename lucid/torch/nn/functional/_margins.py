"""Losses of margins between scores or distances."""

from collections.abc import Callable
from typing import Any

from lucid import Tensor
from lucid.nn import functional as L
from lucid.torch._bridge import translated, unwrap, wrap
from lucid.torch.nn.functional._reductions import Old, checked_reduction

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
    return L.soft_margin_loss(
        input, target.broadcast_to(input.shape), checked_reduction(size_average, reduce, reduction)
    )


@translated
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    how = checked_reduction(size_average, reduce, reduction)
    return L.multilabel_soft_margin_loss(input, target.broadcast_to(input.shape), weight, how)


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
    how = checked_reduction(size_average, reduce, reduction)
    scores = input if input.ndim else input[None]
    weight = weight if weight is None or weight.ndim else weight[None]
    loss = L.multi_margin_loss(scores, target, p, margin, weight, how)
    return loss.reshape(target.shape) if how == "none" else loss


@translated
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    scores, labels = (x if x.ndim else x[None] for x in (input, target))
    return L.multilabel_margin_loss(
        scores, labels, checked_reduction(size_average, reduce, reduction)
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
    how = checked_reduction(size_average, reduce, reduction)
    return L.margin_ranking_loss(input1, input2, target, margin, how)


@translated
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    how = checked_reduction(size_average, reduce, reduction)
    return L.hinge_embedding_loss(input, target, margin, how)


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
    how = checked_reduction(size_average, reduce, reduction)
    return L.cosine_embedding_loss(input1, input2, target, margin, how)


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
    how = checked_reduction(size_average, reduce, reduction)
    return L.triplet_margin_loss(anchor, positive, negative, margin, p, eps, bool(swap), how)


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
    distance = None
    if distance_function is not None:
        distance = lambda *pair: unwrap(distance_function(*map(wrap, pair)))  # noqa: E731
    return L.triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=distance,
        margin=margin,
        swap=bool(swap),
        reduction=checked_reduction(None, None, reduction),
    )
