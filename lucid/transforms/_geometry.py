"""Transforms that move pixels."""

from collections.abc import Sequence

from lucid._base.checks import check_choice, check_int, check_number
from lucid._base.fitting import check_fill
from lucid._ops import images as rules
from lucid._tensor import Tensor, apply
from lucid.nn import functional as F
from lucid.nn.functional._borders import PADDING_MODES
from lucid.nn.functional._image_checks import Sizes, ints_per_axis, listed, per_axis
from lucid.nn.functional._resampling import SAMPLING_MODES, check_resizing_mode
from lucid.transforms._base import ImageTransform, SometimesTransform

__all__ = [
    "CenterCrop",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
]


def _flipped(images: Tensor, rows: Tensor | None, cols: Tensor | None) -> Tensor:
    return apply(rules.crop, images, None, None, rows, cols, size=None, fill=0)


class Resize(ImageTransform):
    """Resizes to `size`, which is (H, W) or the side of a square, as `F.interpolate` does."""

    def __init__(self, size: Sizes, mode: str = "bilinear", antialias: bool = False) -> None:
        super().__init__()
        self.size = ints_per_axis("size", size, 2, 1)
        check_resizing_mode(mode, antialias)
        self.mode, self.antialias = mode, antialias

    def _transform(self, images: Tensor) -> Tensor:
        return F.interpolate(images, self.size, self.mode, antialias=self.antialias)

    def extra_repr(self) -> str:
        return f"{self.size}, mode={self.mode!r}, antialias={self.antialias}"


class CenterCrop(ImageTransform):
    """Cuts out the middle, of `size` (H, W) or a square. A smaller image is padded with zeros."""

    def __init__(self, size: Sizes) -> None:
        super().__init__()
        self.size = ints_per_axis("size", size, 2, 1)

    def _transform(self, images: Tensor) -> Tensor:
        return apply(rules.crop, images, None, None, None, None, size=self.size, fill=0)

    def extra_repr(self) -> str:
        return str(self.size)


class RandomCrop(ImageTransform):
    """Pads each image, then cuts out `size`, (H, W) or a square, at a random place.

    `padding` is one width, (left and right, top and bottom), or (left, top, right, bottom).
    `padding_mode` is "constant", with the value `fill`, or "reflect", "replicate" or "circular".
    """

    def __init__(
        self, size: Sizes, padding: Sizes = 0, fill: float = 0, padding_mode: str = "constant"
    ) -> None:
        super().__init__()
        self.size = ints_per_axis("size", size, 2, 1)
        widths = listed(padding) or [padding or 0]
        if len(widths) not in (1, 2, 4):
            raise ValueError(f"padding must be 1, 2 or 4 integers, got {padding!r}")
        self.padding = tuple(check_int("padding", width, 0) for width in (widths * 4)[:4])
        self.fill = check_number("fill", fill)
        self.padding_mode = check_choice("padding_mode", padding_mode, PADDING_MODES)

    def _transform(self, images: Tensor) -> Tensor:
        left, top, right, bottom = self.padding
        spare_rows = top + images.shape[2] + bottom - self.size[0]
        spare_cols = left + images.shape[3] + right - self.size[1]
        if min(spare_rows, spare_cols) < 0:
            raise ValueError(
                f"RandomCrop: size {self.size} is larger than images (C, H, W) of shape "
                f"{images.shape[1:]} with padding {self.padding}"
            )
        fill = check_fill("fill", self.fill, images.data.dtype)
        if self.padding_mode != "constant":
            images = F.pad(images, (left, right, top, bottom), self.padding_mode)
            left = top = right = bottom = 0
        height, width = self.size
        tops = apply(rules.random_offsets, images, axis=2, size=height, before=top, after=bottom)
        lefts = apply(rules.random_offsets, images, axis=3, size=width, before=left, after=right)
        return apply(rules.crop, images, tops, lefts, None, None, size=self.size, fill=fill)

    def extra_repr(self) -> str:
        return f"{self.size}, padding={self.padding}"


class RandomHorizontalFlip(SometimesTransform):
    """Swaps left and right, with probability `p`."""

    def _transform(self, images: Tensor) -> Tensor:
        return _flipped(images, None, self._choose(images))


class RandomVerticalFlip(SometimesTransform):
    """Swaps top and bottom, with probability `p`."""

    def _transform(self, images: Tensor) -> Tensor:
        return _flipped(images, self._choose(images), None)


class RandomRotation(ImageTransform):
    """Turns by an angle from ±`degrees`, or from a range (low, high), as `F.rotate` does."""

    def __init__(self, degrees: float | Sequence[float], mode: str = "nearest") -> None:
        super().__init__()
        low, high = (
            check_number("degrees", bound, open_low=True, open_high=True)
            for bound in per_axis("degrees", degrees, 2)
        )
        self.degrees = (low if listed(degrees) else -low, high)
        if self.degrees[0] > high:
            raise ValueError(f"degrees must be at least 0, or a rising range, got {degrees!r}")
        self.mode = check_choice("mode", mode, SAMPLING_MODES)

    def _transform(self, images: Tensor) -> Tensor:
        low, high = self.degrees
        angles = apply(rules.random_angles, images, low=low, high=high)
        return F.rotate(images, angles, mode=self.mode)

    def extra_repr(self) -> str:
        return f"degrees={self.degrees}, mode={self.mode!r}"
