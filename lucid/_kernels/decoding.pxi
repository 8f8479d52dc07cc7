# CTC's prefix beam search, and the edit distance that scores it.

cdef extern from "kernels/ctc_search.h" nogil:
    ctypedef struct CtcSearch:
        ptrdiff_t steps, batch, classes, blank, beams, results
        const void *log_probs
        const int64_t *input_lengths
        int64_t *labels
        int64_t *lengths
        double *scores
    Kernel ctc_search_kernel(Precision)

cdef extern from "generic/edit_distance.h" nogil:
    ctypedef struct EditDistance:
        ptrdiff_t pairs, a_width, b_width
        const int64_t *a
        const int64_t *b
        const int64_t *a_lengths
        const int64_t *b_lengths
        int64_t *distances
    Status find_edit_distances(const void *) noexcept

cdef enum:
    MOST_CTC_BEAMS = 1 << 20


def ctc_search(
    cnp.ndarray log_probs not None, input_lengths, Py_ssize_t blank, Py_ssize_t beams,
    Py_ssize_t results
):
    """The likeliest labels (batch, results, steps), padded with 0, their lengths and scores."""
    cdef Precision precision = precision_of(log_probs, "log_probs")
    if log_probs.ndim != 3 or not 0 <= blank < log_probs.shape[2]:
        raise ValueError(
            f"log_probs must have 3 axes and a class {blank}, got {describe(log_probs)}"
        )
    if not 1 <= results <= beams <= MOST_CTC_BEAMS:
        raise ValueError(
            f"beam_size must be from {max(results, 1)} to {MOST_CTC_BEAMS}, got {beams}"
        )
    log_probs = dense(log_probs, dtype_of(precision), "log_probs")
    cdef CtcSearch call
    call.steps, call.batch, call.classes = shape_of(log_probs)
    call.blank, call.beams, call.results = blank, beams, results
    input_lengths = ctc_lengths(input_lengths, "input_lengths", call.batch, call.steps)
    labels = zeros((call.batch, results, call.steps), INDEX_DTYPE)
    lengths = empty((call.batch, results), INDEX_DTYPE)
    scores = empty((call.batch, results), FLOAT64_DTYPE)
    call.log_probs, call.input_lengths = address(log_probs), int64_data(input_lengths)
    call.labels, call.lengths = int64_data(labels), int64_data(lengths)
    call.scores = <double *>address(scores)
    launch(ctc_search_kernel(precision), &call, log_probs.size * beams)
    return labels, lengths, scores


def edit_distances(cnp.ndarray a not None, cnp.ndarray b not None, a_lengths, b_lengths):
    """The edit distance between each padded row of `a` and that of `b`."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[0] != b.shape[0]:
        raise ValueError(
            f"a and b must be matrices with as many rows, got {shape_of(a)} and {shape_of(b)}"
        )
    a, b = dense(a, INDEX_DTYPE, "a"), dense(b, INDEX_DTYPE, "b")
    a_lengths = ctc_lengths(a_lengths, "a_lengths", a.shape[0], a.shape[1])
    b_lengths = ctc_lengths(b_lengths, "b_lengths", b.shape[0], b.shape[1])
    distances = empty((a.shape[0],), INDEX_DTYPE)
    cdef EditDistance call = EditDistance(
        a.shape[0], a.shape[1], b.shape[1], int64_data(a), int64_data(b), int64_data(a_lengths),
        int64_data(b_lengths), int64_data(distances)
    )
    launch(find_edit_distances, &call, a.size * b.shape[1])
    return distances
