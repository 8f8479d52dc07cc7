"""Maps of one shape join in groups, which pass over their memory once."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from lucid._compile.nodes import Buffer, Ints, Node, Place

__all__ = ["Group", "fused", "stand_in"]

# These keep a group within the operands and registers of csrc/kernels/program.h.
_MOST_NODES, _MOST_OPERANDS = 56, 62

_Places = dict[Buffer, set[Place]]


def stand_in(memory: np.ndarray, offset: int, shape: Ints, strides: Ints) -> np.ndarray:
    """A view of an array of bytes, which shows where a view of a buffer lies."""
    return np.ndarray(shape, memory.dtype, memory, offset, strides)


@functools.lru_cache(maxsize=4096)
def _overlap(gap: int, shape: Ints, strides: Ints, later_strides: Ints) -> bool:
    spans = [
        sum((n - 1) * s for n, s in zip(shape, x, strict=True)) for x in (strides, later_strides)
    ]
    if gap > spans[0]:
        return False
    memory = np.empty(gap + max(spans) + 1, np.uint8)
    return np.shares_memory(
        stand_in(memory, 0, shape, strides), stand_in(memory, gap, shape, later_strides)
    )


def _clash(written: Iterable[Place], others: Iterable[Place], others_read: bool) -> bool:
    """Whether a pass over both at once would meet an element of the others at the wrong time."""
    for one in written:
        for other in others:
            if one == other:
                if others_read and one[3].count(0) > one[2].count(1):  # A sum, still incomplete.
                    return True
                continue
            first, later = (one, other) if one[1] <= other[1] else (other, one)
            if _overlap(later[1] - first[1], one[2], first[3], later[3]):
                return True
    return False


class Group:
    """One instruction: maps that are fused, or one other node."""

    __slots__ = ("fuses", "nodes", "operands", "reads", "shape", "writes")

    def __init__(self, node: Node) -> None:
        self.nodes, self.shape = [node], node.out.shape
        self.fuses = node.kind == "map" and node.formula != "clear"
        self.reads: _Places = {}
        self.writes: _Places = {x.buffer: {x[:4]} for x in node.writes}
        for x in node.reads:
            self.reads.setdefault(x.buffer, set()).add(x[:4])
        self.operands = {x if isinstance(x, float) else x[:4] for x in (node.out, *node.operands)}

    def can_take(self, other: Group) -> bool:
        if not (self.fuses and other.fuses and self.shape == other.shape):
            return False
        if len(self.nodes) + len(other.nodes) > _MOST_NODES:
            return False
        if len(self.operands) + len(other.operands - self.operands) > _MOST_OPERANDS:
            return False
        for buffer, places in other.writes.items():
            if _clash(places, self.reads.get(buffer, ()), True):
                return False
            if _clash(places, self.writes.get(buffer, ()), False):
                return False
        return not any(
            _clash(self.writes.get(buffer, ()), places, True)
            for buffer, places in other.reads.items()
        )

    def take(self, other: Group, in_front: bool) -> None:
        self.nodes = other.nodes + self.nodes if in_front else self.nodes + other.nodes
        self.operands |= other.operands
        for own, added in (self.reads, other.reads), (self.writes, other.writes):
            for buffer, places in added.items():
                own.setdefault(buffer, set()).update(places)


def _merged(groups: Iterable[Group], backwards: bool) -> list[Group]:
    """Move each group up to the nearest one that it cannot pass, if the two can fuse."""
    result: list[Group] = []
    written: dict[Buffer, int] = {}
    touched: dict[Buffer, int] = {}
    for group in groups:
        at = max(
            [written.get(buffer, -1) for buffer in group.reads]
            + [touched.get(buffer, -1) for buffer in group.writes]
        )
        if at < 0 or not result[at].can_take(group):
            is_neighbour = backwards and result and result[-1].can_take(group)
            at = len(result) - bool(is_neighbour)
        if at < len(result):
            result[at].take(group, in_front=backwards)
        else:
            result.append(group)
        for buffer in group.reads:
            touched[buffer] = max(at, touched.get(buffer, -1))
        for buffer in group.writes:
            touched[buffer] = written[buffer] = at
    return result


def fused(nodes: Sequence[Node]) -> list[Group]:
    """Maps join what they read from, and then what reads from them."""
    groups = _merged(map(Group, nodes), backwards=False)
    return _merged(reversed(groups), backwards=True)[::-1]
