"""The forms in which clipping and the optimizers take parameters."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lucid._tensor import Tensor
from lucid.nn._module import Module

__all__: list[str] = []

Parameters = Module | Tensor | Iterable[Tensor] | Iterable[tuple[str, Tensor]]


def list_parameters(argument: str, given: Any) -> tuple[list[Tensor], list[str] | None]:
    """Read a module, a tensor, or tensors or (name, tensor) pairs, once. Names may be None."""
    if isinstance(given, Tensor):
        return [given], None
    if isinstance(given, Module):
        items = list(given.named_parameters())
    elif isinstance(given, (str, dict, np.ndarray)) or not hasattr(given, "__iter__"):
        raise TypeError(
            f"{argument} must be a module, a tensor, or an iterable of tensors or of "
            f"(name, tensor) pairs, got {type(given).__name__}"
        )
    else:
        items = list(given)
    if not items and isinstance(given, Iterator):
        warnings.warn(
            f"{argument} is an empty iterator; a generator such as model.parameters() "
            "can be read only once",
            stacklevel=3,
        )
    if not items or not isinstance(items[0], (tuple, list)):
        return items, None  # type: ignore[return-value]
    for position, item in enumerate(items):
        if not (isinstance(item, (tuple, list)) and len(item) == 2 and isinstance(item[0], str)):
            raise TypeError(
                f"{argument} must hold only tensors or only (name, tensor) pairs, "
                f"got {type(item).__name__} at position {position}"
            )
    return [tensor for _, tensor in items], [name for name, _ in items]
