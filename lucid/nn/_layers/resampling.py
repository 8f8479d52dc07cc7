"""Layers that resize images or cut them into patches."""

from collections.abc import Sequence

from lucid._base.checks import check_int, check_optional_flag
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._module import Module
from lucid.nn.functional._borders import Sizes, patches
from lucid.nn.functional._image_checks import check_images, ints_per_axis, listed
from lucid.nn.functional._resampling import check_factor, check_resizing_mode

__all__ = ["Fold", "PixelShuffle", "PixelUnshuffle", "Unfold", "Upsample"]


class Upsample(Module):
    """Resizes the axes after (N, C) to `size` or by `scale_factor`. See `F.interpolate`."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        *,
        antialias: bool = False,
    ) -> None:
        super().__init__()
        if (size is None) == (scale_factor is None):
            raise ValueError(
                "Upsample needs either size or scale_factor, "
                f"got size={size!r} and scale_factor={scale_factor!r}"
            )
        given = scale_factor if size is None else size
        for item in listed(given) or [given]:
            check_factor(item) if size is None else check_int("size", item, 1)
        check_resizing_mode(mode, antialias)
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners = check_optional_flag("align_corners", align_corners)
        self.antialias = bool(antialias)

    def forward(self, input_: Tensor) -> Tensor:
        return F.interpolate(
            input_,
            self.size,
            self.mode,
            self.align_corners,
            scale_factor=self.scale_factor,
            antialias=self.antialias,
        )

    def extra_repr(self) -> str:
        target = f"scale_factor={self.scale_factor}" if self.size is None else f"size={self.size}"
        return f"{target}, mode={self.mode!r}"


class Unfold(Module):
    """Cuts (N, C, H, W) into its L sliding patches of k places each, giving (N, C * k, L)."""

    def __init__(
        self, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = 1
    ) -> None:
        super().__init__()
        self.kernel_size = ints_per_axis("kernel_size", kernel_size, 2, 1)
        self.stride = ints_per_axis("stride", stride, 2, 1)
        self.padding = ints_per_axis("padding", padding, 2, 0)
        self.dilation = ints_per_axis("dilation", dilation, 2, 1)

    def forward(self, input_: Tensor) -> Tensor:
        input_ = check_images("Unfold", input_, (2,))
        geometry = self.kernel_size, self.stride, self.padding, self.dilation
        return patches(input_, *geometry, as_rows=False)

    def extra_repr(self) -> str:
        return (
            f"{self.kernel_size}, stride={self.stride}, padding={self.padding}, "
            f"dilation={self.dilation}"
        )


class Fold(Module):
    """Adds the patches ([N,] C * k, L) that `Unfold` cuts into images ([N,] C, *output_size)."""

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        super().__init__()
        self.output_size = ints_per_axis("output_size", output_size, 2, 1)
        self.kernel_size = ints_per_axis("kernel_size", kernel_size, 2, 1)
        self.dilation = ints_per_axis("dilation", dilation, 2, 1)
        self.padding = ints_per_axis("padding", padding, 2, 0)
        self.stride = ints_per_axis("stride", stride, 2, 1)

    def forward(self, input_: Tensor) -> Tensor:
        geometry = self.kernel_size, self.dilation, self.padding, self.stride
        return F.fold(input_, self.output_size, *geometry)

    def extra_repr(self) -> str:
        return (
            f"{self.output_size}, {self.kernel_size}, dilation={self.dilation}, "
            f"padding={self.padding}, stride={self.stride}"
        )


class PixelShuffle(Module):
    """Turns (..., C * r * r, H, W) into (..., C, H * r, W * r), where `r` is the factor."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = check_int("upscale_factor", upscale_factor, 1)

    def forward(self, input_: Tensor) -> Tensor:
        return F.pixel_shuffle(input_, self.upscale_factor)

    def extra_repr(self) -> str:
        return str(self.upscale_factor)


class PixelUnshuffle(Module):
    """Turns (..., C, H * r, W * r) into (..., C * r * r, H, W), where `r` is the factor."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = check_int("downscale_factor", downscale_factor, 1)

    def forward(self, input_: Tensor) -> Tensor:
        return F.pixel_unshuffle(input_, self.downscale_factor)

    def extra_repr(self) -> str:
        return str(self.downscale_factor)
