"""Transforms as objects. A random one draws once for all that a call is given."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

import lucid
import lucid.torch as torch
from lucid import transforms as plain
from lucid._base.generator import generator
from lucid.torch._errors import unsupported
from lucid.torch.nn import Module
from lucid.torch.vision.transforms import functional as F
from lucid.torch.vision.transforms._basic import (
    Interpolation,
    InterpolationMode,
    Picture,
    Sizes,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "FiveCrop",
    "Grayscale",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomOrder",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
    "ToPILImage",
    "ToTensor",
]

_Transforms = Sequence[Callable[[Any], Any]]
_Range = float | Sequence[float]
_BatchStep = Callable[[lucid.Tensor], lucid.Tensor]


class _Transform(Module):
    def _keep(self, arguments: dict[str, Any]) -> None:
        """The constructor, given the `locals()` of a subclass's. They become attributes."""
        super().__init__()
        self._names = [name for name in arguments if name != "self"]
        for name in self._names:
            setattr(self, name, arguments[name])

    def __init__(self) -> None:
        self._keep({})

    def forward(self, img: Picture, *others: object) -> Picture:
        """Return the transformed picture."""
        if others or isinstance(img, tuple | list | dict):
            unsupported(f"{type(self).__name__} of several inputs")
        return self._transform(img)

    def _transform(self, img: Picture) -> Picture:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._names)


class _Calling(_Transform):
    """Calls a function with the picture and its own arguments, which have the same order."""

    _function: ClassVar[Callable[..., Picture]]

    def _transform(self, img: Picture) -> Picture:
        return type(self)._function(img, *[getattr(self, name) for name in self._names])


class Compose:
    """Several transforms, one after another."""

    def __init__(self, transforms: _Transforms) -> None:
        self.transforms = transforms

    def __call__(self, img: Any, *others: object) -> Any:
        if others:
            unsupported("Compose of several inputs")
        for transform in self.transforms:
            img = transform(img)
        return img

    def __repr__(self) -> str:
        return "\n".join(["Compose(", *(f"    {each}" for each in self.transforms), ")"])


class Lambda(_Transform):
    """Any function."""

    lambd: Callable[[Any], Any]

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        self._keep(locals())

    def forward(self, img: Any) -> Any:  # type: ignore[override]
        """Return what the function returns."""
        return self.lambd(img)


class ToTensor(_Calling):
    """Makes a tensor (C, H, W) of a picture or an array (H, W, C), with bytes scaled to 0 to 1."""

    _function = F.to_tensor


class PILToTensor(_Calling):
    """Makes a tensor (C, H, W) with a picture's values."""

    _function = F.pil_to_tensor


class ToPILImage(_Calling):
    """Makes one of Pillow's pictures."""

    _function = F.to_pil_image

    def __init__(self, mode: str | None = None) -> None:
        self._keep(locals())


class ConvertImageDtype(_Calling):
    """Casts and rescales."""

    _function = F.convert_image_dtype

    def __init__(self, dtype: torch.dtype) -> None:
        self._keep(locals())


class Normalize(_Calling):
    """`(img - mean) / std`, with one value for each channel."""

    _function = F.normalize

    def __init__(self, mean: _Range, std: _Range, inplace: bool = False) -> None:
        self._keep(locals())


