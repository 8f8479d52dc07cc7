"""Batch, instance and group normalisation. Results are channels-last in memory."""

from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._ops import maps
from lucid._ops.channels_last import as_image, before_relu, laid_out
from lucid._ops.ranges import SAFE_SQUARE, rescaled_for_norm, within
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import stored_as

__all__ = ["image_norm"]


def _norm_flops(out: Array, *arrays: Any, measured: bool, relu: bool = False, **_: Any) -> int:
    return out.size * ((5 if measured else 2) + (arrays[-1] is not None) + relu)


def _rescaled(x: Array, samples: int, groups: int, eps: float) -> tuple[Array, Array]:
    """`rescaled_for_norm` of a channels-last image, with units of shape (samples, groups)."""
    pixels = np.moveaxis(x, 1, -1)
    values, units = rescaled_for_norm(
        pixels.reshape(samples, -1, groups, x.shape[1] // groups), (1, 3), eps
    )
    return np.moveaxis(values.reshape(pixels.shape), -1, 1), units.reshape(samples, groups)


@op(cost=_norm_flops)
def image_norm(
    needs: Needs,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    residual: Array | None,
    *,
    moments: Array,
    measured: bool,
    eps: float,
    relu: bool = False,
) -> Result:
    """`(x - mean) / sqrt(variance + eps) * weight + bias + residual`, then ReLU if asked.

    `moments` is a float64 array (2, samples, groups) of means and variances, where one sample
    stands for the whole batch. If `measured`, the rule fills it. It must not change afterwards.
    """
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

    def vjp(grad: Array) -> Grads:
        if clamped is not None:
            grad = before_relu(grad, clamped)
        grad_x, grad_weight, grad_bias = _kernels.normalize_channels_backward(
            grad, *settings, relu and clamped is None, needs[0]
        )
        if units is not None and grad_x is not None:
            per_channel = units.repeat(x.shape[1] // units.shape[1], 1)
            grad_x = maps.divide(grad_x, np.expand_dims(per_channel, tuple(range(2, x.ndim))))
        return None if grad_x is None else laid_out(grad_x, c_order), grad_weight, grad_bias, grad

    return stored_as(out, dtype), vjp, (x, weight, bias if relu else None, clamped)
