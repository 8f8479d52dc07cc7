"""Schedules that take the rate up and down."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

from lucid._base.checks import check_choice, check_int, check_number, check_optional_flag
from lucid.optim._hyperparameters import fraction, non_negative, positive
from lucid.optim._optimizer import Optimizer
from lucid.optim.lr_scheduler._base import LRScheduler, check_callable, cosine_between, per_group
from lucid.optim.lr_scheduler._torch_states import State, check_function_state

__all__ = ["CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]

_PerGroup = float | Sequence[float]


def _momentum(name: str, value: Any) -> float:
    return check_number(name, value, 0, 1, open_high=True)


def _place_in_period(epoch: float, period: int, growth: int) -> tuple[float, int]:
    """The epochs since the last restart, and the length of the period that it began."""
    elapsed = epoch % period if growth == 1 else epoch
    while elapsed >= period:
        elapsed, period = elapsed - period, period * growth
    return elapsed, period


class CosineAnnealingWarmRestarts(LRScheduler):
    """Takes the rates down to `eta_min` along half a cosine, again and again from the top.

    The first period lasts `T_0` epochs, and each next one `T_mult` times as long. `step` also takes
    a fractional epoch, to follow the curve batch by batch.
    """

    _torch_settings = ("T_0",)

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_0 = check_int("T_0", T_0, 1)
        self.T_mult = check_int("T_mult", T_mult, 1)
        self.eta_min = non_negative("eta_min", eta_min)
        super().__init__(optimizer, last_epoch, verbose)

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        elapsed, period = _place_in_period(self.last_epoch, self.T_0, self.T_mult)
        return [cosine_between(base, self.eta_min, elapsed / period) for base in self.base_lrs]

    def _translate_torch(self, state: State) -> None:
        # It counts whole epochs, and keeps the place in the period apart from them.
        elapsed, period = state.pop("T_cur"), state.pop("T_i")
        epoch = state["last_epoch"] = state["last_epoch"] + elapsed % 1
        first, growth = check_int("T_0", state["T_0"], 1), check_int("T_mult", state["T_mult"], 1)
        own_elapsed, own_period = _place_in_period(max(epoch, 0), first, growth)
        if epoch > 0 and (own_period != period or abs(own_elapsed - elapsed) > 1e-6):
            raise ValueError(
                f"state_dict must have the T_cur and T_i of epoch {epoch}, which are {own_elapsed} "
                f"and {own_period}; got {elapsed} and {period}"
            )


class _WithMomentum(LRScheduler):
    """Lowers the momentum, or Adam's `betas[0]`, while it raises the rate."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_lrs: list[float],
        cycle_momentum: bool,
        base_momentum: _PerGroup,
        max_momentum: _PerGroup,
        last_epoch: int,
        verbose: bool,
    ) -> None:
        self.start_lrs = start_lrs
        self.cycle_momentum = check_optional_flag("cycle_momentum", cycle_momentum)
        self.base_momentums = per_group("base_momentum", base_momentum, optimizer, _momentum)
        self.max_momentums = per_group("max_momentum", max_momentum, optimizer, _momentum)
        check_int("last_epoch", last_epoch, -1, 2**63 - 1)
        check_optional_flag("verbose", verbose)
        for group, lr in zip(optimizer.param_groups, start_lrs, strict=True):
            group.setdefault("initial_lr", lr)
        super().__init__(optimizer, last_epoch, verbose)

    def _height(self) -> float:
        """How far the momentum is from its maximum at 0 towards its base at 1."""
        raise NotImplementedError

    def _set_lrs(self, lrs: Sequence[float]) -> None:
        super()._set_lrs(lrs)
        if not self.cycle_momentum:
            return
        height, groups = self._height(), self.optimizer.param_groups
        for group, low, high in zip(groups, self.base_momentums, self.max_momentums, strict=False):
            momentum = high - (high - low) * height
            if "betas" in group:
                group["betas"] = (momentum, *group["betas"][1:])
            elif "momentum" in group:
                group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Moves the rates from `base_lr` to `max_lr` and back in straight lines, again and again.

    The height is constant ("triangular"), halves each cycle ("triangular2") or is `gamma ** step`
    ("exp_range"). A `scale_fn` replaces `mode`: it gives the height from the cycle's number, which
    starts at 1, or with `scale_mode="iterations"` from the step. With `cycle_momentum`, the
    optimizer's momentum, if it has one, goes from `max_momentum` to `base_momentum`.
    """

    _torch_settings = ("total_size", "gamma")

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[int], float] | None = None,
        cycle_momentum: bool = True,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        scale_mode: str = "cycle",
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
    ) -> None:
        lows = per_group("base_lr", base_lr, optimizer, non_negative)
        self.max_lrs = per_group("max_lr", max_lr, optimizer, non_negative)
        for low, high in zip(lows, self.max_lrs, strict=True):
            check_number("max_lr", high, low)
        self.step_size_up = check_int("step_size_up", step_size_up, 1)
        down = step_size_up if step_size_down is None else step_size_down
        self.step_size_down = check_int("step_size_down", down, 0)
        self.mode = check_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
        self.gamma = positive("gamma", gamma)
        self.scale_fn = None if scale_fn is None else check_callable("scale_fn", scale_fn)
        self.scale_mode = check_choice("scale_mode", scale_mode, ("cycle", "iterations"))
        super().__init__(
            optimizer, lows, cycle_momentum, base_momentum, max_momentum, last_epoch, verbose
        )

    def _height(self) -> float:
        up, down = self.step_size_up, self.step_size_down
        cycles, elapsed = divmod(self.last_epoch, up + down)
        height = elapsed / up if elapsed <= up else (up + down - elapsed) / down
        if self.scale_fn is not None:
            argument = cycles + 1 if self.scale_mode == "cycle" else self.last_epoch
            return height * float(self.scale_fn(argument))
        if self.mode == "exp_range":
            return height * self.gamma**self.last_epoch
        return height * 0.5**cycles if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        height, pairs = self._height(), zip(self.start_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in pairs]

    def _saved(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return super()._saved({k: v for k, v in attributes.items() if k != "scale_fn"})

    def _translate_torch(self, state: State) -> None:
        check_function_state("scale_fn", self.scale_fn, state.pop("_scale_fn_custom", None))
        total = state.pop("total_size")
        up = round(total * state.pop("step_ratio"), 6)
        state.update(step_size_up=up, step_size_down=total - up, start_lrs=state["base_lrs"])


class OneCycleLR(_WithMomentum):
    """One rise to `max_lr` and one fall, over `total_steps` or `epochs * steps_per_epoch` batches.

    The rate starts at `max_lr / div_factor`, peaks after the share `pct_start` of the steps, and
    ends at the start over `final_div_factor`. With `three_phase` it first falls back to the start
    as quickly as it rose. `anneal_strategy` is "cos" or "linear". With `cycle_momentum`, the
    optimizer's momentum, if it has one, goes from `max_momentum` to `base_momentum`.
    """

    _torch_settings = ("total_steps",)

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
        verbose: bool = False,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("give total_steps, or both epochs and steps_per_epoch")
            total_steps = check_int("epochs", epochs, 1)
            total_steps *= check_int("steps_per_epoch", steps_per_epoch, 1)
        self.total_steps = check_int("total_steps", total_steps, 1, 2**63 - 1)
        self.pct_start = fraction("pct_start", pct_start)
        self.three_phase = check_optional_flag("three_phase", three_phase)
        self.anneal_strategy = check_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        self.max_lrs = per_group("max_lr", max_lr, optimizer, non_negative)
        self.final_div_factor = positive("final_div_factor", final_div_factor)
        starts = [lr / positive("div_factor", div_factor) for lr in self.max_lrs]
        super().__init__(
            optimizer, starts, cycle_momentum, base_momentum, max_momentum, last_epoch, verbose
        )

    def _along(self, start: float, peak: float, end: float) -> float:
        """The present value of something that goes from `start` over `peak` to `end`."""
        rise = self.pct_start * self.total_steps - 1
        corners = [(0.0, start), (rise, peak), (self.total_steps - 1, end)]
        if self.three_phase:
            corners.insert(2, (2 * rise, start))
        while len(corners) > 2 and self.last_epoch > corners[1][0]:
            del corners[0]
        (first_step, first), (last_step, last) = corners[:2]
        length = last_step - first_step
        progress = (self.last_epoch - first_step) / length if length else 1.0
        if self.anneal_strategy == "cos":
            return cosine_between(first, last, progress)
        return first + (last - first) * progress

    def _height(self) -> float:
        return self._along(0, 1, 0)

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the step `last_epoch`."""
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR must be stepped at most total_steps={self.total_steps} times, "
                f"got step {self.last_epoch}"
            )
        pairs = zip(self.start_lrs, self.max_lrs, strict=True)
        return [self._along(low, high, low / self.final_div_factor) for low, high in pairs]

    def _translate_torch(self, state: State) -> None:
        phases = state.pop("_schedule_phases")
        state.update(
            pct_start=(phases[0]["end_step"] + 1) / state["total_steps"],
            three_phase=len(phases) == 3,
            anneal_strategy=state.pop("_anneal_func_type"),
            start_lrs=state["base_lrs"],
        )
        # The other settings are in the state of its optimizer, which may be loaded later.
        groups = self.optimizer.param_groups
        for option in ("max_lr", "base_momentum", "max_momentum"):
            if all(option in group for group in groups):
                state[f"{option}s"] = [group[option] for group in groups]
        if groups[0].get("min_lr"):
            state["final_div_factor"] = state["base_lrs"][0] / groups[0]["min_lr"]
        trial = copy.copy(self)
        vars(trial).update(state)
        rates = zip(trial.get_lr(), state["_last_lr"], strict=False)
        if trial.last_epoch > 0 and not all(math.isclose(*pair, rel_tol=1e-6) for pair in rates):
            raise ValueError(
                "state_dict was saved with another max_lr or final_div_factor, which PyTorch keeps "
                "in the optimizer's state; load that first"
            )
