"""What every group of Tensor's methods builds on."""

from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from lucid._base.arrays import Array
from lucid._engine import TensorBase

__all__ = ["Fields", "Operand", "TensorT"]

Operand: TypeAlias = TensorBase | Array | np.number[Any] | complex | list[Any] | tuple[Any, ...]

# `Tensor`, which derives from the groups, and so cannot be named by them.
TensorT = TypeVar("TensorT")


class Fields(TensorBase, Generic[TensorT]):
    """The compiled state, with room for a user's attributes."""

    __slots__ = ("__dict__", "__weakref__")
