"""Linear maps."""

from typing import Any

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._layer import Layer, draw_by_fan
from lucid.torch.nn.modules.lazy import LazyModuleMixin, materialize
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.parameter import UninitializedParameter, new_parameter

__all__ = ["Bilinear", "Identity", "LazyLinear", "Linear"]


class Identity(Module):
    """Returns its input. It ignores the arguments that it is made with."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class _Map(Layer):
    def _make_parameters(
        self, shape: tuple[int, ...], bias: bool, device: Device, dtype: DType
    ) -> None:
        self.weight = new_parameter(shape, device, dtype)
        self.register_parameter("bias", new_parameter(shape[0], device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_by_fan(self.weight.shape[1], self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(_Map):
    """`input @ weight.T + bias`."""

    _repr_fields = ("in_features", "out_features")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self._start_with(in_features=in_features, out_features=out_features)
        self._make_parameters((out_features, in_features), bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class NonDynamicallyQuantizableLinear(Linear):
    """The class of attention's output map."""


class Bilinear(_Map):
    """`input1 @ weight[i] @ input2 + bias[i]` for each output `i`."""

    _repr_fields = ("in1_features", "in2_features", "out_features")

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        self._start_with(
            in1_features=in1_features, in2_features=in2_features, out_features=out_features
        )
        self._make_parameters((out_features, in1_features, in2_features), bias, device, dtype)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)


class LazyLinear(LazyModuleMixin, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(
        self, out_features: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__(0, 0, False)
        self.out_features = out_features
        for name in ("weight", "bias")[: 1 + bool(bias)]:
            setattr(self, name, UninitializedParameter(True, device, dtype))

    def initialize_parameters(self, input: Tensor) -> None:
        materialize(self, weight=(self.out_features, input.shape[-1]), bias=(self.out_features,))
        self.in_features = self.weight.shape[1]
