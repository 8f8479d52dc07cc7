"""Weighted sums along one axis, from which resizing and average pooling are made."""

from lucid._base.arrays import Array
from lucid._composed.table import Gradients, composition, gradient
from lucid._ops import taps as ops
from lucid._ops.indexing import OPERAND, index_sum, take
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


def picked(x: Tensor, axis: int, positions: Tensor | Array) -> Tensor:
    """`np.take` along an axis."""
    return apply(take, x, positions, index=(*[slice(None)] * axis, OPERAND))


def resampled(x: Tensor, axis: int, taps: ops.Taps) -> Tensor:
    """`taps.along(x, axis)` for a tensor."""
    entries = taps.targets(), taps.sources, taps.weights.astype(x.data.dtype)
    return apply(ops.resample_axis, x, *entries, axis=axis, size=len(taps.starts) - 1)


@composition(ops.resample_axis)
def _resample_axis(
    x: Tensor, targets: Tensor, sources: Tensor, weights: Tensor, *, axis: int, size: int
) -> Tensor:
    terms = picked(x, axis, sources) * weights.reshape(-1, *[1] * (x.ndim - axis - 1))
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    return apply(index_sum, terms, targets, index=(*[slice(None)] * axis, OPERAND), shape=shape)


@gradient(ops.resample_axis)
def _resample_axis_grad(
    needs: Needs,
    grad: Tensor,
    result: None,
    x: Tensor,
    targets: Tensor,
    sources: Tensor,
    weights: Tensor,
    *,
    axis: int,
    size: int,
) -> Gradients:
    swapped = sources, targets, weights
    return (apply(ops.resample_axis, grad, *swapped, axis=axis, size=x.shape[axis]),)
