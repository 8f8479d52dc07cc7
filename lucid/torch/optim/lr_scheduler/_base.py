"""The base class of schedulers, and those that run others."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, ClassVar

from lucid.optim import lr_scheduler as plain
from lucid.torch._tensor import Tensor
from lucid.torch.optim.optimizer import Optimizer

__all__ = [
    "Borrowing",
    "ChainedScheduler",
    "LRScheduler",
    "SequentialLR",
    "per_group",
    "set_option",
]

State = dict[str, Any]


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """One value for each group, from a single value or from a list of them."""
    count = len(optimizer.param_groups)
    if isinstance(value, list | tuple) and len(value) != count:
        raise ValueError(f"{name} must have a value for each of {count} groups, got {len(value)}")
    return list(value) if isinstance(value, list | tuple) else [value] * count


def set_option(group: State, name: str, value: Any) -> None:
    """Set a group's option. One that is a tensor stays the same tensor."""
    if isinstance(group.get(name), Tensor):
        group[name].fill_(float(value))
    else:
        group[name] = value


def _copied(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def check_optimizer(optimizer: Optimizer) -> Optimizer:
    """Return the argument, if it is an optimizer."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an Optimizer, got {type(optimizer).__name__}")
    return optimizer


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`, for the epoch `last_epoch`.

    Making a scheduler sets the rates of the epoch after `last_epoch`, and `step` moves on by one.
    """

    _get_lr_called_within_step = False
    _is_initial = False
    # Attributes that are functions, or lists of them. Only those of callable objects are saved.
    _functions: ClassVar[tuple[str, ...]] = ()

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = check_optimizer(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _copied(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"resuming at last_epoch needs 'initial_lr' in group {number}")
        self.base_lrs = [_copied(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch: Any = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _current_lrs(self) -> list[Any]:
        return [_copied(group["lr"]) for group in self.optimizer.param_groups]

    def _set_lrs(self, lrs: Sequence[Any]) -> None:
        for group, lr in zip(self.optimizer.param_groups, lrs, strict=True):
            set_option(group, "lr", lr)
        self._last_lr = self._current_lrs()

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def get_last_lr(self) -> list[Any]:
        """Return the rates that this scheduler set last."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Set the rates of the next epoch, or of the given one."""
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        name = "get_lr" if epoch is None else "_get_closed_form_lr"
        self._get_lr_called_within_step = True
        try:
            self._set_lrs(list(getattr(self, name, self.get_lr)()))
        finally:
            self._get_lr_called_within_step = False

    def state_dict(self) -> State:
        """Return the attributes, without the optimizer and functions."""

        def saved(function: Any) -> Any:
            if isinstance(function, list):
                return list(map(saved, function))
            return dict(vars(function)) or None if hasattr(function, "__dict__") else None

        own = {name: value for name, value in vars(self).items() if name != "optimizer"}
        return own | {name: saved(own[name]) for name in self._functions}

    def load_state_dict(self, state_dict: State) -> None:
        """Take over a `state_dict()`."""

        def restore(function: Any, saved: Any) -> None:
            if isinstance(function, list):
                for pair in zip(function, saved, strict=True):
                    restore(*pair)
            elif saved:
                vars(function).update(saved)

        for name in self._functions:
            restore(getattr(self, name), state_dict.get(name))
        vars(self).update({k: v for k, v in state_dict.items() if k not in self._functions})


class Borrowing(LRScheduler):
    """A scheduler with PyTorch's attributes, whose formulas are those of one of lucid's."""

    _lender: ClassVar[type[plain.LRScheduler]]

    def _lent(self, **attributes: Any) -> Any:
        """lucid's scheduler, with this one's attributes and some more."""
        lent = object.__new__(self._lender)
        vars(lent).update(vars(self), **attributes)
        return lent

    def get_lr(self) -> list[Any]:
        """Compute each group's rate for the epoch `last_epoch`, from its present one."""
        return self._lent()._next_lrs()

    def _get_closed_form_lr(self) -> list[Any]:
        return self._lent().get_lr()


class _Several(LRScheduler):
    def _take(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        if not schedulers:
            raise ValueError("schedulers must hold at least one scheduler, got none")
        self.optimizer = optimizer or schedulers[0].optimizer
        for each in schedulers:
            if hasattr(each, "num_bad_epochs"):
                raise ValueError(f"schedulers must go by epoch, got a {type(each).__name__}")
            if each.optimizer is not self.optimizer:
                raise ValueError("schedulers must all be for one optimizer, got one of another")
        self._schedulers = schedulers

    def state_dict(self) -> State:
        """Return the attributes, with the state of each scheduler."""
        return super().state_dict() | {"_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: State) -> None:
        """Take over a `state_dict()`."""
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict({k: v for k, v in state_dict.items() if k != "_schedulers"})


class ChainedScheduler(_Several):
    """Steps all of `schedulers`, one after another, at each step."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        self._take(schedulers, optimizer)
        self._last_lr = self._current_lrs()

    def step(self) -> None:  # type: ignore[override]
        """Step each scheduler."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._current_lrs()


def _rewind(scheduler: LRScheduler) -> None:
    """Take back the step that making a scheduler has taken."""
    if isinstance(scheduler, _Several):
        for each in scheduler._schedulers:
            _rewind(each)
    elif hasattr(scheduler, "last_epoch"):
        scheduler.last_epoch -= 1


class SequentialLR(_Several):
    """Runs `schedulers` in turn. At each of the `milestones` the next starts from its epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._take(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"milestones must be one fewer than the {len(schedulers)} schedulers, "
                f"got {len(milestones)}"
            )
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        self._set_lrs([group["initial_lr"] for group in optimizer.param_groups])
        _rewind(self)
        schedulers[0]._initial_step()
        self._last_lr = schedulers[0].get_last_lr()

    def step(self) -> None:  # type: ignore[override]
        """Step the scheduler whose turn it is."""
        self.last_epoch += 1
        turn = bisect_right(self._milestones, self.last_epoch)
        scheduler = self._schedulers[turn]
        if turn and self._milestones[turn - 1] == self.last_epoch:
            scheduler._update_lr(0)
        else:
            scheduler.step()
        self._last_lr = scheduler.get_last_lr()
