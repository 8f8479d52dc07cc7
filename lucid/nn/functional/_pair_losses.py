"""Losses that compare each value with its own target.

`reduction` is "mean", "sum", or "none" (also None) for no reduction.
"""

import math
import warnings

import numpy as np

from lucid._base.checks import check_number, check_optional_flag
from lucid._base.dtypes import compute_dtype
from lucid._functions.creation import full_like
from lucid._ops import pair_losses as rules
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn.functional._class_losses import REDUCTIONS, check_reduction

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "smooth_l1_loss",
]

KL_REDUCTIONS = ("batchmean", *REDUCTIONS)


def _common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def _paired(loss: str, input_: Tensor, target: Tensor, *, broadcast: bool) -> tuple[Tensor, Tensor]:
    input_, target = check_tensor("input_", input_), check_tensor("target", target)
    if input_.shape == target.shape:
        return input_, target
    mismatch = f"{loss}: target must have the shape of input_, {input_.shape}, got {target.shape}"
    shape = _common_shape(input_.shape, target.shape) if broadcast else None
    if shape is None:
        raise ValueError(mismatch)
    if shape != input_.shape:  # Nearly always a slip, such as (N, 1) against (N,).
        warnings.warn(f"{mismatch}; both are broadcast to {shape}", stacklevel=3)
    return input_.broadcast_to(shape), target.broadcast_to(shape)


def _loss(
    name: str, pair: tuple[Tensor, Tensor], reduction: str | None, a: float = 0.0, b: float = 0.0
) -> Tensor:
    return apply(rules.pair_losses[name], *pair, reduction=check_reduction(reduction), a=a, b=b)


def mse_loss(input_: Tensor, target: Tensor, reduction: str | None = "mean") -> Tensor:
    """Return the squared error, `(input_ - target) ** 2`, reduced."""
    return _loss("mse_loss", _paired("mse_loss", input_, target, broadcast=True), reduction)


def l1_loss(input_: Tensor, target: Tensor, reduction: str | None = "mean") -> Tensor:
    """Return the absolute error, `abs(input_ - target)`, reduced."""
    return _loss("l1_loss", _paired("l1_loss", input_, target, broadcast=True), reduction)


def huber_loss(
    input_: Tensor, target: Tensor, delta: float = 1.0, reduction: str | None = "mean"
) -> Tensor:
    """Return `e**2 / 2` for an error `e` up to `delta`, else `delta * (e - delta / 2)`, reduced."""
    pair = _paired("huber_loss", input_, target, broadcast=True)
    return _loss("huber_loss", pair, reduction, check_number("delta", delta, 0, open_low=True), 1)


def smooth_l1_loss(
    input_: Tensor, target: Tensor, reduction: str | None = "mean", beta: float = 1.0
) -> Tensor:
    """Return `huber_loss` with `delta=beta`, divided by `beta`. For `beta=0` it is `l1_loss`."""
    pair = _paired("smooth_l1_loss", input_, target, broadcast=True)
    if check_number("beta", beta, 0) == 0:
        return _loss("l1_loss", pair, reduction)
    return _loss("huber_loss", pair, reduction, beta, 1 / beta)


def kl_div(
    input_: Tensor, target: Tensor, reduction: str | None = "mean", log_target: bool = False
) -> Tensor:
    """Return `target * (log(target) - input_)`, reduced, for log-probabilities `input_`.

    `target` holds probabilities, or with `log_target` their logarithms. "batchmean" divides the
    sum by the size of the first axis, and so gives the mean Kullback-Leibler divergence.
    """
    pair = _paired("kl_div", input_, target, broadcast=True)
    name = "kl_div_of_logs" if check_optional_flag("log_target", log_target) else "kl_div"
    if check_reduction(reduction, KL_REDUCTIONS) != "batchmean":
        return _loss(name, pair, reduction)
    return _rounded(_loss(name, _widened(pair), "sum") / (pair[0].shape or (1,))[0], pair)


def _loss_dtype(pair: tuple[Tensor, Tensor]) -> np.dtype:
    return (pair[0] if pair[0].data.dtype.kind == "f" else pair[1]).data.dtype


def _widened(pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """The pair for a loss of several steps, whose results on the way may be beyond float16."""
    dtype = _loss_dtype(pair)
    return (pair[0].astype(compute_dtype(dtype)), pair[1]) if dtype == np.float16 else pair


def _rounded(loss: Tensor, pair: tuple[Tensor, Tensor]) -> Tensor:
    return loss.astype(np.float16) if _loss_dtype(pair) == np.float16 else loss


def _factors(loss: str, name: str, factors: Tensor, losses: Tensor) -> Tensor:
    factors = check_tensor(name, factors)
    if _common_shape(factors.shape, losses.shape) != losses.shape:
        raise ValueError(
            f"{loss}: {name} must broadcast to the shape of input_, {losses.shape}, "
            f"got {factors.shape}"
        )
    return factors.astype(losses.data.dtype)


def _weighted(loss: str, losses: Tensor, weight: Tensor | None, reduction: str | None) -> Tensor:
    reduction = check_reduction(reduction)
    if weight is not None:
        losses = apply(rules.weigh, losses, _factors(loss, "weight", weight, losses))
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def binary_cross_entropy(
    input_: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str | None = "mean",
    eps: float = 1e-7,
) -> Tensor:
    """Return `-weight * (t * log(p) + (1 - t) * log(1 - p))`, reduced, for `p` and `t` in [0, 1].

    `p` and `1 - p` count as at least `eps`, in the gradient too, so both stay finite. With
    `eps=0`, the logarithms stop at -100.
    """
    loss = "binary_cross_entropy"
    pair = _paired(loss, input_, target, broadcast=False)
    bounds = (eps, math.log(eps)) if check_number("eps", eps, 0, 0.5) else (1e-12, -100.0)
    if weight is None:
        return _loss("bce", pair, reduction, *bounds)
    losses = _loss("bce", _widened(pair), None, *bounds)
    return _rounded(_weighted(loss, losses, weight, reduction), pair)


def binary_cross_entropy_with_logits(
    input_: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str | None = "mean",
) -> Tensor:
    """Return `binary_cross_entropy` of `sigmoid(input_)`, accurate for logits of any size.

    `pos_weight` scales the term of the positive class, and broadcasts as `weight` does.
    """
    loss = "binary_cross_entropy_with_logits"
    pair = _paired(loss, input_, target, broadcast=False)
    if pos_weight is None and weight is None:
        return _loss("bce_with_logits", pair, reduction)
    logits, target = _widened(pair)
    if pos_weight is None:
        losses = _loss("bce_with_logits", (logits, target), None)
    else:
        dtype = compute_dtype(_loss_dtype(pair))
        if_negative, if_positive = [
            _loss("bce_with_logits", (logits, full_like(logits, label, dtype=dtype)), None)
            for label in (0, 1)
        ]
        target = target.astype(dtype)
        positive_share = target * _factors(loss, "pos_weight", pos_weight, if_positive)
        losses = apply(rules.weigh, if_negative, 1 - target)
        losses = losses + apply(rules.weigh, if_positive, positive_share)
    return _rounded(_weighted(loss, losses, weight, reduction), pair)
