"""Changes of a picture's colours and sharpness."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid.torch as torch
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.vision.transforms._basic import (
    Picture,
    Sizes,
    convert_image_dtype,
    get_dimensions,
    in_floats,
    pair,
    pil_to_tensor,
    to_pil_image,
)

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "autocontrast",
    "equalize",
    "gaussian_blur",
    "invert",
    "posterize",
    "rgb_to_grayscale",
    "solarize",
    "to_grayscale",
]


def _white(img: Tensor) -> int:
    return 1 if img.is_floating_point() else torch.iinfo(img.dtype).max


def _as_tensor(img: Picture, function: Callable[[Tensor], Tensor]) -> Picture:
    """`function` of a tensor, for either kind of picture."""
    if isinstance(img, Tensor):
        return function(img)
    return to_pil_image(function(pil_to_tensor(img)), img.mode)


def _as_floats(img: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """`function` of values from 0 to 1."""
    if img.is_floating_point():
        return function(img)
    return convert_image_dtype(function(convert_image_dtype(img)), img.dtype)


def _bytes(name: str, img: Tensor) -> Tensor:
    if img.dtype is not torch.uint8:
        raise TypeError(f"{name} needs a picture of uint8, got {img.dtype}")
    return img


def rgb_to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """Return the brightness, in one channel or three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, got {num_output_channels}")
    if not isinstance(img, Tensor):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if img.shape[-3] == 3:
        red, green, blue = img.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return img.expand(*img.shape[:-3], num_output_channels, -1, -1)


to_grayscale = rgb_to_grayscale


def _enhanced(img: Picture, factor: float, name: str, neutral: Any) -> Picture:
    """Move away from `neutral(img)` by `factor`, as Pillow's enhancer `name` does."""
    if factor < 0:
        raise ValueError(f"the factor must not be negative, got {factor}")
    if isinstance(img, Tensor):
        blend = float(factor) * img + (1.0 - factor) * neutral(img)
        return blend.clamp(0, _white(img)).to(img.dtype)
    from PIL import ImageEnhance

    return getattr(ImageEnhance, name)(img).enhance(factor)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """Scale the distance from black."""
    return _enhanced(img, brightness_factor, "Brightness", lambda x: 0.0)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """Scale the distance from the mean grey."""

    def mean_grey(x: Tensor) -> Tensor:
        return (rgb_to_grayscale(x) * 1.0).mean((-3, -2, -1), keepdim=True)

    return _enhanced(img, contrast_factor, "Contrast", mean_grey)


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """Scale each pixel's distance from its grey."""
    return _enhanced(img, saturation_factor, "Color", rgb_to_grayscale)


def _filtered(x: Tensor, kernel: Tensor) -> Tensor:
    """Each channel of a batch, convolved with one kernel."""
    return F.conv2d(x, kernel.to(x.dtype).expand(x.shape[1], 1, -1, -1), groups=x.shape[1])


def adjust_sharpness(img: Picture, sharpness_factor: float) -> Picture:
    """Scale the distance from a smoothed copy, which has the same border."""

    def smoothed(x: Tensor) -> Tensor:
        out, kernel = x.clone(), torch.tensor([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
        if min(x.shape[-2:]) > 2:
            out[..., 1:-1, 1:-1] = in_floats(x, lambda batch: _filtered(batch, kernel))
        return out

    return _enhanced(img, sharpness_factor, "Sharpness", smoothed)


def _turned(x: Tensor, share: float) -> Tensor:
    (red, green, blue), high = x.split(1, -3), x.amax(-3, True)
    chroma = high - x.amin(-3, True)
    unit = chroma.masked_fill(chroma == 0, 1)
    # The hue, in sixths of the circle.
    hue = torch.where(high == green, 2 + (blue - red) / unit, 4 + (red - green) / unit)
    hue = torch.where(high == red, (green - blue) / unit, hue) + 6 * share
    place = (hue + x.new_tensor([5, 3, 1]).view(3, 1, 1)) % 6
    return high - chroma * place.minimum(4 - place).clamp(0, 1)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Turn the colours by a share of the circle, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, got {hue_factor}")
    if get_dimensions(img)[0] == 1:
        return img
    if isinstance(img, Tensor):
        return _as_floats(img, lambda x: _turned(x, hue_factor))
    from PIL import Image

    hue, *others = img.convert("HSV").split()
    turned = hue.point([(level + int(hue_factor * 255)) % 256 for level in range(256)])
    return Image.merge("HSV", (turned, *others)).convert(img.mode)


def adjust_gamma(img: Picture, gamma: float, gain: float = 1) -> Picture:
    """Return `gain * img ** gamma`, with white as 1."""
    if gamma < 0:
        raise ValueError(f"gamma must not be negative, got {gamma}")
    return _as_tensor(img, lambda x: _as_floats(x, lambda y: (gain * y**gamma).clamp(0, 1)))


def invert(img: Picture) -> Picture:
    """Return the negative."""
    return _as_tensor(img, lambda x: _white(x) - x)


def solarize(img: Picture, threshold: float) -> Picture:
    """Invert the values from `threshold` up."""
    return _as_tensor(img, lambda x: torch.where(x.double() >= threshold, invert(x), x))


def posterize(img: Picture, bits: int) -> Picture:
    """Keep the highest `bits` of each byte."""
    if not 0 <= bits <= 8:
        raise ValueError(f"bits must be from 0 to 8, got {bits}")
    return _as_tensor(img, lambda x: _bytes("posterize", x) & (256 - 2 ** (8 - bits)))


def autocontrast(img: Picture) -> Picture:
    """Stretch each channel from black to white."""
    if not isinstance(img, Tensor):
        from PIL import ImageOps

        return ImageOps.autocontrast(img)
    x = img * 1.0
    low, high = x.amin((-2, -1), True), x.amax((-2, -1), True)
    stretched = ((x - low) * (_white(img) / (high - low))).clamp(0, _white(img))
    return torch.where(high > low, stretched, x).to(img.dtype)


def _equalized(x: Tensor) -> Tensor:
    planes = _bytes("equalize", x).numpy().reshape(-1, x.shape[-2] * x.shape[-1]).copy()
    for plane in planes:
        counts = np.bincount(plane)
        if step := counts[:-1].sum() // 255:  # The brightest level is left out, as in Pillow.
            plane[:] = ((counts.cumsum() - counts + step // 2) // step).clip(0, 255)[plane]
    return torch.from_numpy(planes).view(x.shape)


def equalize(img: Picture) -> Picture:
    """Make each channel's histogram even."""
    return _as_tensor(img, _equalized)


def gaussian_blur(
    img: Picture, kernel_size: Sizes, sigma: float | Sequence[float] | None = None
) -> Picture:
    """Blur, reflecting at the borders. Pairs are (x, y); `sigma` follows the size by default."""
    sizes = np.array(pair(kernel_size))
    sigmas = 0.15 * sizes + 0.35 if sigma is None else np.broadcast_to(sigma, 2)
    if (sizes % 2 == 0).any() or min(*sizes, *sigmas) <= 0:
        raise ValueError(
            f"kernel_size must be odd, and like sigma positive, got {kernel_size} and {sigma}"
        )
    across, down = (
        np.exp(-0.5 * ((np.arange(size) - size // 2) / spread) ** 2)
        for size, spread in zip(sizes, sigmas, strict=True)
    )
    kernel = torch.from_numpy(np.outer(down / down.sum(), across / across.sum()))
    widths = (sizes // 2).repeat(2).tolist()
    return _as_tensor(
        img, lambda x: in_floats(x, lambda y: _filtered(F.pad(y, widths, "reflect"), kernel))
    )
