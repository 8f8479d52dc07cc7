# Rows of stored pixels as float32.

from libc.stdint cimport int64_t

cdef extern from "generic/pixels.h" nogil:
    ctypedef struct GatherPixels:
        const void *x
        const int64_t *rows
        float *y
        ptrdiff_t count, length
        bint halves
    Status gather_pixel_rows(const void *) noexcept


def gather_pixels(cnp.ndarray x not None, rows):
    """`x[rows]` as float32, for a uint8 or float16 `x` and a vector of rows, none negative."""
    cdef bint halves = cnp.PyArray_TYPE(x) == cnp.NPY_FLOAT16
    if x.ndim == 0 or not (halves or cnp.PyArray_TYPE(x) == cnp.NPY_UINT8):
        raise TypeError(f"x must be rows of uint8 or float16, got {describe(x)}")
    x = dense(x, np.dtype(np.float16 if halves else np.uint8), "x")
    cdef cnp.ndarray picks = dense(rows, INDEX_DTYPE, "rows", (np.size(rows),))
    cdef cnp.ndarray y = empty(shape_of(picks) + shape_of(x)[1:], FLOAT32_DTYPE)
    cdef GatherPixels job = GatherPixels(
        address(x), <const int64_t *>address(picks), <float *>address(y), picks.shape[0], 0, halves
    )
    cdef ptrdiff_t i
    for i in range(job.count):
        if not 0 <= job.rows[i] < x.shape[0]:
            raise IndexError(f"rows must be in [0, {x.shape[0]}), got {job.rows[i]}")
    if cnp.PyArray_SIZE(y) > 0:
        job.length = cnp.PyArray_SIZE(y) // job.count
        launch(gather_pixel_rows, &job, cnp.PyArray_SIZE(y))
    return y
