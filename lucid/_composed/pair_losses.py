"""Losses that compare each value with its own target, as in csrc/kernels/pair_loss.h."""

import math
from collections.abc import Callable
from typing import NamedTuple

from lucid._composed.activation import log_one_plus_exp
from lucid._composed.precision import cancelled_by, narrowed, widened
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.elementwise import where
from lucid._ops import pair_losses as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply

# Of the input, the target and the parameters `a` and `b`.
_Formula = Callable[[Tensor, Tensor, float, float], Tensor]


class _Loss(NamedTuple):
    value: _Formula
    slope: _Formula
    # None for a loss of the difference alone.
    target_slope: _Formula | None = None


def weighed(values: Tensor, weights: Tensor) -> Tensor:
    """`values * weights`, where a weight of zero also cancels an infinity or a NaN."""
    return apply(ops.weigh, values, weights)


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


@composition(ops.weigh)
def _weigh(losses: Tensor, weights: Tensor) -> Tensor:
    return cancelled_by(weights == 0, losses) * weights


def _huber(x: Tensor, t: Tensor, a: float, b: float) -> Tensor:
    clipped = (x - t).clip(-a, a)
    return clipped * b * (x - t - clipped * 0.5)


def _logs(x: Tensor, floor: float) -> tuple[Tensor, Tensor]:
    """The logarithms of `x` and of `1 - x`, which stop at `floor`."""
    yes = where(x == 0, floor, where(x == 0, 1, x).log())
    no = where(x == 1, floor, where(x == 1, 0, -x).log1p())
    return yes.clip(floor, None), no.clip(floor, None)


def _bce(x: Tensor, t: Tensor, a: float, b: float) -> Tensor:
    yes, no = _logs(x, b)
    return (t - 1) * no - t * yes


def _bce_target_slope(x: Tensor, t: Tensor, a: float, b: float) -> Tensor:
    yes, no = _logs(x, b)
    return no - yes


def _log_ratio(x: Tensor, t: Tensor) -> Tensor:
    return where(t == 0, 1, t).log() - x


_LOSSES = {
    "mse_loss": _Loss(lambda x, t, a, b: (x - t).square(), lambda x, t, a, b: (x - t) * 2),
    "l1_loss": _Loss(lambda x, t, a, b: abs(x - t), lambda x, t, a, b: (x - t).sign()),
    "huber_loss": _Loss(_huber, lambda x, t, a, b: (x - t).clip(-a, a) * b),
    "bce": _Loss(
        _bce,
        lambda x, t, a, b: (1 - t) / (1 - x).clip(a, None) - t / x.clip(a, None),
        _bce_target_slope,
    ),
    "bce_with_logits": _Loss(
        lambda x, t, a, b: weighed(log_one_plus_exp(x), 1 - t) + weighed(log_one_plus_exp(-x), t),
        lambda x, t, a, b: (1 - t) * x.sigmoid() - t * (-x).sigmoid(),
        lambda x, t, a, b: -x,
    ),
    "kl_div": _Loss(
        lambda x, t, a, b: weighed(_log_ratio(x, t), t),
        lambda x, t, a, b: -t,
        lambda x, t, a, b: _log_ratio(x, t) + (t != 0),
    ),
    "kl_div_of_logs": _Loss(
        lambda x, t, a, b: weighed(t - x, t.exp()),
        lambda x, t, a, b: -t.exp(),
        lambda x, t, a, b: weighed(t - x + 1, t.exp()),
    ),
}


def _enter(name: str, loss: _Loss) -> None:
    @composition(ops.pair_losses[name])
    def value(x: Tensor, target: Tensor, *, reduction: str, a: float, b: float) -> Tensor:
        model = x if x.data.dtype.kind == "f" else target
        losses = loss.value(widened(x, model), widened(target, model), a, b)
        return narrowed(reduced(losses, reduction), model)

    @gradient(ops.pair_losses[name])
    def slopes(
        needs: Needs,
        grad: Tensor,
        result: None,
        x: Tensor,
        target: Tensor,
        *,
        reduction: str,
        a: float,
        b: float,
    ) -> Gradients:
        grad = widened(grad)
        pair = widened(x, grad), widened(target, grad)
        grad = grad / math.prod(x.shape) if reduction == "mean" else grad

        def scaled(formula: _Formula) -> Tensor:
            slope = formula(*pair, a, b)
            return weighed(slope, grad) if grad.ndim else slope * grad

        if loss.target_slope is None:
            grad_x = scaled(loss.slope)
            return grad_x, -grad_x if needs[1] else None
        return scaled(loss.slope) if needs[0] else None, scaled(loss.target_slope) if needs[
            1
        ] else None


for _name, _loss in _LOSSES.items():
    _enter(_name, _loss)
