"""What the passes work on: nodes that read and write strided views of flat buffers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

__all__ = ["Buffer", "Ints", "Node", "Operand", "Place", "View", "Writer", "dense_strides"]

Ints = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Buffer:
    """Room for `size` values. It gets an address last of all, and none if fusion spares it."""

    size: int


# A view without its gradient.
Place = tuple[Buffer, int, Ints, Ints]


def dense_strides(shape: Ints, like: Ints | None = None) -> Ints:
    """Strides that leave no gaps, in C order or in the order of the strides `like`."""
    axes: Iterable[int] = reversed(range(len(shape)))
    if like is not None:
        axes = sorted(axes, key=lambda axis: abs(like[axis]) or math.inf)
    strides, step = [0] * len(shape), 1
    for axis in axes:
        strides[axis], step = step * (shape[axis] > 1), step * shape[axis]
    return tuple(strides)


class View(NamedTuple):
    """Values in a buffer. Strides count elements, and are zero along an axis of size one.

    If gradients flow to the values, they gather at the same places in the buffer `grad`.
    """

    buffer: Buffer
    offset: int
    shape: Ints
    strides: Ints
    grad: Buffer | None = None

    @classmethod
    def new(cls, shape: Ints, tracked: bool = False, like: Ints | None = None) -> View:
        size = math.prod(shape)
        grad = Buffer(size) if tracked else None
        return cls(Buffer(size), 0, shape, dense_strides(shape, like), grad)

    @property
    def gradient(self) -> View:
        assert self.grad is not None
        return View(self.grad, self.offset, self.shape, self.strides)

    @property
    def repeats(self) -> bool:
        """Whether it shows an element twice."""
        return self.strides.count(0) > self.shape.count(1)

    @property
    def is_whole(self) -> bool:
        return math.prod(self.shape) == self.buffer.size and not self.repeats

    @property
    def mT(self) -> View:
        axes = len(self.shape)
        return self.permuted([*range(axes - 2), axes - 1, axes - 2])

    def is_contiguous_along(self, axis: int) -> bool:
        return self.strides[axis] == 1 or self.shape[axis] == 1

    def at(self, shape: Ints, strides: Ints, shift: int = 0) -> View:
        return View(self.buffer, self.offset + shift, shape, strides, self.grad)

    def broadcast(self, shape: Ints) -> View:
        if shape == self.shape:
            return self
        return self.at(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def permuted(self, axes: Sequence[int]) -> View:
        shape, strides = self.shape, self.strides
        return self.at(tuple([shape[i] for i in axes]), tuple([strides[i] for i in axes]))

    def with_axis(self, axis: int) -> View:
        """With a new axis of size one before `axis`."""
        shape, strides = self.shape, self.strides
        return self.at((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))

    def without_axes(self, axes: Sequence[int]) -> View:
        """At the first position along those axes."""
        return self.permuted([axis for axis in range(len(self.shape)) if axis not in axes])

    def part(self, axis: int, start: int, size: int) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = size, strides[axis] * (size > 1)
        return self.at(tuple(shape), tuple(strides), start * self.strides[axis])

    def as_matrix(self) -> View | None:
        """With one axis for all but the last, if they are evenly spaced."""
        rows, step = 1, 0
        for size, stride in zip(self.shape[-2::-1], self.strides[-2::-1], strict=True):
            if size > 1:
                step = step if rows > 1 else stride
                if stride != rows * step:
                    return None
                rows *= size
        return self.at((rows, self.shape[-1]), (step, self.strides[-1]))


Operand = View | float


@dataclass(eq=False, slots=True)
class Node:
    """One piece of work, which writes `out` or with `adds` adds to it.

    `kind` names an instruction of csrc/kernels/program.h, or is "matmul". A map computes the
    `formula`, and its views all have one shape; it sums along the axes on which `out` repeats.
    `extra` is a second result.
    """

    kind: str
    out: View
    operands: list[Operand]
    formula: str = ""
    adds: bool = False
    option: int = 0
    numbers: tuple[float, float] = (0.0, 0.0)
    extra: View | None = None

    @property
    def reads(self) -> list[View]:
        return [x for x in self.operands if type(x) is View]

    @property
    def writes(self) -> list[View]:
        return [self.out] if self.extra is None else [self.out, self.extra]


class Writer:
    """Collects nodes in the order in which they are to run."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def store(self, out: View, formula: str, *operands: Operand, adds: bool = False) -> View:
        shape = out.shape
        spread = [x.broadcast(shape) if isinstance(x, View) else x for x in operands]
        self.nodes.append(Node("map", out, spread, formula, adds))
        return out

    def map(self, formula: str, *operands: Operand, tracked: bool | None = None) -> View:
        """A new buffer of the formula's values, laid out like the first operand of that shape."""
        views = [x for x in operands if isinstance(x, View)]
        shape = views[0].shape
        for view in views[1:]:
            if view.shape != shape:
                axes = max(len(shape), len(view.shape))
                padded = [(1,) * (axes - len(each)) + each for each in (shape, view.shape)]
                shape = tuple(map(max, *padded))
        if tracked is None:
            tracked = any(view.grad for view in views)
        like = next((x.strides for x in views if x.shape == shape and not x.repeats), None)
        return self.store(View.new(shape, tracked, like), formula, *operands)

    def copy(self, x: View, like: Ints | None = None) -> View:
        return self.store(View.new(x.shape, x.grad is not None, like), "copy", x)

    def sum(self, x: View, axes: Sequence[int]) -> View:
        """The sums along `axes`, which stay with size one."""
        shape = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])
        out = View.new(shape, x.grad is not None)
        self.store(out.broadcast(x.shape), "copy", x, adds=True)
        return out

    def in_lines(self, x: View) -> View:
        """`x` or a copy, such that its last axis is contiguous and no element repeats."""
        return x if x.is_contiguous_along(-1) and not x.repeats else self.copy(x)

    def as_matrix(self, x: View) -> View:
        matrix = x.as_matrix() or self.copy(x).as_matrix()
        assert matrix is not None
        return matrix
