"""Showing a batch of pictures as one."""

import math
from typing import Any

import lucid.torch as torch
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch.vision.transforms.functional import to_pil_image

__all__ = ["make_grid", "save_image"]


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


@torch.no_grad()
def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lay pictures out in rows of `nrow`, as one (C, H, W). Grey ones get three channels.

    With `normalize`, `value_range`, or else the range of the values, is stretched to 0 to 1.
    """
    images = torch.stack(tensor) if isinstance(tensor, list) else tensor
    images = images[(None,) * (4 - images.ndim)]
    images = images.expand(-1, 3, -1, -1) if images.shape[1] == 1 else images
    if normalize:
        parts = images.split(1 if scale_each else len(images))
        images = torch.cat([_stretched(part, value_range) for part in parts])
    count, channels, height, width = images.shape
    if count == 1:
        return images[0].contiguous()
    columns, down, across = min(nrow, count), height + padding, width + padding
    shape = (channels, math.ceil(count / columns) * down + padding, columns * across + padding)
    grid = images.new_full(shape, pad_value)
    for number, image in enumerate(images):
        top, left = number // columns * down + padding, number % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return grid


def save_image(
    tensor: Tensor | list[Tensor], fp: Any, format: str | None = None, **kwargs: Any
) -> None:
    """Write `make_grid(tensor, **kwargs)` to a picture file. Values go from 0 to 1."""
    pixels = (make_grid(tensor, **kwargs).detach() * 255 + 0.5).clamp(0, 255).byte()
    to_pil_image(pixels).save(fp, format=format)


__getattr__ = missing_from("torchvision.utils")
