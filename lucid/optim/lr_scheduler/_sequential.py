"""One schedule after another."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from lucid._base.checks import check_int
from lucid.optim._optimizer import Optimizer
from lucid.optim.lr_scheduler._base import LRScheduler
from lucid.optim.lr_scheduler._plateau import ReduceLROnPlateau
from lucid.optim.lr_scheduler._torch_states import State

__all__ = ["SequentialLR"]


class SequentialLR(LRScheduler):
    """Runs `schedulers` in turn. At each of the `milestones` the next starts from its epoch 0."""

    _torch_settings = ("_schedulers", "_milestones")

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.schedulers = list(schedulers)
        # One too many is enough to refuse an endless list.
        epochs = (
            milestones if isinstance(milestones, list) else islice(milestones, len(self.schedulers))
        )
        self.milestones = [check_int("milestones", epoch, 0) for epoch in epochs]
        for scheduler in self.schedulers:
            if not isinstance(scheduler, LRScheduler) or isinstance(scheduler, ReduceLROnPlateau):
                raise TypeError(
                    f"schedulers must be ones that go by epoch, got {type(scheduler).__name__}"
                )
            if scheduler.optimizer is not optimizer:
                raise ValueError("schedulers must be made for this optimizer, got one of another")
        if len(self.milestones) != len(self.schedulers) - 1:
            raise ValueError(
                f"milestones must be one fewer than the {len(self.schedulers)} schedulers, "
                f"got {len(self.milestones)}"
            )
        if self.milestones != sorted(self.milestones):
            raise ValueError(f"milestones must be in rising order, got {self.milestones}")
        super().__init__(optimizer, last_epoch, verbose)

    def _active(self) -> tuple[LRScheduler, float]:
        """The scheduler in charge, and its own epoch."""
        index = bisect_right(self.milestones, self.last_epoch)
        return self.schedulers[index], self.last_epoch - [0, *self.milestones][index]

    def get_lr(self) -> list[float]:
        """Bring the scheduler in charge to the epoch `last_epoch`, and return its rates."""
        scheduler, epoch = self._active()
        if self.last_epoch == 0:
            self._set_lrs(self.base_lrs)  # Making the schedulers has changed the rates.
        scheduler.step(epoch)
        return scheduler.last_lr

    def _next_lrs(self) -> list[float]:
        scheduler, epoch = self._active()
        if epoch < 1:
            return self.get_lr()
        scheduler.step()
        return scheduler.last_lr

    def _saved(self, attributes: dict[str, Any]) -> dict[str, Any]:
        states = [scheduler.state_dict() for scheduler in self.schedulers]
        return super()._saved({**attributes, "schedulers": states})

    def _translate_torch(self, state: State) -> None:
        states = state.pop("_schedulers")
        if len(states) == len(self.schedulers):
            states = [
                {**own._in_own_form(saved), "kind": type(own).__name__}
                for own, saved in zip(self.schedulers, states, strict=True)
            ]
        state.update(schedulers=states, milestones=list(state.pop("_milestones")))
        state.setdefault("base_lrs", states[0]["base_lrs"])

    def _check_state(self, state_dict: Mapping[str, Any]) -> None:
        super()._check_state(state_dict)
        states = state_dict.get("schedulers", ())
        if len(states) != len(self.schedulers):
            raise ValueError(
                f"state_dict must have {len(self.schedulers)} schedulers, got {len(states)}"
            )
        for scheduler, state in zip(self.schedulers, states, strict=True):
            scheduler._check_state(scheduler._in_own_form(state))

    def _restore(self, attributes: dict[str, Any]) -> None:
        states = attributes.pop("schedulers")
        super()._restore(attributes)
        # A waiting scheduler must not leave its momentum in the groups.
        groups = [dict(group) for group in self.optimizer.param_groups]
        for scheduler, state in zip(self.schedulers, states, strict=True):
            scheduler.load_state_dict(state)
        for group, before in zip(self.optimizer.param_groups, groups, strict=True):
            group.update(before)
        active = self._active()[0]
        active.load_state_dict(states[self.schedulers.index(active)])
