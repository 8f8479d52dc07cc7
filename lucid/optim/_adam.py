"""Adam and its relatives."""

import math
from typing import ClassVar

from lucid._base.checks import check_flag
from lucid.nn.utils._clipping_policy import GradientClipping
from lucid.optim import _hyperparameters as valid
from lucid.optim._fused import Buffers, Checks, Formula, FusedOptimizer
from lucid.optim._optimizer import Group, Params

__all__ = ["Adam", "AdamW", "Adamax", "NAdam", "RAdam", "SparseAdam"]

_CHECKS: Checks = {
    "lr": valid.non_negative,
    "betas": valid.betas,
    "eps": valid.non_negative,
    "weight_decay": valid.non_negative,
    "maximize": check_flag,
}


def _coefficients(
    settings: Group, root_scale: float, eps: float, mean_rate: float, grad_rate: float = 0.0
) -> tuple[float, ...]:
    """For the step `(mean_rate * m + grad_rate * g) / (root_scale * sqrt(v) + eps)`."""
    beta1, beta2 = settings["betas"]
    return 1 - beta1, beta2, 1 - beta2, root_scale, eps, mean_rate, grad_rate


def _corrections(settings: Group, step: int) -> tuple[float, float]:
    """By how much the two running means fall short, having started at zero."""
    beta1, beta2 = settings["betas"]
    return 1 - beta1**step, 1 - beta2**step


class Adam(FusedOptimizer):
    """Adam: `w -= lr * m / (sqrt(v) + eps)`, for unbiased running means of `g` and `g * g`.

    `g` includes `weight_decay * w`. With `amsgrad`, the largest `v` so far takes the place of `v`.
    """

    _rule = "adam"
    _buffer_keys = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    _checks: ClassVar[Checks] = {**_CHECKS, "amsgrad": check_flag}

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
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
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
        )

    def _buffers(self, settings: Group) -> Buffers:
        return super()._buffers(settings)[: 3 if settings["amsgrad"] else 2]

    def _formula(self, settings: Group, step: int | None) -> Formula:
        step = (step or 0) + 1
        first, second = _corrections(settings, step)
        coefficients = _coefficients(
            settings, second**-0.5, settings["eps"], settings["lr"] / first
        )
        return Formula((step,), settings["weight_decay"], 1.0, coefficients)


class AdamW(Adam):
    """Adam with decoupled weight decay: a step first multiplies `w` by `1 - lr * weight_decay`."""

    _decouples_decay = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        grad_clipping: GradientClipping | None = None,
        skip_nonfinite: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            grad_clipping=grad_clipping,
            skip_nonfinite=skip_nonfinite,
            maximize=maximize,
        )

    def _formula(self, settings: Group, step: int | None) -> Formula:
        counters, decay, _, coefficients = super()._formula(settings, step)
        return Formula(counters, 0.0, 1 - settings["lr"] * decay, coefficients)


class SparseAdam(FusedOptimizer):
    """Adam for sparse gradients: only the rows that have one move, and only their means decay."""

    _rule = "adam"
    _takes_sparse, _takes_dense = True, False
    _buffer_keys = ("exp_avg", "exp_avg_sq")
    _checks: ClassVar[Checks] = {k: check for k, check in _CHECKS.items() if k != "weight_decay"}

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
        *,
        grad_clipping: GradientClipping | None = None,
        skip_nonfinite: bool = False,
    ) -> None:
        super().__init__(
            params, grad_clipping, skip_nonfinite, lr=lr, betas=betas, eps=eps, maximize=maximize
        )

    def _formula(self, settings: Group, step: int | None) -> Formula:
        step = (step or 0) + 1
        first, second = _corrections(settings, step)
        rate = settings["lr"] * math.sqrt(second) / first
        return Formula((step,), 0.0, 1.0, _coefficients(settings, 1.0, settings["eps"], rate))


class NAdam(FusedOptimizer):
    """Adam with Nesterov momentum, which rises towards `betas[0]` at the pace `momentum_decay`."""

    _rule = "adam"
    _counters = ("step", "mu_product")
    _buffer_keys = ("exp_avg", "exp_avg_sq")
    _checks: ClassVar[Checks] = {**_CHECKS, "momentum_decay": valid.non_negative}

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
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
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            momentum_decay=momentum_decay,
        )

    def _formula(self, settings: Group, step: int | None, mu_product: float | None) -> Formula:
        def momentum_at(t: int) -> float:
            return settings["betas"][0] * (1 - 0.5 * 0.96 ** (t * settings["momentum_decay"]))

        step = (step or 0) + 1
        if mu_product is None:
            mu_product = 1.0
            for earlier in range(1, step):
                if (mu_product := mu_product * momentum_at(earlier)) < 1e-300:
                    break  # It has long ceased to matter, and the count may be of any size.
        lr, now, ahead = settings["lr"], momentum_at(step), momentum_at(step + 1)
        mu_product *= now
        coefficients = _coefficients(
            settings,
            _corrections(settings, step)[1] ** -0.5,
            settings["eps"],
            mean_rate=lr * ahead / (1 - mu_product * ahead),
            grad_rate=lr * (1 - now) / (1 - mu_product),
        )
        return Formula((step, mu_product), settings["weight_decay"], 1.0, coefficients)


class RAdam(FusedOptimizer):
    """Rectified Adam: momentum alone at first, and adaptive once `v` rests on enough steps."""

    _rule = "adam"
    _buffer_keys = ("exp_avg", "exp_avg_sq")
    _checks = _CHECKS

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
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
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
        )

    def _formula(self, settings: Group, step: int | None) -> Formula:
        step = (step or 0) + 1
        first, second = _corrections(settings, step)
        beta2, rate = settings["betas"][1], settings["lr"] / first
        # The length of the simple average that `v` resembles: in the limit, and now.
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * step * beta2**step / second
        if length > 5:
            trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
            rate *= math.sqrt(trust * second)
            coefficients = _coefficients(settings, 1.0, settings["eps"], rate)
        else:
            coefficients = _coefficients(settings, 0.0, 1.0, rate)
        return Formula((step,), settings["weight_decay"], 1.0, coefficients)


class Adamax(FusedOptimizer):
    """Adam with the infinity norm: it divides by `u = max(betas[1] * u, abs(g) + eps)`."""

    _rule = "adamax"
    _buffer_keys = ("exp_avg", "exp_inf")
    _checks = _CHECKS

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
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
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
        )

    def _formula(self, settings: Group, step: int | None) -> Formula:
        step = (step or 0) + 1
        beta1, beta2 = settings["betas"]
        rate = settings["lr"] / _corrections(settings, step)[0]
        coefficients = (1 - beta1, beta2, settings["eps"], rate)
        return Formula((step,), settings["weight_decay"], 1.0, coefficients)
