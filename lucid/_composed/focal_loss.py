"""The loss with which a dense detector learns its classes."""

from lucid._composed.activation import log_one_plus_exp
from lucid._composed.precision import widened
from lucid._composed.table import composition
from lucid._functions.creation import arange
from lucid._functions.elementwise import where
from lucid._ops import focal_loss as ops
from lucid._tensor import Tensor


@composition(ops.focal_loss)
def _focal_loss(logits: Tensor, classes: Tensor, *, alpha: float, gamma: float) -> Tensor:
    classes = classes.unsqueeze(-1)
    counts, is_true = classes >= -1, classes == arange(logits.shape[-1])
    against = where(counts, widened(where(is_true, -logits, logits)), 0)
    losses = (log_one_plus_exp(-against) * -gamma).exp() * log_one_plus_exp(against)
    return where(counts, where(is_true, losses * alpha, losses * (1 - alpha)), 0).sum()
