"""Convolutions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.common_types import Device, DType, _size_1_t, _size_2_t, _size_3_t  # noqa: F401
from lucid.torch.nn.functional._linear import Sizes
from lucid.torch.nn.modules._layer import Layer, draw_by_fan, listed
from lucid.torch.nn.modules.lazy import LazyModuleMixin, materialize
from lucid.torch.nn.modules.utils import _ntuple, _pair, _reverse_repeat_tuple, _single, _triple  # noqa: F401
from lucid.torch.nn.parameter import UninitializedParameter, new_parameter

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def _weight_shape(conv: Any) -> tuple[int, ...]:
    first, second = conv.out_channels, conv.in_channels
    if conv.groups <= 0 or first % conv.groups or second % conv.groups:
        raise ValueError(f"groups must divide the {second} and {first} channels, got {conv.groups}")
    if conv.transposed:
        first, second = second, first
    return first, second // conv.groups, *conv.kernel_size


def _border_widths(conv: Any) -> Sequence[int]:
    """The padding as `F.pad` takes it."""
    if not isinstance(conv.padding, str):
        return _reverse_repeat_tuple(conv.padding, 2)
    if conv.padding not in ("same", "valid") or (conv.padding == "same" and max(conv.stride) > 1):
        raise ValueError(
            f"padding must be sizes, 'valid', or with a stride of 1 'same', "
            f"got {conv.padding!r} with stride {conv.stride}"
        )
    widths: list[int] = []
    for taps, gap in zip(conv.kernel_size, conv.dilation, strict=False):
        total = gap * (taps - 1) if conv.padding == "same" else 0
        widths[:0] = total // 2, total - total // 2
    return widths


class _ConvNd(Layer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: tuple[int, ...] | str,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}")
        self._start_with(in_channels=in_channels, out_channels=out_channels, groups=groups)
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        self._reversed_padding_repeated_twice = _border_widths(self)
        self.weight = new_parameter(_weight_shape(self), device, dtype)
        self.register_parameter(
            "bias", new_parameter(out_channels, device, dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_by_fan(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        names = "=in_channels", "=out_channels", "kernel_size", "stride"
        parts = (
            listed(self, *names, padding=zeros, dilation=ones, output_padding=zeros, groups=1),
            "bias=False" * (self.bias is None),
            listed(self, padding_mode="zeros"),
        )
        return ", ".join(filter(None, parts))


class _Convolution(_ConvNd):
    _spatial_axes: int
    _convolve: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        sizes = _ntuple(self._spatial_axes)
        border = padding if isinstance(padding, str) else sizes(padding)
        window = sizes(kernel_size), sizes(stride), border, sizes(dilation), False, sizes(0)
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = (0,)
        return self._convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> Sequence[int]:
        if output_size is None:
            return self.output_padding
        dims = num_spatial_dims
        if len(output_size) not in (dims, input.ndim):
            raise ValueError(
                f"output_size must have {dims} or {input.ndim} sizes, got {output_size}"
            )
        axes = zip(
            input.shape[-dims:], stride, padding, kernel_size, dilation or [1] * dims, strict=True
        )
        least = [
            (n - 1) * step - 2 * pad + gap * (taps - 1) + 1 for n, step, pad, taps, gap in axes
        ]
        extra = [wanted - size for wanted, size in zip(output_size[-dims:], least, strict=True)]
        if not all(0 <= more < step for more, step in zip(extra, stride, strict=True)):
            raise ValueError(
                f"output_size must exceed {least} by less than the stride, got {output_size}"
            )
        return extra


class _TransposedConvolution(_ConvTransposeNd):
    _spatial_axes: int
    _convolve: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"padding_mode must be 'zeros', got {padding_mode!r}")
        sizes = _ntuple(self._spatial_axes)
        window = sizes(kernel_size), sizes(stride), sizes(padding), sizes(dilation)
        options = *window, True, sizes(output_padding), groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, *options)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        steps: tuple[Any, Any] = self.stride, self.padding
        extra = self._output_padding(
            input, output_size, *steps, self.kernel_size, self._spatial_axes, self.dilation
        )
        return self._convolve(
            input, self.weight, self.bias, *steps, extra, self.groups, self.dilation
        )


class _LazyConvXdMixin(LazyModuleMixin):
    def __init__(self: Any, out_channels: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, out_channels, *args, **kwargs)
        for name, parameter in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(dtype=parameter.dtype))

    def initialize_parameters(self: Any, input: Tensor, *args: Any, **kwargs: Any) -> None:
        self.in_channels = input.shape[-1 - len(self.kernel_size)]
        materialize(self, weight=_weight_shape(self), bias=(self.out_channels,))


class Conv1d(_Convolution):
    """A convolution of sequences."""

    _spatial_axes, _convolve = 1, staticmethod(F.conv1d)


class Conv2d(_Convolution):
    """A convolution of images."""

    _spatial_axes, _convolve = 2, staticmethod(F.conv2d)


class Conv3d(_Convolution):
    """A convolution of volumes."""

    _spatial_axes, _convolve = 3, staticmethod(F.conv3d)


class ConvTranspose1d(_TransposedConvolution):
    """A transposed convolution of sequences."""

    _spatial_axes, _convolve = 1, staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_TransposedConvolution):
    """A transposed convolution of images."""

    _spatial_axes, _convolve = 2, staticmethod(F.conv_transpose2d)


class ConvTranspose3d(_TransposedConvolution):
    """A transposed convolution of volumes."""

    _spatial_axes, _convolve = 3, staticmethod(F.conv_transpose3d)


class LazyConv1d(_LazyConvXdMixin, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvXdMixin, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvXdMixin, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvXdMixin, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvXdMixin, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvXdMixin, ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
