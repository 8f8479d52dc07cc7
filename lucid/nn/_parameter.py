"""The tensors that a module owns."""

from typing import Any

import numpy as np

from lucid._base.dtypes import default_float
from lucid._tensor import Tensor

__all__ = ["Buffer", "Parameter"]

_set_attribute = object.__setattr__


class _Member(Tensor):
    def __setattr__(self, name: str, value: Any) -> None:
        # Code written for PyTorch assigns tensors here.
        if isinstance(value, Tensor) and name in ("data", "grad"):
            value = value.data
        _set_attribute(self, name, value)


class Parameter(_Member):
    """A tensor that a module trains. It requires a gradient, and a deep copy keeps its `.grad`.

    It shares the memory of the tensor or array that it is made from, but not its graph.
    """

    def __init__(
        self, data: Any, dtype: Any = None, device: str = "cpu", *, requires_grad: bool = True
    ) -> None:
        super().__init__(data, requires_grad, keep_grad=True, dtype=dtype, device=device)


class Buffer(_Member):
    """A tensor that is part of a module's state but is not trained, such as a running mean."""

    def __init__(self, data: Any, dtype: Any = None, device: str = "cpu") -> None:
        super().__init__(data, dtype=dtype, device=device)


def new_parameter(*shape: int) -> Parameter:
    """A parameter of the default dtype, for a layer's `reset_parameters` to fill."""
    return Parameter(np.empty(shape, default_float()))
