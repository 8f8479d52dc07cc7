"""Optimizers that give each weight its own rate, from the history of its gradients."""

from collections.abc import Mapping
from typing import ClassVar

from lucid._base.checks import check_flag
from lucid.nn.utils._clipping_policy import GradientClipping
from lucid.optim import _hyperparameters as valid
from lucid.optim._fused import Buffers, Checks, Formula, FusedOptimizer
from lucid.optim._optimizer import Group, Params

__all__ = ["Adadelta", "Adagrad", "RMSprop", "Rprop"]


class Adagrad(FusedOptimizer):
    """Adagrad: `s += g * g`, then `w -= lr * g / (sqrt(s) + eps)`.

    After `t` steps the rate is `lr / (1 + t * lr_decay)`.
    """

    _rule = "adagrad"
    _takes_sparse = True
    _buffer_keys = ("sum_sq_grad",)
    _torch_keys: ClassVar[Mapping[str, str]] = {"sum": "sum_sq_grad"}
    _checks: ClassVar[Checks] = {
        "lr": valid.non_negative,
        "eps": valid.non_negative,
        "weight_decay": valid.non_negative,
        "initial_accumulator_value": valid.non_negative,
        "lr_decay": valid.non_negative,
        "maximize": check_flag,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        *,
        grad_clipping: GradientClipping | None = None,
        skip_nonfinite: bool = False,
        maximize: bool = False,
        lr_decay: float = 0.0,
    ) -> None:
        super().__init__(
            params,
            grad_clipping,
            skip_nonfinite,
            maximize=maximize,
            lr=lr,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            lr_decay=lr_decay,
        )

    def _buffers(self, settings: Group) -> Buffers:
        return [("sum_sq_grad", settings["initial_accumulator_value"])]

    def _formula(self, settings: Group, step: int | None) -> Formula:
        coefficients = (settings["eps"], settings["lr"] / (1 + (step or 0) * settings["lr_decay"]))
        return Formula(((step or 0) + 1,), settings["weight_decay"], 1.0, coefficients)


class Adadelta(FusedOptimizer):
    """Adadelta: `d = g * sqrt((u + eps) / (v + eps))`, then `w -= lr * d`.

    `v` and `u` are running means of `g * g` and `d * d` that decay by `rho`.
    """

    _rule = "adadelta"
    _buffer_keys = ("sq_avg", "accumulated_update")
    _torch_keys: ClassVar[Mapping[str, str]] = {
        "square_avg": "sq_avg",
        "acc_delta": "accumulated_update",
    }
    _checks: ClassVar[Checks] = {
        "lr": valid.non_negative,
        "rho": valid.fraction,
        "eps": valid.non_negative,
        "weight_decay": valid.non_negative,
        "maximize": check_flag,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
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
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
        )

    def _formula(self, settings: Group, step: int | None) -> Formula:
        coefficients = (settings["rho"], 1 - settings["rho"], settings["eps"], settings["lr"])
        return Formula(((step or 0) + 1,), settings["weight_decay"], 1.0, coefficients)


class RMSprop(FusedOptimizer):
    """RMSprop: `b = momentum * b + g / (sqrt(v) + eps)`, then `w -= lr * b`.

    `v` is a running mean of `g * g` that decays by `alpha`, or with `centered` the variance of `g`.
    """

    _rule = "rmsprop"
    _buffer_keys = ("square_avg", "grad_avg", "momentum_buffer")
    _checks: ClassVar[Checks] = {
        "lr": valid.non_negative,
        "alpha": valid.fraction,
        "eps": valid.non_negative,
        "weight_decay": valid.non_negative,
        "momentum": valid.non_negative,
        "centered": check_flag,
        "maximize": check_flag,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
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
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
        )

    def _buffers(self, settings: Group) -> Buffers:
        square, mean, velocity = super()._buffers(settings)
        return [
            square,
            mean if settings["centered"] else None,
            velocity if settings["momentum"] else None,
        ]

    def _formula(self, settings: Group, step: int | None) -> Formula:
        alpha, eps, momentum = settings["alpha"], settings["eps"], settings["momentum"]
        mean_share = 1 - alpha if settings["centered"] else 0.0
        coefficients = (alpha, 1 - alpha, mean_share, eps, momentum, settings["lr"])
        return Formula(((step or 0) + 1,), settings["weight_decay"], 1.0, coefficients)


class Rprop(FusedOptimizer):
    """Resilient propagation: each weight moves against its gradient by a step size of its own.

    The size starts at `lr` and stays within `step_sizes`. It is multiplied by `etas[1]` while the
    gradient keeps its sign; when the sign flips, by `etas[0]`, and the weight rests for that step.
    """

    _rule = "rprop"
    _buffer_keys = ("prev_grad", "step_size")
    _torch_keys: ClassVar[Mapping[str, str]] = {"prev": "prev_grad"}
    _checks: ClassVar[Checks] = {
        "lr": valid.non_negative,
        "etas": valid.etas,
        "step_sizes": valid.step_sizes,
        "maximize": check_flag,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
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
            etas=etas,
            step_sizes=step_sizes,
        )

    def _buffers(self, settings: Group) -> Buffers:
        return [("prev_grad", 0.0), ("step_size", settings["lr"])]

    def _formula(self, settings: Group, step: int | None) -> Formula:
        return Formula(((step or 0) + 1,), 0.0, 1.0, (*settings["etas"], *settings["step_sizes"]))
