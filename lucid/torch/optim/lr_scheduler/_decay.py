"""Schedules that take the rate down, or up, once."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lucid._base.checks import check_choice, check_number
from lucid.optim import lr_scheduler as plain
from lucid.torch.optim.lr_scheduler._base import Borrowing, LRScheduler, check_optimizer, per_group
from lucid.torch.optim.optimizer import Optimizer

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "StepLR",
]

_Factor = Callable[[int], float]


class _ByFunction(LRScheduler):
    _functions = ("lr_lambdas",)

    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, check_optimizer(optimizer))
        super().__init__(optimizer, last_epoch)

    def _scaled(self, lrs: list[Any]) -> list[Any]:
        return [lr * f(self.last_epoch) for lr, f in zip(lrs, self.lr_lambdas, strict=True)]


class LambdaLR(_ByFunction):
    """Sets the rates to `base_lr * lr_lambda(epoch)`."""

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunction):
    """Multiplies the rates by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        return self._current_lrs() if self._is_initial else self._scaled(self._current_lrs())


class StepLR(Borrowing):
    """Multiplies the rates by `gamma` every `step_size` epochs."""

    _lender = plain.StepLR

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        # A fractional `step_size` counts only where an epoch is a multiple of it.
        return self._current_lrs() if self.last_epoch % self.step_size else super().get_lr()


class MultiStepLR(Borrowing):
    """Multiplies the rates by `gamma` at each of the epochs in `milestones`."""

    _lender = plain.MultiStepLR

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _lent(self, **attributes: Any) -> Any:
        return super()._lent(milestones=list(self.milestones.elements()))

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        # A fractional milestone never comes.
        return [lr * self.gamma ** self.milestones[self.last_epoch] for lr in self._current_lrs()]


class ExponentialLR(Borrowing):
    """Multiplies the rates by `gamma` every epoch."""

    _lender = plain.ExponentialLR

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        return self._current_lrs() if self._is_initial else super().get_lr()


class LinearLR(Borrowing):
    """Scales the rates by a factor that goes from `start_factor` to `end_factor` in a line."""

    _lender = plain.LinearLR

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.start_factor = check_number("start_factor", start_factor, 0, 1, open_low=True)
        self.end_factor, self.total_iters = (
            check_number("end_factor", end_factor, 0, 1),
            total_iters,
        )
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        if self.last_epoch == 0:
            return [lr * self.start_factor for lr in self._current_lrs()]
        rests = self._is_initial or self.last_epoch > self.total_iters
        return self._current_lrs() if rests else super().get_lr()


class ConstantLR(LRScheduler):
    """Scales the rates by `factor` for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self.factor, self.total_iters = check_number("factor", factor, 0, 1), total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        power = 1 if self.last_epoch == 0 else -(self.last_epoch == self.total_iters)
        return [lr * self.factor**power for lr in self._current_lrs()]

    def _get_closed_form_lr(self) -> list[Any]:
        factor = self.factor if self.last_epoch < self.total_iters else 1
        return [base * factor for base in self.base_lrs]


class PolynomialLR(LRScheduler):
    """Scales the rates by `(1 - epoch / total_iters) ** power`, down to zero."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor_at(self, epoch: float) -> float:
        return max(0, 1 - epoch / self.total_iters) ** self.power

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        if self._is_initial or self.last_epoch > self.total_iters:
            return self._current_lrs()
        change = self._factor_at(self.last_epoch) / self._factor_at(self.last_epoch - 1)
        return [lr * change for lr in self._current_lrs()]

    def _get_closed_form_lr(self) -> list[Any]:
        return [base * self._factor_at(self.last_epoch) for base in self.base_lrs]


class CosineAnnealingLR(Borrowing):
    """Takes the rates down to `eta_min` along half a cosine in `T_max` epochs, then back up."""

    _lender = plain.CosineAnnealingLR

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        return self._current_lrs() if self._is_initial else super().get_lr()


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rates by `factor` after more than `patience` epochs without a better metric.

    The arguments are those of lucid's, except that a relative `threshold` keeps its sign for a
    negative metric, which then counts as better while it stalls.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.optimizer = check_optimizer(optimizer)
        self.factor = check_number("factor", factor, -math.inf, 1, open_high=True)
        self.mode = check_choice("mode", mode, ("min", "max"))
        self.threshold_mode = check_choice("threshold_mode", threshold_mode, ("rel", "abs"))
        self.min_lrs = per_group("min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.patience, self.threshold, self.cooldown, self.eps = patience, threshold, cooldown, eps
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch, self._last_lr = 0, self._current_lrs()
        self._reset()

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the epochs after a cut are still passing."""
        return self.cooldown_counter > 0

    def _is_better(self, a: float, best: float) -> bool:
        sign = -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        return sign * a > sign * (
            best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        )

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric, and cut the rates if it has stalled."""
        lent: Any = object.__new__(plain.ReduceLROnPlateau)
        lent.__dict__.update(vars(self), verbose=False, _set_lrs=self._set_lrs)
        lent._is_better = lambda value: self._is_better(value, self.best)
        lent.step(float(metrics), epoch)
        for name in ("last_epoch", "best", "num_bad_epochs", "cooldown_counter"):
            setattr(self, name, getattr(lent, name))
