# A window out of each image of a batch.

from libc.stdint cimport int64_t

cdef extern from "generic/crop.h" nogil:
    ctypedef struct CropWindow:
        int64_t top, left
    ctypedef struct Crop:
        const char *x
        const char *fill
        const CropWindow *windows
        char *y
        ptrdiff_t images, channels, height, width, out_height, out_width, item_size
    Status crop_images(const void *) noexcept


def crop(cnp.ndarray x not None, windows, ptrdiff_t height, ptrdiff_t width, fill=0):
    """Cut (N, C, H, W) to (N, C, height, width) at N rows of (top, left, flip rows, flip cols)."""
    if x.ndim != 4 or not cnp.PyArray_ISNUMBER(x):
        raise ValueError(f"x must hold numbers on 4 axes, got {describe(x)}")
    if not cnp.PyArray_IS_C_CONTIGUOUS(x):
        x = copy_as(x, x.descr, "x")
    cdef cnp.ndarray table = dense(windows, INDEX_DTYPE, "windows", (x.shape[0], 4))
    cdef cnp.ndarray item = np.array(fill, x.descr).reshape(1)
    cdef cnp.ndarray y = empty((x.shape[0], x.shape[1], height, width), x.descr)
    cdef Crop job = Crop(
        <const char *>address(x), <const char *>address(item), <const CropWindow *>address(table),
        <char *>address(y), x.shape[0], x.shape[1], x.shape[2], x.shape[3], height, width,
        cnp.PyArray_ITEMSIZE(x),
    )
    cdef int64_t far = (<int64_t>1) << 62
    cdef ptrdiff_t i
    for i in range(job.images):
        if not (-far < job.windows[i].top < far and -far < job.windows[i].left < far):
            raise ValueError(f"windows must start within 2**62 of the image, got {table[i]}")
    if cnp.PyArray_SIZE(y) > 0:
        launch(crop_images, &job, cnp.PyArray_SIZE(y))
    return y
