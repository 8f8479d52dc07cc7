"""The classes of COCO, and the input of the detectors that were trained on it."""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lucid._tensor import Tensor, wrap
from lucid.nn import functional as F
from lucid.weights._preprocessing import (
    _channels_first,
    _in_unit_range,
    _is_list_of_pictures,
    _pixels_of,
)

__all__ = ["WholePicture", "coco_classes"]


@functools.cache
def coco_classes() -> tuple[str, ...]:
    text = resources.files("lucid.weights").joinpath("coco_classes.txt").read_text("utf-8")
    return tuple(line for line in text.splitlines() if not line.startswith("#"))


class WholePicture(NamedTuple):
    """Resizes with antialiasing and standardizes the channels, but crops nothing.

    The shorter side becomes `short_side`, unless the longer would then exceed `long_side`.
    """

    short_side: int
    long_side: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def __call__(self, image: ArrayLike) -> Tensor:
        """Return float32 (3, H, W) for a picture, or (N, 3, H, W) for a batch of one shape."""
        if _is_list_of_pictures(image):
            assert isinstance(image, list | tuple)
            pictures = [self(each).data for each in image]
            if len(shapes := {each.shape for each in pictures}) > 1:
                raise ValueError(
                    f"image must list pictures that resize to one shape, got {sorted(shapes)}; "
                    "pass them one by one"
                )
            return wrap(np.stack(pictures))
        pixels = _pixels_of(image)
        batch = _in_unit_range(_channels_first(pixels))
        size = batch.shape[2:]
        scale = min(self.short_side / min(size), self.long_side / max(size))
        sides = [max(1, int(side * scale + 1e-6)) for side in size]
        resized = F.interpolate(wrap(batch), sides, "bilinear", antialias=True).data
        mean, std = np.array([self.mean, self.std], np.float32)[:, :, None, None]
        standard = (resized - mean) / std
        return wrap(standard if pixels.ndim == 4 else standard[0])
