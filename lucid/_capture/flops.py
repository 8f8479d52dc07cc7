"""Counting the floating-point operations of forward passes."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from lucid._base.arrays import Array
from lucid._base.modes import modes
from lucid._capture.recorder import Recorder, Values
from lucid._engine import watching

__all__ = ["FlopCounter", "count_flops", "flops_behind", "flops_enabled"]

# They outlast each block, so that `Tensor.flops` can be read after it.
_counted = Values()


def _active_recorder() -> Recorder | None:
    recorders = (each for each in modes.watchers if isinstance(each, Recorder))
    return next((each for each in recorders if each.values is _counted), None)


class FlopCounter:
    """What `count_flops` gives: `total` is the count so far."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder: Recorder | None = recorder
        self._offset = -recorder.flops

    @property
    def total(self) -> int:
        return self._offset + (0 if self._recorder is None else self._recorder.flops)

    @total.setter
    def total(self, count: int) -> None:
        self._offset += count - self.total

    def _stop(self) -> None:
        self._offset, self._recorder = self.total, None


@contextmanager
def count_flops() -> Iterator[FlopCounter]:
    """Count the operations of every op that this thread runs; a multiply-add is two.

    The counter's `total` covers the whole block, and `Tensor.flops` the ops behind one tensor.
    """
    outer = _active_recorder()
    recorder = outer or Recorder(_counted)
    counter = FlopCounter(recorder)
    try:
        with nullcontext() if outer else watching(recorder):
            yield counter
    finally:
        counter._stop()


def flops_enabled() -> bool:
    """Return whether this thread is inside `count_flops`."""
    return _active_recorder() is not None


def flops_behind(array: Array) -> int:
    """The cost of the counted ops that led to an array, each taken once."""
    value = _counted.get(array)
    pending = [] if value is None or value.maker is None else [value.maker]
    seen = set(pending)
    while pending:
        fresh = set(pending.pop().sources) - seen
        seen |= fresh
        pending += fresh
    return sum(step.flops for step in seen)
