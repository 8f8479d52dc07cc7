"""Ops that find the places of values in sorted order."""

from lucid._composed.table import composition
from lucid._functions.creation import zeros_like
from lucid._functions.elementwise import where
from lucid._ops import ranking as ops
from lucid._tensor import Tensor


@composition(ops.argmedian)
def _argmedian(x: Tensor, *, axis: int) -> Tensor:
    rank = (x.shape[axis] - 1) // 2
    middle = x.argsort(axis)[(*[slice(None)] * axis, slice(rank, rank + 1))]
    return where(x.isnan().any(axis, True), x.isnan().argmax(axis, True), middle)


@composition(ops.searchsorted)
def _searchsorted(edges: Tensor, values: Tensor, *, right: bool) -> Tensor:
    size, found = edges.shape[-1], zeros_like(values, dtype="int64")
    for bit in reversed(range(size.bit_length())):
        further = (found + (1 << bit)).minimum(size)
        edge = edges[further - 1] if edges.ndim == 1 else edges.gather(-1, further - 1)
        if right:
            found = where((edge <= values) | values.isnan(), further, found)
        else:
            found = where((edge < values) | (values.isnan() & ~edge.isnan()), further, found)
    return found
