"""What the transforms share."""

from collections.abc import Callable
from typing import Any

from lucid._base.checks import check_number
from lucid._ops.images import random_choices
from lucid._tensor import Tensor, apply
from lucid.nn import Module
from lucid.nn.functional._image_checks import check_real

__all__ = ["ImageTransform", "SometimesTransform", "keeps_call"]


def keeps_call(transform: Callable[..., Any], base: type) -> bool:
    """Whether calling `transform` runs the code of `base`, which no subclass has replaced."""
    return isinstance(transform, base) and all(
        getattr(type(transform), name, None) is getattr(base, name, None)
        for name in ("forward", "__call__")
    )


class ImageTransform(Module):
    """A transform that is written for batches, and takes single images too."""

    @property
    def batched(self) -> bool:
        """Whether a data set may hand over whole batches. A subclass's `forward` may not be fit."""
        return keeps_call(self, ImageTransform)

    def forward(self, img: Tensor) -> Tensor:
        name = type(self).__name__
        img = check_real(name, "img", img)
        if img.ndim not in (2, 3, 4) or 0 in img.shape[-2:]:
            raise ValueError(
                f"{name}: img must have shape (H, W), (C, H, W) or (N, C, H, W) with at least one "
                f"pixel, got {img.shape}"
            )
        if img.ndim == 4:
            return self._transform(img)
        added = 4 - img.ndim
        out = self._transform(img.reshape(*(1,) * added, *img.shape))
        return out.reshape(*out.shape[added:])

    def _transform(self, images: Tensor) -> Tensor:
        raise NotImplementedError


class SometimesTransform(ImageTransform):
    """A transform that changes each image with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = check_number("p", p, 0, 1)

    def _choose(self, images: Tensor) -> Tensor:
        return apply(random_choices, images, p=self.p)

    def extra_repr(self) -> str:
        return f"p={self.p}"
