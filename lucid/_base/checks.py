"""Argument checks. Each error names the argument, what was expected and what came."""

import math
import operator
import reprlib
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from lucid._kernels import installed_memory

__all__ = [
    "TracedNumber",
    "check_array",
    "check_choice",
    "check_flag",
    "check_int",
    "check_layers",
    "check_number",
    "check_optional_flag",
    "check_room",
]

_T = TypeVar("_T")

_GIBIBYTE = 1 << 30
_MAX_LAYERS = 100_000


class TracedNumber:
    """A size in a traced model, or a number made of sizes. Checks let it through to the op."""

    __slots__ = ("example",)

    # Its value in the run that is being traced.
    example: Any

    def current(self) -> Any:
        """This number, or a plain one if it can no longer vary."""
        raise NotImplementedError


def check_array(name: str, value: Any) -> np.ndarray[Any, Any]:
    """Return `value` as an array, without a copy if it is one."""
    try:
        return np.asarray(value)
    except ValueError as error:
        if not isinstance(value, list | tuple):
            raise
        raise ValueError(
            f"{name} must be nested lists of equal lengths, got {reprlib.repr(value)}"
        ) from error


def check_int(name: str, value: Any, minimum: int | None = None, maximum: int | None = None) -> int:
    """Return `value` as an int, if it is an integer within the inclusive bounds."""
    number: int | None
    try:
        if type(value) is int:
            number = value
        elif isinstance(value, TracedNumber) and isinstance(value, int):
            number = value.current()
        else:
            number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if minimum is not None and number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {number}")
    if maximum is not None and number > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {number}")
    return number


def check_number(
    name: str,
    value: Any,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    *,
    open_low: bool = False,
    open_high: bool = False,
) -> float:
    """Return `value` as a float, if it is a real number within the bounds. NaN is refused.

    An array or a tensor without axes stands for its value, unless it requires a gradient.
    """
    number = value
    if type(value) is not float:
        if getattr(value, "shape", None) == () and not getattr(value, "requires_grad", False):
            number = value.item()
        if isinstance(number, bool) or not isinstance(number, Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
        number = number.current() * 1.0 if isinstance(number, TracedNumber) else float(number)
    above = number > minimum if open_low else number >= minimum
    below = number < maximum if open_high else number <= maximum
    if not (above and below):
        interval = f"{'(' if open_low else '['}{minimum:g}, {maximum:g}{')' if open_high else ']'}"
        raise ValueError(f"{name} must be in {interval}, got {value!r}")
    return number


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool, if it is true or false and not merely truthy."""
    if value is True or value is False:
        return value
    is_number = hasattr(value, "__index__") or hasattr(value, "dtype")
    shape = None if isinstance(value, type) else getattr(value, "shape", ())
    if not (is_number and shape is not None and math.prod(shape) == 1 and value in (0, 1)):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_optional_flag(name: str, value: object) -> bool:
    """Like `check_flag`, with None for False, as programs written for PyTorch often pass it."""
    if value is True or value is False:
        return value
    return value is not None and check_flag(name, value)


def check_room(name: str, value: object, nbytes: int) -> None:
    """Refuse an argument that calls for `nbytes`, if this machine cannot have that much memory.

    It is for work that takes memory bit by bit, and so would fail late or get the process killed.
    """
    if nbytes < _GIBIBYTE:
        return
    installed = installed_memory()
    if nbytes > 2 * installed > 0:  # Twice, to allow for swap space.
        raise ValueError(
            f"{name} must fit this machine's {installed / _GIBIBYTE:.0f} GiB of memory, "
            f"got {value!r}, which needs {nbytes // _GIBIBYTE} GiB"
        )


def check_layers(name: str, value: object, minimum: int = 1, bytes_each: int = 0) -> int:
    """Return a number of layers as an int, if so many can be built."""
    count = check_int(name, value, minimum, _MAX_LAYERS)
    check_room(name, value, count * bytes_each)
    return count


def check_choice(name: str, value: _T, choices: Collection[Any]) -> _T:
    """Return `value`, if it is one of `choices`."""
    if not any(
        value is choice or (isinstance(value, type(choice)) and value == choice)
        for choice in choices
    ):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value
