"""Sparse tensors in coordinate form: enough for sparse gradients and for graph networks."""

from lucid.torch._errors import missing_from
from lucid.torch._namespace import NAMES

__all__ = ["FloatTensor", "mm", "sum"]

mm, sum = NAMES["mm"], NAMES["sum"]
FloatTensor = NAMES["sparse_coo_tensor"]

__getattr__ = missing_from("torch.sparse")
