"""Small blocks built from convolutions."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import ClassVar

from lucid._base.checks import check_int, check_optional_flag
from lucid._tensor import Tensor, check_tensor
from lucid.nn import functional as F
from lucid.nn._containers import ModuleList, Sequential
from lucid.nn._fusion import run_in_turn
from lucid.nn._layers.activation import ReLU
from lucid.nn._layers.conv import Conv1d, Conv2d, Conv3d
from lucid.nn._layers.image_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from lucid.nn._layers.linear import Linear
from lucid.nn._layers.pooling import AdaptiveAvgPool2d
from lucid.nn._module import Module
from lucid.nn.functional._image_checks import Sizes
from lucid.nn.functional._windows import Padding

__all__ = [
    "ConvBNReLU1d",
    "ConvBNReLU2d",
    "ConvBNReLU3d",
    "DepthSeparableConv1d",
    "DepthSeparableConv2d",
    "DepthSeparableConv3d",
    "SEModule",
    "SelectiveKernel",
]


class _ConvBNReLU(Module):
    _conv_type: ClassVar[type[Conv1d | Conv2d | Conv3d]]
    _norm_type: ClassVar[type[BatchNorm1d | BatchNorm2d | BatchNorm3d]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        conv_bias: bool = True,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        bn_affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        conv_bias, bn_affine = (
            check_optional_flag("conv_bias", conv_bias),
            check_optional_flag("bn_affine", bn_affine),
        )
        self.conv = self._conv_type(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, conv_bias
        )
        self.bn = self._norm_type(out_channels, eps, momentum, bn_affine, track_running_stats)
        self.relu = ReLU()

    def forward(self, input_: Tensor) -> Tensor:
        return run_in_turn((self.conv, self.bn, self.relu), input_)


class ConvBNReLU1d(_ConvBNReLU):
    """`Conv1d`, `BatchNorm1d` and ReLU, which run as one kernel in eval mode."""

    _conv_type, _norm_type = Conv1d, BatchNorm1d


class ConvBNReLU2d(_ConvBNReLU):
    """`Conv2d`, `BatchNorm2d` and ReLU, which run as one kernel in eval mode."""

    _conv_type, _norm_type = Conv2d, BatchNorm2d


class ConvBNReLU3d(_ConvBNReLU):
    """`Conv3d`, `BatchNorm3d` and ReLU, which run as one kernel in eval mode."""

    _conv_type, _norm_type = Conv3d, BatchNorm3d


class _DepthSeparableConv(Module):
    _conv_type: ClassVar[type[Conv1d | Conv2d | Conv3d]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.depthwise = self._conv_type(
            in_channels, in_channels, kernel_size, stride, padding, dilation, in_channels, bias
        )
        self.pointwise = self._conv_type(in_channels, out_channels, 1, bias=bias)

    def forward(self, input_: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(input_))


class DepthSeparableConv1d(_DepthSeparableConv):
    """A `Conv1d` that filters each channel alone, then one of size 1 that mixes the channels."""

    _conv_type = Conv1d


class DepthSeparableConv2d(_DepthSeparableConv):
    """A `Conv2d` that filters each channel alone, then one of size 1 that mixes the channels."""

    _conv_type = Conv2d


class DepthSeparableConv3d(_DepthSeparableConv):
    """A `Conv3d` that filters each channel alone, then one of size 1 that mixes the channels."""

    _conv_type = Conv3d


def _reduced(channels: int, reduction: int) -> int:
    return max(1, channels // check_int("reduction", reduction, 1))


def _check_images(layer: str, input_: Tensor, channels: int) -> Tensor:
    input_ = check_tensor("input_", input_)
    if input_.ndim != 4 or input_.shape[1] != channels:
        raise ValueError(
            f"{layer}: input_ must have shape (N, {channels}, H, W), got {input_.shape}"
        )
    return input_


class SEModule(Module):
    """Squeeze and excitation (Hu et al., 2018): a gate for each channel of (N, C, H, W).

    The gates are `sigmoid(fc2(relu(fc1(m))))`, where `m` holds the channels' means and `fc1` has
    `in_channels // reduction` outputs, or at least one.
    """

    def __init__(self, in_channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.in_channels = check_int("in_channels", in_channels, 1)
        hidden = _reduced(self.in_channels, reduction)
        self.fc1 = Linear(self.in_channels, hidden)
        self.fc2 = Linear(hidden, self.in_channels)

    def forward(self, input_: Tensor) -> Tensor:
        input_ = _check_images("SEModule", input_, self.in_channels)
        means = F.adaptive_avg_pool2d(input_, 1)
        gates = F.sigmoid(self.fc2(F.relu(self.fc1(means.reshape(means.shape[:2])))))
        return input_ * gates.reshape(means.shape)


class SelectiveKernel(Module):
    """A mix of convolutions with several kernel sizes (after Li et al., 2019), on (N, C, H, W).

    `attention` scores each branch from the sum of all, and their softmax weights the branches in
    each sample. `padding=None` pads each branch by half its kernel.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_sizes: Sequence[int],
        stride: Sizes = 1,
        padding: Padding | None = None,
        groups: int = 1,
        reduction: int = 16,
    ) -> None:
        super().__init__()
        if not isinstance(kernel_sizes, Sequence) or not kernel_sizes:
            raise ValueError(
                f"kernel_sizes must be a non-empty list of sizes, got {kernel_sizes!r}"
            )
        self.in_channels = in_channels
        self.branches = ModuleList()
        for size in kernel_sizes:
            margin = check_int("kernel_sizes", size, 1) // 2 if padding is None else padding
            self.branches.append(
                Conv2d(in_channels, out_channels, size, stride, margin, groups=groups, bias=False)
            )
        hidden = _reduced(out_channels, reduction)
        self.attention = Sequential(
            AdaptiveAvgPool2d(1),
            Conv2d(out_channels, hidden, 1, bias=False),
            BatchNorm2d(hidden),
            ReLU(),
            Conv2d(hidden, len(kernel_sizes), 1, bias=False),
        )

    def forward(self, input_: Tensor) -> Tensor:
        input_ = _check_images("SelectiveKernel", input_, self.in_channels)
        outputs = [branch(input_) for branch in self.branches]
        if len(shapes := {out.data.shape for out in outputs}) > 1:
            raise ValueError(
                f"SelectiveKernel: the branches must give one shape, got {sorted(shapes)}; "
                'padding="same" suits any kernel sizes'
            )
        shares = F.softmax(self.attention(reduce(add, outputs)), axis=1)
        return reduce(add, [out * shares[:, i : i + 1] for i, out in enumerate(outputs)])
