"""Transforms of one image (C, H, W) or a batch (N, C, H, W). Random ones draw for each image."""

from lucid.transforms._color import Normalize, RandomGrayscale
from lucid.transforms._compose import Compose, ToTensor
from lucid.transforms._geometry import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)

__all__ = [
    "CenterCrop",
    "Compose",
    "Normalize",
    "RandomCrop",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
]
