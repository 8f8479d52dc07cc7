"""PyTorch's `torch.nn`: modules with its names and state keys, over lucid's functions."""

from lucid.torch._errors import missing_from
from lucid.torch.nn import (
    attention,
    common_types,
    functional,
    grad,
    init,
    modules,
    parallel,
    parameter,
    utils,
)
from lucid.torch.nn.modules import *
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.parallel import DataParallel
from lucid.torch.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__all__ = [
    "Buffer",
    "DataParallel",
    "Module",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "attention",
    "common_types",
    "functional",
    "grad",
    "init",
    "modules",
    "parallel",
    "parameter",
    "utils",
]
__all__ += modules.__all__
__getattr__ = missing_from("torch.nn")
