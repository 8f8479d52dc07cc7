"""The tensors that a module owns."""

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.devices import OWN_DEVICE
from lucid._base.dtypes import DTypeLike, default_float
from lucid._tensor import Tensor, check_tensor
from lucid._tensor.fields import Operand

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A tensor that a module trains. It requires a gradient, and a deep copy keeps its `.grad`.

    It shares the memory of the tensor or array that it is made from, but not its graph.
    """

    def __init__(
        self,
        data: Operand | ArrayLike,
        dtype: DTypeLike | None = None,
        device: str = OWN_DEVICE,
        *,
        requires_grad: bool = True,
    ) -> None:
        super().__init__(data, requires_grad, keep_grad=True, dtype=dtype, device=device)


class Buffer(Tensor):
    """A tensor that is part of a module's state but is not trained, such as a running mean."""

    def __init__(
        self, data: Operand | ArrayLike, dtype: DTypeLike | None = None, device: str = OWN_DEVICE
    ) -> None:
        super().__init__(data, dtype=dtype, device=device)


def new_parameter(*shape: int) -> Parameter:
    """A parameter of the default dtype, for a layer's `reset_parameters` to fill."""
    return Parameter(np.empty(shape, default_float()))


def mark_unsized(tensor: Tensor, is_unsized: bool) -> None:
    """Note whether the tensor belongs to a lazy layer that will still overwrite it."""
    if is_unsized:
        vars(tensor)["_is_unsized"] = True
    else:
        vars(tensor).pop("_is_unsized", None)


def check_not_lazy(name: str, tensor: Tensor) -> Tensor:
    """Return the tensor, if values that are written to it will last."""
    if getattr(tensor, "_is_unsized", False):
        raise ValueError(
            f"{name} must have its size, got one of a lazy layer; call or load the layer first"
        )
    return check_tensor(name, tensor)
