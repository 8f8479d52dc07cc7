"""The schedule that follows a metric."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_int, check_number, check_optional_flag
from lucid._tensor import Tensor
from lucid.optim._hyperparameters import non_negative
from lucid.optim._optimizer import Optimizer
from lucid.optim.lr_scheduler._base import LRScheduler, per_group
from lucid.optim.lr_scheduler._torch_states import State

__all__ = ["ReduceLROnPlateau"]


def _as_number(metrics: object) -> float:
    value = metrics.data if isinstance(metrics, Tensor) else metrics
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"metrics must be a single number, got {metrics!r}")
    return float(value)


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rates by `factor` after more than `patience` epochs without a better metric.

    `mode` says whether "min" or "max" is best. Better means past the best so far by `threshold`, as
    a share of its size ("rel") or as it is ("abs"). After a cut, `cooldown` epochs do not count. No
    rate goes below `min_lr`, and a cut of at most `eps` is left out.
    """

    _torch_settings = ("patience", "factor")

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str,
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0.0,
        eps: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode = check_choice("mode", mode, ("min", "max"))
        self.factor = check_number("factor", factor, 0, 1, open_high=True)
        self.patience = check_int("patience", patience, 0)
        self.threshold = non_negative("threshold", threshold)
        self.threshold_mode = check_choice("threshold_mode", threshold_mode, ("rel", "abs"))
        self.cooldown = check_int("cooldown", cooldown, 0)
        self.min_lrs = per_group("min_lr", min_lr, optimizer, non_negative)
        self.eps = non_negative("eps", eps)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        verbose = check_optional_flag("verbose", verbose)
        super().__init__(optimizer)
        self.verbose = verbose

    def get_lr(self) -> list[float]:
        """Return each group's present rate."""
        return self._current_lrs()

    def _is_better(self, value: float) -> bool:
        sign = -1 if self.mode == "min" else 1
        if self.threshold_mode == "abs" or math.isinf(self.best):
            return sign * value > sign * self.best + self.threshold
        # A share of a negative best would put the bar on its worse side.
        share = math.copysign(self.threshold, self.best)
        return sign * value > sign * self.best * (1 + sign * share)

    def _translate_torch(self, state: State) -> None:
        state.setdefault("base_lrs", self.base_lrs)
        state.setdefault("_last_lr", self._current_lrs())

    def step(  # type: ignore[override]
        self, metrics: float | np.floating | Array | Tensor, epoch: int | None = None
    ) -> None:
        """Take this epoch's metric, and cut the rates if it has stalled. NaN is never better."""
        value = _as_number(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else check_int("epoch", epoch, 0)
        if self._is_better(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0

        lrs = self._current_lrs()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for i, lr in enumerate(lrs):
                # A group that was added later takes the floor of the last one.
                cut = max(lr * self.factor, self.min_lrs[min(i, len(self.min_lrs) - 1)])
                lrs[i] = cut if lr - cut > self.eps else lr
            if self.verbose:
                print(f"Epoch {self.last_epoch}: learning rates reduced to {lrs}")
        self._set_lrs(lrs)
