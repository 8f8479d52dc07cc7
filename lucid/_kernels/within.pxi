# Whether values lie in a range.

from libc.math cimport INFINITY

cdef extern from "kernels/within.h" nogil:
    ctypedef struct Within:
        const void *x
        ptrdiff_t count, step
        double low, high
        int *holds
    Kernel within_kernel(Precision)


cpdef bint within(cnp.ndarray x, double low=-INFINITY, double high=INFINITY) except -1:
    """Whether each value of a float32 or float64 array is finite, and from `low` to `high`."""
    if x is None:
        raise TypeError("x must be an array, got None")
    cdef Precision precision = precision_of(x, "x")
    if not is_readable_as(x, dtype_of(precision)) or (x.ndim != 1 and not fills_its_memory(x)):
        x = copy_as(x, dtype_of(precision), "x")
    cdef int holds = True
    cdef Within job = Within(address(x), cnp.PyArray_SIZE(x), 1, low, high, &holds)
    if x.ndim == 1:
        job.step = x.strides[0] // <ptrdiff_t>cnp.PyArray_ITEMSIZE(x)
    launch(within_kernel(precision), &job, job.count)
    return holds
