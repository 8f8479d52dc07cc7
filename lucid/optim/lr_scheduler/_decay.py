"""Schedules that take the rate down, or up, once."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from lucid._base.checks import check_int, check_number
from lucid.optim._hyperparameters import fraction, non_negative, positive
from lucid.optim._optimizer import Optimizer
from lucid.optim.lr_scheduler._base import LRScheduler, check_callable, cosine_between, per_group
from lucid.optim.lr_scheduler._torch_states import State, check_function_state

__all__ = [
    "CosineAnnealingLR",
    "ExponentialLR",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "NoamScheduler",
    "StepLR",
]

_MAX_MILESTONES = 10**6


def _checked_milestones(milestones: Iterable[int]) -> list[int]:
    if not isinstance(milestones, Iterable):
        raise TypeError(f"milestones must be a list of epochs, got {milestones!r}")
    epochs = list(islice(milestones, _MAX_MILESTONES + 1))
    if len(epochs) > _MAX_MILESTONES:
        raise ValueError(f"milestones must be at most {_MAX_MILESTONES} epochs, got more")
    return sorted(check_int("milestones", epoch, 0) for epoch in epochs)


class _Geometric(LRScheduler):
    """Multiplies the rates by `gamma` at certain epochs."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int, verbose: bool) -> None:
        self.gamma = non_negative("gamma", gamma)
        super().__init__(optimizer, last_epoch, verbose)

    def _decays_by(self, epoch: float) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        return [base * self.gamma ** self._decays_by(self.last_epoch) for base in self.base_lrs]

    def _next_lrs(self) -> list[float]:
        earlier = self._decays_by(self.last_epoch - 1) if self.last_epoch else 0
        factor = self.gamma ** (self._decays_by(self.last_epoch) - earlier)
        return [lr * factor for lr in self._current_lrs()]


class StepLR(_Geometric):
    """Multiplies the rates by `gamma` every `step_size` epochs."""

    _torch_settings = ("step_size", "gamma")

    def __init__(
        self,
        optimizer: Optimizer,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.step_size = check_int("step_size", step_size, 1)
        super().__init__(optimizer, gamma, last_epoch, verbose)

    def _decays_by(self, epoch: float) -> float:
        return epoch // self.step_size


class MultiStepLR(_Geometric):
    """Multiplies the rates by `gamma` at each of the epochs in `milestones`."""

    _torch_settings = ("milestones", "gamma")

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones = _checked_milestones(milestones)
        super().__init__(optimizer, gamma, last_epoch, verbose)

    def _decays_by(self, epoch: float) -> float:
        return sum(milestone <= epoch for milestone in self.milestones)

    def _translate_torch(self, state: State) -> None:
        epochs = state["milestones"]
        if isinstance(epochs, dict):
            # It counts each epoch, which JSON turns into text. A fractional one never comes.
            counts = [(float(epoch), count) for epoch, count in epochs.items()]
            epochs = (int(e) for e, count in counts if e.is_integer() for _ in range(count))
        state["milestones"] = _checked_milestones(epochs)


class ExponentialLR(_Geometric):
    """Multiplies the rates by `gamma` every epoch."""

    _torch_settings = ("gamma",)

    def __init__(
        self, optimizer: Optimizer, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        super().__init__(optimizer, positive("gamma", gamma), last_epoch, verbose)

    def _decays_by(self, epoch: float) -> float:
        return epoch


class LinearLR(LRScheduler):
    """Scales the rates by a factor that goes from `start_factor` to `end_factor` in a line.

    It gets there after `total_iters` epochs, and stays.
    """

    _torch_settings = ("end_factor", "total_iters")

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.start_factor = check_number("start_factor", start_factor, 0, 1, open_low=True)
        self.end_factor = fraction("end_factor", end_factor)
        self.total_iters = check_int("total_iters", total_iters, 1)
        super().__init__(optimizer, last_epoch, verbose)

    def _factor_at(self, epoch: float) -> float:
        progress = min(epoch / self.total_iters, 1)
        return self.start_factor * (1 - progress) + self.end_factor * progress

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        return [base * self._factor_at(self.last_epoch) for base in self.base_lrs]

    def _next_lrs(self) -> list[float]:
        if self.last_epoch - 1 >= self.total_iters:
            return self._current_lrs()
        earlier = self._factor_at(self.last_epoch - 1) if self.last_epoch else 1
        return [lr * (self._factor_at(self.last_epoch) / earlier) for lr in self._current_lrs()]


class CosineAnnealingLR(LRScheduler):
    """Takes the rates down to `eta_min` along half a cosine in `T_max` epochs, then back up."""

    _torch_settings = ("T_max",)

    def __init__(
        self,
        optimizer: Optimizer,
        T_max: int,
        eta_min: float = 0.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_max = check_int("T_max", T_max, 1)
        self.eta_min = non_negative("eta_min", eta_min)
        super().__init__(optimizer, last_epoch, verbose)

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        progress = self.last_epoch / self.T_max
        return [cosine_between(base, self.eta_min, progress) for base in self.base_lrs]

    def _next_lrs(self) -> list[float]:
        lrs = self._current_lrs()
        if self.last_epoch == 0:
            return lrs
        earlier = cosine_between(1, 0, (self.last_epoch - 1) / self.T_max)
        now = cosine_between(1, 0, self.last_epoch / self.T_max)
        if earlier == 0:  # At the bottom there is no height left to scale.
            rises = [(base - self.eta_min) * now for base in self.base_lrs]
            return [lr + rise for lr, rise in zip(lrs, rises, strict=False)]
        return [self.eta_min + (lr - self.eta_min) * (now / earlier) for lr in lrs]


class LambdaLR(LRScheduler):
    """Sets the rates to `base_lr * lr_lambda(epoch)`. A list gives each group its own function."""

    _torch_settings = ("lr_lambdas",)

    def __init__(
        self,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        optimizer: Optimizer,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if isinstance(lr_lambda, Optimizer):
            raise TypeError("LambdaLR takes lr_lambda and then the optimizer, got the reverse")
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, optimizer, check_callable)
        super().__init__(optimizer, last_epoch, verbose)

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [base * factor_at(self.last_epoch) for base, factor_at in pairs]

    def _translate_torch(self, state: State) -> None:
        for function, saved in zip(self.lr_lambdas, state.pop("lr_lambdas"), strict=False):
            check_function_state("lr_lambda", function, saved)


class NoamScheduler(LRScheduler):
    """The Transformer's schedule: a linear warm-up, then decay with the root of the step.

    The rate is `factor / sqrt(model_size) * min(t ** -0.5, t * warmup_steps ** -1.5)`, where `t` is
    the epoch and at least 1. The optimizer's own `lr` plays no part.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        model_size: int,
        warmup_steps: int,
        factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.model_size = check_int("model_size", model_size, 1, 2**63 - 1)
        self.warmup_steps = check_int("warmup_steps", warmup_steps, 1, 2**63 - 1)
        self.factor = positive("factor", factor)
        super().__init__(optimizer, last_epoch, verbose)

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        t = max(self.last_epoch, 1)
        shape = min(t**-0.5, t * self.warmup_steps**-1.5)
        return [self.factor / math.sqrt(self.model_size) * shape for _ in self._current_lrs()]
