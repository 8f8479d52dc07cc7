"""Checks of hyperparameters. Each takes a name and a value, and returns a plain value."""

from typing import Any

from lucid._base.checks import check_number

__all__ = ["betas", "etas", "fraction", "non_negative", "positive", "step_sizes"]


def non_negative(name: str, value: Any) -> float:
    """A finite number, zero or above."""
    return check_number(name, value, 0, open_high=True)


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    return check_number(name, value, 0, open_low=True, open_high=True)


def fraction(name: str, value: Any) -> float:
    """A number from 0 to 1."""
    return check_number(name, value, 0, 1)


def _pair(name: str, value: Any) -> Any:
    if not (isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) == 1) or len(value) != 2:
        raise ValueError(f"{name} must be a pair of numbers, got {value!r}")
    return value


def betas(name: str, value: Any) -> tuple[float, float]:
    """Two decay rates below 1."""
    first, second = _pair(name, value)
    return (
        check_number(f"{name}[0]", first, 0, 1, open_high=True),
        check_number(f"{name}[1]", second, 0, 1, open_high=True),
    )


def etas(name: str, value: Any) -> tuple[float, float]:
    """A factor that shrinks and one that grows."""
    shrink, grow = _pair(name, value)
    return (
        check_number(f"{name}[0]", shrink, 0, 1, open_low=True, open_high=True),
        check_number(f"{name}[1]", grow, 1, open_low=True, open_high=True),
    )


def step_sizes(name: str, value: Any) -> tuple[float, float]:
    """A lower and an upper bound."""
    shortest, longest = _pair(name, value)
    shortest = non_negative(f"{name}[0]", shortest)
    return shortest, check_number(f"{name}[1]", longest, shortest)