class Resize(_Calling):
    """Resizes to (H, W), or gives the shorter side that one size."""

    _function = F.resize

    def __init__(
        self,
        size: Sizes,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        self._keep(locals())


class CenterCrop(_Calling):
    """Cuts out the middle."""

    _function = F.center_crop

    def __init__(self, size: Sizes) -> None:
        self._keep({"size": F.pair(size)})


class FiveCrop(_Calling):
    """Cuts out the corners and the middle."""

    _function = F.five_crop

    def __init__(self, size: Sizes) -> None:
        self._keep({"size": F.pair(size)})


class TenCrop(_Calling):
    """Cuts out the corners and the middle, also of the mirror image."""

    _function = F.ten_crop

    def __init__(self, size: Sizes, vertical_flip: bool = False) -> None:
        self._keep(locals() | {"size": F.pair(size)})


class Pad(_Calling):
    """Adds a border."""

    _function = F.pad

    def __init__(self, padding: Sizes, fill: Any = 0, padding_mode: str = "constant") -> None:
        self._keep(locals())


class Grayscale(_Calling):
    """Keeps the brightness only."""

    _function = F.rgb_to_grayscale

    def __init__(self, num_output_channels: int = 1) -> None:
        self._keep(locals())


class _Sometimes(_Transform):
    def __init__(self, p: float = 0.5) -> None:
        self._keep(locals())

    def _changed(self, img: Picture) -> Picture:
        raise NotImplementedError

    def _transform(self, img: Picture) -> Picture:
        return self._changed(img) if generator().random() < self.p else img


class RandomHorizontalFlip(_Sometimes):
    """Swaps left and right, with probability `p`."""

    _changed = staticmethod(F.hflip)


class RandomVerticalFlip(_Sometimes):
    """Swaps top and bottom, with probability `p`."""

    _changed = staticmethod(F.vflip)


class RandomGrayscale(_Sometimes):
    """Takes the colour away, with probability `p`."""

    def __init__(self, p: float = 0.1) -> None:
        self._keep(locals())

    def _changed(self, img: Picture) -> Picture:
        return F.rgb_to_grayscale(img, F.get_dimensions(img)[0])


class RandomApply(_Sometimes):
    """Applies all of `transforms`, with probability `p`."""

    def __init__(self, transforms: _Transforms, p: float = 0.5) -> None:
        self._keep(locals())

    def _changed(self, img: Picture) -> Picture:
        return Compose(self.transforms)(img)


class RandomChoice(_Transform):
    """Applies one of `transforms`, chosen with the weights `p`."""

    def __init__(self, transforms: _Transforms, p: Sequence[float] | None = None) -> None:
        self._keep(locals())

    def _transform(self, img: Picture) -> Picture:
        chances = None if self.p is None else np.divide(self.p, sum(self.p))
        return self.transforms[generator().choice(len(self.transforms), p=chances)](img)


class RandomOrder(_Transform):
    """Applies all of `transforms`, in a random order."""

    def __init__(self, transforms: _Transforms) -> None:
        self._keep(locals())

    def _transform(self, img: Picture) -> Picture:
        order = generator().permutation(len(self.transforms))
        return Compose([self.transforms[place] for place in order])(img)


def _somewhere(sides: Sequence[int], size: Sequence[int]) -> tuple[int, ...]:
    """(top, left, height, width) of a rectangle at a random place."""
    corner = [generator().integers(have - want + 1) for have, want in zip(sides, size, strict=True)]
    return *map(int, corner), *size


class RandomCrop(_Transform):
    """Pads, and then cuts out `size` at a random place."""

    def __init__(
        self,
        size: Sizes,
        padding: Sizes | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        self._keep(locals() | {"size": F.pair(size)})

    @staticmethod
    def get_params(img: Picture, output_size: Sequence[int]) -> tuple[int, ...]:
        """Draw (top, left, height, width)."""
        sides = F.get_dimensions(img)[1:]
        if sides[0] < output_size[0] or sides[1] < output_size[1]:
            raise ValueError(f"the crop {tuple(output_size)} is larger than the picture {sides}")
        return _somewhere(sides, output_size)

    def _transform(self, img: Picture) -> Picture:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            lacking = np.subtract(self.size, F.get_dimensions(img)[1:]).clip(0)
            img = F.pad(img, lacking.tolist()[::-1], self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(_Transform):
    """Cuts out a share `scale` of the area with an aspect `ratio`, and resizes that to `size`."""

    def __init__(
        self,
        size: Sizes,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self._keep(locals() | {"size": F.pair(size)})

    @staticmethod
    def get_params(img: Picture, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, ...]:
        """Draw (top, left, height, width). If ten draws do not fit, it is the middle."""
        _, rows, columns = F.get_dimensions(img)
        for _ in range(10):
            area = rows * columns * generator().uniform(scale[0], scale[1])
            aspect = math.exp(generator().uniform(*np.log(ratio)))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= rows and 0 < width <= columns:
                return _somewhere((rows, columns), (height, width))
        height = min(rows, round(columns / min(ratio)))
        width = min(columns, round(rows * max(ratio)))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _transform(self, img: Picture) -> Picture:
        part = F.crop(img, *self.get_params(img, self.scale, self.ratio))
        return F.resize(part, self.size, self.interpolation, antialias=self.antialias)


def _range_of(name: str, spread: _Range, middle: float, least: float) -> Sequence[float]:
    if isinstance(spread, Sequence):
        return spread
    if spread < 0:
        raise ValueError(f"{name} must not be negative, got {spread}")
    return max(middle - spread, least), middle + spread


class RandomRotation(_Transform):
    """Turns by an angle from ±`degrees`, or from a range."""

    def __init__(
        self,
        degrees: _Range,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
    ) -> None:
        self._keep(locals() | {"degrees": _range_of("degrees", degrees, 0, -math.inf)})

    def _transform(self, img: Picture) -> Picture:
        angle = generator().uniform(*self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class ColorJitter(_Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order."""

    def __init__(
        self, brightness: _Range = 0, contrast: _Range = 0, saturation: _Range = 0, hue: _Range = 0
    ) -> None:
        given = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
        ranges = {name: _range_of(name, x, 1, 0) if x else None for name, x in given.items()}
        self._keep(ranges | {"hue": _range_of("hue", hue, 0, -0.5) if hue else None})

    def _transform(self, img: Picture) -> Picture:
        for name in generator().permutation(self._names):
            if limits := getattr(self, name):
                img = getattr(F, f"adjust_{name}")(img, generator().uniform(*limits))
        return img


def _on_batch(transform: Any) -> _BatchStep | None:
    kind = type(transform)
    if kind is RandomHorizontalFlip:
        return plain.RandomHorizontalFlip(transform.p)
    if kind is RandomCrop and not transform.pad_if_needed and transform.fill == 0:
        mode = {"constant": "constant", "reflect": "reflect"}.get(transform.padding_mode)
        return plain.RandomCrop(transform.size, transform.padding or 0, 0, mode) if mode else None
    if kind is Normalize:
        return plain.Normalize(np.ravel(transform.mean).tolist(), np.ravel(transform.std).tolist())
    return None


def batch_steps(transform: Any) -> list[_BatchStep] | None:
    """lucid's transforms that do the same to a batch of floats as this does to each picture.

    That holds for `ToTensor`, with crops and flips around it and `Normalize` after it.
    """
    parts = list(transform.transforms) if type(transform) is Compose else [transform]
    kinds = list(map(type, parts))
    if kinds.count(ToTensor) != 1 or Normalize in kinds[: kinds.index(ToTensor)]:
        return None
    steps = [_on_batch(part) for part in parts if type(part) is not ToTensor]
    return None if None in steps else steps  # type: ignore[return-value]
