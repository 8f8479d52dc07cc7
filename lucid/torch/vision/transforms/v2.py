"""torchvision's newer names, for one picture at a time."""

import lucid.torch as torch
from lucid.torch._errors import missing_from, refuse
from lucid.torch._namespaces import submodule
from lucid.torch._tensor import Tensor
from lucid.torch.vision.transforms import _augmentation, _classes
from lucid.torch.vision.transforms import functional as F
from lucid.torch.vision.transforms._augmentation import *  # noqa: F403
from lucid.torch.vision.transforms._classes import *  # noqa: F403
from lucid.torch.vision.transforms.functional import InterpolationMode

__all__ = ["InterpolationMode", "ToDtype", "ToImage"]
__all__ += _augmentation.__all__ + _classes.__all__


class ToImage(_classes._Transform):
    """Makes a tensor (C, H, W) with the values of a picture or an array."""

    def _transform(self, img: F.Picture) -> Tensor:
        return img if isinstance(img, Tensor) else F.pil_to_tensor(img)


class ToDtype(_classes._Transform):
    """Casts, and with `scale` also rescales."""

    def __init__(self, dtype: torch.dtype, scale: bool = False) -> None:
        refuse("ToDtype", dtype=isinstance(dtype, dict))
        self._keep(locals())

    def _transform(self, img: F.Picture) -> F.Picture:
        if not isinstance(img, Tensor):
            return img
        return F.convert_image_dtype(img, self.dtype) if self.scale else img.to(self.dtype)


submodule(__name__, "functional", **{name: getattr(F, name) for name in F.__all__})
__getattr__ = missing_from("torchvision.transforms.v2")
