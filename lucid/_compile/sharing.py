"""Which axis of each instruction the threads share, and what that means for sums."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lucid._compile.fusion import Group, stand_in
from lucid._compile.nodes import Buffer, Ints, Node, View, dense_strides
from lucid._compile.products import BY_COLUMNS

__all__ = ["Task", "shared_out"]

AXES = 5
# More rows than this are cut into parts where a sum runs across them, so that its shares are few.
_MANY_ROWS, _MOST_PARTS = 256, 64
_LONG_LINE = 1 << 14
# How many last axes have a fixed meaning, where that is not one.
_FIXED_AXES = {"product": 3, "packed_product": 2, "pack": 2, "gather": 2, "scatter": 2}

# For each of the runner's axes, its size, the axis of the views that it follows, and how far.
_Axes = tuple[tuple[int, int, int], ...]
_NO_AXIS = (1, 0, 0)


class Task(NamedTuple):
    """An instruction's nodes, and the arrangement of their axes."""

    nodes: list[Node]
    axes: _Axes

    @property
    def shape(self) -> Ints:
        return tuple([size for size, _, _ in self.axes])

    def strides_of(self, x: View) -> Ints:
        return _strides_along(self.axes, x.strides)


@functools.lru_cache(maxsize=4096)
def _strides_along(axes: _Axes, strides: Ints) -> Ints:
    found = [step and strides[axis] * step for _, axis, step in axes]
    return (*found[:-1], found[-1] if axes[-1][0] > 1 else 1)


def _parts_of(size: int) -> int:
    return next(parts for parts in range(_MOST_PARTS, 0, -1) if size % parts == 0)


