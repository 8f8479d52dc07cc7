"""Tensors inside tuples, lists, dicts and dataclasses."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from lucid._tensor.core import Tensor

__all__ = ["map_tensors", "nested_leaves", "nested_tensors", "nested_values"]

_T = TypeVar("_T")


def _parts(value: object) -> dict[Any, object]:
    """What a tuple, list, dict or dataclass holds, by index or name."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    return {name: getattr(value, name) for name in getattr(type(value), "__dataclass_fields__", ())}


def nested_values(value: object) -> list[Any]:
    """The value flattened, depth first. Whatever holds no tensor takes a single place."""
    places = [place for part in _parts(value).values() for place in nested_values(part)]
    return places if any(isinstance(place, Tensor) for place in places) else [value]


def nested_leaves(value: object) -> list[Any]:
    """Everything in a value that holds nothing itself, depth first."""
    return [leaf for part in _parts(value).values() for leaf in nested_leaves(part)] or [value]


def nested_tensors(value: object) -> list[Tensor]:
    """The tensors in a value, depth first."""
    return [leaf for leaf in nested_leaves(value) if isinstance(leaf, Tensor)]


def map_tensors(value: _T, function: Callable[[Tensor], Tensor]) -> _T:
    """The value with `function` applied to each tensor. Parts that stay the same are not copied."""
    twin: Any
    if isinstance(value, Tensor):
        twin = function(value)
        return twin
    old = _parts(value)
    new = {key: map_tensors(part, function) for key, part in old.items()}
    if all(new[key] is part for key, part in old.items()):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(new.values())
    twin = copy.copy(value)
    for key, part in new.items():
        if isinstance(twin, list | dict):
            twin[key] = part
        else:
            object.__setattr__(twin, key, part)
    return twin
