"""A captured graph: steps that make values, within the calls of modules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lucid._base.arrays import Array
from lucid._ops.record import Op

__all__ = ["Call", "Graph", "Shape", "Step", "Value"]

Shape = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Value:
    """An array at one moment. A write makes a new value of the same array.

    An input has a step of its own, outside the calls. A value without a maker is a constant, such
    as a weight. A strict capture keeps its array, which it shares with its owner.
    """

    shape: Shape
    dtype: np.dtype[np.generic]
    maker: Step | None = None
    constant: Array | None = None


@dataclass(eq=False, slots=True)
class Step:
    """One op. An operand is a value, a Python number or None.

    Only a strict capture keeps `op`, `options` and the user's line, since the first two may hold
    on to a whole graph of gradients.
    """

    name: str
    operands: list[Value | complex | None]
    shapes: list[Shape]
    flops: int
    path: str
    op: Op | None = None
    options: dict[str, object] = field(default_factory=dict)
    site: str = ""

    @property
    def sources(self) -> list[Step]:
        """The steps whose results it reads."""
        makers = [x.maker for x in self.operands if isinstance(x, Value)]
        return [maker for maker in dict.fromkeys(makers) if maker is not None]


@dataclass(eq=False, slots=True)
class Call:
    """A call of the module at `path`. `parts` are its own steps and its calls, in order."""

    path: str
    parts: list[Call | Step] = field(default_factory=list)
    output_shapes: list[Shape] = field(default_factory=list)

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    def steps(self) -> Iterator[Step]:
        """Every step of the call, in order."""
        for part in self.parts:
            yield from part.steps() if isinstance(part, Call) else (part,)


@dataclass(eq=False, slots=True)
class Graph:
    """`results` has the values that each step made. They point to it, and so not the reverse."""

    root: Call
    inputs: list[Value]
    outputs: list[Value]
    results: dict[Step, list[Value]]
