"""Convolution. Results are channels-last in memory."""

from functools import lru_cache
from typing import TypedDict, Unpack

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.channels_last import WindowAxis, Windows, as_image, before_relu, laid_out
from lucid._ops.record import Grads, Needs, Op, Result, op
from lucid._ops.staging import computable, stored_as
from lucid._ops.windows import Ints, padding_pair, sliding_windows, transposed_windows

__all__ = [
    "Options",
    "conv",
    "conv_batch_norm",
    "conv_batch_norm_relu",
    "conv_transpose",
    "conv_weight_grad",
    "windows_for",
]


class Options(TypedDict):
    """What every convolution takes. `padding` may be "same"."""

    stride: Ints
    padding: Ints | str
    dilation: Ints
    groups: int


@lru_cache(maxsize=1024)
def _checked_windows(
    shape: Ints,
    filters: Ints,
    bias: Ints | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
    output_padding: Ints | None,
) -> Windows:
    layer = f"conv{'' if output_padding is None else '_transpose'}{len(stride)}d"
    if len(filters) != len(shape) or 0 in filters or filters[0] % groups:
        raise ValueError(
            f"{layer}: weight must have {len(shape)} non-empty axes, the first a multiple of "
            f"groups={groups}, got shape {filters}"
        )
    inputs, outputs = filters[1] * groups, filters[0]
    if output_padding is not None:
        inputs, outputs = outputs, inputs
    if shape[1] != inputs:
        raise ValueError(
            f"{layer}: input_ must have {inputs} channels for a weight of shape {filters} and "
            f"groups={groups}, got shape {shape}"
        )
    if bias not in (None, (outputs,)):
        raise ValueError(f"{layer}: bias must have shape ({outputs},), got {bias}")
    geometry = layer, shape[2:], filters[2:], stride, padding, dilation
    if output_padding is None:
        return sliding_windows(*geometry)
    return transposed_windows(*geometry, output_padding)


def windows_for(
    x: Array, weight: Array, bias: Array | None, options: Options, extra: Ints | None = None
) -> Windows:
    """The windows, if the shapes fit. `extra` is a transposed convolution's output padding."""
    return _checked_windows(
        x.shape,
        weight.shape,
        None if bias is None else bias.shape,
        options["stride"],
        options["padding"],
        options["dilation"],
        options["groups"],
        extra,
    )


def _filter_flops(image: Array, weight: Array) -> int:
    """The cost of one filter for each value of `image`."""
    return 2 * image.size * (weight.size // len(weight))


@op(
    cost=lambda out, x, weight, bias, **options: _filter_flops(out, weight),
    linear_in=(0, 1),
    ignores=(2,),
)
def conv(
    needs: Needs, x: Array, weight: Array, bias: Array | None, **options: Unpack[Options]
) -> Result:
    """The cross-correlation of `x` with the filters, in the weight's dtype."""
    windows, groups = windows_for(x, weight, bias, options), options["groups"]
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


@op(
    cost=lambda out, x, weight, bias, **options: _filter_flops(x, weight),
    linear_in=(0, 1),
    ignores=(2,),
)
def conv_transpose(
    needs: Needs,
    x: Array,
    weight: Array,
    bias: Array | None,
    *,
    output_padding: Ints,
    **options: Unpack[Options],
) -> Result:
    """The adjoint of `conv`, from the output size of the windows to their input size."""
    windows, groups = windows_for(x, weight, bias, options, output_padding), options["groups"]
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


@op(cost=lambda out, x, image, **options: _filter_flops(image, out), linear_in=(0, 1))
def conv_weight_grad(
    needs: Needs, x: Array, image: Array, *, kernel: Ints, **options: Unpack[Options]
) -> Result:
    """The gradient of the filters that `conv` applied to `x`, from its result's, `image`."""
    axes, groups, dtype = [], options["groups"], image.dtype
    for axis, settings in enumerate(
        zip(kernel, options["stride"], options["dilation"], strict=True)
    ):
        before, _ = padding_pair(options["padding"], axis, (settings[0] - 1) * settings[2] + 1)
        axes.append(WindowAxis(x.shape[2 + axis], image.shape[2 + axis], *settings, before))
    windows, x, image = tuple(axes), as_image(x, dtype), as_image(image, dtype)
    out, _ = _kernels.conv_weight_grad(x, image, windows, groups)

    def vjp(grad: Array) -> Grads:
        return (
            _kernels.convolve(image, grad, windows, groups, transposed=True) if needs[0] else None,
            _kernels.convolve(x, grad, windows, groups) if needs[1] else None,
        )

    return stored_as(out, dtype), vjp, (x, image)


def _fused_flops(
    out: Array, x: Array, weight: Array, *others: Array | None, relu: bool, **options: object
) -> int:
    # What the separate rules count, so that fusing does not change a model's total.
    return _filter_flops(out, weight) + out.size * (2 + (others[3] is not None) + relu)


@np.errstate(all="ignore")  # As silent about infinities as the norm's own kernel.
def _folded_norm(
    bias: Array | None,
    gamma: Array | None,
    beta: Array | None,
    mean: Array,
    variance: Array,
    eps: float,
) -> tuple[Array, Array, Array, Array]:
    offset = -mean if bias is None else bias - mean
    inverse = np.reciprocal(np.sqrt(variance + eps))
    scale = inverse if gamma is None else inverse * gamma
    return offset, inverse, scale, offset * scale if beta is None else offset * scale + beta


def _conv_batch_norm(
    needs: Needs,
    x: Array,
    weight: Array,
    bias: Array | None,
    gamma: Array | None,
    beta: Array | None,
    residual: Array | None,
    mean: Array,
    variance: Array,
    *,
    eps: float,
    relu: bool,
    **options: Unpack[Options],
) -> Result:
    """`conv`, batch normalisation with fixed statistics, a residual and ReLU, in one pass.

    The normalisation becomes a scale for each filter and a new bias.
    """
    windows, groups = windows_for(x, weight, bias, options), options["groups"]
    x, c_order = as_image(x, weight.dtype), x.flags.c_contiguous
    offset, inverse, scale, shift = _folded_norm(
        bias, gamma, beta, computable(mean, x.dtype), computable(variance, x.dtype), eps
    )
    out = _kernels.convolve(
        x, weight, windows, groups, shift, scale=scale, residual=residual, relu=relu
    )
    if True not in needs:
        return stored_as(out, weight.dtype), None, ()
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
        return grad_x, grad_weight, grad_shift * scale, grad_gamma, grad_shift, grad, None, None

    return stored_as(out, weight.dtype), vjp, (kept, weight, clamped)


# Two records, since only the one for `relu=True` has to keep its result.
conv_batch_norm, conv_batch_norm_relu = (
    Op(
        "conv_batch_norm",
        _conv_batch_norm,
        cost=_fused_flops,
        linear_in=(0,),
        ignores=(4, 5),
        reads_result=relu,
    )
    for relu in (False, True)
)
