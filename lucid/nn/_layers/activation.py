"""Activation functions as layers."""

from lucid._base.checks import check_choice, check_int, check_number
from lucid._base.spelling import with_keywords_explained
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter
from lucid.nn.functional._activation import GELU_FORMS, check_softplus
from lucid.nn.init import constant

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "HardSigmoid",
    "HardSwish",
    "LeakyReLU",
    "LogSoftmax",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Swish",
    "Tanh",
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


class PReLU(Module):
    """`LeakyReLU` with learned slopes, which start at `init`: one, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        super().__init__()
        self.num_parameters = check_int("num_parameters", num_parameters, 1)
        self.init = check_number("init", init)
        self.weight = new_parameter(self.num_parameters)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant(self.weight, self.init)

    def forward(self, input_: Tensor) -> Tensor:
        return F.prelu(input_, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"


class GLU(Module):
    """The first half along `axis` times the sigmoid of the second."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = check_int("axis", axis)

    def forward(self, input_: Tensor) -> Tensor:
        return F.glu(input_, self.axis)

    def extra_repr(self) -> str:
        return f"axis={self.axis}"


class HardSigmoid(Module):
    """`relu6(x + 3) / 6`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.hardsigmoid(input_)


class HardSwish(Module):
    """`x * relu6(x + 3) / 6`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.hardswish(input_)


class ELU(Module):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = check_number("alpha", alpha)

    def forward(self, input_: Tensor) -> Tensor:
        return F.elu(input_, self.alpha)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"


class SELU(Module):
    """`1.0507 * elu(x, 1.6733)`, which keeps a mean of zero and a variance of one."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.selu(input_)


class GELU(Module):
    """`x` times the normal distribution function, or with "tanh" its approximation."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = check_choice("approximate", approximate, GELU_FORMS)

    def forward(self, input_: Tensor) -> Tensor:
        return F.gelu(input_, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class Softplus(Module):
    """`log(1 + exp(beta * x)) / beta`, or just `x` where `beta * x` exceeds `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = check_softplus(beta, threshold)

    def forward(self, input_: Tensor) -> Tensor:
        return F.softplus(input_, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return f"beta={self.beta}, threshold={self.threshold}"


class Sigmoid(Module):
    """`1 / (1 + exp(-x))`."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.sigmoid(input_)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input_: Tensor) -> Tensor:
        return F.tanh(input_)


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
    @with_keywords_explained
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
