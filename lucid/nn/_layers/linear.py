"""Linear layers."""

import math

from lucid._checks import check_int
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter

__all__ = ["Linear"]


class Linear(Module):
    """`y = x @ weight.T + bias`, from (..., in_features) to (..., out_features).

    `weight` (out_features, in_features) and `bias` start uniform in ±1 / sqrt(in_features).
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.in_features = check_int("in_features", in_features, 0)
        self.out_features = check_int("out_features", out_features, 0)
        self.weight = new_parameter(self.out_features, self.in_features)
        self.bias = new_parameter(self.out_features) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.in_features) if self.in_features else 0.0
        init.uniform(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform(self.bias, -bound, bound)

    def forward(self, input_: Tensor) -> Tensor:
        return F.linear(input_, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"
