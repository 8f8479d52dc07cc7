"""Losses of errors and likelihoods."""

from collections.abc import Sequence

import numpy as np

import lucid
from lucid import Tensor, where
from lucid._ops import class_losses
from lucid._tensor import apply
from lucid.nn import functional as L
from lucid.nn.functional._ctc import _as_lengths
from lucid.torch._bridge import translated
from lucid.torch.nn.functional._linear import check_same_dtype
from lucid.torch.nn.functional._reductions import Old, checked_reduction, chosen_reduction, reduced

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "linear_cross_entropy",
    "mse_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]


_LABEL_DTYPES = np.dtype(np.int64), np.dtype(np.uint8)


def _promoted(input: Tensor, target: Tensor) -> Tensor:
    """The input, in float64 if the target is."""
    return input.double() if target.dtype == lucid.Float64 and target.ndim else input


def _check_same_shape(input: Tensor, other: Tensor, name: str = "target") -> None:
    if input.shape != other.shape:
        raise ValueError(f"{name} must have the input's shape {input.shape}, got {other.shape}")


def _check_batch(input: Tensor, target: Tensor) -> None:
    if input.ndim > 1 and target.ndim and input.shape[0] != target.shape[0]:
        raise ValueError(
            f"input has a batch of {input.shape[0]} and target one of {target.shape[0]}"
        )


def _weighted_mean(losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    _check_same_shape(losses, weight, "weight")
    weighted = losses * weight
    return weighted.sum() / weight.sum() if reduction == "mean" else reduced(weighted, reduction)


@translated
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    input, how = _promoted(input, target), checked_reduction(size_average, reduce, reduction)
    if weight is None:
        return L.mse_loss(input, target, how)
    return _weighted_mean(L.mse_loss(input, target, None), weight, how)


@translated
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    input, how = _promoted(input, target), checked_reduction(size_average, reduce, reduction)
    if weight is not None:
        return _weighted_mean((input - target).abs(), weight, how)
    if "c" in (input.data.dtype.kind, target.data.dtype.kind):
        return reduced((input - target).abs(), how)
    return L.l1_loss(input, target, how)


@translated
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    how = checked_reduction(size_average, reduce, reduction)
    return L.smooth_l1_loss(_promoted(input, target), target, how, beta)


@translated
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    input, how = _promoted(input, target), checked_reduction(None, None, reduction)
    if weight is None:
        return L.huber_loss(input, target, delta, how)
    return reduced(L.huber_loss(input, target, delta, None) * weight, how)


@translated
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    how = chosen_reduction(size_average, reduce, reduction)
    return L.kl_div(_promoted(input, target), target, how, log_target)


@translated
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    _check_same_shape(input, target)
    check_same_dtype(input, target, "target")
    return L.binary_cross_entropy(
        input, target, weight, checked_reduction(size_average, reduce, reduction), 0
    )


@translated
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Old = None,
    reduce: Old = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    _check_same_shape(input, target)
    if target.data.dtype.kind != "f":
        check_same_dtype(input, target, "target")
    input, how = _promoted(input, target), checked_reduction(size_average, reduce, reduction)
    return L.binary_cross_entropy_with_logits(input, target, weight, pos_weight, how)


def _checked_labels(target: Tensor) -> Tensor:
    if target.data.dtype not in _LABEL_DTYPES:
        raise RuntimeError(f"target must hold labels of int64 or uint8, got {target.data.dtype}")
    return target


def _labels(input: Tensor, target: Tensor) -> Tensor:
    _check_batch(input, target)
    _checked_labels(target)
    return target[0] if input.ndim == 1 and target.shape == (1,) else target


@translated
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Old = None,
    ignore_index: int = -100,
    reduce: Old = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    is_usual = (
        weight is size_average is reduce is None and reduction == "mean" and not label_smoothing
    )
    if is_usual and input.ndim == 2 and target.shape == input.shape[:1] and ignore_index == -100:
        operands = input, _checked_labels(target), None
        return apply(
            class_losses.cross_entropy, *operands, ignored=-100, smoothing=0.0, reduction="mean"
        )
    if target.shape != input.shape:
        target = _labels(input, target)
    elif target.data.dtype.kind != "f":
        raise RuntimeError(f"probabilities in target must be floats, got {target.data.dtype}")
    how = checked_reduction(size_average, reduce, reduction)
    return L.cross_entropy(input, target, weight, how, 0, ignore_index, label_smoothing)


@translated
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: object = None,
) -> Tensor:
    """`options` only trade PyTorch's time for memory."""
    bias = None if linear_bias is None else linear_bias.ravel()
    logits = L.linear(input, linear_weight.flatten(0, -2), bias)
    logits = logits.reshape(*input.shape[:-1], *linear_weight.shape[:-1])
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy.__wrapped__(  # type: ignore[attr-defined]
        logits, target, weight, None, ignored, None, reduction, label_smoothing
    )


@translated
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Old = None,
    ignore_index: int = -100,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    how = checked_reduction(size_average, reduce, reduction)
    return L.nll_loss(input, _labels(input, target), weight, how, ignore_index)


@translated
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    how, lengths = checked_reduction(None, None, reduction), (input_lengths, target_lengths)
    losses = L.ctc_loss(log_probs, targets, *lengths, blank, "none", bool(zero_infinity))
    steps, labels = (_as_lengths("lengths", each).reshape(losses.shape) for each in lengths)
    if losses.requires_grad:
        # PyTorch's gradient is that of logits: it has the probabilities added.
        places = lucid.arange(len(log_probs)).reshape(-1, *[1] * losses.ndim)
        mass = where((places < steps) & (losses != 0), log_probs.exp().sum(-1), 0).sum(0)
        losses = losses + (mass - mass.detach())
    return reduced(losses / labels.maximum(1) if how == "mean" else losses, how)


@translated
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Old = None,
    eps: float = 1e-8,
    reduce: Old = None,
    reduction: str = "mean",
) -> Tensor:
    how, flags = checked_reduction(size_average, reduce, reduction), (bool(log_input), bool(full))
    return L.poisson_nll_loss(input, target, *flags, eps=eps, reduction=how)


@translated
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    if (var < 0).any() if isinstance(var, Tensor) else var < 0:
        raise ValueError("var must not be negative")
    how = checked_reduction(None, None, reduction)
    return L.gaussian_nll_loss(input, target, var, bool(full), eps, how)
