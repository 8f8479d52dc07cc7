"""Convolution layers."""

import math
from typing import ClassVar

from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._ops.windows import padding_pair
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter
from lucid.nn.functional._conv import convolve, convolve_transposed
from lucid.nn.functional._image_checks import Sizes
from lucid.nn.functional._windows import Padding, batched, check_padding, check_sizes

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Filters(Module):
    """The settings and parameters that plain and transposed convolutions have in common."""

    _dims: ClassVar[int]
    _transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Padding,
        dilation: Sizes,
        groups: int,
        bias: bool,
    ) -> None:
        super().__init__()
        self.in_channels = check_int("in_channels", in_channels, 1)
        self.out_channels = check_int("out_channels", out_channels, 1)
        self.kernel_size = check_sizes("kernel_size", kernel_size, self._dims)
        self.stride = check_sizes("stride", stride, self._dims)
        self.padding = check_padding(padding, self._dims)
        self.dilation = check_sizes("dilation", dilation, self._dims)
        self.groups = check_int("groups", groups, 1)
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{type(self).__name__}: groups must divide in_channels={in_channels} and "
                f"out_channels={out_channels}, got {groups}"
            )
        bias = check_optional_flag("bias", bias)
        filters, channels = self.out_channels, self.in_channels
        if self._transposed:
            filters, channels = channels, filters
        self.weight = new_parameter(filters, channels // self.groups, *self.kernel_size)
        self.bias = new_parameter(self.out_channels) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        init.uniform(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        parts = [f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"]
        ones, zeros = (1,) * self._dims, (0,) * self._dims
        defaults = {"stride": ones, "padding": zeros, "output_padding": zeros, "dilation": ones}
        for name, default in {**defaults, "groups": 1, "padding_mode": "zeros"}.items():
            if (value := getattr(self, name, default)) != default:
                parts.append(f"{name}={value!r}")
        return ", ".join(parts) + (", bias=False" if self.bias is None else "")


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        padding_mode: str = "zeros",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        )
        self.padding_mode = check_choice("padding_mode", padding_mode, _PADDING_MODES)

    def _padded(self, input_: Tensor) -> Tensor:
        batched(f"conv{self._dims}d", input_, self._dims)
        amounts: list[int] = []
        for axis in reversed(range(self._dims)):
            extent = (self.kernel_size[axis] - 1) * self.dilation[axis] + 1
            amounts += padding_pair(self.padding, axis, extent)
        return F.pad(input_, amounts, self.padding_mode)

    def forward(self, input_: Tensor) -> Tensor:
        padding: Padding = self.padding
        if self.padding_mode != "zeros":
            input_, padding = self._padded(input_), 0
        settings = self.stride, padding, self.dilation, self.groups
        return convolve(self._dims, input_, self.weight, self.bias, *settings)


class _ConvTranspose(_Filters):
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        )
        self.output_padding = check_sizes("output_padding", output_padding, self._dims, 0)

    def forward(self, input_: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        return convolve_transposed(self._dims, input_, self.weight, self.bias, *settings)


class Conv1d(_Conv):
    """`F.conv1d` of ([N,] in_channels, L) with learned filters.

    `weight` is (out_channels, in_channels / groups, k). It and `bias` start uniform in
    ±1 / sqrt(n), where n is the size of `weight[0]`.
    """

    _dims = 1


class Conv2d(_Conv):
    """`F.conv2d` of ([N,] in_channels, H, W) with learned filters.

    `weight` is (out_channels, in_channels / groups, kH, kW). It and `bias` start uniform in
    ±1 / sqrt(n), where n is the size of `weight[0]`.
    """

    _dims = 2


class Conv3d(_Conv):
    """`F.conv3d` of ([N,] in_channels, D, H, W) with learned filters.

    `weight` is (out_channels, in_channels / groups, kD, kH, kW). It and `bias` start uniform in
    ±1 / sqrt(n), where n is the size of `weight[0]`.
    """

    _dims = 3


class ConvTranspose1d(_ConvTranspose):
    """`F.conv_transpose1d` of ([N,] in_channels, L) with learned filters.

    `weight` is (in_channels, out_channels / groups, k). It and `bias` start uniform in
    ±1 / sqrt(n), where n is the size of `weight[0]`.
    """

    _dims = 1


class ConvTranspose2d(_ConvTranspose):
    """`F.conv_transpose2d` of ([N,] in_channels, H, W) with learned filters.

    `weight` is (in_channels, out_channels / groups, kH, kW). It and `bias` start uniform in
    ±1 / sqrt(n), where n is the size of `weight[0]`.
    """

    _dims = 2


class ConvTranspose3d(_ConvTranspose):
    """`F.conv_transpose3d` of ([N,] in_channels, D, H, W) with learned filters.

    `weight` is (in_channels, out_channels / groups, kD, kH, kW). It and `bias` start uniform in
    ±1 / sqrt(n), where n is the size of `weight[0]`.
    """

    _dims = 3
