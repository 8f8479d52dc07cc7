"""Stronger random changes: warps, tones, erasing, and policies that choose among them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid.torch as torch
from lucid._base.generator import generator
from lucid.torch._tensor import Tensor
from lucid.torch.vision.transforms import functional as F
from lucid.torch.vision.transforms._basic import Interpolation, InterpolationMode, Picture, Sizes
from lucid.torch.vision.transforms._classes import (
    _Range,
    _range_of,
    _Sometimes,
    _somewhere,
    _Transform,
)

__all__ = [
    "GaussianBlur",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomAutocontrast",
    "RandomEqualize",
    "RandomErasing",
    "RandomInvert",
    "RandomPerspective",
    "RandomPosterize",
    "RandomSolarize",
    "TrivialAugmentWide",
]


class RandomInvert(_Sometimes):
    """Makes the negative, with probability `p`."""

    _changed = staticmethod(F.invert)


class RandomAutocontrast(_Sometimes):
    """Stretches each channel from black to white, with probability `p`."""

    _changed = staticmethod(F.autocontrast)


class RandomEqualize(_Sometimes):
    """Makes each channel's histogram even, with probability `p`."""

    _changed = staticmethod(F.equalize)


class RandomPosterize(_Sometimes):
    """Keeps the highest `bits` of each byte, with probability `p`."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        self._keep(locals())

    def _changed(self, img: Picture) -> Picture:
        return F.posterize(img, self.bits)


class RandomSolarize(_Sometimes):
    """Inverts the values from `threshold` up, with probability `p`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self._keep(locals())

    def _changed(self, img: Picture) -> Picture:
        return F.solarize(img, self.threshold)


