# Weighted sums of rows and columns of images.

from libc.stdint cimport int64_t

cdef extern from "kernels/resample.h" nogil:
    ctypedef struct Taps:
        ptrdiff_t outputs
        const int64_t *starts
        const int64_t *sources
        const void *weights
    ctypedef struct Resample:
        const void *x
        void *y
        ptrdiff_t images, height, width, channels
        Taps rows, cols
    Kernel resample_kernel(Precision)


cdef tuple read_taps(Taps *taps, given, ptrdiff_t inputs, cnp.dtype dtype):
    """Point `taps` at checked arrays, and return those, which must outlive it."""
    cdef cnp.ndarray starts = dense(given[0], INDEX_DTYPE, "starts")
    cdef cnp.ndarray sources = dense(given[1], INDEX_DTYPE, "sources")
    cdef cnp.ndarray weights = dense(given[2], dtype, "weights", shape_of(sources))
    cdef ptrdiff_t i, previous = 0, count = cnp.PyArray_SIZE(sources)
    taps.outputs = cnp.PyArray_SIZE(starts) - 1
    taps.starts = <const int64_t *>address(starts)
    taps.sources = <const int64_t *>address(sources)
    taps.weights = address(weights)
    if taps.outputs < 0:
        raise ValueError("starts must have one more value than there are outputs, got none")
    for i in range(taps.outputs + 1):
        if not previous <= taps.starts[i] <= count:
            raise ValueError(f"starts must rise from 0 to {count}, got {taps.starts[i]} at {i}")
        previous = taps.starts[i]
    for i in range(count):
        if not 0 <= taps.sources[i] < inputs:
            raise IndexError(f"sources must be in [0, {inputs}), got {taps.sources[i]}")
    return starts, sources, weights


def resample(cnp.ndarray x not None, rows, cols=None):
    """Apply (starts, sources, weights) to axes 1 and 2 of (images, height, width, channels)."""
    cdef Precision precision = precision_of(x, "x")
    cdef cnp.dtype dtype = dtype_of(precision)
    if x.ndim != 4:
        raise ValueError(f"x must have 4 axes, got {describe(x)}")
    x = dense(x, dtype, "x")
    cdef Resample job
    job.x, job.images, job.height = address(x), x.shape[0], x.shape[1]
    job.width, job.channels = x.shape[2], x.shape[3]
    job.cols = Taps(job.width, NULL, NULL, NULL)
    _row_arrays = read_taps(&job.rows, rows, job.height, dtype)
    _col_arrays = None if cols is None else read_taps(&job.cols, cols, job.width, dtype)
    cdef cnp.ndarray y = empty(
        (job.images, job.rows.outputs, job.cols.outputs, job.channels), dtype
    )
    job.y = address(y)
    if cnp.PyArray_SIZE(y) > 0:
        launch(resample_kernel(precision), &job, cnp.PyArray_SIZE(x) + cnp.PyArray_SIZE(y))
    return y
