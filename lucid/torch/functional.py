"""The module that PyTorch defines some functions in. Programs reach `F` through it too."""

from lucid.torch._errors import missing_from
from lucid.torch._namespace import NAMES
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F

_FUNCTIONS = """
    atleast_1d atleast_2d atleast_3d block_diag broadcast_shapes broadcast_tensors cartesian_prod
    cdist einsum istft meshgrid norm split stft tensordot unique unique_consecutive unravel_index
"""

__all__ = ["F", "Tensor"]
__all__ += _FUNCTIONS.split()

globals().update({name: NAMES[name] for name in _FUNCTIONS.split()})

__getattr__ = missing_from("torch.functional")
