"""The loss of connectionist temporal classification."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["ctc_loss"]


@op()
def ctc_loss(
    needs: Needs,
    log_probs: Array,
    *,
    targets: Array,
    input_lengths: Array,
    target_lengths: Array,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Result:
    """The reduced loss of `log_probs` (steps, batch, classes).

    Backward runs the recursion again, so that no lattice is kept in between.
    """
    values = computable(log_probs)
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
        return (
            _kernels.ctc(values, targets, input_lengths, target_lengths, blank, grad * factors),
        )

    return stored_as(np.asarray(losses, values.dtype), log_probs.dtype), vjp, (values,)
