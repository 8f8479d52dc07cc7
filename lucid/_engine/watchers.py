"""Observing the ops that a thread runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from lucid._base.modes import modes
from lucid._engine._native import TensorBase, count_watchers
from lucid._ops.record import Op, Rule

__all__ = ["Watcher", "watching"]


class Watcher:
    """Sees each op as it passes `apply`, and each read of a tensor's values outside the ops."""

    # Whether it must also see a write that is meant to be hidden from backward.
    follows_all_writes = True

    def around(self, op: Op, rule: Rule) -> Rule:
        """Return a rule that does what `rule` does for this one call of `op`."""
        return rule

    def on_operands(self, operands: list[object]) -> None:
        """Called before `around`, with the tensors whose arrays the rule will get."""

    def on_action(self, action: str) -> None:
        """Called for what is no op but has effects, such as a hook or a backward pass."""

    def on_read(self, tensor: TensorBase) -> None:
        """Called before `item()`, `numpy()`, a user's `.data` and the like."""

    def on_data(self, tensor: TensorBase) -> None:
        """Called before the library's own `.data`, which is mostly after the layout alone."""

    def on_shape(self, tensor: TensorBase, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return what `tensor.shape` is to give."""
        return shape


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Show `watcher` what this thread does inside the block."""
    modes.watchers = (*modes.watchers, watcher)
    count_watchers(1)
    try:
        yield
    finally:
        count_watchers(-1)
        modes.watchers = tuple([other for other in modes.watchers if other is not watcher])
