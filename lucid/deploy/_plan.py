"""A plan: a frozen model's steps and constants, as they are run and as they are saved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lucid._base.arrays import Array
from lucid._capture.graph import Shape, Value
from lucid._capture.sizes import Condition, Size, map_leaves
from lucid._capture.tracer import sizes_in
from lucid._ops.record import Op
from lucid.deploy._layout import Layout
from lucid.deploy._weights import Weight

__all__ = ["Layer", "Node", "Operand", "Plan", "Runner", "axes_in", "leaf_kinds", "renumbered"]

# A value depends on the inputs, and an array is a constant.
Operand = Value | Array | Weight | Size | complex | None
# A function of arrays, and the operands that it takes.
Runner = tuple[Callable[..., Any], Sequence[Operand]]


class Layer(NamedTuple):
    """An op on `Weight`s. Both functions take its operands and options.

    `shapes` gives those of the results, and raises ValueError for arguments that do not fit.
    `build` also takes the first result, whose example shape may steer it.
    """

    name: str
    shapes: Callable[..., list[Shape]]
    build: Callable[..., Runner]


@dataclass(eq=False, slots=True)
class Node:
    """One step. `place` says where the model ran it, for errors, and is not saved."""

    op: Op | Layer
    operands: list[Any]
    options: dict[str, Any]
    results: list[Value]
    place: str = ""


@dataclass(eq=False, slots=True)
class Plan:
    """As a `Program`, whose values are numbered as `values` lists them.

    The first `positional` of the `arguments` may come by position.
    """

    arguments: Layout
    positional: int
    result: Layout
    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Operand]
    conditions: list[Condition]

    @property
    def values(self) -> list[Value]:
        return [*self.inputs, *[value for node in self.nodes for value in node.results]]

    def formulas(self) -> list[object]:
        """All that may hold sizes."""
        held = [[node.operands, node.options] for node in self.nodes]
        return [held, self.outputs, [test for test, _ in self.conditions]]


def leaf_kinds(layout: Layout) -> list[str]:
    """The kind of each leaf."""
    if layout.kind in ("tensor", "number", "integers"):
        return [layout.kind]
    return [kind for part in layout.parts for kind in leaf_kinds(part)]


def axes_in(held: object) -> Iterator[tuple[int, int]]:
    """The number of the value and the axis, for each axis that sizes read."""
    return (axis.args for size in sizes_in(held) for axis in size.axes())


def renumbered(held: Any, numbers: Callable[[int], int]) -> Any:
    """Operands or options, whose sizes know the values by other numbers."""

    def changed(x: object) -> object:
        if type(x) is not Size:
            return x
        if x.op == "axis":
            return Size("axis", (numbers(x.args[0]), x.args[1]))
        return Size(x.op, tuple(map(changed, x.args)))

    return map_leaves(held, changed)
