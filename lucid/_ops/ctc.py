"""The loss of connectionist temporal classification."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import as_indices, computable, stored_as

__all__ = ["ctc_loss"]


@op()
def ctc_loss(
    needs: Needs,
    log_probs: Array,
    targets: Array,
    input_lengths: Array,
    target_lengths: Array,
    *,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Result:
    """The reduced loss of `log_probs` (steps, batch, classes).

    Backward runs the recursion again, so that no lattice is kept in between.
    """
    values, targets = computable(log_probs), as_indices("ctc_loss: targets", targets).copy()
    input_lengths = as_indices("input_lengths", input_lengths).copy()
    target_lengths = as_indices("target_lengths", target_lengths).copy()
    losses = _kernels.ctc(values, targets, input_lengths, target_lengths, blank)
    counted = losses != np.inf if zero_infinity else np.ones(len(losses), bool)
    losses[~counted] = 0
    factors = counted.astype(float)
    if reduction == "mean":
        factors /= np.maximum(target_lengths, 1) * len(losses)
    if reduction != "none":
        losses = np.add.reduce(
            losses * factors, initial=0 if len(losses) or reduction == "sum" else np.nan
        )

    def vjp(grad: Array) -> Grads:
        slopes = _kernels.ctc(values, targets, input_lengths, target_lengths, blank, grad * factors)
        return slopes, None, None, None

    return stored_as(np.asarray(losses, values.dtype), log_probs.dtype), vjp, (values,)
