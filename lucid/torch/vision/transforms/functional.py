"""Functions of one picture: a tensor (..., C, H, W), or Pillow's, which Pillow then works on."""

from lucid.torch._errors import missing_from as _missing_from
from lucid.torch.vision.transforms import _basic, _tones, _warps
from lucid.torch.vision.transforms._basic import *  # noqa: F403
from lucid.torch.vision.transforms._basic import Interpolation, Picture, Sizes, pair  # noqa: F401
from lucid.torch.vision.transforms._tones import *  # noqa: F403
from lucid.torch.vision.transforms._warps import *  # noqa: F403

__all__ = [*_basic.__all__, *_tones.__all__, *_warps.__all__]
__getattr__ = _missing_from("torchvision.transforms.functional")
