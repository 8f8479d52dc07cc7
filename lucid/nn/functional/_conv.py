"""Convolution and transposed convolution."""

from lucid._base.checks import check_int
from lucid._ops import conv as rules
from lucid._ops.channels_last import Windows
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn.functional._image_checks import Sizes
from lucid.nn.functional._windows import (
    Padding,
    batched,
    check_padding,
    check_sizes,
    sliding_windows,
    transposed_windows,
)

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def _check_filters(
    layer: str, image: Tensor, weight: Tensor, bias: Tensor | None, groups: int, transposed: bool
) -> tuple[int, ...]:
    """Return the size of the kernel, if the operands fit together."""
    shape, filters = image.data.shape, check_tensor("weight", weight).shape
    check_int("groups", groups, 1)
    if len(filters) != len(shape) or 0 in filters or filters[0] % groups:
        raise ValueError(
            f"{layer}: weight must have {len(shape)} non-empty axes, the first a multiple of "
            f"groups={groups}, got shape {filters}"
        )
    inputs, outputs = filters[1] * groups, filters[0]
    if transposed:
        inputs, outputs = outputs, inputs
    if shape[1] != inputs:
        raise ValueError(
            f"{layer}: input_ must have {inputs} channels for a weight of shape {filters} and "
            f"groups={groups}, got shape {shape}"
        )
    if bias is not None and check_tensor("bias", bias).shape != (outputs,):
        raise ValueError(f"{layer}: bias must have shape ({outputs},), got {bias.shape}")
    return filters[2:]


def conv_windows(
    image: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Windows:
    """Check the arguments of a convolution over a batch, and return its windows."""
    sizes = image.data.shape[2:]
    dims = len(sizes)
    layer = f"conv{dims}d"
    return sliding_windows(
        layer,
        sizes,
        _check_filters(layer, image, weight, bias, groups, False),
        check_sizes("stride", stride, dims),
        check_padding(padding, dims),
        check_sizes("dilation", dilation, dims),
    )


def convolve(
    dims: int,
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    """A convolution over `dims` spatial axes."""
    image = batched(f"conv{dims}d", input_, dims)
    windows = conv_windows(image, weight, bias, stride, padding, dilation, groups)
    out = apply(rules.conv, image, weight, bias, windows=windows, groups=groups)
    return out if input_.ndim == dims + 2 else out[0]


def convolve_transposed(
    dims: int,
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    """A transposed convolution over `dims` spatial axes."""
    layer = f"conv_transpose{dims}d"
    image = batched(layer, input_, dims)
    windows = transposed_windows(
        layer,
        image.shape[2:],
        _check_filters(layer, image, weight, bias, groups, True),
        check_sizes("stride", stride, dims),
        check_padding(padding, dims),
        check_sizes("dilation", dilation, dims),
        check_sizes("output_padding", output_padding, dims, 0),
    )
    out = apply(rules.conv_transpose, image, weight, bias, windows=windows, groups=groups)
    return out if input_.ndim == dims + 2 else out[0]


def conv1d(
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `input_` ([N,] in, L) with `weight` (out, in / groups, k).

    The other arguments are as in `conv2d`.
    """
    return convolve(1, input_, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `input_` ([N,] in, H, W) with `weight` (out, in / groups, kH, kW).

    `padding` is a number of zeros for both ends of an axis, "valid" for none, or "same" for an
    output of ceil(size / stride).
    """
    return convolve(2, input_, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `input_` ([N,] in, D, H, W) with `weight` (out, in / groups, kD, kH, kW).

    The other arguments are as in `conv2d`.
    """
    return convolve(3, input_, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Spread `input_` ([N,] in, L) through `weight` (in, out / groups, k).

    The other arguments are as in `conv_transpose2d`.
    """
    return convolve_transposed(
        1, input_, weight, bias, stride, padding, output_padding, dilation, groups
    )


def conv_transpose2d(
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Spread `input_` ([N,] in, H, W) through `weight` (in, out / groups, kH, kW).

    This is the adjoint of `conv2d`. An axis of the result has the size
    `(size - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1`.
    """
    return convolve_transposed(
        2, input_, weight, bias, stride, padding, output_padding, dilation, groups
    )


def conv_transpose3d(
    input_: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Spread `input_` ([N,] in, D, H, W) through `weight` (in, out / groups, kD, kH, kW).

    The other arguments are as in `conv_transpose2d`.
    """
    return convolve_transposed(
        3, input_, weight, bias, stride, padding, output_padding, dilation, groups
    )
