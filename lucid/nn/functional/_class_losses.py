"""Losses of scores for classes."""

from lucid._base.checks import check_choice, check_int, check_number
from lucid._ops import class_losses as rules
from lucid._tensor import Tensor, apply, check_tensor

__all__ = ["cross_entropy", "nll_loss"]

REDUCTIONS = ("mean", "sum", "none", None)


def check_reduction(reduction: str | None, choices: tuple[str | None, ...] = REDUCTIONS) -> str:
    """The name of the reduction, with "none" for None."""
    if reduction == "mean":
        return reduction
    return check_choice("reduction", reduction, choices) or "none"


def check_ignore_index(ignore_index: int | None) -> int | None:
    """None, or a value that an int64 label can have."""
    if ignore_index is None:
        return None
    return check_int("ignore_index", ignore_index, -(2**63), 2**63 - 1)


def _count_classes(loss: str, shape: tuple[int, ...]) -> int:
    if not shape:
        raise ValueError(f"{loss}: input_ must have shape (C,) or (N, C, ...), got ()")
    return shape[1] if len(shape) > 1 else shape[0]


def _class_weights(loss: str, weight: Tensor | None, shape: tuple[int, ...]) -> Tensor | None:
    if weight is None:
        return None
    weight, classes = check_tensor("weight", weight), _count_classes(loss, shape)
    if weight.shape != (classes,):
        raise ValueError(
            f"{loss}: weight must have shape ({classes},) for input_ of shape {shape}, "
            f"got {weight.shape}"
        )
    return _constant(weight)


def _constant(x: Tensor) -> Tensor:
    return x.detach() if x.requires_grad else x


def _labels(loss: str, target: Tensor, shape: tuple[int, ...]) -> Tensor:
    _count_classes(loss, shape)
    expected = shape[:1] + shape[2:] if len(shape) > 1 else ()
    if target.shape != expected:
        raise ValueError(
            f"{loss}: target must hold labels of shape {expected} for input_ of shape {shape}, "
            f"got {target.shape}"
        )
    return _constant(target)


def cross_entropy(
    input_: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str | None = "mean",
    eps: float = 1e-7,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross-entropy of the logits `input_`, of shape (C,) or (N, C, ...), and `target`.

    `target` holds labels, in the shape of `input_` without its class axis, or probabilities, in
    the same shape. `weight` (C,) scales each class, and the mean over labels divides by the sum
    of their weights. Labels equal to `ignore_index` do not count. `label_smoothing` moves that
    share of the target evenly to all classes. `eps` has no effect: the result is exact without it.
    """
    input_, target = check_tensor("input_", input_), check_tensor("target", target)
    shape, reduction = input_.shape, check_reduction(reduction)
    weights = _class_weights("cross_entropy", weight, shape)
    smoothing = check_number("label_smoothing", label_smoothing, 0, 1)
    if target.shape != shape or not shape:
        return apply(
            rules.cross_entropy,
            input_,
            _labels("cross_entropy", target, shape),
            weights,
            ignored=check_ignore_index(ignore_index),
            smoothing=smoothing,
            reduction=reduction,
        )
    if ignore_index is not None and check_int("ignore_index", ignore_index) >= 0:
        raise ValueError(
            "cross_entropy: ignore_index must not name a class when target holds probabilities, "
            f"got {ignore_index}"
        )
    return apply(
        rules.soft_cross_entropy,
        input_,
        target,
        weights,
        smoothing=smoothing,
        reduction=reduction,
    )


def nll_loss(
    input_: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str | None = "mean",
    ignore_index: int | None = None,
) -> Tensor:
    """Return minus the log-probability in `input_`, (C,) or (N, C, ...), of each label in `target`.

    The other arguments are as in `cross_entropy`.
    """
    input_, target = check_tensor("input_", input_), check_tensor("target", target)
    return apply(
        rules.nll_loss,
        input_,
        _labels("nll_loss", target, input_.shape),
        _class_weights("nll_loss", weight, input_.shape),
        ignored=check_ignore_index(ignore_index),
        reduction=check_reduction(reduction),
    )
