"""Convolution, its transpose and its weight gradient, which are each other's gradients."""

from typing import Unpack

from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.elementwise import where
from lucid._ops import conv as ops
from lucid._ops.conv import Options
from lucid._ops.record import Needs
from lucid._ops.windows import Ints, padding_pair
from lucid._tensor import Tensor, apply


def _spread(image: Tensor, weight: Tensor, like: Tensor, options: Options) -> Tensor:
    """The transposed convolution of `image`, in the size of `like`."""
    extra = []
    for axis, (step, gap) in enumerate(zip(options["stride"], options["dilation"], strict=True)):
        extent = (weight.shape[2 + axis] - 1) * gap + 1
        padded = like.shape[2 + axis] + sum(padding_pair(options["padding"], axis, extent))
        extra.append(padded - (image.shape[2 + axis] - 1) * step - extent)
    return apply(ops.conv_transpose, image, weight, None, output_padding=tuple(extra), **options)


def _gathered(x: Tensor, weight: Tensor, like: Tensor, options: Options) -> Tensor:
    """The convolution of `x`, in the size of `like`. Output padding may have made room for more."""
    out = apply(ops.conv, x, weight, None, **options)
    return out if out.shape == like.shape else out[tuple(map(slice, like.shape))]


def _filter_grad(x: Tensor, image: Tensor, weight: Tensor, options: Options) -> Tensor:
    return apply(ops.conv_weight_grad, x, image, kernel=weight.shape[2:], **options)


def _channel_sums(x: Tensor) -> Tensor:
    return x.sum((0, *range(2, x.ndim)))


@gradient(ops.conv)
def _conv(
    needs: Needs,
    grad: Tensor,
    result: None,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    **options: Unpack[Options],
) -> Gradients:
    return (
        _spread(grad, weight, x, options) if needs[0] else None,
        _filter_grad(x, grad, weight, options) if needs[1] else None,
        _channel_sums(grad) if needs[2] else None,
    )


@gradient(ops.conv_transpose)
def _conv_transpose(
    needs: Needs,
    grad: Tensor,
    result: None,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    output_padding: Ints,
    **options: Unpack[Options],
) -> Gradients:
    return (
        _gathered(grad, weight, x, options) if needs[0] else None,
        _filter_grad(grad, x.astype(grad.data.dtype), weight, options) if needs[1] else None,
        _channel_sums(grad) if needs[2] else None,
    )


@gradient(ops.conv_weight_grad)
def _conv_weight_grad(
    needs: Needs,
    grad: Tensor,
    result: None,
    x: Tensor,
    image: Tensor,
    *,
    kernel: Ints,
    **options: Unpack[Options],
) -> Gradients:
    return (
        _spread(image, grad, x, options) if needs[0] else None,
        _gathered(x, grad, image, options) if needs[1] else None,
    )


def _folded_norm(
    weight: Tensor,
    bias: Tensor | None,
    gamma: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """For each filter: what is added before the scale, one over the deviation, and the scale."""
    dtype = compute_dtype(weight.data.dtype)
    mean, inverse = mean.detach().astype(dtype), 1 / (variance.detach().astype(dtype) + eps).sqrt()
    offset = -mean if bias is None else bias.astype(dtype) - mean
    return offset, inverse, inverse if gamma is None else inverse * gamma


def _per_filter(values: Tensor, weight: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (weight.ndim - 1))


@composition(ops.conv_batch_norm, ops.conv_batch_norm_relu)
def _conv_batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    gamma: Tensor | None,
    beta: Tensor | None,
    residual: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    *,
    eps: float,
    relu: bool,
    **options: Unpack[Options],
) -> Tensor:
    offset, _, scale = _folded_norm(weight, bias, gamma, mean, variance, eps)
    shift = offset * scale if beta is None else offset * scale + beta
    out = apply(ops.conv, x, weight * _per_filter(scale, weight), shift, **options)
    out = out if residual is None else out + residual
    return (where(out <= 0, 0, out) if relu else out).astype(floating(weight.data.dtype))


@gradient(ops.conv_batch_norm, ops.conv_batch_norm_relu)
def _conv_batch_norm_grad(
    needs: Needs,
    grad: Tensor,
    result: Tensor | None,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    gamma: Tensor | None,
    beta: Tensor | None,
    residual: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    *,
    eps: float,
    relu: bool,
    **options: Unpack[Options],
) -> Gradients:
    grad = grad if result is None else where(result <= 0, 0, grad)
    offset, inverse, scale = _folded_norm(weight, bias, gamma, mean, variance, eps)
    per_filter, grad_shift = _per_filter(scale, weight), _channel_sums(grad)
    grad_x = _spread(grad, weight * per_filter, x, options) if needs[0] else None
    grad_weight = grad_gamma = None
    if needs[1] or needs[3]:
        grad_scaled = _filter_grad(x, grad, weight, options)
        grad_weight = grad_scaled * per_filter
        grad_gamma = ((grad_scaled * weight).flatten(1).sum(1) + offset * grad_shift) * inverse
    return grad_x, grad_weight, grad_shift * scale, grad_gamma, grad_shift, grad
