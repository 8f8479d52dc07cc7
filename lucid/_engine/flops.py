"""Counting the floating-point operations of forward passes."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import ref

import numpy as np

from lucid._base.arrays import Array
from lucid._base.modes import modes, watching
from lucid._ops.record import Needs, Result, Rule

__all__ = ["FlopCounter", "count_flops", "flops_behind", "flops_enabled"]

# An op is its counter and its position there, so that long chains of them free without recursion.
_Op = tuple["FlopCounter", int]

# The op that made each counted array that is still alive, by the array's id.
_makers: dict[int, tuple[ref[Array], _Op]] = {}


class FlopCounter:
    """What `count_flops` gives: `total` is the count so far."""

    def __init__(self) -> None:
        self.total = 0
        # Of nested counters, only the outermost keeps track of which op made which array.
        self._is_outermost = not flops_enabled()
        self._ops: list[tuple[int, list[_Op]]] = []

    def __call__(self, rule: Rule) -> Rule:
        """Return the rule with its cost counted."""
        cost_of = getattr(rule, "cost", None)

        @functools.wraps(rule)
        def counted(needs: Needs, *arrays: Any, **options: Any) -> Result:
            out, vjp, saved = rule(needs, *arrays, **options)
            results = tuple(map(np.asarray, out if type(out) is tuple else (out,)))
            out = results if type(out) is tuple else results[0]
            cost = cost_of(out, *arrays, **options) if cost_of else sum(x.size for x in results)
            self.total += int(cost)
            if self._is_outermost:
                self._note(int(cost), arrays, results)
            return out, vjp, saved

        return counted

    def _note(self, cost: int, operands: tuple[Any, ...], results: tuple[Array, ...]) -> None:
        op = (self, len(self._ops))
        # A result has a maker already if the rule got it from other ops, as a user's may.
        sources = [_makers[id(x)][1] for x in (*operands, *results) if id(x) in _makers]
        self._ops.append((cost, sources))
        for result in results:
            _makers[id(result)] = (ref(result, functools.partial(_makers.pop, id(result))), op)


@contextmanager
def count_flops() -> Iterator[FlopCounter]:
    """Count the operations of every op that this thread runs; a multiply-add is two.

    The counter's `total` covers the whole block, and `Tensor.flops` the ops behind one tensor.
    """
    counter = FlopCounter()
    with watching(counter):
        yield counter


def flops_enabled() -> bool:
    """Return whether this thread is inside `count_flops`."""
    return any(isinstance(watcher, FlopCounter) for watcher in modes.watchers)


def flops_behind(array: Array) -> int:
    """The cost of the counted ops that led to an array, each taken once."""
    pending = [_makers[id(array)][1]] if id(array) in _makers else []
    costs: dict[_Op, int] = {}
    while pending:
        op = counter, position = pending.pop()
        if op not in costs:
            costs[op], sources = counter._ops[position]
            pending += sources
    return sum(costs.values())
