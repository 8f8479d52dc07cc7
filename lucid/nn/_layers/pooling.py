"""Pooling layers."""

from typing import ClassVar

from lucid._base.checks import check_optional_flag
from lucid._tensor import Tensor
from lucid.nn._module import Module
from lucid.nn.functional._image_checks import Sizes
from lucid.nn.functional._pooling import (
    OutputSize,
    check_output_size,
    check_window,
    mean_kind,
    pool,
    pool_adaptively,
)

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
]


class _Pool(Module):
    _dims: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Sizes,
        dilation: Sizes,
        ceil_mode: bool,
    ) -> None:
        super().__init__()
        window = check_window(self._dims, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride, self.padding, self.dilation = window
        self.ceil_mode = check_optional_flag("ceil_mode", ceil_mode)

    def _pool(self, kind: str, input_: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return pool(self._dims, kind, input_, *window, self.ceil_mode)

    def extra_repr(self) -> str:
        text = f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
        if self.dilation != (1,) * self._dims:
            text += f", dilation={self.dilation}"
        return text + (", ceil_mode=True" if self.ceil_mode else "")


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        *,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def forward(self, input_: Tensor) -> Tensor:
        return self._pool("max", input_)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        *,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self.count_include_pad = check_optional_flag("count_include_pad", count_include_pad)

    def forward(self, input_: Tensor) -> Tensor:
        return self._pool(mean_kind(self.count_include_pad), input_)

    def extra_repr(self) -> str:
        return super().extra_repr() + (
            "" if self.count_include_pad else ", count_include_pad=False"
        )


class _AdaptivePool(Module):
    _dims: ClassVar[int]
    _kind: ClassVar[str]

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        check_output_size(self._dims, output_size)
        self.output_size = output_size

    def forward(self, input_: Tensor) -> Tensor:
        return pool_adaptively(self._dims, self._kind, input_, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class MaxPool1d(_MaxPool):
    """The maximum of each window of ([N,] C, L). The stride defaults to the kernel size."""

    _dims = 1


class MaxPool2d(_MaxPool):
    """The maximum of each window of ([N,] C, H, W). The stride defaults to the kernel size."""

    _dims = 2


class MaxPool3d(_MaxPool):
    """The maximum of each window of ([N,] C, D, H, W). The stride defaults to the kernel size."""

    _dims = 3


class AvgPool1d(_AvgPool):
    """The mean of each window of ([N,] C, L). The stride defaults to the kernel size."""

    _dims = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of ([N,] C, H, W). The stride defaults to the kernel size."""

    _dims = 2


class AvgPool3d(_AvgPool):
    """The mean of each window of ([N,] C, D, H, W). The stride defaults to the kernel size."""

    _dims = 3


class AdaptiveMaxPool1d(_AdaptivePool):
    """Resizes ([N,] C, L) to `output_size` with the maxima of even windows."""

    _dims, _kind = 1, "max"


class AdaptiveMaxPool2d(_AdaptivePool):
    """Resizes ([N,] C, H, W) to `output_size` with the maxima of even windows."""

    _dims, _kind = 2, "max"


class AdaptiveMaxPool3d(_AdaptivePool):
    """Resizes ([N,] C, D, H, W) to `output_size` with the maxima of even windows."""

    _dims, _kind = 3, "max"


class AdaptiveAvgPool1d(_AdaptivePool):
    """Resizes ([N,] C, L) to `output_size` with the means of even windows."""

    _dims, _kind = 1, "mean"


class AdaptiveAvgPool2d(_AdaptivePool):
    """Resizes ([N,] C, H, W) to `output_size` with the means of even windows."""

    _dims, _kind = 2, "mean"


class AdaptiveAvgPool3d(_AdaptivePool):
    """Resizes ([N,] C, D, H, W) to `output_size` with the means of even windows."""

    _dims, _kind = 3, "mean"
