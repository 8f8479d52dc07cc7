"""Convolution and transposed convolution."""

from lucid._base.checks import check_int
from lucid._ops import conv as rules
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn.functional._image_checks import Sizes
from lucid.nn.functional._windows import Padding, batched, check_padding, check_sizes

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def conv_options(
    dims: int, stride: Sizes, padding: Padding, dilation: Sizes, groups: int
) -> rules.Options:
    """Check the settings of a convolution. Its op checks that the operands' shapes fit them."""
    return {
        "stride": check_sizes("stride", stride, dims),
        "padding": check_padding(padding, dims),
        "dilation": check_sizes("dilation", dilation, dims),
        "groups": groups if type(groups) is int and groups > 0 else check_int("groups", groups, 1),
    }


def check_filters(weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Return the weight and the bias as tensors."""
    return check_tensor("weight", weight), None if bias is None else check_tensor("bias", bias)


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
    options = conv_options(dims, stride, padding, dilation, groups)
    out = apply(rules.conv, image, *check_filters(weight, bias), **options)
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
    out = apply(
        rules.conv_transpose,
        batched(f"conv_transpose{dims}d", input_, dims),
        *check_filters(weight, bias),
        **conv_options(dims, stride, padding, dilation, groups),
        output_padding=check_sizes("output_padding", output_padding, dims, 0),
    )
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
