"""Batch, instance and group normalisation, and the writes to running statistics."""

import math

import numpy as np

from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.table import composition
from lucid._functions.elementwise import where
from lucid._functions.joining import stack
from lucid._ops import image_norm as ops
from lucid._ops.aliasing import write
from lucid._tensor import Tensor, apply


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """A value for each channel, in the dtype of the images `x` and shaped to broadcast."""
    return values.astype(x.data.dtype).reshape(-1, *[1] * (x.ndim - 2))


def _standardized(x: Tensor, per_sample: bool, groups: int, eps: float) -> tuple[Tensor, Tensor]:
    """`x` by its own means and variances, and those."""
    grouped = x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    axes = (2, 3) if per_sample else (0, 2, 3)
    mean = grouped.mean(axes, keepdims=True)
    centred = grouped - mean
    variance = centred.square().mean(axes, keepdims=True)
    moments = stack([mean, variance]).detach().squeeze((3, 4)).astype(np.float64)
    return (centred / (variance + eps).sqrt()).reshape(x.shape), moments


@composition(ops.image_norm, ops.image_norm_of_sum)
def _image_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    *,
    per_sample: bool,
    groups: int | None,
    eps: float,
    relu: bool,
) -> Tensor | tuple[Tensor, Tensor]:
    stored = floating((x if weight is None else weight).data.dtype)
    x, moments = x.astype(compute_dtype(stored)), None
    if mean is None or variance is None:
        out, moments = _standardized(x, per_sample, groups or x.shape[1], eps)
    else:
        out = (x - per_channel(mean.detach(), x)) / (per_channel(variance.detach(), x) + eps).sqrt()
    out = out if weight is None else out * per_channel(weight, x)
    out = out if bias is None else out + per_channel(bias, x)
    out = out if residual is None else out + residual
    out = (where(out <= 0, 0, out) if relu else out).astype(stored)
    return out if moments is None else (out, moments)


@composition(ops.track)
def _track(
    running: Tensor,
    moments: Tensor,
    x: Tensor,
    batches: Tensor | None,
    *,
    is_variance: bool,
    per_sample: bool,
    momentum: float,
) -> Tensor:
    if not x.size:
        return running
    share = momentum if batches is None else 1 / (batches.astype(np.float64) + 1)
    measured = moments[int(is_variance)].mean(0)
    if is_variance:
        count = ops.values_per_channel(x.shape, per_sample)
        measured = measured * (count / (count - 1))
    return apply(write, running, running.astype(np.float64) * (1 - share) + measured * share)


@composition(ops.count_batch)
def _count_batch(batches: Tensor, x: Tensor) -> Tensor:
    return apply(write, batches, batches + min(x.size, 1))
