"""Transforms of pictures, be they Pillow's or tensors."""

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import submodule
from lucid.torch.vision.transforms import _augmentation, _classes, functional, v2
from lucid.torch.vision.transforms._augmentation import *  # noqa: F403
from lucid.torch.vision.transforms._classes import *  # noqa: F403
from lucid.torch.vision.transforms.functional import InterpolationMode

__all__ = ["InterpolationMode", "functional", "v2"]
__all__ += _augmentation.__all__ + _classes.__all__

submodule(__name__, "transforms", *[globals()[name] for name in __all__ if name[0].isupper()])
__getattr__ = missing_from("torchvision.transforms")
