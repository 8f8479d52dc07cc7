"""The older name for tensors in a graph."""

from typing import Any

from lucid.torch._tensor import Tensor

__all__ = ["Variable"]


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """Calling it gives a new leaf in a tensor's memory. Every tensor counts as an instance."""

    def __new__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise TypeError(f"data must be a tensor, got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)
