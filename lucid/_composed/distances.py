"""Distances between all pairs of two sets of points."""

from lucid._composed.table import composition
from lucid._ops import distances as ops
from lucid._tensor import Tensor
from lucid.linalg import norm


@composition(ops.cdist)
def _cdist(a: Tensor, b: Tensor, *, p: float) -> Tensor:
    return norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)
