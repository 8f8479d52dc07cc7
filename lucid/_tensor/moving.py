"""Moving tensors between devices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray, device_of, placed
from lucid._engine import Custom, Node, TensorBase, wrap
from lucid._ops.record import EVERY_OPERAND, Needs, Result, moves_only

__all__ = ["beside", "moved", "widest_float"]


class _Move(Custom):
    """Its gradient is the identity, since the graph brings each to its node's device."""

    def __init__(self, device: str) -> None:
        self._device = device

    def forward(self, needs: Needs, operands: tuple[Any, ...]) -> Result:
        return (placed(operands[0], self._device),), list, ()

    def backward_with_tensors(
        self, node: Node, needs: Needs, grads: list[Any]
    ) -> Sequence[TensorBase | None]:
        return grads


def moved(tensor: TensorBase, device: str | None) -> Any:
    """The tensor itself if it is on the device or that is None, or a copy in the graph."""
    if device is None or device == device_of(tensor.data):
        return tensor
    return _Move(device).apply("to", tensor, cost=moves_only, ignores=EVERY_OPERAND)[0]


def widest_float(tensor: TensorBase) -> np.dtype[Any]:
    """Float64, or float32 on the GPU, which has none."""
    return np.dtype(np.float32 if isinstance(tensor.data, DeviceArray) else np.float64)


def beside(constant: TensorBase | Array, other: TensorBase) -> Any:
    """What the library has made on the CPU, as a tensor on the device of `other`.

    The GPU gets float32 for float64.
    """
    tensor: Any = constant if isinstance(constant, TensorBase) else wrap(constant)
    if not isinstance(other.data, DeviceArray):
        return tensor
    if tensor.data.dtype.char in "dD":
        tensor = tensor.astype(np.float32 if tensor.data.dtype.kind == "f" else np.complex64)
    return moved(tensor, "gpu")
