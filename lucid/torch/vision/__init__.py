"""The part of torchvision that tutorials use: data sets, transforms, models and picture grids.

Pictures that are not tensors need Pillow.
"""

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders, submodule
from lucid.torch.torch_version import TorchVersion
from lucid.torch.vision import datasets, io, models, transforms, utils

__all__ = ["datasets", "io", "models", "transforms", "utils"]

__version__ = TorchVersion("0.28.0")
submodule(__name__, "ops", **placeholders("torchvision.ops", "batched_nms masks_to_boxes nms"))
__getattr__ = missing_from("torchvision")
