# Images, which have the shape (batch, channels, ...) and lie in memory with the channels last,
# and the windows that slide over them.

cdef extern from "generic/windows.h" nogil:
    enum:
        SPATIAL_AXES
    ctypedef struct WindowAxis:
        ptrdiff_t input, output, kernel, stride, dilation, padding
    ctypedef struct Windows:
        ptrdiff_t batch
        WindowAxis axes[3]

cdef enum:
    # Keeps products of two window settings far from overflow.
    MAX_WINDOW_SETTING = 0x3FFFFFFF


cdef cnp.ndarray new_image(tuple shape, cnp.dtype dtype):
    cdef int ndim = len(shape)
    cdef cnp.ndarray memory = empty((shape[0], *shape[2:], shape[1]), dtype)
    return memory.transpose((0, ndim - 1, *range(1, ndim - 1)))


cdef bint has_channels_last(cnp.ndarray array) noexcept:
    cdef ptrdiff_t stride = cnp.PyArray_ITEMSIZE(array)
    cdef int back, axis
    for back in range(array.ndim):
        axis = 1 if back == 0 else 0 if back == array.ndim - 1 else array.ndim - back
        if array.shape[axis] != 1 and array.strides[axis] != stride:
            return False
        stride *= array.shape[axis]
    return True


cdef cnp.ndarray image_operand(value, Precision precision, str name, tuple shape=None):
    """An input as an aligned channels-last array, copied only if it is not one yet."""
    if not isinstance(value, cnp.ndarray) or value.ndim < 2:
        raise TypeError(f"{name} must be an array with at least 2 axes, got {describe(value)}")
    cdef cnp.ndarray array = <cnp.ndarray>value
    cdef cnp.dtype dtype = dtype_of(precision)
    if shape is not None and shape_of(array) != shape:
        raise ValueError(f"{name} must have shape {shape}, got {shape_of(array)}")
    if is_readable_as(array, dtype) and has_channels_last(array):
        return array
    if not PyArray_CanCastTypeTo(array.descr, dtype, cnp.NPY_SAME_KIND_CASTING):
        raise TypeError(f"{name} must be convertible to {dtype}, got {describe(array)}")
    return copy_into(new_image(shape_of(array), dtype), array)


def channels_last(cnp.ndarray x not None):
    """`x` with its channels, axis 1, last in memory. It is copied only if they are not yet."""
    return image_operand(x, precision_of(x, "x"), "x")


cdef Windows windows_over(ptrdiff_t batch, tuple axes) except *:
    """The windows for one (input, output, kernel, stride, dilation, padding) per spatial axis."""
    cdef Windows windows
    cdef WindowAxis *axis
    cdef int a, missing = SPATIAL_AXES - len(axes)
    if not 1 <= len(axes) <= SPATIAL_AXES:
        raise ValueError(f"axes must describe 1 to {SPATIAL_AXES} axes, got {len(axes)}")
    windows.batch = batch
    for a in range(SPATIAL_AXES):
        axis = &windows.axes[a]
        if a < missing:
            axis[0] = WindowAxis(1, 1, 1, 1, 1, 0)
            continue
        settings = axes[a - missing]
        axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.padding = settings
        if (
            min(axis.input, axis.output, axis.kernel, axis.stride, axis.dilation) < 1
            or axis.padding < 0
            or max(axis.kernel, axis.stride, axis.dilation, axis.padding) > MAX_WINDOW_SETTING
            or <double>axis.output * axis.stride > <double>MAX_WINDOW_SETTING * MAX_WINDOW_SETTING
        ):
            raise ValueError(
                f"a window's sizes must be from 1 to {MAX_WINDOW_SETTING}, or from 0 for its "
                f"padding, got {settings}"
            )
    return windows


cdef tuple image_shape(const Windows *windows, int spatial_axes, ptrdiff_t channels, bint output):
    """The shape of the images under the windows, or of their output."""
    cdef list shape = [windows.batch, channels]
    cdef int a
    for a in range(SPATIAL_AXES - spatial_axes, SPATIAL_AXES):
        shape.append(windows.axes[a].output if output else windows.axes[a].input)
    return tuple(shape)


cdef ptrdiff_t channels_of(cnp.ndarray image, str name) except -1:
    if image.ndim < 2 or image.shape[1] == 0:
        raise ValueError(f"{name} must have at least one channel, got {describe(image)}")
    return image.shape[1]
