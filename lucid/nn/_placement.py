"""A module's device, and how its tensors move and change dtype."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from lucid._base.arrays import Array
from lucid._base.devices import placed
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._tensor import Tensor

__all__ = ["DeviceOfModule", "convert_tensors"]


class DeviceOfModule:
    """The device of the first parameter or buffer, or else the one that `to` was last given.

    It is no property, so that a subclass may assign a `device` of its own.
    """

    def __get__(self, module: Any, owner: type | None = None) -> str:
        if module is None:
            return "cpu"
        first = next(chain(module.parameters(), module.buffers()), None)
        return vars(module).get("_last_device", "cpu") if first is None else first.device


def convert_tensors(tensors: Iterable[Tensor], device: str | None, dtype: DTypeLike | None) -> None:
    """Give all the tensors new data and gradients, or raise and change none."""
    # Tensors that shared their array go on sharing it.
    done: dict[int, Array] = {}

    def converted(array: Array) -> Array:
        if id(array) not in done:
            new = placed(array, "cpu") if device == "cpu" else array
            if dtype is not None and array.dtype.kind == "f":
                new = new.astype(numpy_dtype(dtype, array.dtype), copy=False)
            done[id(array)] = placed(new, device)
        return done[id(array)]

    changes = [
        (x, converted(x.data), None if x.grad is None else converted(x.grad)) for x in tensors
    ]
    for tensor, data, grad in changes:
        tensor.data, tensor.grad = data, grad
