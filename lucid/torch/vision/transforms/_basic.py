"""Conversions of pictures, and changes of their frame."""

import enum
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid
import lucid.torch as torch
from lucid.torch._bridge import wrap
from lucid.torch._errors import refuse
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F

__all__ = [
    "InterpolationMode",
    "center_crop",
    "convert_image_dtype",
    "crop",
    "erase",
    "five_crop",
    "get_dimensions",
    "get_image_size",
    "hflip",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "ten_crop",
    "to_pil_image",
    "to_tensor",
    "vflip",
]

# A tensor or one of Pillow's pictures.
Picture = Any
Sizes = int | Sequence[int]


class InterpolationMode(enum.Enum):
    """How new pixels are computed from old ones."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Interpolation = InterpolationMode | int
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def mode_name(mode: Interpolation) -> str:
    return mode.value if isinstance(mode, InterpolationMode) else _PILLOW_FILTERS[mode]


def pillow_filter(mode: Interpolation) -> int:
    return _PILLOW_FILTERS.index(mode_name(mode).removesuffix("-exact"))


def pair(size: Sizes) -> tuple[int, int]:
    """(height, width), from one number or two."""
    sizes = list(size) if isinstance(size, Sequence) else [int(size)]
    if len(sizes) not in (1, 2):
        raise ValueError(f"size must be one or two integers, got {size!r}")
    return sizes[0], sizes[-1]


def get_dimensions(img: Picture) -> list[int]:
    """Return [channels, height, width]."""
    if isinstance(img, Tensor):
        return [1, *img.shape][-3:]
    if not hasattr(img, "getbands"):
        raise TypeError(f"img must be a tensor or a PIL image, got {type(img).__name__}")
    return [len(img.getbands()), img.height, img.width]


def get_image_size(img: Picture) -> list[int]:
    """Return [width, height]."""
    return get_dimensions(img)[:0:-1]


def pil_to_tensor(pic: Picture) -> Tensor:
    """Return the values of a picture or an array (H, W, C) as a tensor (C, H, W)."""
    if not (isinstance(pic, np.ndarray) or hasattr(pic, "getbands")):
        raise TypeError(f"pic must be a PIL image or an array, got {type(pic).__name__}")
    if (values := np.asarray(pic)).ndim not in (2, 3):
        raise ValueError(f"pic must have 2 or 3 axes, got shape {values.shape}")
    return wrap(lucid.Tensor(np.atleast_3d(values).transpose(2, 0, 1).copy()))


def to_tensor(pic: Picture) -> Tensor:
    """Like `pil_to_tensor`, but bytes become floats from 0 to 1."""
    image = pil_to_tensor(pic.convert("L") if getattr(pic, "mode", None) == "1" else pic)
    return image.to(torch.get_default_dtype()) / 255 if image.dtype is torch.uint8 else image


def to_pil_image(pic: Tensor | np.ndarray, mode: str | None = None) -> Picture:
    """Return Pillow's picture for a tensor (C, H, W) or an array (H, W, C). Floats go up to 1."""
    from PIL import Image

    values = pic.numpy(force=True) if isinstance(pic, Tensor) else pic
    if isinstance(pic, Tensor) and pic.ndim == 3:
        values = values.transpose(1, 2, 0)
    if values.dtype.kind == "f" and mode != "F":
        values = (values * 255).astype(np.uint8)
    image = Image.fromarray(values[..., 0] if values.shape[2:] == (1,) else values)
    return image if mode is None else Image.frombytes(mode, image.size, image.tobytes())


