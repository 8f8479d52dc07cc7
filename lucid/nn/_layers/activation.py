"""Activation functions as layers."""

from lucid._checks import check_int, check_number
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._module import Module

__all__ = [
    "HardSigmoid",
    "HardSwish",
    "LeakyReLU",
    "LogSoftmax",
    "Mish",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Softmax",
    "Swish",
]


class ReLU(Module):
    """`max(x, 0)`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.relu(input_)


class ReLU6(Module):
    """`min(max(x, 0), 6)`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.relu6(input_)


class LeakyReLU(Module):
    """`x` where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__()
        self.negative_slope = check_number("negative_slope", negative_slope)

    def forward(self, input_: Tensor) -> Tensor:
        return F.leaky_relu(input_, self.negative_slope)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


class HardSigmoid(Module):
    """`relu6(x + 3) / 6`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.hardsigmoid(input_)


class HardSwish(Module):
    """`x * relu6(x + 3) / 6`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.hardswish(input_)


class SiLU(Module):
    """`x * sigmoid(x)`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.silu(input_)


class Swish(SiLU):
    """`x * sigmoid(x)`: another name for `SiLU`."""


class Mish(Module):
    """`x * tanh(softplus(x))`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.mish(input_)


class _AlongAxis(Module):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = check_int("axis", axis)

    def extra_repr(self) -> str:
        return f"axis={self.axis}"


class Softmax(_AlongAxis):
    """`exp(x)` divided by its sum along `axis`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.softmax(input_, self.axis)


class LogSoftmax(_AlongAxis):
    """The logarithm of the softmax along `axis`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.log_softmax(input_, self.axis)