@functools.lru_cache(maxsize=4096)
def _arranged(
    kind: str, shape: Ints, layouts: frozenset[Ints], batch: int, shares: bool, sums: bool
) -> _Axes:
    """`layouts` are the strides of the views. Rows are those of the batch, if it can be seen."""
    axes = [(size, axis, 1) for axis, size in enumerate(shape)]
    if kind == "map":
        model = min(layouts, key=lambda x: (x.count(0), [-stride for stride in x]))
        axes = sorted([x for x in axes if x[0] > 1], key=lambda x: -(model[x[1]] or math.inf))
        if not axes or (shares and len(axes) == 1 and axes[0][0] == batch):
            axes.append(_NO_AXIS)
        elif shares and len(axes) == 1 and axes[0][0] >= _LONG_LINE:
            (size, axis, _), parts = axes[0], _parts_of(axes[0][0])
            axes = [(parts, axis, size // parts), (size // parts, axis, 1)]
    count = _FIXED_AXES.get(kind, 1)
    lines, fixed = [x for x in axes[:-count] if x[0] > 1], axes[-count:]
    rows = _NO_AXIS
    if shares and lines:
        lines.remove(rows := next((x for x in lines if x[0] == batch), lines[0]))
        if sums and rows[0] > _MANY_ROWS and len(lines) < 3 and (parts := _parts_of(rows[0])) >= 8:
            lines.append((rows[0] // parts, rows[1], rows[2]))
            rows = (parts, rows[1], rows[0] // parts * rows[2])
    return (rows, *[_NO_AXIS] * (AXES - 1 - count - len(lines)), *lines, *fixed)


def _task(nodes: list[Node], batch: int, shares: bool = True) -> Task:
    first = nodes[0]
    layouts, sums = frozenset[Ints](), False
    if first.kind == "map":
        layouts = frozenset([x.strides for node in nodes for x in (node.out, *node.reads)])
        sums = any(node.out.repeats for node in nodes)
    by_columns = first.kind == "packed_product" and first.option & BY_COLUMNS
    shares = shares and first.kind != "scatter" and not by_columns
    if by_columns or first.kind == "scatter":
        # All lines go to each thread, but there may be three axes of them.
        axes = [(size, axis, 1) for axis, size in enumerate(first.out.shape)]
        return Task(nodes, (*[_NO_AXIS] * (AXES - len(axes)), *axes))
    return Task(nodes, _arranged(first.kind, first.out.shape, layouts, batch, shares, sums))


def _in_runner_axes(task: Task) -> Task:
    """The same task, with views that have the runner's own axes."""
    shape = task.shape

    def moved(x: View) -> View:
        strides = task.strides_of(x)
        return View(x.buffer, x.offset, shape, (*strides[:-1], strides[-1] * (shape[-1] > 1)))

    nodes = [
        Node(
            "map",
            moved(node.out),
            [moved(x) if isinstance(x, View) else x for x in node.operands],
            node.formula,
            node.adds,
        )
        for node in task.nodes
    ]
    return Task(nodes, tuple([(size, axis, 1) for axis, size in enumerate(shape)]))


def _with_shares(groups: Sequence[Group], batch: int) -> Iterator[Task]:
    """Tasks in which no sum crosses the rows: each row keeps a share until the sum is needed."""
    shares: dict[Buffer, dict[tuple[View, int], Buffer]] = defaultdict(dict)

    def totals(buffer: Buffer) -> Iterator[Task]:
        for (target, rows), share in shares.pop(buffer).items():
            shape = (rows, *target.shape)
            source = View(share, 0, shape, dense_strides(shape))
            yield _task([Node("map", target.broadcast(shape), [source], "copy", True)], 0, False)

    for group in groups:
        for buffer in [x for x in group.reads if x in shares]:
            yield from totals(buffer)
        first = group.nodes[0]
        if first.formula == "clear" and first.out.buffer in shares:
            yield from totals(first.out.buffer)
        task = _task(group.nodes, batch)
        rows = task.axes[0][0]
        if first.kind == "map" and rows > 1:
            crossing = [not task.strides_of(node.out)[0] for node in task.nodes]
            if any(crossing) and any(step > 1 for _, _, step in task.axes):
                task = _in_runner_axes(task)
            for at in [at for at, crosses in enumerate(crossing) if crosses]:
                out, row_axis = task.nodes[at].out, task.axes[0][1]
                kept = [axis for _, axis, step in task.axes if step and out.strides[axis]]
                target = out.permuted(kept)._replace(grad=None)
                size = math.prod(target.shape)
                share = shares[out.buffer].setdefault((target, rows), Buffer(rows * size))
                steps = dict(zip(kept, dense_strides(target.shape), strict=True)) | {row_axis: size}
                strides = tuple([steps.get(axis, 0) for axis in range(len(out.shape))])
                task.nodes[at] = dataclasses.replace(
                    task.nodes[at], out=View(share, 0, out.shape, strides)
                )
        yield task
    for buffer in list(shares):
        yield from totals(buffer)


@functools.lru_cache(maxsize=256)
def _first_touches(size: int, places: tuple[tuple[int, Ints, Ints], ...]) -> list[bool] | None:
    """For each of the places, whether it is the first to reach its elements.

    The result is None if the buffer must start as zeros all the same.
    """
    memory, firsts = np.zeros(size, bool), []
    for place in places:
        seen = stand_in(memory, *place)
        firsts.append(not seen.any())
        if not (firsts[-1] or seen.all()):
            return None
        seen[...] = True
    return firsts if memory.all() else None


def _target_of(node: Node) -> View:
    """The result, without the axis along which a product sums."""
    out = node.out
    return out.without_axes([len(out.shape) - 2]) if "product" in node.kind else out


def _started(tasks: list[Task], batch: int) -> list[Task]:
    """Let the first term of a sum overwrite the memory, or where it cannot, fill it with zeros."""
    terms: dict[Buffer, list[tuple[int, int, View]]] = defaultdict(list)
    for position, task in enumerate(tasks):
        for at, node in enumerate(task.nodes):
            if node.adds:
                terms[node.out.buffer].append((position, at, _target_of(node)))
    fills: dict[int, list[Task]] = defaultdict(list)
    for buffer, found in terms.items():
        views = [view for _, _, view in found]
        firsts: list[bool] | None = [True]
        if not views[0].is_whole:
            places = tuple([view[1:4] for view in views])
            firsts = _first_touches(buffer.size, places)
            if firsts and any(
                view.repeats for view, first in zip(views, firsts, strict=True) if first
            ):
                firsts = None
        if tasks[found[0][0]].nodes[0].kind == "scatter" or (
            firsts
            and any(
                tasks[at].nodes[0].kind == "scatter"
                for (at, _, _), first in zip(found, firsts, strict=False)
                if first
            )
        ):
            firsts = None
        if firsts is None:
            shape = (batch, buffer.size // batch) if buffer.size % batch == 0 else (buffer.size,)
            zeros = Node("map", View(buffer, 0, shape, dense_strides(shape)), [0.0], "copy")
            fills[found[0][0]].append(_task([zeros], batch))
        for (position, at, _), first in zip(found, firsts or (), strict=False):
            if first:
                nodes = tasks[position].nodes
                nodes[at] = dataclasses.replace(nodes[at], adds=False)
    return [each for at, task in enumerate(tasks) for each in (*fills.get(at, ()), task)]


def shared_out(groups: Sequence[Group], batch: int) -> list[Task]:
    """The groups as tasks, with those that start and finish sums added."""
    return _started(list(_with_shares(groups, batch)), batch)
