"""Linear layers."""

import math

from lucid._base.checks import check_int, check_optional_flag
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter

__all__ = ["Bilinear", "Linear"]


def _draw(fan_in: int, *parameters: Tensor | None) -> None:
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    for parameter in parameters:
        if parameter is not None:
            init.uniform(parameter, -bound, bound)


class Linear(Module):
    """`y = x @ weight.T + bias`, from (..., in_features) to (..., out_features).

    `weight` (out_features, in_features) and `bias` start uniform in ±1 / sqrt(in_features).
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.in_features = check_int("in_features", in_features, 0)
        self.out_features = check_int("out_features", out_features, 0)
        self.weight = new_parameter(self.out_features, self.in_features)
        self.bias = new_parameter(self.out_features) if check_optional_flag("bias", bias) else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _draw(self.in_features, self.weight, self.bias)

    def forward(self, input_: Tensor) -> Tensor:
        return F.linear(input_, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"


class Bilinear(Module):
    """`y[i] = x1 @ weight[i] @ x2 + bias[i]`, from (..., in1) and (..., in2) to (..., out).

    `weight` (out, in1, in2) and `bias` start uniform in ±1 / sqrt(in1).
    """

    def __init__(
        self, in1_features: int, in2_features: int, out_features: int, bias: bool = True
    ) -> None:
        super().__init__()
        self.in1_features = check_int("in1_features", in1_features, 0)
        self.in2_features = check_int("in2_features", in2_features, 0)
        self.out_features = check_int("out_features", out_features, 0)
        self.weight = new_parameter(self.out_features, self.in1_features, self.in2_features)
        self.bias = new_parameter(self.out_features) if check_optional_flag("bias", bias) else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _draw(self.in1_features, self.weight, self.bias)

    def forward(self, input_1: Tensor, input_2: Tensor) -> Tensor:
        return F.bilinear(input_1, input_2, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"{self.in1_features}, {self.in2_features}, {self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"
