"""From a picture to a classifier's input."""

import os
from typing import Any, NamedTuple

import numpy as np

from lucid._base.arrays import Array
from lucid._tensor import Tensor, as_tensor, wrap
from lucid.nn import functional as F

__all__ = ["Preprocessing"]

# Grey, RGB and RGBA.
_CHANNELS = (1, 3, 4)


def _is_pillow(image: Any) -> bool:
    return hasattr(image, "convert")


def _is_list_of_pictures(value: Any) -> bool:
    return (
        isinstance(value, list | tuple)
        and len(value) > 0
        and all(_is_pillow(item) or getattr(item, "ndim", 0) in (2, 3) for item in value)
    )


def _pixels_of(image: Any) -> Array:
    if isinstance(image, str | os.PathLike):
        raise TypeError(f"image must be a picture, got the path {image!r}; open it with Pillow")
    if not _is_pillow(image):
        return as_tensor("image", image).data
    # Converting would clip grey of more than 8 bits, while other modes may hold palette indices.
    if image.mode.startswith("I;16"):
        return np.asarray(image, np.float32) / 65535
    return np.asarray(image if image.mode in ("I", "F") else image.convert("RGB"))


def _channels_first(pixels: Array) -> Array:
    """One picture or a batch as (N, 1 or 3, H, W), without the alpha channel."""
    if pixels.ndim in (2, 3, 4):
        batch = pixels[None, :, :, None] if pixels.ndim == 2 else pixels
        batch = batch[None] if batch.ndim == 3 else batch
        if batch.shape[3] in _CHANNELS:
            batch = batch.transpose(0, 3, 1, 2)
        if batch.shape[1] in _CHANNELS and 0 not in batch.shape[2:]:
            return batch[:, :3]
    raise ValueError(
        "image must have shape (H, W), ([N,] H, W, C) or ([N,] C, H, W), with 1, 3 or 4 channels "
        f"and at least one pixel, got {pixels.shape}"
    )


def _in_unit_range(pixels: Array) -> Array:
    if pixels.dtype.kind not in "iuf":
        raise TypeError(f"image must hold integers or floats, got {pixels.dtype}")
    white = 1 if pixels.dtype.kind == "f" else 255
    if pixels.size and not 0 <= pixels.min() <= pixels.max() <= white:
        raise ValueError(
            "image must hold integers from 0 to 255 or floats from 0 to 1, "
            f"got {pixels.dtype} from {pixels.min()} to {pixels.max()}"
        )
    return pixels.astype(np.float32) / white


class Preprocessing(NamedTuple):
    """Resizes with antialiasing, crops the middle `size` × `size` and standardizes the channels.

    The shorter side becomes `short_side`. If that is None, both sides become `size`.
    """

    size: int
    short_side: int | None
    mode: str
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def __call__(self, image: Any) -> Tensor:
        """Return float32 (3, size, size) for a picture, or (N, 3, size, size) for a batch.

        A picture is a Pillow image, or an array or tensor that is grey, RGB or RGBA with the
        channels last or first. Integers run from 0 to 255 and floats from 0 to 1. A batch is an
        array or tensor of pictures, or a list of pictures of any sizes.
        """
        if _is_list_of_pictures(image):
            return wrap(np.stack([self(each).data for each in image]))
        pixels = _pixels_of(image)
        batch = _in_unit_range(_channels_first(pixels))
        sides = [self.size, self.size]
        if self.short_side is not None:
            sides = [side * self.short_side // min(batch.shape[2:]) for side in batch.shape[2:]]
        resized = F.interpolate(wrap(batch), sides, self.mode, antialias=True).data
        top, left = (round((side - self.size) / 2) for side in sides)
        middle = resized[:, :, top : top + self.size, left : left + self.size].clip(0, 1)
        mean, std = np.array([self.mean, self.std], np.float32)[:, :, None, None]
        standard = (middle - mean) / std
        return wrap(standard if pixels.ndim == 4 else standard[0])
