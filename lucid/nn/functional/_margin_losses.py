"""Losses that want one score or distance to exceed another by a margin."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lucid import _kernels
from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.devices import on_host
from lucid._functions.creation import arange, zeros
from lucid._functions.elementwise import where
from lucid._ops.staging import as_indices
from lucid._tensor import Tensor, check_tensor
from lucid.nn.functional._activation import relu, softplus
from lucid.nn.functional._distances import cosine_similarity, pairwise_distance
from lucid.nn.functional._pair_losses import binary_cross_entropy_with_logits
from lucid.nn.functional._stepwise import reduced, widened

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

Distance = Callable[[Tensor, Tensor], Tensor]

# Beyond this, `log(1 + exp(x))` is `x` in float64 too.
_LINEAR_FROM = 40.0


def _check_ranks(loss: str, **operands: Tensor) -> None:
    """Refuse what is nearly always a slip, such as (N, 1) against (N,)."""
    if len({x.ndim for x in operands.values()}) > 1:
        given = " and ".join(f"{name} {x.shape}" for name, x in operands.items())
        raise ValueError(f"{loss}: the shapes must have equally many axes, got {given}")


def _check_shape(loss: str, name: str, value: Tensor, shape: tuple[int, ...]) -> Tensor:
    value = check_tensor(name, value)
    if value.shape != shape:
        raise ValueError(f"{loss}: {name} must have shape {shape}, got {value.shape}")
    return value


def _scores(loss: str, input_: Tensor) -> tuple[np.dtype[np.generic], Tensor]:
    dtype, (scores,) = widened(loss, input_=input_)
    if scores.ndim not in (1, 2) or not scores.shape[-1]:
        raise ValueError(f"{loss}: input_ must have shape (N, C) or (C,), got {scores.shape}")
    return dtype, scores


def _labels(loss: str, labels: Tensor, classes: int, end: int | None = None) -> Tensor:
    values = as_indices(f"{loss}: target", on_host(labels.data))
    outside = _kernels.first_index_outside(values, classes, end)
    if outside is not None:
        raise IndexError(f"{loss}: target must hold labels from 0 to {classes - 1}, got {outside}")
    return labels.astype(np.int64)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    reduction: str | None = "mean",
) -> Tensor:
    """Return `max(0, margin - target * (input1 - input2))`, reduced, for targets of 1 or -1."""
    loss = "margin_ranking_loss"
    dtype, (first, second, signs) = widened(loss, input1=input1, input2=input2, target=target)
    _check_ranks(loss, input1=first, input2=second, target=signs)
    losses = (check_number("margin", margin) - signs * (first - second)).clip(0)
    return reduced(losses, reduction, dtype)


def hinge_embedding_loss(
    input_: Tensor, target: Tensor, margin: float = 1.0, reduction: str | None = "mean"
) -> Tensor:
    """Return `input_` for a target of 1 and `max(0, margin - input_)` for -1, reduced."""
    dtype, (x, signs) = widened("hinge_embedding_loss", input_=input_, target=target)
    apart = (check_number("margin", margin) - x).clip(0)
    return reduced(where(signs != -1, x, 0) + where(signs != 1, apart, 0), reduction, dtype)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    reduction: str | None = "mean",
) -> Tensor:
    """Return `1 - cosine` for a target of 1 and `max(0, cosine - margin)` for -1, reduced.

    The inputs are (N, D) with a target (N,), or (D,) with a single one.
    """
    loss = "cosine_embedding_loss"
    dtype, (first, second) = widened(loss, input1=input1, input2=input2)
    _check_ranks(loss, input1=first, input2=second)
    if first.ndim not in (1, 2):
        raise ValueError(f"{loss}: input1 must have shape (N, D) or (D,), got {first.shape}")
    cosines, signs = cosine_similarity(first, second, -1), check_tensor("target", target)
    if signs.shape != (1,) * cosines.ndim:
        _check_shape(loss, "target", signs, cosines.shape)
    apart = (cosines - check_number("margin", margin)).clip(0)
    return reduced(where(signs == 1, 1 - cosines, where(signs == -1, apart, 0)), reduction, dtype)


def soft_margin_loss(input_: Tensor, target: Tensor, reduction: str | None = "mean") -> Tensor:
    """Return `log(1 + exp(-target * input_))`, reduced, for targets of 1 or -1."""
    dtype, (x, signs) = widened("soft_margin_loss", input_=input_, target=target)
    _check_shape("soft_margin_loss", "target", signs, x.shape)
    return reduced(softplus(-signs * x, threshold=_LINEAR_FROM), reduction, dtype)


def multilabel_soft_margin_loss(
    input_: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str | None = "mean"
) -> Tensor:
    """Return the binary cross-entropy of logits (..., C), averaged over the classes and reduced.

    `target` holds 0 or 1 for each logit, and `weight` scales each term.
    """
    loss = "multilabel_soft_margin_loss"
    factors = {} if weight is None else {"weight": weight}
    dtype, (x, target, *weights) = widened(loss, input_=input_, target=target, **factors)
    _check_shape(loss, "target", target, x.shape)
    losses = binary_cross_entropy_with_logits(
        x, target, weights[0] if weights else None, reduction=None
    )
    return reduced(losses.mean(-1), reduction, dtype)


def multi_margin_loss(
    input_: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str | None = "mean",
) -> Tensor:
    """Return the sum of `max(0, margin - x[y] + x[i])**p / C` over the classes `i != y`, reduced.

    The scores `x` are (N, C) or (C,), `y` is the label, `p` is 1 or 2, and `weight[y]` scales it.
    """
    loss = "multi_margin_loss"
    (dtype, x), target = _scores(loss, input_), check_tensor("target", target)
    p, margin, classes = check_int("p", p, 1, 2), check_number("margin", margin), x.shape[-1]
    if x.ndim == 2 or target.shape != (1,):
        _check_shape(loss, "target", target, x.shape[:-1])
    labels = _labels(loss, target, classes).reshape(*x.shape[:-1], 1)
    terms = relu(
        where(labels == arange(classes).to(x.device), 0, x + (margin - x.gather(-1, labels)))
    )
    losses = (terms if p == 1 else terms.square()).mean(-1)
    if weight is not None:
        factors = _check_shape(loss, "weight", weight, (classes,))[labels].squeeze(-1)
        losses = losses * factors.astype(x.data.dtype)
    return reduced(losses, reduction, dtype)


def multilabel_margin_loss(
    input_: Tensor, target: Tensor, reduction: str | None = "mean"
) -> Tensor:
    """Return the sum of `max(0, 1 - x[y] + x[i]) / C` over labels `y` and other classes, reduced.

    The scores `x` are (N, C) or (C,). `target` has that shape too, and lists labels up to a -1.
    """
    loss = "multilabel_margin_loss"
    dtype, x = _scores(loss, input_)
    labels = _labels(loss, _check_shape(loss, "target", target, x.shape), x.shape[-1], -1)
    is_listed = (labels < 0).cumsum(-1) == 0
    longest = int(on_host(is_listed.data).sum(-1).max(initial=0))
    is_listed, labels = is_listed[..., :longest], labels[..., :longest].clip(0)
    is_other = (
        zeros(x.shape, dtype=np.int64, device=x.device).scatter_add(-1, labels, is_listed) == 0
    )
    gaps = x.unsqueeze(-2) + (1 - x.gather(-1, labels)).unsqueeze(-1)
    terms = relu(where(is_listed.unsqueeze(-1) & is_other.unsqueeze(-2), gaps, 0))
    return reduced(terms.sum(-2).mean(-1), reduction, dtype)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str | None = "mean",
) -> Tensor:
    """Return `max(0, margin + d(anchor, positive) - d(anchor, negative))`, reduced.

    `d` is `distance_function`, by default `pairwise_distance`. With `swap`, the distance from
    `positive` to `negative` stands for the second if it is smaller.
    """
    loss, distance = "triplet_margin_loss", check_distance(distance_function) or pairwise_distance
    margin = check_number("margin", margin, 0, open_low=True)
    given = {"anchor": anchor, "positive": positive, "negative": negative}
    given = {name: check_tensor(name, x) for name, x in given.items()}
    _check_ranks(loss, **given)
    anchor, positive, negative = given.values()
    far = distance(anchor, negative)
    if check_optional_flag("swap", swap):
        far = far.minimum(distance(positive, negative))
    dtype, (near, far) = widened(loss, positive=distance(anchor, positive), negative=far)
    return reduced((margin + near - far).clip(0), reduction, dtype)


def check_distance(function: Distance | None) -> Distance | None:
    """Return `function`, if it is one or None."""
    if function is not None and not callable(function):
        raise TypeError(f"distance_function must be a function or None, got {function!r}")
    return function


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str | None = "mean",
) -> Tensor:
    """Return `triplet_margin_with_distance_loss` for `pairwise_distance` with `p` and `eps`."""
    return triplet_margin_with_distance_loss(
        *(anchor, positive, negative),
        distance_function=partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=reduction,
    )
