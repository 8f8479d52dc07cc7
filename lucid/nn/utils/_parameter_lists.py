"""The forms in which clipping and the optimizers take parameters."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._base.devices import any_on_gpu
from lucid._tensor import Tensor
from lucid.nn._module import Module

if TYPE_CHECKING:
    from lucid._gpu.clipping import Gradients

__all__: list[str] = []

Parameters = Module | Tensor | Iterable[Tensor] | Iterable[tuple[str, Tensor]]


def gpu_gradients(
    tensors: Sequence[Tensor], names: Sequence[str] | None, chosen: Sequence[bool] | None = None
) -> "Gradients | None":
    """The gradients for the GPU's back end, if one of the tensors is there."""
    if not any_on_gpu(tensors):
        return None
    from lucid._gpu.clipping import Gradients  # It imports MLX.

    return Gradients(tensors, names, chosen)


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
