"""Activation functions. Each keeps the shape and the memory layout of its input."""

import numpy as np

from lucid._axes import check_axis
from lucid._checks import check_number
from lucid._ops import activation as rules
from lucid._tensor import Tensor, apply, check_tensor, wrap

__all__ = [
    "hardsigmoid",
    "hardswish",
    "leaky_relu",
    "log_softmax",
    "mish",
    "relu",
    "relu6",
    "silu",
    "softmax",
]


def _activate(name: str, input_: Tensor, a: float = 0.0, b: float = 0.0) -> Tensor:
    return apply(rules.activation, check_tensor("input_", input_), name=name, a=a, b=b)


def relu(input_: Tensor) -> Tensor:
    """Return `max(x, 0)`. Integers stay integers."""
    input_ = check_tensor("input_", input_)
    if input_.data.dtype.kind in "iu":
        return wrap(np.asarray(np.maximum(input_.data, 0)))
    return apply(rules.activation, input_, name="relu")


def relu6(input_: Tensor) -> Tensor:
    """Return `min(max(x, 0), 6)`."""
    return _activate("relu6", input_)


def leaky_relu(input_: Tensor, negative_slope: float = 0.01) -> Tensor:
    """Return `x` where it is positive, and `negative_slope * x` elsewhere."""
    return _activate("leaky_relu", input_, check_number("negative_slope", negative_slope))


def hardsigmoid(input_: Tensor) -> Tensor:
    """Return `relu6(x + 3) / 6`."""
    return _activate("hardsigmoid", input_)


def hardswish(input_: Tensor) -> Tensor:
    """Return `x * hardsigmoid(x)`."""
    return _activate("hardswish", input_)


def silu(input_: Tensor) -> Tensor:
    """Return `x * sigmoid(x)`, also known as swish."""
    return _activate("silu", input_)


def mish(input_: Tensor) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    return _activate("mish", input_)


def _softmax(input_: Tensor, axis: int, logarithm: bool) -> Tensor:
    input_ = check_tensor("input_", input_)
    return apply(
        rules.softmax, input_, axis=check_axis(axis, input_.ndim or 1), logarithm=logarithm
    )


def softmax(input_: Tensor, axis: int = -1) -> Tensor:
    """Return `exp(x)` divided by its sum along `axis`. Large values do not overflow."""
    return _softmax(input_, axis, False)


def log_softmax(input_: Tensor, axis: int = -1) -> Tensor:
    """Return `log(softmax(x, axis))`, which stays accurate where the softmax underflows."""
    return _softmax(input_, axis, True)
