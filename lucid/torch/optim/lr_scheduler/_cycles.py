"""Schedules that take the rate up and down."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from lucid._base.checks import check_choice, check_int, check_number
from lucid.optim import lr_scheduler as plain
from lucid.optim.lr_scheduler._base import cosine_between
from lucid.optim.lr_scheduler._cycles import _place_in_period
from lucid.torch.optim.lr_scheduler._base import (
    LRScheduler,
    check_optimizer,
    per_group,
    set_option,
)
from lucid.torch.optim.optimizer import Group, Optimizer

__all__ = ["CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]

_PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Takes the rates down to `eta_min` along half a cosine, again and again from the top."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, count in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"{name} must be a positive integer, got {count!r}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the place `T_cur` in a period of `T_i` epochs."""
        return [cosine_between(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Set the rates of the next epoch, or of the given one, which may be fractional."""
        if epoch is None and self.last_epoch >= 0:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = epoch or 0
            check_number("epoch", epoch, 0)
            self.T_cur, self.T_i = _place_in_period(epoch, self.T_0, self.T_mult)
        self._update_lr(math.floor(epoch))


class _WithMomentum(LRScheduler):
    """Lowers the momentum, or Adam's `betas[0]`, while it raises the rate."""

    def _cycle_momentum(
        self, optimizer: Optimizer, wanted: bool, base: _PerGroup, most: _PerGroup, is_new: bool
    ) -> None:
        self.cycle_momentum = wanted
        if not wanted:
            return
        if not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError("cycle_momentum needs an optimizer with momentum or betas")
        self.use_beta1 = "betas" in optimizer.defaults
        lows = per_group("base_momentum", base, optimizer)
        highs = per_group("max_momentum", most, optimizer)
        for group, low, high in zip(optimizer.param_groups, lows, highs, strict=True):
            if is_new:
                group.update(max_momentum=high, base_momentum=low)

    def _set_momentum(self, group: Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Moves the rates from `base_lr` to `max_lr` and back in straight lines, again and again."""

    _functions = ("_scale_fn_custom",)

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        lows = per_group("base_lr", base_lr, check_optimizer(optimizer))
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        if scale_fn is None:
            check_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.mode, self.gamma, self.scale_mode = mode, gamma, scale_mode
        self._scale_fn_custom = scale_fn
        self._cycle_momentum(
            optimizer, cycle_momentum, base_momentum, max_momentum, last_epoch == -1
        )
        if cycle_momentum:
            self.base_momentums = per_group("base_momentum", base_momentum, optimizer)
            self.max_momentums = per_group("max_momentum", max_momentum, optimizer)
        for group, low in zip(optimizer.param_groups, lows, strict=True):
            if last_epoch == -1:
                set_option(group, "lr", low)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lows

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the step `last_epoch`, and set its momentum."""
        lent, up = object.__new__(plain.CyclicLR), self.total_size * self.step_ratio
        vars(lent).update(vars(self), step_size_up=up, step_size_down=self.total_size - up)
        lent.scale_fn, lent.start_lrs = self._scale_fn_custom, self.base_lrs
        if self.cycle_momentum:
            ranges = zip(self.base_momentums, self.max_momentums, strict=True)
            for group, (low, high) in zip(self.optimizer.param_groups, ranges, strict=True):
                self._set_momentum(group, high - (high - low) * lent._height())
        return lent.get_lr()


class OneCycleLR(_WithMomentum):
    """One rise to `max_lr` and one fall, over `total_steps` or `epochs * steps_per_epoch` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        peaks = per_group("max_lr", max_lr, check_optimizer(optimizer))
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("give total_steps, or both epochs and steps_per_epoch")
            total_steps = check_int("epochs", epochs, 1)
            total_steps *= check_int("steps_per_epoch", steps_per_epoch, 1)
        self.total_steps = check_int("total_steps", total_steps, 1)
        self._anneal_func_type = check_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        rise = check_number("pct_start", pct_start, 0, 1) * total_steps - 1
        corners = [(0.0, "initial_lr"), (rise, "max_lr"), (total_steps - 1, "min_lr")]
        if three_phase:
            corners.insert(2, (2 * rise, "initial_lr"))
        momentum = {
            "initial_lr": "max_momentum",
            "max_lr": "base_momentum",
            "min_lr": "max_momentum",
        }
        self._schedule_phases: list[dict[str, Any]] = [
            {"end_step": step, "start_lr": start, "end_lr": end}
            | {"start_momentum": momentum[start], "end_momentum": momentum[end]}
            for (_, start), (step, end) in itertools.pairwise(corners)
        ]
        self._cycle_momentum(
            optimizer, cycle_momentum, base_momentum, max_momentum, last_epoch == -1
        )
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            if last_epoch == -1:
                first = peak / div_factor
                group.update(initial_lr=first, max_lr=peak, min_lr=first / final_div_factor)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the step `last_epoch`, and set its momentum."""
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR must be stepped at most total_steps={self.total_steps} times, "
                f"got step {self.last_epoch}"
            )
        lent, phases = object.__new__(plain.OneCycleLR), self._schedule_phases
        vars(lent).update(vars(self), anneal_strategy=self._anneal_func_type)
        lent.pct_start = (phases[0]["end_step"] + 1) / self.total_steps
        lent.three_phase = len(phases) == 3
        groups = self.optimizer.param_groups
        for group in groups if self.cycle_momentum else ():
            high = group["max_momentum"]
            self._set_momentum(group, lent._along(high, group["base_momentum"], high))
        return [lent._along(g["initial_lr"], g["max_lr"], g["min_lr"]) for g in groups]
