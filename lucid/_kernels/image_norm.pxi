# Batch, instance and group normalisation. channels_last.pxi describes the arrays.

cdef extern from "kernels/image_norm.h" nogil:
    ctypedef struct ChannelNorm:
        ptrdiff_t samples, rows, channels, group_size
        const void *x
        const void *weight
        const void *bias
        const void *residual
        double *mean
        double *variance
        bint measured, relu
        double eps
        void *y
    ctypedef struct ChannelNormBackward:
        ChannelNorm norm
        const void *grad
        void *grad_x
        void *grad_weight
        void *grad_bias
    ctypedef struct ChannelSums:
        ptrdiff_t rows, channels
        const void *x
        void *sums
    Kernel channel_norm_kernel(Precision)
    Kernel channel_norm_backward_kernel(Precision)
    Kernel channel_sums_kernel(Precision)


cdef ChannelNorm channel_norm_of(
    cnp.ndarray x, weight, bias, cnp.ndarray moments, bint measured, double eps, bint relu
) except *:
    """The shape of `moments` tells how `x` is cut into samples and groups."""
    cdef ptrdiff_t channels = channels_of(x, "x"), batch = x.shape[0]
    if not (
        is_readable_as(moments, FLOAT64_DTYPE)
        and cnp.PyArray_ISCARRAY(moments)
        and moments.ndim == 3
        and moments.shape[0] == 2
        and (moments.shape[1] == 1 or moments.shape[1] == batch)
        and moments.shape[2] > 0
        and channels % moments.shape[2] == 0
    ):
        raise ValueError(
            f"moments must be a writable C-ordered float64 array of shape (2, 1 or {batch}, "
            f"a divisor of {channels}), got {describe(moments)}"
        )
    cdef ptrdiff_t samples = moments.shape[1], groups = moments.shape[2]
    cdef ptrdiff_t rows = cnp.PyArray_SIZE(x) // (max(samples, 1) * channels)
    cdef double *mean = <double *>address(moments)
    return ChannelNorm(
        samples, rows, channels, channels // groups, address(x), address(weight), address(bias),
        NULL, mean, mean + samples * groups, measured, relu, eps, NULL,
    )


def normalize_channels(
    cnp.ndarray x not None,
    weight,
    bias,
    cnp.ndarray moments not None,
    bint measured,
    double eps,
    bint relu=False,
    residual=None,
):
    """`(x - mean) / sqrt(variance + eps) * weight + bias + residual`, then ReLU if asked.

    `moments` is (2, samples, groups) and holds the means, then the variances; one sample stands for
    the whole batch. If `measured`, they are taken from `x`, unless it is empty, and written there.
    """
    cdef Precision precision = precision_of(x, "x")
    x = image_operand(x, precision, "x")
    weight = dense_or_none(weight, x.descr, "weight", (x.shape[1],))
    bias = dense_or_none(bias, x.descr, "bias", (x.shape[1],))
    if residual is not None:
        residual = image_operand(residual, precision, "residual", shape_of(x))
    cdef ChannelNorm norm = channel_norm_of(x, weight, bias, moments, measured, eps, relu)
    cdef cnp.ndarray y = new_image(shape_of(x), x.descr)
    norm.residual, norm.y = address(residual), address(y)
    if norm.rows > 0:
        launch(channel_norm_kernel(precision), &norm, cnp.PyArray_SIZE(x))
    return y


def normalize_channels_backward(
    grad,
    cnp.ndarray x not None,
    weight,
    bias,
    cnp.ndarray moments not None,
    bint measured,
    double eps,
    bint relu,
    bint with_grad_x,
):
    """The gradients of `x` (None unless asked for), of the weight and of the bias."""
    cdef Precision precision = precision_of(x, "x")
    x = image_operand(x, precision, "x")
    grad = image_operand(grad, precision, "grad", shape_of(x))
    weight = dense_or_none(weight, x.descr, "weight", (x.shape[1],))
    bias = dense_or_none(bias, x.descr, "bias", (x.shape[1],))
    cdef ChannelNorm norm = channel_norm_of(x, weight, bias, moments, measured, eps, relu)
    grad_x = new_image(shape_of(x), x.descr) if with_grad_x else None
    grad_weight, grad_bias = zeros((x.shape[1],), x.descr), zeros((x.shape[1],), x.descr)
    cdef ChannelNormBackward call = ChannelNormBackward(
        norm, address(grad), address(grad_x), address(grad_weight), address(grad_bias)
    )
    if norm.rows > 0:
        launch(channel_norm_backward_kernel(precision), &call, cnp.PyArray_SIZE(x))
    return grad_x, grad_weight, grad_bias


def channel_sums(cnp.ndarray x not None):
    """The sum of `x` over every axis but the channels."""
    cdef Precision precision = precision_of(x, "x")
    cdef ptrdiff_t channels = channels_of(x, "x"), size = cnp.PyArray_SIZE(x)
    x = image_operand(x, precision, "x")
    cdef cnp.ndarray sums = zeros((channels,), x.descr)
    cdef ChannelSums call = ChannelSums(size // channels, channels, address(x), address(sums))
    if size > 0:
        launch(channel_sums_kernel(precision), &call, size)
    return sums
