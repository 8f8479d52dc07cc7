"""Losses of scores for classes."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, contiguous, sum_over
from lucid._ops import maps
from lucid._ops.ranges import scalar
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import as_indices, computable, stored_as

__all__ = ["cross_entropy", "nll_loss", "soft_cross_entropy"]


def _as_rows(scores: Array) -> Array:
    """Scores of shape (classes,) or (batch, classes, ...) as a matrix with a row for each label."""
    if scores.ndim == 2:
        return contiguous(scores)
    if scores.ndim > 2:
        scores = scores.transpose(0, *range(2, scores.ndim), 1)
    return contiguous(scores).reshape(math.prod(scores.shape[:-1]), scores.shape[-1])


def _from_rows(rows: Array, shape: tuple[int, ...]) -> Array:
    if len(shape) <= 2:
        return rows.reshape(shape)
    last = len(shape) - 1
    return rows.reshape(shape[0], *shape[2:], shape[1]).transpose(0, last, *range(1, last))


def _share(reduction: str, total_weight: float) -> float:
    """The factor of each loss in the result. The mean of nothing is NaN."""
    if reduction != "mean":
        return 1.0
    return 1 / total_weight if total_weight else math.nan


def _labels(loss: str, target: Array, shape: tuple[int, ...], ignored: int | None) -> Array:
    """Checked labels for scores of the given shape, negative where they are ignored."""
    labels, classes = as_indices(f"{loss}: target", target), shape[len(shape) > 1]
    outside = _kernels.first_index_outside(labels, classes, ignored)
    if outside is not None:
        raise IndexError(
            f"{loss}: target must hold labels from 0 to {classes - 1} for input_ of shape {shape}, "
            f"got {outside} (ignore_index is {ignored})"
        )
    return labels if ignored is None or ignored < 0 else np.where(labels == ignored, -1, labels)


@op(cost=lambda out, logits, *others, **options: 4 * logits.size)
def cross_entropy(
    needs: Needs,
    logits: Array,
    target: Array,
    weight: Array | None,
    *,
    ignored: int | None,
    smoothing: float,
    reduction: str,
) -> Result:
    """The loss of logits and labels. The classes' weights get no gradient, here or below."""
    labels = _labels("cross_entropy", target, logits.shape, ignored)
    weight = None if weight is None else computable(weight)
    shape, rows, flat = logits.shape, _as_rows(computable(logits)), labels.reshape(-1)
    losses, total, total_weight, normalizers = _kernels.cross_entropy(rows, flat, weight, smoothing)
    share = _share(reduction, total_weight)
    out = losses.reshape(labels.shape) if reduction == "none" else scalar(total * share, rows.dtype)

    def vjp(grad: Array) -> Grads:
        grad = grad.reshape(-1) if grad.ndim else np.array(float(grad) * share, rows.dtype)
        grad_rows = _kernels.cross_entropy_grad(rows, flat, weight, smoothing, normalizers, grad)
        return _from_rows(grad_rows, shape), None, None

    return stored_as(out, logits.dtype), vjp, (rows, flat, weight)


@op(cost=lambda out, log_probs, target, weight, **options: target.size, ignores=(0,))
def nll_loss(
    needs: Needs,
    log_probs: Array,
    target: Array,
    weight: Array | None,
    *,
    ignored: int | None,
    reduction: str,
) -> Result:
    """The loss of log-probabilities and labels."""
    labels = _labels("nll_loss", target, log_probs.shape, ignored)
    shape, rows, flat = log_probs.shape, _as_rows(computable(log_probs)), labels.reshape(-1)
    rows_shape, dtype = rows.shape, rows.dtype
    (counted,) = (flat >= 0).nonzero()
    if weight is not None:  # A weight of zero also cancels an infinite loss.
        counted = counted[weight[flat[counted]] != 0]
    classes = flat[counted]
    factors = np.ones(len(classes), dtype) if weight is None else computable(weight[classes], dtype)
    with np.errstate(all="ignore"):
        losses = -factors * rows[counted, classes]
    share = _share(reduction, float(np.add.reduce(factors, dtype=np.float64)))
    if reduction == "none":
        out = np.zeros(labels.shape, dtype)
        out.reshape(-1)[counted] = losses
    else:
        out = scalar(float(np.add.reduce(losses, dtype=np.float64)) * share, dtype)

    def vjp(grad: Array) -> Grads:
        each = grad.reshape(-1)[counted] if grad.ndim else float(grad) * share
        grad_rows = _kernels.zeros(rows_shape, dtype)
        grad_rows[counted, classes] = -factors * each
        return _from_rows(grad_rows, shape), None, None

    return stored_as(out, log_probs.dtype), vjp, ()


@op(cost=lambda out, logits, *others, **options: 7 * logits.size)
def soft_cross_entropy(
    needs: Needs,
    logits: Array,
    target: Array,
    weight: Array | None,
    *,
    smoothing: float,
    reduction: str,
) -> Result:
    """The loss of logits and class probabilities of the same shape."""
    shape = logits.shape
    log_probs = _kernels.softmax(_as_rows(computable(logits)), 1, True)
    dtype, (count, classes) = log_probs.dtype, log_probs.shape
    class_factors = -np.ones(classes, dtype) if weight is None else -computable(weight, dtype)
    factors = _as_rows(computable(target, dtype))
    if smoothing and classes:
        factors = factors * (1 - smoothing) + smoothing / classes
    factors = factors * class_factors
    # A class that is ruled out on both sides adds nothing, although 0 * -inf is NaN.
    terms = np.multiply(
        factors, log_probs, _kernels.zeros(factors.shape, dtype), where=factors != 0
    )
    losses, share = sum_over(terms, (1,))[:, 0], _share(reduction, count)
    if reduction == "none":
        out = losses.reshape(shape[:1] + shape[2:] if len(shape) > 1 else ())
    else:
        out = scalar(float(np.add.reduce(losses, dtype=np.float64)) * share, dtype)

    def vjp(grad: Array) -> Grads:
        each = computable(grad).reshape(-1, 1) * share
        grad_logits = grad_target = None
        if needs[0]:
            grad_logits = _from_rows(_kernels.softmax(log_probs, 1, True, factors * each), shape)
        if needs[1]:
            scales = class_factors * (each * (1 - smoothing))
            grad_target = _from_rows(
                maps.select(scales, maps.multiply(scales, log_probs), 0), shape
            )
        return grad_logits, grad_target, None

    return stored_as(out, logits.dtype), vjp, ()
