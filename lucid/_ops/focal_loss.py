"""The loss with which a dense detector learns its classes."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, op, per_input_element
from lucid._ops.staging import computable

__all__ = ["focal_loss"]


@op(cost=per_input_element)
def focal_loss(
    needs: Needs, logits: Array, classes: Array, *, alpha: float, gamma: float
) -> Result:
    """The summed sigmoid focal loss of `logits` (..., K) against `classes` (...).

    A class is -1 where none is true, and less to leave that place out. The sum is at least
    float32, since it may be beyond float16.
    """
    shape = logits.shape
    rows = computable(logits, logits.dtype).reshape(-1, shape[-1])
    losses, slopes = _kernels.focal_loss(rows, classes.ravel(), alpha, gamma, needs[0])

    def vjp(grad: Array) -> Grads:
        return maps.multiply(slopes, grad).reshape(shape), None

    return np.array(losses.sum(dtype=np.float64), losses.dtype), vjp, ()
