"""Checks of what the generators are given."""

from collections.abc import Sequence

import numpy as np

from lucid._tensor import Tensor, as_tensor, beside, check_tensor
from lucid.nn.functional._indices import as_indices

__all__ = ["check_images", "check_levels", "check_shape", "per_sample"]


def check_images(model: str, name: str, images: Tensor, channels: int) -> Tensor:
    """Return `images`, if they are floats of shape (N, channels, H, W)."""
    images = check_tensor(name, images)
    if images.ndim != 4 or images.shape[1] != channels or 0 in images.shape[2:]:
        raise ValueError(
            f"{model}: {name} must have shape (N, {channels}, H, W), got {images.shape}"
        )
    if images.data.dtype.kind != "f":
        raise TypeError(f"{model}: {name} must hold floats, got {images.data.dtype}")
    return images


def check_shape(
    model: str, name: str, value: Tensor | Sequence[float], shape: tuple[int, ...]
) -> Tensor:
    """Return `value`, if it has this shape. Broadcasting would hide the mistake."""
    value = as_tensor(name, value)
    if value.shape != shape:
        raise ValueError(f"{model}: {name} must have shape {shape}, got {value.shape}")
    return value


def check_levels(model: str, name: str, levels: Tensor, samples: int, count: int) -> Tensor:
    """Return a noise level for each sample as integers, if they are from 0 to `count - 1`."""
    levels = check_shape(model, name, levels, (samples,))
    values = as_indices(name, np.asarray(levels.data))
    if (unknown := (values < 0) | (values >= count)).any():
        raise IndexError(f"{model}: {name} must be from 0 to {count - 1}, got {values[unknown][0]}")
    return levels.astype(values.dtype)


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Values (N,) with the axes, dtype and device to scale each sample of `like`."""
    return beside(values.reshape(-1, *[1] * (like.ndim - 1)).astype(like.data.dtype), like)
