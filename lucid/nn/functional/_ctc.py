"""The loss for labelling sequences without a known alignment."""

import numpy as np

from lucid._base.checks import check_int, check_optional_flag
from lucid._functions.joining import stack
from lucid._ops import ctc as rules
from lucid._tensor import Tensor, apply, check_tensor, wrap
from lucid.nn.functional._class_losses import check_reduction
from lucid.nn.functional._indices import Integers, check_integers

__all__ = ["ctc_loss"]


def _as_lengths(name: str, lengths: Integers | int) -> Tensor:
    if isinstance(lengths, list | tuple):
        scalars = [x for x in lengths if isinstance(x, Tensor) and not x.ndim]
        lengths = stack(scalars) if 0 < len(scalars) == len(lengths) else lengths
    if isinstance(lengths, Tensor) and lengths.ndim <= 1 and lengths.data.dtype.kind in "iuf":
        return lengths if lengths.ndim else lengths.unsqueeze(0)
    is_scalar = not isinstance(lengths, list | tuple) and np.ndim(lengths) == 0
    return wrap(check_integers(name, [lengths] if is_scalar else lengths))


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Integers | int,
    target_lengths: Integers | int,
    blank: int = 0,
    reduction: str | None = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Return the connectionist temporal classification loss: minus the log of the probability of
    all ways to spell `targets` with repeats and blanks.

    `log_probs` is (steps, batch, classes), usually from `log_softmax`, or (steps, classes) for one
    sequence. `targets` is padded, (batch, labels), or holds all labels one after another; none may
    be `blank`. The lengths are lists, arrays or tensors. "mean" divides each loss by its target's
    length before averaging. A target that cannot be spelled in time has an infinite loss and NaN
    gradients; `zero_infinity` makes both zero.
    """
    log_probs = check_tensor("log_probs", log_probs)
    if log_probs.ndim not in (2, 3):
        raise ValueError(
            "ctc_loss: log_probs must have shape (steps, batch, classes) or (steps, classes), "
            f"got {log_probs.shape}"
        )
    batched = log_probs.ndim == 3
    targets = check_tensor("targets", targets)
    loss = apply(
        rules.ctc_loss,
        log_probs if batched else log_probs.unsqueeze(1),
        targets if batched or targets.ndim > 1 else targets.reshape(1, targets.size),
        _as_lengths("input_lengths", input_lengths),
        _as_lengths("target_lengths", target_lengths),
        blank=check_int("blank", blank, 0, log_probs.shape[-1] - 1),
        reduction=check_reduction(reduction),
        zero_infinity=check_optional_flag("zero_infinity", zero_infinity),
    )
    return loss if batched else loss.reshape(())
