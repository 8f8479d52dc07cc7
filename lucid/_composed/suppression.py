"""Non-maximum suppression."""

from lucid._composed.table import composition
from lucid._functions.creation import arange, ones_like
from lucid._ops import suppression as ops
from lucid._tensor import Tensor


@composition(ops.nms)
def _nms(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, *, threshold: float, limit: int | None
) -> Tensor:
    order = scores.argsort(descending=True, stable=True)
    low, high = boxes.detach().double()[order].chunk(2, 1)
    shared = (high[:, None].minimum(high) - low[:, None].maximum(low)).maximum(0).prod(2)
    areas, ranks = (high - low).prod(1), arange(len(order))
    covers = (shared > threshold * (areas[:, None] + areas - shared)) & (ranks[:, None] < ranks)
    if labels is not None:
        covers = covers & (labels[order][:, None] == labels[order])
    kept = ones_like(order, bool)
    for rank, covered in enumerate(covers):
        kept = kept & ~(covered & kept[rank])
    return order[kept][:limit]
