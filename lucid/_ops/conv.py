"""Convolution. Results are channels-last in memory."""

from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.channels_last import Windows, as_image, before_relu, laid_out
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["conv", "conv_batch_norm", "conv_transpose"]


def _filter_flops(image: Array, weight: Array) -> int:
    """The cost of one filter for each value of `image`."""
    return 2 * image.size * (weight.size // len(weight))


@op(cost=lambda out, x, weight, bias, **options: _filter_flops(out, weight))
def conv(
    needs: Needs, x: Array, weight: Array, bias: Array | None, *, windows: Windows, groups: int
) -> Result:
    """The cross-correlation of `x` with the filters, in the weight's dtype."""
    x, c_order = as_image(x, weight.dtype), x.flags.c_contiguous
    out = _kernels.convolve(x, weight, windows, groups, bias)
    kept = x if needs[1] else None

    def vjp(grad: Array) -> Grads:
        grad = as_image(grad, weight.dtype)
        grad_x = grad_weight = grad_bias = None
        if kept is not None:
            grad_weight, grad_bias = _kernels.conv_weight_grad(
                kept, grad, windows, groups, needs[2]
            )
        elif needs[2]:
            grad_bias = _kernels.channel_sums(grad)
        if needs[0]:
            grad_x = _kernels.convolve(grad, weight, windows, groups, transposed=True)
            grad_x = laid_out(grad_x, c_order)
        return grad_x, grad_weight, grad_bias

    return stored_as(out, weight.dtype), vjp, (kept, weight if needs[0] else None)


@op(cost=lambda out, x, weight, bias, **options: _filter_flops(x, weight))
def conv_transpose(
    needs: Needs, x: Array, weight: Array, bias: Array | None, *, windows: Windows, groups: int
) -> Result:
    """The adjoint of `conv`, from the output size of the windows to their input size."""
    x, c_order = as_image(x, weight.dtype), x.flags.c_contiguous
    out = _kernels.convolve(x, weight, windows, groups, bias, transposed=True)
    kept = x if needs[1] else None

    def vjp(grad: Array) -> Grads:
        grad = as_image(grad, weight.dtype)
        grad_weight = grad_x = None
        if kept is not None:
            grad_weight, _ = _kernels.conv_weight_grad(grad, kept, windows, groups)
        if needs[0]:
            grad_x = laid_out(_kernels.convolve(grad, weight, windows, groups), c_order)
        return grad_x, grad_weight, _kernels.channel_sums(grad) if needs[2] else None

    return stored_as(out, weight.dtype), vjp, (kept, weight if needs[0] else None)


def _fused_flops(out: Array, x: Array, weight: Array, *others: Any, **options: Any) -> int:
    # What the separate rules count, so that fusing does not change a model's total.
    return _filter_flops(out, weight) + out.size * (2 + (others[-1] is not None) + options["relu"])


@op(cost=_fused_flops)
def conv_batch_norm(
    needs: Needs,
    x: Array,
    weight: Array,
    bias: Array | None,
    gamma: Array | None,
    beta: Array | None,
    residual: Array | None,
    *,
    windows: Windows,
    groups: int,
    mean: Array,
    variance: Array,
    eps: float,
    relu: bool,
) -> Result:
    """`conv`, batch normalisation with fixed statistics, a residual and ReLU, in one pass.

    The normalisation becomes a scale for each filter and a new bias.
    """
    x, c_order = as_image(x, weight.dtype), x.flags.c_contiguous
    mean = computable(mean, x.dtype)
    offset = -mean if bias is None else bias - mean
    with np.errstate(all="ignore"):  # As silent about infinities as the norm's own kernel.
        inverse = 1 / np.sqrt(computable(variance, x.dtype) + eps)
        scale = inverse if gamma is None else inverse * gamma
        shift = offset * scale if beta is None else offset * scale + beta
    out = _kernels.convolve(
        x, weight, windows, groups, shift, scale=scale, residual=residual, relu=relu
    )
    kept = x if needs[1] or needs[3] else None
    clamped = out if relu else None

    def vjp(grad: Array) -> Grads:
        grad = as_image(grad, weight.dtype) if clamped is None else before_relu(grad, clamped)
        per_filter = scale.reshape(-1, *(1,) * (weight.ndim - 1))
        grad_shift = _kernels.channel_sums(grad)
        grad_x = grad_weight = grad_gamma = None
        if kept is not None:
            grad_scaled, _ = _kernels.conv_weight_grad(kept, grad, windows, groups)
            grad_weight = grad_scaled * per_filter
            grad_scale = np.add.reduce((grad_scaled * weight).reshape(len(weight), -1), 1)
            grad_gamma = (grad_scale + offset * grad_shift) * inverse
        if needs[0]:
            grad_x = _kernels.convolve(grad, weight * per_filter, windows, groups, transposed=True)
            grad_x = laid_out(grad_x, c_order)
        return grad_x, grad_weight, grad_shift * scale, grad_gamma, grad_shift, grad

    return stored_as(out, weight.dtype), vjp, (kept, weight, clamped)
