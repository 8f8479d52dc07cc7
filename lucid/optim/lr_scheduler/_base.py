"""The base class of schedulers."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from lucid._base.checks import check_int, check_optional_flag
from lucid.optim._hyperparameters import non_negative
from lucid.optim._optimizer import Group, Optimizer, plain_copy
from lucid.optim.lr_scheduler._torch_states import State, without_bookkeeping

__all__ = ["LRScheduler", "check_callable", "cosine_between", "groups_of", "per_group"]

_T = TypeVar("_T")
_UNSAVED = ("optimizer", "verbose")


def groups_of(optimizer: Optimizer) -> list[Group]:
    """The optimizer's groups, checked to have a learning rate each."""
    if not hasattr(optimizer, "param_groups"):
        raise TypeError(f"optimizer must be an Optimizer, got {type(optimizer).__name__}")
    if not all("lr" in group for group in optimizer.param_groups):
        raise ValueError("optimizer must have an 'lr' in each group, got a group without")
    return optimizer.param_groups


def per_group(
    name: str, value: Any, optimizer: Optimizer, check: Callable[[str, Any], _T]
) -> list[_T]:
    """One checked value for each group, from a single value or from a list of them."""
    count = len(groups_of(optimizer))
    values = value if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(
            f"{name} must have one value for each of {count} groups, got {len(values)}"
        )
    return [check(name, item) for item in values]


def check_callable(name: str, value: Any) -> Callable[[Any], float]:
    """Return `value`, if it is a function."""
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {value!r}")
    return value


def cosine_between(start: float, end: float, progress: float) -> float:
    """Half a cosine wave, from `start` at progress 0 to `end` at 1."""
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def _holds_code(value: Any) -> bool:
    return callable(value) or (isinstance(value, list | tuple) and any(map(callable, value)))


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`.

    Making a scheduler sets the rates of epoch 0, and each `step` moves on by one. A `last_epoch`
    other than -1 starts at the epoch after it. `base_lrs` are the groups' rates before any
    schedule, which they keep as "initial_lr". `verbose` prints the rates as they are set.
    """

    # The settings by which PyTorch's state of this schedule differs from those of the others.
    _torch_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1, verbose: bool = False) -> None:
        groups = groups_of(optimizer)
        self.last_epoch: Any = check_int("last_epoch", last_epoch, -1, 2**63 - 1)
        self.optimizer, self.verbose = optimizer, check_optional_flag("verbose", verbose)
        for group in groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs: list[float] = [group["initial_lr"] for group in groups]
        self._last_lr = self._current_lrs()
        self._move_to(last_epoch + 1, is_jump=last_epoch != -1)

    def get_lr(self) -> list[float]:
        """Compute each group's rate for the epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def _next_lrs(self) -> list[float]:
        """The rates one epoch after the groups' present ones.

        A schedule that builds on those, and not on `base_lrs`, combines with other schedulers and
        with changes made by hand.
        """
        return self.get_lr()

    def step(self, epoch: float | None = None) -> None:
        """Set the rates of the next epoch, or of the given one."""
        if epoch is None:
            self._move_to(self.last_epoch + 1, is_jump=False)
        else:
            exact = non_negative("epoch", epoch)
            self._move_to(int(exact) if exact.is_integer() else exact, is_jump=True)

    def _move_to(self, epoch: float, is_jump: bool) -> None:
        previous, self.last_epoch = self.last_epoch, epoch
        try:
            self._set_lrs(self.get_lr() if is_jump else self._next_lrs())
        except BaseException:
            self.last_epoch = previous
            raise
        if self.verbose:
            print(f"Epoch {epoch}: learning rates {self._last_lr}")

    def _current_lrs(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_lrs(self, lrs: Sequence[float]) -> None:
        groups, lrs = self.optimizer.param_groups, [float(lr) for lr in lrs]
        if len(lrs) < len(self.base_lrs) or len(lrs) > len(groups):
            raise ValueError(f"there must be a rate for each of {len(groups)} groups, got {lrs}")
        # Groups that were added after this scheduler was made may go without.
        for group, lr in zip(groups, lrs, strict=False):
            group["lr"] = lr
        self._last_lr = self._current_lrs()

    @property
    def last_lr(self) -> list[float]:
        """The rates that this scheduler set last, one for each group."""
        return list(self._last_lr)

    def get_last_lr(self) -> list[float]:
        """Return `last_lr`."""
        return self.last_lr

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the settings and the progress, without the optimizer and functions."""
        own = {k: v for k, v in vars(self).items() if k not in _UNSAVED and not _holds_code(v)}
        return {**self._saved(own), "kind": type(self).__name__, "group_lrs": self._current_lrs()}

    def _saved(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return plain_copy(attributes)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over a `state_dict()`, and give the optimizer the rates that it had then.

        The state of PyTorch's scheduler of the same name loads too.
        """
        state_dict = self._in_own_form(state_dict)
        self._check_state(state_dict)
        saved = plain_copy(state_dict)
        saved.pop("kind", None)
        lrs = saved.pop("group_lrs", saved["_last_lr"])
        self._restore(saved)
        self._set_lrs(lrs)
        self._last_lr = saved["_last_lr"]

    def _in_own_form(self, state_dict: Mapping[str, Any]) -> Mapping[str, Any]:
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"state_dict must be a dict, got {type(state_dict).__name__}")
        if "kind" in state_dict or not self._torch_settings:
            return state_dict
        state = without_bookkeeping(type(self).__name__, state_dict, self._torch_settings)
        if self._torch_settings[0] in state:
            try:
                self._translate_torch(state)
            except KeyError as error:
                raise ValueError(f"state_dict must have {error}, got {list(state_dict)}") from None
        # It has only the rates that this scheduler set. Another may have changed them since.
        if getattr(self.optimizer, "_loaded_lrs", None) == self._current_lrs():
            state.setdefault("group_lrs", self._current_lrs())
        return state

    def _translate_torch(self, state: State) -> None:
        """Edit a copy of PyTorch's state into this class's attributes, or refuse it."""

    def _check_state(self, state_dict: Mapping[str, Any]) -> None:
        kind = type(self).__name__
        if state_dict.get("kind", kind) != kind:
            raise ValueError(f"state_dict must be of a {kind}, got one of a {state_dict['kind']}")
        if missing := {"last_epoch", "base_lrs", "_last_lr"} - state_dict.keys():
            raise ValueError(f"state_dict must have {sorted(missing)}, got {list(state_dict)}")
        lrs = state_dict.get("group_lrs", state_dict["_last_lr"])
        if len(lrs) != (count := len(self.optimizer.param_groups)):
            raise ValueError(f"state_dict must have rates for {count} groups, got {len(lrs)}")

    def _restore(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
