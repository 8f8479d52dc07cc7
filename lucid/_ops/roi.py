"""Regions of interest, as csrc/kernels/roi.h defines them. No gradient flows to the boxes."""

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.channels_last import laid_out
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["roi_align", "roi_pool"]


def _bins(
    needs: Needs, maps: Array, boxes: Array, owners: Array, size: tuple[int, int], samples: int
) -> Result:
    out, choices = _kernels.roi_bins(computable(maps), boxes, owners, size, samples, needs[0])
    shape, c_order, wanted = maps.shape, maps.flags.c_contiguous, needs[0]

    def vjp(grad: Array) -> Grads:
        if not wanted:
            return None, None, None
        grad = _kernels.roi_bins_backward(computable(grad), boxes, owners, shape, samples, choices)
        return laid_out(grad, c_order), None, None

    return stored_as(out, maps.dtype), vjp, (boxes, owners)


def _align_flops(out: Array, *operands: Array, size: tuple[int, int], samples: int) -> int:
    return out.size * samples**2 * 8


@op(cost=_align_flops)
def roi_align(
    needs: Needs, maps: Array, boxes: Array, owners: Array, *, size: tuple[int, int], samples: int
) -> Result:
    """The mean of `samples` × `samples` bilinear samples in each of a box's `size` bins."""
    return _bins(needs, maps, boxes, owners, size, samples)


@op()
def roi_pool(
    needs: Needs, maps: Array, boxes: Array, owners: Array, *, size: tuple[int, int]
) -> Result:
    """The maximum in each of the `size` bins of the pixels that a box touches."""
    return _bins(needs, maps, boxes, owners, size, 0)
