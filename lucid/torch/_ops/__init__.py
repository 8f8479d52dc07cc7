"""PyTorch's functions and methods on lucid's tensors. Importing the modules fills the tables."""

from lucid.torch._ops import (
    arithmetic,
    bits,
    creation,
    draws,
    factors,
    indexing,
    matrices,
    norms,
    pointwise,
    products,
    reductions,
    shapes,
    sorting,
    spectra,
)
from lucid.torch._ops.table import FUNCTIONS, METHODS

__all__ = ["FUNCTIONS", "METHODS"]
