"""PyTorch's `torch.nn.functional`. The files here are written with lucid's tensors."""

from lucid.torch import overrides as _overrides
from lucid.torch._errors import missing_from as _missing_from
from lucid.torch._tensor import Tensor as Tensor
from lucid.torch.nn import _reduction as _Reduction
from lucid.torch.nn.functional._activation import *
from lucid.torch.nn.functional._attention import *
from lucid.torch.nn.functional._attention import (
    _canonical_mask,
    _in_projection_packed,
    _none_or_dtype,
)
from lucid.torch.nn.functional._dropout import *
from lucid.torch.nn.functional._images import *
from lucid.torch.nn.functional._linear import *
from lucid.torch.nn.functional._losses import *
from lucid.torch.nn.functional._margins import *
from lucid.torch.nn.functional._normalization import *
from lucid.torch.nn.functional._pooling import *

__all__ = [name for name in dir() if name[0].islower()]
# Packages that copied one of PyTorch's functions read these here.
globals().update({name: getattr(_overrides, name) for name in _overrides.__all__})
__getattr__ = _missing_from("torch.nn.functional")
