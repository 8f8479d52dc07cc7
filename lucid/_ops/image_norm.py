"""Batch, instance and group normalisation. Results are channels-last in memory."""

from typing import Any

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.channels_last import as_image, before_relu, laid_out
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import stored_as

__all__ = ["image_norm"]


def _norm_flops(out: Array, *arrays: Any, measured: bool, relu: bool = False, **_: Any) -> int:
    return out.size * ((5 if measured else 2) + (arrays[-1] is not None) + relu)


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
    # Without a residual the kernel can tell from x where ReLU clamped.
    clamped = out if relu and residual is not None else None

    def vjp(grad: Array) -> Grads:
        if clamped is not None:
            grad = before_relu(grad, clamped)
        grad_x, grad_weight, grad_bias = _kernels.normalize_channels_backward(
            grad, *settings, relu and clamped is None, needs[0]
        )
        return None if grad_x is None else laid_out(grad_x, c_order), grad_weight, grad_bias, grad

    return stored_as(out, dtype), vjp, (x, weight, bias if relu else None, clamped)
