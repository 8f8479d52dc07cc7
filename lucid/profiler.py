"""Where the time goes, op by op. `lucid.profiler()` is short for `lucid.profiler.profile()`."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from lucid._base.checks import check_choice, check_int
from lucid._base.table import text_table
from lucid._engine import Watcher, watching
from lucid._ops.record import Needs, Op, Result, Rule, Value

__all__ = ["OpTime", "profile"]

_T = TypeVar("_T")

_HEADER = ("Op", "Calls", "Forward ms", "Backward ms", "Total ms", "Share")


class OpTime(NamedTuple):
    """How often an op and its gradient ran, and the seconds that they took."""

    name: str
    calls: int = 0
    forward: float = 0.0
    backward_calls: int = 0
    backward: float = 0.0

    @property
    def total(self) -> float:
        """The seconds in both directions."""
        return self.forward + self.backward


class _Timer(Watcher):
    """Runs each op and its gradient as `run(name, is_backward, work)`."""

    def __init__(self, run: Callable[[str, bool, Callable[[], Any]], Any]) -> None:
        self._run = run

    def around(self, op: Op, rule: Rule) -> Rule:
        name, run = op.name, self._run

        def timed(needs: Needs, *operands: Value | None, **options: object) -> Result:
            if not any(isinstance(x, np.ndarray) for x in operands):
                return rule(needs, *operands, **options)  # Making a tensor counts as outside ops.
            out, vjp, saved = run(name, False, lambda: rule(needs, *operands, **options))
            return out, vjp and (lambda grad: run(name, True, lambda: vjp(grad))), saved

        return timed


class profile:
    """A context manager that times every op of this thread, forward and backward.

    Printing it gives the table. An op's gradient is timed if both run inside the block. Time that
    an op spends in other ops counts for those. Entering it again adds to the figures.
    """

    def __init__(self) -> None:
        self._ops: dict[str, OpTime] = {}
        self._seconds = 0.0
        self._thread: int | None = None
        self._started = 0.0
        # The seconds given to ops so far, from which an op learns how long its inner ops took.
        self._claimed = 0.0
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if self._thread is not None:
            raise RuntimeError("this profile is already running; make another to nest them")
        self._cleanup.enter_context(watching(_Timer(self._run)))
        self._thread, self._started = threading.get_ident(), perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self._seconds, self._thread = self.elapsed, None
        self._cleanup.close()

    @property
    def elapsed(self) -> float:
        """The seconds spent inside the block, in ops or not."""
        return self._seconds + (0.0 if self._thread is None else perf_counter() - self._started)

    def _run(self, name: str, backward: bool, work: Callable[[], _T]) -> _T:
        if self._thread != threading.get_ident():
            return work()
        claimed, start = self._claimed, perf_counter()
        result = work()
        own = perf_counter() - start - (self._claimed - claimed)
        self._claimed += own
        op = self._ops.get(name) or OpTime(name)
        if backward:
            op = op._replace(backward_calls=op.backward_calls + 1, backward=op.backward + own)
        else:
            op = op._replace(calls=op.calls + 1, forward=op.forward + own)
        self._ops[name] = op
        return result

    def ops(self, sort_by: str = "total") -> list[OpTime]:
        """Return the figures, highest first by "total", "forward", "backward" or "calls"."""
        check_choice("sort_by", sort_by, ("total", "forward", "backward", "calls"))
        return sorted(self._ops.values(), key=lambda op: -getattr(op, sort_by))

    def table(self, sort_by: str = "total", limit: int | None = None) -> str:
        """Return the figures as text, with the ops after the first `limit` summed in one row."""
        ops, elapsed = self.ops(sort_by), self.elapsed
        if limit is not None and check_int("limit", limit, 0) < len(ops):
            ops[limit:] = [_sum(f"{len(ops) - limit} more", ops[limit:])]

        def total(seconds: float) -> list[str]:
            return [f"{seconds * 1e3:.3f}", f"{seconds / elapsed if elapsed else 0:.1%}"]

        def row(op: OpTime) -> list[str]:
            backward = f"{op.backward * 1e3:.3f}" if op.backward_calls else "-"
            return [op.name, f"{op.calls:,}", f"{op.forward * 1e3:.3f}", backward, *total(op.total)]

        every = _sum("All ops", ops)
        footer = [row(every), ["Outside ops", "", "", "", *total(elapsed - every.total)]]
        return text_table(_HEADER, [row(op) for op in ops], footer, text_columns=1)

    def __str__(self) -> str:
        return self.table()


def _sum(name: str, ops: list[OpTime]) -> OpTime:
    return OpTime(name, *map(sum, zip(*[op[1:] for op in ops], strict=True)))


class _CallableModule(ModuleType):
    def __call__(self) -> profile:
        return profile()


sys.modules[__name__].__class__ = _CallableModule
