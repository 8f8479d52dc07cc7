"""Projective maps of a picture. Points are (x, y) in pixels from the top left corner."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import lucid.torch as torch
from lucid._base.arrays import Array
from lucid.torch._errors import refuse
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.vision.transforms._basic import (
    Interpolation,
    InterpolationMode,
    Picture,
    get_image_size,
    in_floats,
    mode_name,
    pillow_colour,
    pillow_filter,
)

__all__ = ["affine", "perspective", "rotate"]

_PILLOW_AFFINE, _PILLOW_PERSPECTIVE = 0, 2


def _warped(img: Picture, sources: Array, interpolation: Interpolation, fill: Any) -> Picture:
    """`sources`, of shape (3, 3), takes each point of the result to where it is read."""
    width, height = size = get_image_size(img)
    if not isinstance(img, Tensor):
        kind = _PILLOW_PERSPECTIVE if sources[2, :2].any() else _PILLOW_AFFINE
        numbers, colour = sources.ravel()[:8].tolist(), pillow_colour(img, fill)
        return img.transform(
            img.size, kind, numbers, pillow_filter(interpolation), fillcolor=colour
        )
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    points = np.dstack([x, y, np.ones_like(x)]) @ sources.T
    grid = torch.from_numpy(points[..., :2] / points[..., 2:] / size * 2 - 1)

    def sampled(batch: Tensor) -> Tensor:
        places = grid.to(batch).expand(len(batch), -1, -1, -1)
        out = F.grid_sample(batch, places, mode_name(interpolation), align_corners=False)
        if fill is None:
            return out
        ones = torch.ones_like(batch[:, :1])
        inside = F.grid_sample(ones, places, mode_name(interpolation), align_corners=False)
        return out * inside + (1 - inside) * batch.new_tensor(fill).view(-1, 1, 1)

    return in_floats(img, sampled)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Any = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear, turn clockwise and scale about `center`, and then move. Angles are in degrees."""
    shears = np.radians((list(shear) * 2)[:2] if isinstance(shear, Sequence) else [shear, 0])
    if scale <= 0 or len(translate) != 2:
        raise ValueError(
            f"expected a positive scale and a pair to move by, got {scale}, {translate}"
        )
    cos, sin, (across, down) = (
        math.cos(math.radians(angle)),
        math.sin(math.radians(angle)),
        np.tan(shears),
    )
    undo = np.array([[1 + across * down, across], [down, 1]]) @ [[cos, sin], [-sin, cos]] / scale
    middle = np.divide(get_image_size(img), 2) if center is None else np.array(center)
    sources = np.eye(3)
    sources[:2, :2], sources[:2, 2] = undo, middle - undo @ (middle + translate)
    return _warped(img, sources, interpolation, fill)


def rotate(
    img: Picture,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = None,
) -> Picture:
    """Turn counter-clockwise by `angle` degrees."""
    if not isinstance(img, Tensor):
        resample = pillow_filter(interpolation)
        return img.rotate(angle, resample, expand, center, fillcolor=pillow_colour(img, fill))
    refuse("rotate", expand=expand)
    return affine(img, -angle, (0, 0), 1, 0, interpolation, fill, center)


def perspective(
    img: Picture,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Any = None,
) -> Picture:
    """Take four points to four others."""
    if not len(startpoints) == len(endpoints) == 4:
        raise ValueError(f"expected four points of each, got {startpoints} and {endpoints}")
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    numbers = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints).astype(float))[0]
    return _warped(img, np.append(numbers, 1).reshape(3, 3), interpolation, fill)
