"""Stochastic gradient descent, plain and averaged."""

from functools import partial
from typing import ClassVar

from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_number
from lucid.nn.utils._clipping_policy import GradientClipping
from lucid.optim import _hyperparameters as valid
from lucid.optim._fused import Buffers, Checks, Formula, FusedOptimizer
from lucid.optim._optimizer import Group, Params

__all__ = ["ASGD", "SGD"]


def _velocity(settings: Group) -> tuple[str, float] | None:
    return ("momentum_buffer", 0.0) if settings["momentum"] else None


class SGD(FusedOptimizer):
    """Stochastic gradient descent: `v = momentum * v + g`, then `w -= lr * v`.

    With `nesterov` the step is `lr * (g + momentum * v)`. `g` includes `weight_decay * w`.
    After the first step, `v` gains only `(1 - dampening) * g`.
    """

    _rule = "sgd"
    _takes_sparse = True
    _counters = ()
    _buffer_keys = ("momentum_buffer",)
    _checks: ClassVar[Checks] = {
        "lr": valid.non_negative,
        "momentum": valid.non_negative,
        "weight_decay": valid.non_negative,
        "nesterov": check_flag,
        "dampening": valid.fraction,
        "maximize": check_flag,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        grad_clipping: GradientClipping | None = None,
        skip_nonfinite: bool = False,
        maximize: bool = False,
        dampening: float = 0.0,
    ) -> None:
        super().__init__(
            params,
            grad_clipping,
            skip_nonfinite,
            maximize=maximize,
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            nesterov=nesterov,
            dampening=dampening,
        )

    def _checked_group(self, group: Group) -> Group:
        group = super()._checked_group(group)
        if group["nesterov"] and not group["momentum"]:
            raise ValueError("momentum must be positive with nesterov=True, got 0")
        if group["nesterov"] and group["dampening"]:
            raise ValueError(f"dampening must be 0 with nesterov=True, got {group['dampening']}")
        return group

    def _buffers(self, settings: Group) -> Buffers:
        return [_velocity(settings)]

    def _formula(self, settings: Group) -> Formula:
        lr, momentum = settings["lr"], settings["momentum"]
        rates = (lr * momentum, lr) if settings["nesterov"] else (lr, 0.0)
        return Formula((), settings["weight_decay"], 1.0, (momentum, *rates))


class ASGD(FusedOptimizer):
    """Averaged SGD: it keeps the mean of the weights from step `t0` on, for `get_averages`.

    After `t` steps the rate is `eta = lr / (1 + lambd * lr * t) ** alpha`. The next step is
    `v = momentum * v + g`, then `w = (1 - lambd * eta) * w - eta * v`.
    """

    _rule = "asgd"
    _counters = ("step", "eta")
    _buffer_keys = ("momentum_buffer", "ax")
    _checks: ClassVar[Checks] = {
        "lr": valid.non_negative,
        "momentum": valid.non_negative,
        "weight_decay": valid.non_negative,
        "alpha": valid.non_negative,
        "t0": partial(check_number, minimum=0),
        "lambd": valid.non_negative,
        "maximize": check_flag,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        alpha: float = 0.75,
        t0: float = 1e6,
        lambd: float = 1e-4,
        *,
        grad_clipping: GradientClipping | None = None,
        skip_nonfinite: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            grad_clipping,
            skip_nonfinite,
            maximize=maximize,
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            alpha=alpha,
            t0=t0,
            lambd=lambd,
        )

    def get_averages(self) -> list[Array]:
        """Return a copy of each parameter's average, or of its value before its first step."""
        return [
            self.state.get(parameter, {}).get("ax", parameter.data).astype(parameter.data.dtype)
            for parameter in self._parameters()
        ]

    def _buffers(self, settings: Group) -> Buffers:
        return [_velocity(settings), ("ax", 0.0)]

    def _formula(self, settings: Group, step: int | None, eta: float | None) -> Formula:
        lr, lambd, done = settings["lr"], settings["lambd"], step or 0

        def rate_after(steps: int) -> float:
            return lr * (1 + lambd * lr * steps) ** -settings["alpha"]

        if eta is None:
            eta = rate_after(done)
        share = 1 / max(1, done - settings["t0"])
        return Formula(
            (done + 1, rate_after(done + 1)),
            settings["weight_decay"],
            1 - lambd * eta,
            (settings["momentum"], eta, share),
        )
