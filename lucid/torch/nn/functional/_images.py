"""Padding, patches, resizing and shuffling of images."""

import math
from collections.abc import Sequence

from lucid import Tensor
from lucid.nn import functional as L
from lucid.nn.functional._borders import patches
from lucid.nn.functional._image_checks import per_axis
from lucid.nn.functional._windows import batched, check_sizes
from lucid.torch._bridge import translated
from lucid.torch._errors import unsupported
from lucid.torch._ops.creation import number
from lucid.torch._ops.shapes import unshared
from lucid.torch.nn.functional._linear import Sizes

__all__ = [
    "affine_grid",
    "channel_shuffle",
    "fold",
    "grid_sample",
    "interpolate",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
    "upsample",
    "upsample_bilinear",
    "upsample_nearest",
]

Factors = float | Sequence[float]

_AXES_OF_MODE = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}


@translated
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    value, kind = number(value), input.data.dtype.kind
    if value is not None and kind in "iub":
        value = bool(value) if kind == "b" else int(value)
    return L.pad(input, [number(width) for width in pad], mode, value)


@translated
def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    window = [check_sizes("each size", x, 2, 0) for x in (kernel_size, stride, padding, dilation)]
    out = patches(batched("unfold", input, 2), *window, as_rows=False)
    return out if input.ndim == 4 else out[0]


@translated
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    return L.fold(
        input, output_size, kernel_size, dilation=dilation, padding=padding, stride=stride
    )


def _resized(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    if align_corners is not None and mode not in _AXES_OF_MODE:
        raise ValueError(f"align_corners needs a linear or bicubic mode, got mode={mode!r}")
    if (size is None) == (scale_factor is None):
        raise ValueError(f"give either size or scale_factor, got {size} and {scale_factor}")
    if mode == "lanczos" or _AXES_OF_MODE.get(mode, input.ndim) != input.ndim:
        unsupported(f"interpolate with mode={mode!r} for {input.ndim} axes")
    rank = input.ndim - 2
    if size is not None:
        size = [number(each) for each in per_axis("size", size, rank)]
    elif recompute_scale_factor or mode == "area":
        factors = zip(input.shape[2:], per_axis("scale_factor", scale_factor, rank), strict=True)
        size, scale_factor = [math.floor(old * factor) for old, factor in factors], None
    aligned = bool(align_corners)
    return L.interpolate(input, size, mode, aligned, scale_factor=scale_factor, antialias=antialias)


interpolate = upsample = translated(_resized, "interpolate")
interpolate.__qualname__ = "interpolate"


@translated
def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: Factors | None = None
) -> Tensor:
    return _resized(input, size, scale_factor)


@translated
def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: Factors | None = None
) -> Tensor:
    return _resized(input, size, scale_factor, "bilinear", True)


@translated
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    return L.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


@translated
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    return L.affine_grid(theta, size, bool(align_corners))


@translated
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    return unshared(L.pixel_shuffle(input, upscale_factor), input)


@translated
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    return unshared(L.pixel_unshuffle(input, downscale_factor), input)


@translated
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    batch, channels, *rest = input.shape
    if groups <= 0 or channels % groups:
        raise RuntimeError(f"groups must divide the {channels} channels, got {groups}")
    grouped = input.reshape(batch, groups, channels // groups, *rest)
    return grouped.swapaxes(1, 2).reshape(input.shape).clone()
