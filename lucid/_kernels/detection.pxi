# What object detectors need.

from libc.stdint cimport int64_t

cdef extern from "generic/suppress.h" nogil:
    ptrdiff_t keep_distinct_boxes(
        int64_t *, ptrdiff_t, const double *, const int64_t *, ptrdiff_t, double, bint
    ) noexcept

cdef extern from "generic/segment.h" nogil:
    ctypedef struct Segmentation:
        ptrdiff_t nodes, edges, min_size
        double scale
        const int64_t *ends
        const double *weights
        int64_t *roots
        int64_t *sizes
        double *limits
    void find_segments(const Segmentation *) noexcept

cdef extern from "kernels/focal_loss.h" nogil:
    ctypedef struct FocalLoss:
        ptrdiff_t rows, cols
        double alpha, gamma
        const void *logits
        const int64_t *classes
        void *losses
        void *slopes
    Kernel focal_loss_kernel(Precision)


def focal_loss(cnp.ndarray logits not None, classes, double alpha, double gamma, bint with_slopes):
    """The focal loss of each row of `logits`, and its slopes in them or None.

    A row's class is -1 if it has none, and less to leave the row out.
    """
    cdef Precision precision = precision_of(logits, "logits")
    if logits.ndim != 2 or logits.shape[1] == 0:
        raise ValueError(f"logits must be a matrix with columns, got {describe(logits)}")
    logits = dense(logits, dtype_of(precision), "logits")
    cdef ptrdiff_t rows = logits.shape[0], cols = logits.shape[1]
    cdef cnp.ndarray truths = dense(classes, INDEX_DTYPE, "classes", (rows,))
    if rows and truths.max() >= cols:
        raise ValueError(f"classes must be below {cols}, got {truths.max()}")
    cdef cnp.ndarray losses = empty((rows,), logits.descr)
    cdef cnp.ndarray slopes = new_like(logits) if with_slopes else None
    cdef FocalLoss job = FocalLoss(
        rows, cols, alpha, gamma,
        address(logits), <const int64_t *>address(truths), address(losses), address(slopes),
    )
    launch(focal_loss_kernel(precision), &job, rows * cols)
    return losses, slopes


ctypedef struct Suppression:
    int64_t *kept
    ptrdiff_t limit
    const double *boxes
    const int64_t *groups
    ptrdiff_t count  # Of the boxes, and afterwards of those kept.
    double threshold
    bint by_distance


cdef Status run_suppression(const void *arguments) noexcept nogil:
    cdef Suppression *job = <Suppression *>arguments
    job.count = keep_distinct_boxes(
        job.kept, job.limit, job.boxes, job.groups, job.count, job.threshold, job.by_distance
    )
    return STATUS_OK


def suppress_boxes(boxes, groups, double threshold, ptrdiff_t limit, bint by_distance=False):
    """The indices of up to `limit` boxes that no earlier survivor of their group overlaps."""
    cdef ptrdiff_t count = np.size(groups)
    cdef cnp.ndarray corners = dense(boxes, FLOAT64_DTYPE, "boxes", (count, 4))
    cdef cnp.ndarray kinds = dense(groups, INDEX_DTYPE, "groups", (count,))
    if not 0 <= limit <= count:
        raise ValueError(f"limit must be from 0 to {count}, got {limit}")
    cdef cnp.ndarray kept = empty((limit,), INDEX_DTYPE)
    cdef Suppression job = Suppression(
        <int64_t *>address(kept), limit, <double *>address(corners), <int64_t *>address(kinds),
        count, threshold, by_distance,
    )
    launch(run_suppression, &job, <double>count * limit)
    return kept[:job.count]


def segment_graph(ptrdiff_t nodes, ends, weights, double scale, ptrdiff_t min_size):
    """One node of each node's region, for edges `ends` (E, 2) in the order of their `weights`."""
    cdef ptrdiff_t edges = np.size(weights)
    cdef cnp.ndarray pairs = dense(ends, INDEX_DTYPE, "ends", (edges, 2))
    cdef cnp.ndarray costs = dense(weights, FLOAT64_DTYPE, "weights", (edges,))
    if edges and not 0 <= pairs.min() <= pairs.max() < nodes:
        raise IndexError(f"ends must be in [0, {nodes}), got {pairs.min()} to {pairs.max()}")
    cdef cnp.ndarray roots = empty((nodes,), INDEX_DTYPE), sizes = empty((nodes,), INDEX_DTYPE)
    cdef cnp.ndarray limits = empty((nodes,), FLOAT64_DTYPE)
    cdef Segmentation job = Segmentation(
        nodes, edges, min_size, scale,
        <const int64_t *>address(pairs), <const double *>address(costs),
        <int64_t *>address(roots), <int64_t *>address(sizes), <double *>address(limits),
    )
    with nogil:
        find_segments(&job)
    return roots
