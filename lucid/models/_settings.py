"""Checks of the settings that a model takes for each of its stages."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from lucid._base.checks import check_number
from lucid.models._blocks import check_count, check_list

__all__ = [
    "check_heads",
    "check_rate",
    "check_sides",
    "listed",
    "per_stage",
]

_T = TypeVar("_T")
_U = TypeVar("_U")


def check_rate(name: str, value: float) -> float:
    """Return `value`, if it is a probability."""
    return check_number(name, value, 0, 1)


def listed(
    name: str, values: Iterable[_T], check: Callable[[str, _T], _U], count: int | None = None
) -> list[_U]:
    """Return each of the values as `check` does. There must be `count`, or at least one."""
    entries = check_list(name, values, "entries", count)
    return [check(f"{name}[{index}]", value) for index, value in enumerate(entries)]


def per_stage(
    name: str, values: Iterable[_T], check: Callable[[str, _T], _U], stages: int
) -> list[_U]:
    """Like `listed`, but entries beyond the last stage are dropped, so that defaults serve."""
    if len(checked := listed(name, values, check)) < stages:
        raise ValueError(f"{name} must have an entry for each of {stages} stages, got {values!r}")
    return checked[:stages]


def check_sides(name: str, value: int | Iterable[int]) -> tuple[int, int]:
    """Return two sizes, from a pair or from one that stands for both."""
    if not isinstance(value, Iterable):
        return (check_count(name, value),) * 2
    first, second = listed(name, value, check_count, 2)
    return first, second


def check_heads(name: str, heads: int, width: int) -> int:
    """Return `heads`, if they share `width` channels evenly."""
    if width % check_count(name, heads):
        raise ValueError(f"{name} must divide the width of its stage ({width}), got {heads}")
    return int(heads)
