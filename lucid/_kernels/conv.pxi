# Convolution. channels_last.pxi describes the arrays and `axes`.

cdef extern from "kernels/conv.h" nogil:
    ctypedef struct ConvShape:
        Windows windows
        ptrdiff_t groups, group_inputs, group_outputs
    ctypedef struct Conv:
        ConvShape shape
        bint transposed, relu
        const void *source
        const void *weight
        const void *scale
        const void *bias
        const void *residual
        void *target
    ctypedef struct ConvWeightGrad:
        ConvShape shape
        const void *input
        const void *grad
        void *grad_weight
        void *grad_bias
    Kernel conv_kernel(Precision)
    Kernel conv_weight_grad_kernel(Precision)


cdef ConvShape conv_shape(
    ptrdiff_t batch, tuple axes, ptrdiff_t groups, ptrdiff_t inputs, ptrdiff_t outputs
) except *:
    if groups < 1 or inputs % groups or outputs % groups:
        raise ValueError(f"groups must divide {inputs} and {outputs} channels, got {groups}")
    return ConvShape(windows_over(batch, axes), groups, inputs // groups, outputs // groups)


cdef tuple filter_shape(const ConvShape *shape, int spatial_axes):
    cdef list sizes = [shape.groups * shape.group_outputs, shape.group_inputs]
    cdef int a
    for a in range(SPATIAL_AXES - spatial_axes, SPATIAL_AXES):
        sizes.append(shape.windows.axes[a].kernel)
    return tuple(sizes)


def convolve(
    cnp.ndarray source not None,
    cnp.ndarray weight not None,
    tuple axes not None,
    int groups,
    bias=None,
    *,
    bint transposed=False,
    scale=None,
    residual=None,
    bint relu=False,
):
    """`scale * convolution + bias + residual` in the precision of `source`, then ReLU if asked.

    The transposed convolution goes from the output of the windows to their input.
    """
    cdef Precision precision = precision_of(source, "source")
    cdef cnp.dtype dtype = dtype_of(precision)
    channels_of(source, "source")
    cdef ptrdiff_t inputs = channels_of(weight, "weight") * groups, outputs = weight.shape[0]
    if outputs == 0:
        raise ValueError(f"weight must have at least one filter, got {describe(weight)}")
    if transposed and scale is not None:
        raise ValueError("a transposed convolution takes no scale")
    cdef ConvShape shape = conv_shape(source.shape[0], axes, groups, inputs, outputs)
    source_shape = image_shape(&shape.windows, len(axes), inputs, False)
    target_shape = image_shape(&shape.windows, len(axes), outputs, True)
    if transposed:
        source_shape, target_shape = target_shape, source_shape
    source = image_operand(source, precision, "source", source_shape)
    weight = dense(weight, dtype, "weight", filter_shape(&shape, len(axes)))
    scale = dense_or_none(scale, dtype, "scale", target_shape[1:2])
    bias = dense_or_none(bias, dtype, "bias", target_shape[1:2])
    if residual is not None:
        residual = image_operand(residual, precision, "residual", target_shape)

    cdef cnp.ndarray target = new_image(target_shape, dtype)
    cdef Conv conv = Conv(
        shape, transposed, relu, address(source), address(weight), address(scale), address(bias),
        address(residual), address(target),
    )
    cdef double work = <double>cnp.PyArray_SIZE(target) * cnp.PyArray_SIZE(weight) / outputs
    if shape.windows.batch > 0:
        launch(conv_kernel(precision), &conv, work)
    return target


def conv_weight_grad(
    cnp.ndarray x not None, cnp.ndarray grad not None, tuple axes not None, int groups,
    bint with_bias=False
):
    """The gradients of the weights that convolved `x` and of their bias, which is None unless
    asked for. Both are in the precision of `x`."""
    cdef Precision precision = precision_of(x, "x")
    cdef ptrdiff_t inputs = channels_of(x, "x"), outputs = channels_of(grad, "grad")
    cdef ConvShape shape = conv_shape(x.shape[0], axes, groups, inputs, outputs)
    cdef Windows *windows = &shape.windows
    x = image_operand(x, precision, "x", image_shape(windows, len(axes), inputs, False))
    grad = image_operand(grad, precision, "grad", image_shape(windows, len(axes), outputs, True))
    cdef cnp.ndarray bias = zeros((outputs,), dtype_of(precision)) if with_bias else None
    if windows.batch == 0:
        return zeros(filter_shape(&shape, len(axes)), dtype_of(precision)), bias
    cdef cnp.ndarray result = empty(filter_shape(&shape, len(axes)), dtype_of(precision))
    cdef ConvWeightGrad call = ConvWeightGrad(
        shape, address(x), address(grad), address(result), address(bias)
    )
    cdef double work = <double>cnp.PyArray_SIZE(grad) * cnp.PyArray_SIZE(result) / outputs
    launch(conv_weight_grad_kernel(precision), &call, work)
    return result, bias
