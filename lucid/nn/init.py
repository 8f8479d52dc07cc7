"""Functions that fill a tensor in place with initial values."""

from lucid import _kernels
from lucid._generator import generator
from lucid._tensor import Tensor

__all__ = ["constant", "normal", "uniform"]


def constant(tensor: Tensor, val: float) -> None:
    """Fill the tensor with `val`."""
    tensor.data[...] = val
    _kernels.stamp((tensor.data,))


def normal(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Fill the tensor from a normal distribution."""
    tensor.data[...] = generator().normal(mean, std, tensor.shape)
    _kernels.stamp((tensor.data,))


def uniform(tensor: Tensor, a: float = 0, b: float = 1) -> None:
    """Fill the tensor from the uniform distribution on [a, b)."""
    tensor.data[...] = generator().uniform(a, b, tensor.shape)
    _kernels.stamp((tensor.data,))
