# An affine map for each image of a batch.

cdef extern from "generic/warp.h" nogil:
    ctypedef struct WarpAxis:
        pass
    ctypedef struct Warp:
        const char *x
        const WarpAxis *maps
        char *y
        ptrdiff_t images, channels, height, width, item_size
    Status warp_images(const void *) noexcept


def warp_nearest(cnp.ndarray x not None, maps):
    """Pixel (i, j) of image n is its pixel nearest to (column, row) = maps[n] @ (1, j, i), or 0."""
    if x.ndim != 4 or not cnp.PyArray_ISNUMBER(x):
        raise ValueError(f"x must hold numbers on 4 axes, got {describe(x)}")
    if not cnp.PyArray_IS_C_CONTIGUOUS(x):
        x = copy_as(x, x.descr, "x")
    cdef cnp.ndarray table = dense(maps, FLOAT64_DTYPE, "maps", (x.shape[0], 2, 3))
    cdef cnp.ndarray y = zeros(shape_of(x), x.descr)
    cdef Warp job = Warp(
        <const char *>address(x), <const WarpAxis *>address(table), <char *>address(y),
        x.shape[0], x.shape[1], x.shape[2], x.shape[3], cnp.PyArray_ITEMSIZE(x),
    )
    if cnp.PyArray_SIZE(y) > 0:
        launch(warp_images, &job, cnp.PyArray_SIZE(y))
    return y
