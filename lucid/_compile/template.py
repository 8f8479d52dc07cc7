"""A function's result with blanks for its tensors, from which each call's result is made."""

import copy
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from lucid._compile.survey import Survey
from lucid._tensor import Tensor

__all__ = ["BOXES", "Template"]

# Other classes of tensor: how to get the tensor in one, and how to make one around a tensor.
BOXES: dict[type, tuple[Callable[[Any], Tensor], Callable[[Tensor], object]]] = {}

_IMMUTABLE = (int, float, complex, str, bytes, type, Enum, np.number, np.bool_, np.dtype)


class _Blank:
    __slots__ = ("kind",)

    def __init__(self, kind: type) -> None:
        self.kind = kind


def _rebuilt(value: Any, change: Callable[[object], object]) -> object:
    """A copy of nested tuples, lists, dicts and dataclasses, with each leaf changed."""
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))([_rebuilt(x, change) for x in value])
    if isinstance(value, list | dict):
        twin = copy.copy(value)
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            twin[key] = _rebuilt(part, change)
        return twin
    if (fields := getattr(type(value), "__dataclass_fields__", None)) is None:
        return change(value)
    twin = copy.copy(value)
    for name in fields:
        object.__setattr__(twin, name, _rebuilt(getattr(value, name), change))
    return twin


class Template(NamedTuple):
    """`obstacle` tells why no other call's result can be made from it."""

    frame: object
    obstacle: str | None

    @classmethod
    def of(cls, result: object) -> tuple["Template", list[Tensor]]:
        """The template, and the tensors that were in its blanks."""
        tensors, obstacles = [], []

        def blanked(leaf: Any) -> object:
            kind = type(leaf)
            if isinstance(leaf, Tensor) or (kind in BOXES and not vars(leaf)):
                tensors.append(BOXES[kind][0](leaf) if kind in BOXES else leaf)
                return _Blank(kind)
            if not (leaf is None or isinstance(leaf, _IMMUTABLE)):
                obstacles.append(f"returns a {kind.__name__}, which may hold anything")
            return leaf

        frame = _rebuilt(result, blanked)
        if not obstacles and Survey(frame, of_arguments=True).tensors:
            obstacles.append("returns a tensor in an attribute that is no field or item")
        return cls(frame, obstacles[0] if obstacles else None), tensors

    def filled(self, tensors: Iterable[Tensor]) -> object:
        remaining = iter(tensors)

        def fill(leaf: object) -> object:
            if type(leaf) is not _Blank:
                return leaf
            return BOXES[leaf.kind][1](next(remaining)) if leaf.kind in BOXES else next(remaining)

        return _rebuilt(self.frame, fill)
