"""The numbers that `x.shape` hands out under a trace, and what a program has assumed of them.

They are not ints, so Python cannot read one unnoticed. Arithmetic extends the formula, a comparison
becomes a condition, and any other use, such as `range`, fixes the size by a condition.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import TracedNumber
from lucid._capture.algebra import built, substituted
from lucid._capture.sizes import FUNCTIONS, Number, Size, map_leaves

__all__ = ["Assumptions", "Traced", "computed", "example_of", "formula_of", "user_line"]

_UFUNCS: dict[str, Callable[..., object]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "power": operator.pow,
    "sqrt": lambda x: computed("sqrt", x),
    "log": lambda x: computed("log", x),
}


def user_line() -> str:
    """The innermost line being run that belongs to a model: a user's, or one of `lucid.models`."""
    frame = sys._getframe()
    while frame.f_back is not None:
        package, _, rest = str(frame.f_globals.get("__name__")).partition(".")
        if package not in ("lucid", "numpy", "contextlib") or rest.startswith("models"):
            break
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Assumptions:
    """The comparisons that have held so far, with their causes, and the sizes that they settle."""

    def __init__(self) -> None:
        self.is_open = True
        self.causes: dict[Size, str] = {}
        self.known: dict[Size, Number] = {}
        # What is being done with sizes, if it is not the model's own Python.
        self.doing = ""
        self._settling: set[Size] = set()

    def number(self, formula: Number, example: Any) -> Any:
        """A traced number, or a plain one if it can no longer vary."""
        formula = substituted(formula, self.known)
        return Traced(self, formula, example) if self.is_open and type(formula) is Size else example

    def assume(self, test: Number, verb: str) -> None:
        """Note a comparison that is true of the example."""
        if not isinstance(test, Size) or test in self.causes:
            return
        self.causes[test] = f"{user_line()} {self.doing or verb}"
        if test.op != "eq":
            return
        for one, other in test.args, test.args[::-1]:
            # An axis is only replaced by earlier ones, which exist wherever it does.
            if type(one) is Size and (
                type(other) is not Size
                or (one.op == "axis" and all(axis.args < one.args for axis in other.axes()))
            ):
                self.known[one] = other
                self._settling.add(test)
                return

    def conditions(self) -> dict[Size, str]:
        """The comparisons that do not follow from the others."""
        kept: dict[Size, str] = {}
        for test, cause in self.causes.items():
            simpler = test if test in self._settling else substituted(test, self.known)
            if isinstance(simpler, Size):
                kept.setdefault(simpler, cause)
        return kept


def example_of(value: Any) -> Any:
    """An operand or an option, with the example's numbers in place of traced ones."""
    return map_leaves(value, lambda x: x.example if type(x) is Traced else x)


def formula_of(value: Any) -> Any:
    """An operand or an option, with formulas in place of traced numbers."""
    return map_leaves(value, lambda x: x.formula if type(x) is Traced else x)


def computed(op: str, *args: Any) -> Any:
    """One of `FUNCTIONS` of plain and traced numbers. A comparison gives a plain bool."""
    args = tuple([x.item() if isinstance(x, np.generic) else x for x in args])
    if not all(isinstance(x, int | float) for x in args):
        return NotImplemented
    example = FUNCTIONS[op][0](*example_of(args))
    owner = next((x.owner for x in args if type(x) is Traced and x.owner.is_open), None)
    if owner is None or (type(example) is bool and math.inf in map(abs, example_of(args))):
        return example
    formulas = [int(x) if type(x) is bool else x for x in formula_of(args)]
    if op not in ("eq", "ne", "lt", "le"):
        return owner.number(built(op, *formulas), example)
    if not example:
        op, formulas = {"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}[op], formulas[::-1]
    owner.assume(built(op, *formulas), "branches on it")
    return example


def _operator(op: str, reflected: bool = False) -> Callable[[Traced, object], Any]:
    return lambda a, b: computed(op, b, a) if reflected else computed(op, a, b)


class Traced(TracedNumber):
    """An int or a float that has a formula, and `example` as its value in this run."""

    __slots__ = ("_formula", "owner")

    def __init__(self, owner: Assumptions, formula: Size, example: float) -> None:
        self.owner, self._formula, self.example = owner, formula, example

    @property
    def formula(self) -> Number:
        return substituted(self._formula, self.owner.known) if self.owner.is_open else self.example

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(size, int)` holds."""
        return type(self.example)

    def current(self) -> Any:
        return self if isinstance(self.formula, Size) else self.example

    def fixed(self) -> Any:
        """The plain number, on condition that it stays what it is."""
        test = built("eq", self.formula, self.example)
        self.owner.assume(test, "takes it as a plain number, as a loop, int() or NumPy does")
        return self.example

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", True)
    __le__, __ge__ = _operator("le"), _operator("le", True)
    __eq__, __ne__ = _operator("eq"), _operator("ne")

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, int | float) else NotImplemented

    def __rsub__(self, other: object) -> Any:
        return computed("add", -self, other)

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and 0 <= other <= 8:
            return math.prod([self] * other)
        return self._power(self, other)

    def __rpow__(self, other: Any) -> Any:
        return self._power(other, self)

    @staticmethod
    def _power(base: Any, exponent: Any) -> Any:
        if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
            return int(base) ** int(exponent)
        return computed("pow", base, exponent)

    def __divmod__(self, other: object) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return computed("max", self, -self)

    def __floor__(self) -> Any:
        return computed("floor", self)

    def __ceil__(self) -> Any:
        return computed("ceil", self)

    def __bool__(self) -> bool:
        return self != 0

    def __lshift__(self, other: int) -> Any:
        return self * (1 << other)

    def __rshift__(self, other: int) -> Any:
        return self // (1 << other)

    def __rlshift__(self, other: int) -> int:
        return other << self.fixed()

    def __and__(self, other: int) -> int:
        return self.fixed() & other

    def __or__(self, other: int) -> int:
        return self.fixed() | other

    def __xor__(self, other: int) -> int:
        return self.fixed() ^ other

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __index__(self) -> int:
        return operator.index(self.fixed())

    def __int__(self) -> int:
        return int(self.fixed())

    __trunc__ = __int__

    def __float__(self) -> float:
        return float(self.fixed())

    def __round__(self, digits: int | None = None) -> Any:
        return computed("round", self) if digits is None else round(self.fixed(), digits)

    def __hash__(self) -> int:
        return hash(self.fixed())

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        numbers = [x.item() if isinstance(x, np.generic) else x for x in args]
        are_numbers = all(isinstance(x, int | float) for x in numbers)
        if are_numbers and method == "__call__" and not options and ufunc.__name__ in _UFUNCS:
            return _UFUNCS[ufunc.__name__](*numbers)
        plain = [x.fixed() if type(x) is Traced else x for x in args]
        return getattr(ufunc, method)(*plain, **options)

    def __getattr__(self, name: str) -> Any:
        """The rest of a number's methods, such as `bit_length`."""
        if name.startswith("_") or not hasattr(self.example, name):
            raise AttributeError(f"{type(self.example).__name__!r} has no attribute {name!r}")
        return getattr(self.fixed(), name)

    def __deepcopy__(self, memo: object = None) -> Traced:
        return self

    __copy__ = __deepcopy__

    def __format__(self, spec: str) -> str:
        return format(self.example, spec)

    def __repr__(self) -> str:
        return repr(self.example)
