"""Transforms of pixel values."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_number
from lucid._ops import images as rules
from lucid._tensor import Tensor, apply, beside
from lucid.nn.functional._image_checks import listed
from lucid.transforms._base import ImageTransform, SometimesTransform

__all__ = ["Normalize", "RandomGrayscale"]


def _per_channel(name: str, values: float | Sequence[float]) -> Array:
    items = listed(values) or [values]
    return np.array([check_number(name, item, open_low=True, open_high=True) for item in items])


class Normalize(ImageTransform):
    """`(img - mean) / std`, with one value for each channel or for all. Integers become floats."""

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        super().__init__()
        self.mean, self.std = _per_channel("mean", mean), _per_channel("std", std)
        if not self.std.all():
            raise ValueError(f"std must not be zero, got {std!r}")
        if len({len(self.mean), len(self.std)} - {1}) > 1:
            raise ValueError(f"mean and std must be equally long, got {mean!r} and {std!r}")

    def _transform(self, images: Tensor) -> Tensor:
        channels = max(len(self.mean), len(self.std))
        if channels not in (1, images.shape[1]):
            raise ValueError(
                f"Normalize: mean and std are for {channels} channels, "
                f"got images (C, H, W) of shape {images.shape[1:]}"
            )
        return apply(rules.standardize, images, beside(self.mean, images), beside(self.std, images))

    def extra_repr(self) -> str:
        return f"mean={self.mean.tolist()}, std={self.std.tolist()}"


class RandomGrayscale(SometimesTransform):
    """With probability `p`, gives an RGB image's three channels its brightness."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _transform(self, images: Tensor) -> Tensor:
        if images.shape[1] not in (1, 3):
            raise ValueError(
                "RandomGrayscale: img must have 1 or 3 channels, "
                f"got images (C, H, W) of shape {images.shape[1:]}"
            )
        if images.shape[1] == 1:
            return images
        return apply(rules.grayscale, images, self._choose(images))