def convert_image_dtype(image: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Cast and rescale: floats go up to 1, and integers to their largest value."""
    if image.dtype is dtype or (image.is_floating_point() and dtype.is_floating_point):
        return image.to(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) / torch.iinfo(image.dtype).max
    refuse("convert_image_dtype", dtype=dtype is not torch.uint8 or not image.is_floating_point())
    return (image * 255.999).to(dtype)


def normalize(
    tensor: Tensor, mean: Sequence[float], std: Sequence[float], inplace: bool = False
) -> Tensor:
    """Return `(tensor - mean) / std`, with one value for each channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        raise TypeError(f"normalize needs a float tensor, got {getattr(tensor, 'dtype', tensor)}")
    if tensor.ndim < 3:
        raise ValueError(f"normalize needs a tensor (..., C, H, W), got {tensor.shape}")
    shift, scale = (torch.as_tensor(x, dtype=tensor.dtype).view(-1, 1, 1) for x in (mean, std))
    if not scale.all():
        raise ValueError(f"std must not be zero, got {std}")
    return (tensor if inplace else tensor.clone()).sub_(shift).div_(scale)


def in_floats(img: Tensor, function: Any) -> Tensor:
    """`function` of a float batch (N, C, H, W), for a picture of any rank and dtype."""
    batch = img.reshape(-1, *get_dimensions(img))
    result = function(batch if img.is_floating_point() else batch.float())
    if not img.is_floating_point():
        limits = torch.iinfo(img.dtype)
        result = result.round().clamp(limits.min, limits.max).to(img.dtype)
    return result.reshape(*img.shape[:-2], *result.shape[-2:])


def resize(
    img: Picture,
    size: Sizes,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resize to (H, W). One number is the shorter side, with the longer at most `max_size`."""
    sides, wanted = get_dimensions(img)[1:], pair(size)
    if not isinstance(size, Sequence) or len(size) == 1:
        short, long = wanted[0], int(wanted[0] * max(sides) / min(sides))
        if max_size is not None and long > max_size:
            short, long = int(max_size * short / long), max_size
        wanted = (short, long) if sides[0] < sides[1] else (long, short)
    if list(wanted) == sides:
        return img
    if not isinstance(img, Tensor):
        return img.resize(wanted[::-1], pillow_filter(interpolation))
    mode = mode_name(interpolation)
    smooths = bool(antialias) and mode in ("bilinear", "bicubic")
    return in_floats(img, lambda x: F.interpolate(x, wanted, mode=mode, antialias=smooths))


def pad(img: Picture, padding: Sizes, fill: Any = 0, padding_mode: str = "constant") -> Picture:
    """Pad by one width, by (left and right, top and bottom), or by (left, top, right, bottom)."""
    left, top, right, bottom = (
        (list(padding) if isinstance(padding, Sequence) else [padding]) * 4
    )[:4]
    if isinstance(img, Tensor):
        refuse("pad", fill=isinstance(fill, Sequence), padding_mode=padding_mode == "symmetric")
        widths = (left, right, top, bottom)
        if padding_mode == "constant":
            return F.pad(img, widths, value=fill)
        return in_floats(img, lambda x: F.pad(x, widths, padding_mode.replace("edge", "replicate")))
    from PIL import Image, ImageOps

    if padding_mode == "constant":
        return ImageOps.expand(img, (left, top, right, bottom), pillow_colour(img, fill))
    values = np.asarray(img)
    sides = ((top, bottom), (left, right), (0, 0))[: values.ndim]
    return Image.fromarray(np.pad(values, sides, padding_mode))  # type: ignore[call-overload]


def pillow_colour(img: Picture, fill: Any) -> Any:
    bands = len(img.getbands())
    values = tuple(map(int, fill)) if isinstance(fill, Sequence) else (int(fill or 0),) * bands
    return values if bands > 1 else values[0]


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """Cut out a rectangle. What lies outside the picture is zero."""
    if not isinstance(img, Tensor):
        return img.crop((left, top, left + width, top + height))
    rows, columns = img.shape[-2:]
    if min(top, left, rows - top - height, columns - left - width) >= 0:
        return img[..., top : top + height, left : left + width]
    return F.pad(img, (-left, left + width - columns, -top, top + height - rows))


def center_crop(img: Picture, output_size: Sizes) -> Picture:
    """Cut out the middle. A smaller picture is padded with zeros."""
    size = pair(output_size)
    spare = [have - want for have, want in zip(get_dimensions(img)[1:], size, strict=True)]
    top, left = (round(n / 2) if n >= 0 else -(-n // 2) for n in spare)
    return crop(img, top, left, *size)


def resized_crop(
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Sizes,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def hflip(img: Picture) -> Picture:
    """Swap left and right."""
    return img.flip(-1) if isinstance(img, Tensor) else img.transpose(0)


def vflip(img: Picture) -> Picture:
    """Swap top and bottom."""
    return img.flip(-2) if isinstance(img, Tensor) else img.transpose(1)


def five_crop(img: Picture, size: Sizes) -> tuple[Picture, ...]:
    """Cut out the corners, row by row, and then the middle."""
    (height, width), (_, rows, columns) = pair(size), get_dimensions(img)
    if height > rows or width > columns:
        raise ValueError(f"the crop {height, width} is larger than the picture {rows, columns}")
    corners = itertools.product((0, rows - height), (0, columns - width))
    return *[crop(img, *corner, height, width) for corner in corners], center_crop(img, size)


def ten_crop(img: Picture, size: Sizes, vertical_flip: bool = False) -> tuple[Picture, ...]:
    """`five_crop` of the picture and of its mirror image."""
    return five_crop(img, size) + five_crop((vflip if vertical_flip else hflip)(img), size)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Tensor, inplace: bool = False) -> Tensor:
    """Put `v` in the rectangle of `h` rows from `i` and `w` columns from `j`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"img must be a tensor, got {type(img).__name__}")
    img = img if inplace else img.clone()
    img[..., i : i + h, j : j + w] = v
    return img
