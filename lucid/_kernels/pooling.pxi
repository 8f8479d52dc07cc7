# Pooling. channels_last.pxi describes the arrays and `axes`.

cdef extern from "kernels/pooling.h" nogil:
    ctypedef enum PoolingKind:
        POOLING_MAX
        POOLING_MEAN
        POOLING_PADDED_MEAN
    ctypedef struct Pooling:
        Windows windows
        ptrdiff_t channels
        PoolingKind kind
        bint adaptive
        void *input
        void *output
        void *choices
    Kernel pooling_kernel(Precision)
    Kernel pooling_backward_kernel(Precision)

cdef dict POOLING_KINDS = {
    "max": POOLING_MAX, "mean": POOLING_MEAN, "padded_mean": POOLING_PADDED_MEAN
}


cdef Pooling pooling_of(cnp.ndarray image, tuple axes, str kind, bint adaptive) except *:
    if kind not in POOLING_KINDS:
        raise ValueError(f"kind must be one of {list(POOLING_KINDS)}, got {kind!r}")
    cdef ptrdiff_t channels = channels_of(image, "the image")
    cdef Windows windows = windows_over(image.shape[0], axes)
    return Pooling(windows, channels, POOLING_KINDS[kind], adaptive, NULL, NULL, NULL)


def pool_windows(
    cnp.ndarray x not None, tuple axes not None, str kind, bint adaptive, bint with_choices
):
    """The pooled image, and if asked the record of each maximum's place that backward needs."""
    cdef Precision precision = precision_of(x, "x")
    cdef Pooling call = pooling_of(x, axes, kind, adaptive)
    input_shape = image_shape(&call.windows, len(axes), call.channels, False)
    x = image_operand(x, precision, "x", input_shape)
    output_shape = image_shape(&call.windows, len(axes), call.channels, True)
    cdef cnp.ndarray out = new_image(output_shape, x.descr), choices = None
    if with_choices and call.kind == POOLING_MAX:
        choices = new_image(output_shape, x.descr)
    call.input, call.output, call.choices = address(x), address(out), address(choices)
    if call.windows.batch > 0:
        launch(pooling_kernel(precision), &call, cnp.PyArray_SIZE(x))
    return out, choices


def pool_windows_backward(
    cnp.ndarray grad not None, tuple axes not None, str kind, bint adaptive, choices
):
    """The gradient of the image that `pool_windows` pooled."""
    cdef Precision precision = precision_of(grad, "grad")
    cdef Pooling call = pooling_of(grad, axes, kind, adaptive)
    output_shape = image_shape(&call.windows, len(axes), call.channels, True)
    grad = image_operand(grad, precision, "grad", output_shape)
    if call.kind == POOLING_MAX:
        choices = image_operand(choices, precision, "choices", output_shape)
        call.choices = address(choices)
    input_shape = image_shape(&call.windows, len(axes), call.channels, False)
    cdef cnp.ndarray result = new_image(input_shape, grad.descr)
    call.input, call.output = address(result), address(grad)
    if call.windows.batch > 0:
        launch(pooling_backward_kernel(precision), &call, cnp.PyArray_SIZE(result))
    return result
