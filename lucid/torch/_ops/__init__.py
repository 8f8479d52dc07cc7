"""PyTorch's functions and methods on lucid's tensors. Importing the modules fills the tables."""

from lucid.torch._ops import (
    arithmetic,
    creation,
    draws,
    indexing,
    pointwise,
    products,
    reductions,
    shapes,
)
from lucid.torch._ops.table import FUNCTIONS, METHODS

__all__ = ["FUNCTIONS", "METHODS"]
