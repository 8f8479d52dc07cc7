"""The part of torchvision that tutorials use: data sets, transforms, models and picture grids.

Pictures that are not tensors need Pillow.
"""

from lucid.torch._errors import missing_from
from lucid.torch.torch_version import TorchVersion
from lucid.torch.vision import datasets, io, models, ops, transforms, utils

__all__ = ["datasets", "io", "models", "ops", "transforms", "utils"]

__version__ = TorchVersion("0.28.0")
__getattr__ = missing_from("torchvision")
