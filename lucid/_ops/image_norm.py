"""Batch, instance and group normalisation. Results are channels-last in memory."""

import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._ops import maps
from lucid._ops.channels_last import as_image, before_relu, laid_out
from lucid._ops.ranges import SAFE_SQUARE, rescaled_for_norm, within
from lucid._ops.record import Effect, Grads, Needs, Op, Result, moves_only, op
from lucid._ops.staging import stored_as

__all__ = [
    "check_measurable",
    "count_batch",
    "image_norm",
    "image_norm_of_sum",
    "track",
    "values_per_channel",
]


def values_per_channel(shape: tuple[int, ...], per_sample: bool) -> int:
    """How many values a channel's mean and variance are measured from."""
    return math.prod(shape[2:]) * (1 if per_sample else shape[0])


def check_measurable(shape: tuple[int, ...], per_sample: bool) -> None:
    """Refuse images whose channels have no variance."""
    if values_per_channel(shape, per_sample) == 1:
        raise ValueError(
            f"{'instance' if per_sample else 'batch'}_norm: measuring a variance needs more "
            f"than one value per channel, got an input of shape {shape}"
        )


def _norm_flops(out: object, x: Array, *others: Array | None, relu: bool, **_: object) -> int:
    residual, mean = others[2:4]
    return x.size * ((5 if mean is None else 2) + (residual is not None) + relu)


def _rescaled(x: Array, samples: int, groups: int, eps: float) -> tuple[Array, Array]:
    """`rescaled_for_norm` of a channels-last image, with units of shape (samples, groups)."""
    pixels = np.moveaxis(x, 1, -1)
    values, units = rescaled_for_norm(
        pixels.reshape(samples, -1, groups, x.shape[1] // groups), (1, 3), eps
    )
    return np.moveaxis(values.reshape(pixels.shape), -1, 1), units.reshape(samples, groups)


def _image_norm(
    needs: Needs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    mean: Array | None,
    variance: Array | None,
    *,
    per_sample: bool,
    groups: int | None,
    eps: float,
    relu: bool,
) -> Result:
    """`(x - mean) / sqrt(variance + eps) * weight + bias + residual`, then ReLU if asked.

    Without a `mean`, it measures each channel or each of `groups` groups, over the batch or
    `per_sample`. The means and variances are then a second result, (2, samples, groups) in float64.
    No gradient flows to statistics that are given, nor from those that are returned.
    """
    if measured := mean is None:
        if groups is None:
            check_measurable(x.shape, per_sample)
        moments = np.zeros((2, len(x) if per_sample else 1, groups or x.shape[1]))
    else:
        moments = np.array([mean, variance], np.float64)[:, None]
    dtype, c_order = x.dtype if weight is None else weight.dtype, x.flags.c_contiguous
    x = as_image(x, dtype)
    settings = (x, weight, bias, moments, measured, eps)
    out = _kernels.normalize_channels(*settings, relu, residual)
    units, bound = None, SAFE_SQUARE[x.itemsize]
    if measured and x.size and not within(moments[1], 1 / bound - eps, bound):
        values, units = _rescaled(x, moments.shape[1], moments.shape[2], eps)
        own_moments = np.empty_like(moments)
        settings = (values, weight, bias, own_moments, measured, eps)
        out = cast(_kernels.normalize_channels(*settings, relu, residual), x.dtype)
        moments[0] = maps.multiply(own_moments[0], units)
        moments[1] = maps.product(own_moments[1], units, units)
    # Without a residual the kernel can tell from x where ReLU clamped.
    clamped = out if relu and residual is not None else None

    def vjp(grads: Array | list[Array | None]) -> Grads:
        grad = grads[0] if isinstance(grads, list) else grads
        if grad is None:
            return (None,) * 6
        if clamped is not None:
            grad = before_relu(grad, clamped)
        grad_x, grad_weight, grad_bias = _kernels.normalize_channels_backward(
            grad, *settings, relu and clamped is None, needs[0]
        )
        if units is not None and grad_x is not None:
            per_channel = units.repeat(x.shape[1] // units.shape[1], 1)
            grad_x = maps.divide(grad_x, np.expand_dims(per_channel, tuple(range(2, x.ndim))))
        grad_x = None if grad_x is None else laid_out(grad_x, c_order)
        return grad_x, grad_weight, grad_bias, grad, None, None

    out = stored_as(out, dtype)
    return (out, moments) if measured else out, vjp, (x, weight, bias if relu else None, clamped)


image_norm = Op("image_norm", _image_norm, cost=_norm_flops, ignores=(3,))
# For a residual under ReLU, whose values decide where the gradient passes.
image_norm_of_sum = Op("image_norm", _image_norm, cost=_norm_flops)


@op(cost=moves_only, effect=Effect.WRITES)
@np.errstate(all="ignore")
def track(
    needs: Needs,
    running: Array,
    moments: Array,
    x: Array,
    batches: Array | None,
    *,
    is_variance: bool,
    per_sample: bool,
    momentum: float,
) -> Result:
    """Move a running mean, or unbiased variance, towards that in the `moments` of `x`.

    With the number of earlier `batches`, all count equally and `momentum` is not read.
    """
    if x.size:
        momentum = momentum if batches is None else 1 / (int(batches) + 1)
        measured, weight = moments[int(is_variance)], momentum / moments.shape[1]
        if is_variance:
            count = values_per_channel(x.shape, per_sample)
            weight = weight * count / (count - 1)
        total = np.add.reduce(measured) if per_sample else measured[0]
        # A NumPy number makes the products float64, so that only the new value is rounded.
        running[...] = running * np.float64(1 - momentum) + total * weight
    return running, None, ()


@op(cost=moves_only, effect=Effect.WRITES)
def count_batch(needs: Needs, batches: Array, x: Array) -> Result:
    """Add one to the number of batches, unless `x` is empty."""
    if x.size:
        batches[()] = batches.item() + 1
    return batches, None, ()
