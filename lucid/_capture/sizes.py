"""Sizes as formulas over the axes of a program's values, and conditions on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

__all__ = ["FUNCTIONS", "WHOLE", "Condition", "Number", "Shapes", "Size", "evaluated", "map_leaves"]

# The shapes of a program's values, by their numbers.
Shapes = Mapping[int, Sequence[int]] | Sequence[Sequence[int]]

# Each with its number of arguments. The integers of a real function are under "float".
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "add": (operator.add, 2),
    "mul": (operator.mul, 2),
    "floordiv": (operator.floordiv, 2),
    "mod": (operator.mod, 2),
    "min": (min, 2),
    "max": (max, 2),
    "broadcast": (lambda a, b: b if a == 1 else a, 2),
    "floor": (math.floor, 1),
    "ceil": (math.ceil, 1),
    "round": (round, 1),
    "float": (float, 1),
    "div": (operator.truediv, 2),
    "pow": (math.pow, 2),
    "sqrt": (math.sqrt, 1),
    "log": (math.log, 1),
    "exp": (math.exp, 1),
    "eq": (operator.eq, 2),
    "ne": (operator.ne, 2),
    "lt": (operator.lt, 2),
    "le": (operator.le, 2),
}
_REAL = frozenset(("float", "div", "pow", "sqrt", "log", "exp"))
WHOLE = ("floor", "ceil", "round")
_SIGNS = {"add": "+", "mul": "*", "floordiv": "//", "mod": "%", "div": "/", "pow": "**"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<="}
_MAX_DEPTH = 200


@dataclass(frozen=True, slots=True)
class Size:
    """One of `FUNCTIONS` of numbers and other sizes, or `Size("axis", (value's number, axis))`."""

    op: str
    args: tuple[Any, ...]

    def evaluate(self, shapes: Shapes) -> Any:
        """The int, float or bool that this is, for values of these shapes."""
        if self.op == "axis":
            return shapes[self.args[0]][self.args[1]]
        args = [x.evaluate(shapes) if type(x) is Size else x for x in self.args]
        return FUNCTIONS[self.op][0](*args)

    def axes(self) -> Iterator[Size]:
        """The axes that the formula reads."""
        if self.op == "axis":
            yield self
        for x in self.args:
            if type(x) is Size:
                yield from x.axes()

    @property
    def last_value(self) -> int:
        """The highest number of a value whose shape the formula reads."""
        return max((axis.args[0] for axis in self.axes()), default=0)

    @property
    def is_real(self) -> bool:
        """Whether it is a float."""
        if self.op in _REAL or self.op in (*WHOLE, *_RELATIONS):
            return self.op in _REAL
        return any(x.is_real if type(x) is Size else type(x) is float for x in self.args)

    def to_json(self) -> list[object]:
        """The formula as nested lists, `[op, *args]`."""
        args = [float(x) if isinstance(x, float) else x for x in self.args]
        return [self.op, *[x.to_json() if type(x) is Size else x for x in args]]

    @classmethod
    def from_json(cls, data: object, depth: int = 0) -> Size:
        """The inverse of `to_json`. It raises ValueError for anything that is not a formula."""
        if isinstance(data, list) and data and isinstance(data[0], str) and depth < _MAX_DEPTH:
            op, *args = data
            if op == "axis" and len(args) == 2 and all(type(x) is int and x >= 0 for x in args):
                return cls(op, tuple(args))
            if op in FUNCTIONS and len(args) == FUNCTIONS[op][1]:
                parts = [
                    x if type(x) in (int, float) else cls.from_json(x, depth + 1) for x in args
                ]
                return cls(op, tuple(parts))
        raise ValueError(f"a size must be a list [function, *arguments], got {data!r:.80}")

    def text(self, names: Sequence[str] = (), nested: bool = False) -> str:
        """The formula as Python, given the names of the first values."""
        if self.op == "axis":
            number, axis = self.args
            return f"{names[number] if number < len(names) else f'value_{number}'}.shape[{axis}]"
        parts = [
            x.text(names, self.op in _SIGNS) if type(x) is Size else repr(x) for x in self.args
        ]
        if sign := _SIGNS.get(self.op) or _RELATIONS.get(self.op):
            return ("({})" if nested else "{}").format(f" {sign} ".join(parts))
        return f"{self.op}({', '.join(parts)})"


Number = int | float | Size


class Condition(NamedTuple):
    """A comparison of sizes that a program holds for, and a sentence that says it and its cause."""

    test: Size
    message: str


def map_leaves(value: Any, function: Callable[[Any], object]) -> Any:
    """An operand or an option, with `function` applied within tuples, lists, dicts and slices."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_leaves(x, function) for x in value])
    if kind is dict:
        return {key: map_leaves(x, function) for key, x in value.items()}
    if kind is slice:
        return slice(*[map_leaves(x, function) for x in (value.start, value.stop, value.step)])
    return function(value)


def evaluated(value: Any, shapes: Shapes) -> Any:
    """An operand, a shape or a step's options, with numbers in place of its sizes."""
    return map_leaves(value, lambda x: x.evaluate(shapes) if type(x) is Size else x)