class RandomAdjustSharpness(_Sometimes):
    """Sharpens, or below a factor of 1 smooths, with probability `p`."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        self._keep(locals())

    def _changed(self, img: Picture) -> Picture:
        return F.adjust_sharpness(img, self.sharpness_factor)


class GaussianBlur(_Transform):
    """Blurs with one `sigma`, or one drawn from a range."""

    def __init__(self, kernel_size: Sizes, sigma: _Range = (0.1, 2.0)) -> None:
        limits = sigma if isinstance(sigma, Sequence) else (sigma, sigma)
        self._keep({"kernel_size": F.pair(kernel_size), "sigma": limits})

    def _transform(self, img: Picture) -> Picture:
        return F.gaussian_blur(img, self.kernel_size, generator().uniform(*self.sigma))


class RandomAffine(_Transform):
    """Turns, moves by up to a share `translate` of each side, scales and shears."""

    def __init__(
        self,
        degrees: _Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: _Range | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        degrees = _range_of("degrees", degrees, 0, -math.inf)
        shear = None if shear is None else _range_of("shear", shear, 0, -math.inf)
        self._keep(locals())

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Sequence[float] | None,
        scale_ranges: Sequence[float] | None,
        shears: Sequence[float] | None,
        img_size: Sequence[int],
    ) -> tuple[Any, Any, Any, Any]:
        """Draw the angle, the move, the scale and the shear of `affine`."""
        draw: Callable[..., Any] = generator().uniform
        reach = np.multiply(translate or (0, 0), img_size)
        limits = [*(shears or ()), 0, 0, 0, 0]
        move, shear = (
            tuple(map(round, draw(-reach, reach))),
            (draw(*limits[:2]), draw(*limits[2:4])),
        )
        return draw(*degrees), move, draw(*(scale_ranges or (1, 1))), shear

    def _transform(self, img: Picture) -> Picture:
        ranges = self.degrees, self.translate, self.scale, self.shear
        drawn = self.get_params(*ranges, F.get_image_size(img))
        return F.affine(img, *drawn, self.interpolation, self.fill, self.center)


class RandomPerspective(_Sometimes):
    """Moves the corners in by up to `distortion_scale` of half a side, with probability `p`."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Any = 0,
    ) -> None:
        self._keep(locals())

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[Any, Any]:
        """Draw the corners before and after, clockwise from the top left."""
        sides = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        reach = [int(distortion_scale * (size // 2)) for size in (width, height)]
        corners = sides * (width - 1, height - 1)
        moves = generator().integers(0, reach, (4, 2), endpoint=True)
        return corners.tolist(), (corners + (1 - 2 * sides) * moves).tolist()

    def _changed(self, img: Picture) -> Picture:
        width, height = F.get_image_size(img)
        corners = self.get_params(width, height, self.distortion_scale)
        return F.perspective(img, *corners, self.interpolation, self.fill)


class RandomErasing(_Sometimes):
    """Covers a share `scale` of a tensor with `value`, or "random" noise, with probability `p`."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
    ) -> None:
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value must be 'random' or numbers, got {value!r}")
        self._keep(locals())

    def _changed(self, img: Tensor) -> Tensor:
        channels, rows, columns = F.get_dimensions(img)
        for _ in range(10):
            area = rows * columns * generator().uniform(*self.scale)
            aspect = math.exp(generator().uniform(*np.log(self.ratio)))
            size = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if size[0] < rows and size[1] < columns:
                if self.value == "random":
                    cover = torch.randn(channels, *size)
                else:
                    cover = torch.tensor(self.value).view(-1, 1, 1)
                top, left, *_ = _somewhere((rows, columns), size)
                return F.erase(img, top, left, *size, cover, self.inplace)
        return img


class _Policy(_Transform):
    """The fourteen changes of Cubuk and others, at a `strength` from 0 to 1."""

    def _limits(self, img: Picture) -> tuple[float, ...]:
        """The most shear, moves along x and y, degrees, change of a factor and lost bits."""
        raise NotImplementedError

    def _changed(self, img: Picture, strength: float) -> Picture:
        *limits, lost_bits = self._limits(img)
        sign, look = generator().choice((-1, 1)), (self.interpolation, self.fill)
        shear, across, down, angle, change = (float(sign * strength * most) for most in limits)
        lean = math.degrees(math.atan(shear))
        changes: list[Callable[[], Picture]] = [
            lambda: img,
            lambda: F.affine(img, 0, (0, 0), 1, (lean, 0), *look, (0, 0)),
            lambda: F.affine(img, 0, (0, 0), 1, (0, lean), *look, (0, 0)),
            lambda: F.affine(img, 0, (int(across), 0), 1, 0, *look),
            lambda: F.affine(img, 0, (0, int(down)), 1, 0, *look),
            lambda: F.rotate(img, angle, self.interpolation, fill=self.fill),
            lambda: F.adjust_brightness(img, 1 + change),
            lambda: F.adjust_saturation(img, 1 + change),
            lambda: F.adjust_contrast(img, 1 + change),
            lambda: F.adjust_sharpness(img, 1 + change),
            lambda: F.posterize(img, 8 - round(strength * lost_bits)),
            lambda: F.solarize(img, 255 * (1 - strength)),
            lambda: F.autocontrast(img),
            lambda: F.equalize(img),
        ]
        return changes[generator().integers(len(changes))]()


class RandAugment(_Policy):
    """Makes `num_ops` random changes of one `magnitude`, to bytes."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        self._keep(locals())

    def _limits(self, img: Picture) -> tuple[float, ...]:
        return 0.3, *[150 / 331 * side for side in F.get_image_size(img)], 30, 0.9, 4

    def _transform(self, img: Picture) -> Picture:
        for _ in range(self.num_ops):
            img = self._changed(img, self.magnitude / (self.num_magnitude_bins - 1))
        return img


class TrivialAugmentWide(_Policy):
    """Makes one random change of a random magnitude, to bytes."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        self._keep(locals())

    def _limits(self, img: Picture) -> tuple[float, ...]:
        return 0.99, 32, 32, 135, 0.99, 6

    def _transform(self, img: Picture) -> Picture:
        bins = self.num_magnitude_bins
        return self._changed(img, int(generator().integers(bins)) / (bins - 1))
