# Regions of interest. csrc/kernels/roi.h defines `boxes`, `owners` and `samples`.

from libc.stdint cimport INT32_MAX, int32_t, int64_t

cdef extern from "kernels/roi.h" nogil:
    enum:
        MAX_ROI_SAMPLES
    ctypedef struct Rois:
        ptrdiff_t images, height, width, channels, count, rows, cols, samples
        const double *boxes
        const int64_t *owners
        void *maps
        void *bins
        int32_t *choices
    Kernel rois_kernel(Precision)
    Kernel rois_backward_kernel(Precision)

cdef cnp.dtype ROI_CHOICE_DTYPE = np.dtype(np.int32)


cdef tuple read_rois(Rois *job, tuple shape, boxes, owners, tuple size, ptrdiff_t samples):
    """Fill in `job` for maps of `shape`, and return the checked arrays, which must outlive it."""
    if len(shape) != 4 or min(shape[1:]) < 1 or shape[2] * shape[3] > INT32_MAX:
        raise ValueError(
            f"maps must have shape (N, C, H, W), with channels and 1 to {INT32_MAX} pixels, "
            f"got {shape}"
        )
    if len(size) != 2 or not 1 <= min(size) <= max(size) <= MAX_WINDOW_SETTING:
        raise ValueError(f"size must be two numbers from 1 to {MAX_WINDOW_SETTING}, got {size}")
    if not 0 <= samples <= MAX_ROI_SAMPLES:
        raise ValueError(f"samples must be from 0 to {MAX_ROI_SAMPLES}, got {samples}")
    job.images, job.channels, job.height, job.width = shape
    job.rows, job.cols = size
    job.count, job.samples, job.choices = np.size(owners), samples, NULL
    cdef cnp.ndarray corners = dense(boxes, FLOAT64_DTYPE, "boxes", (job.count, 4))
    cdef cnp.ndarray images = dense(owners, INDEX_DTYPE, "owners", (job.count,))
    if not np.isfinite(corners).all():
        raise ValueError("boxes must be finite, got NaN or infinity")
    if job.count and not 0 <= images.min() <= images.max() < job.images:
        raise IndexError(
            f"owners must be in [0, {job.images}), got {images.min()} to {images.max()}"
        )
    job.boxes, job.owners = <const double *>address(corners), <const int64_t *>address(images)
    return corners, images


def roi_bins(
    cnp.ndarray maps not None, boxes, owners, tuple size not None, ptrdiff_t samples,
    bint with_choices,
):
    """The bins (R, C, *size), and if asked the record of each maximum's pixel, or None."""
    cdef Precision precision = precision_of(maps, "maps")
    cdef Rois job
    _arrays = read_rois(&job, shape_of(maps), boxes, owners, size, samples)
    maps = image_operand(maps, precision, "maps")
    cdef cnp.ndarray bins = new_image((job.count, job.channels, *size), maps.descr), choices = None
    if with_choices and samples == 0:
        choices = empty((job.count, *size, job.channels), ROI_CHOICE_DTYPE)
    job.maps, job.bins, job.choices = address(maps), address(bins), <int32_t *>address(choices)
    launch(rois_kernel(precision), &job, 16.0 * cnp.PyArray_SIZE(bins))
    return bins, choices


def roi_bins_backward(
    cnp.ndarray grad not None, boxes, owners, tuple shape not None, ptrdiff_t samples, choices
):
    """The gradient of the maps, of `shape`, that `roi_bins` read."""
    cdef Precision precision = precision_of(grad, "grad")
    cdef Rois job
    size = shape_of(grad)[2:]
    _arrays = read_rois(&job, shape, boxes, owners, size, samples)
    grad = image_operand(grad, precision, "grad", (job.count, job.channels, *size))
    if samples == 0:
        choices = dense(choices, ROI_CHOICE_DTYPE, "choices", (job.count, *size, job.channels))
        job.choices = <int32_t *>address(choices)
    cdef cnp.ndarray result = new_image(shape, grad.descr)
    job.maps, job.bins = address(result), address(grad)
    if job.images > 0:
        work = 16.0 * cnp.PyArray_SIZE(grad) + cnp.PyArray_SIZE(result)
        launch(rois_backward_kernel(precision), &job, work)
    return result
