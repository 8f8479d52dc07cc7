# Linear-chain conditional random fields. scans.pxi says what a `timeline` is.

cdef extern from "kernels/crf.h" nogil:
    ctypedef struct Crf:
        Timeline line
        ptrdiff_t tags, groups
        const void *emissions
        const void *moves
        const void *weights
        const unsigned char *mask
        int64_t *path
        void *likelihoods
        void *out
        void *grad_moves
    Kernel crf_kernel(Precision)
    Kernel crf_viterbi_kernel(Precision)

cdef enum:
    # Each group of sequences is one task, and has its own share of the moves' gradient.
    MOST_CRF_GROUPS = 32


cdef tuple read_crf(Crf *call, cnp.ndarray emissions, moves, mask, tuple timeline):
    """Fill in what every call has. The result owns the memory, and must outlive `call`."""
    cdef cnp.dtype dtype = dtype_of(precision_of(emissions, "emissions"))
    memset(call, 0, sizeof(Crf))
    owner = read_timeline(&call.line, timeline, emissions, "emissions")
    call.tags = emissions.shape[emissions.ndim - 1]
    call.groups = min(call.line.batch, MOST_CRF_GROUPS)
    emissions = dense(emissions, dtype, "emissions")
    moves = dense(moves, dtype, "moves", (call.tags + 2, call.tags))
    if mask is not None:
        # A copy, since it decides which tags are checked.
        mask = dense(mask, np.dtype(bool), "mask", shape_of(emissions)[:emissions.ndim - 1]).copy()
    call.emissions, call.moves = address(emissions), address(moves)
    call.mask = <unsigned char *>address(mask)
    return owner, emissions, moves, mask


cdef cnp.ndarray checked_path(Crf *call, tags, tuple shape):
    cdef cnp.ndarray path = dense(tags, INDEX_DTYPE, "tags", shape).copy()
    cdef Py_ssize_t row
    call.path = int64_data(path)
    for row in range(cnp.PyArray_SIZE(path)):
        if not 0 <= call.path[row] < call.tags and (call.mask == NULL or call.mask[row]):
            raise IndexError(
                f"tags must be from 0 to {call.tags - 1} wherever the mask is true, "
                f"got {call.path[row]}"
            )
    return path


def crf(cnp.ndarray emissions not None, moves, tags, mask, tuple timeline not None, grad=None):
    """Each sequence's log-likelihood of `tags`, or without those the marginals.

    `moves` holds the transitions, then a row for the start and one for the end. With `grad`, that
    of the result, it returns the gradient of `emissions`, and shares of that of `moves`.
    """
    cdef Crf call
    _owners = read_crf(&call, emissions, moves, mask, timeline)
    cdef Precision precision = precision_of(emissions, "emissions")
    cdef cnp.dtype dtype = dtype_of(precision)
    cdef tuple shape = shape_of(emissions)
    cdef tuple result_shape = shape if tags is None else (call.line.batch,)
    if tags is not None:
        tags = checked_path(&call, tags, shape[:emissions.ndim - 1])
    grad = dense_or_none(grad, dtype, "grad", result_shape)
    out = zeros(result_shape if grad is None else shape, dtype)
    shares = None if grad is None else empty((call.groups, call.tags + 2, call.tags), dtype)
    call.weights, call.grad_moves = address(grad), address(shares)
    call.out = call.likelihoods = address(out)
    launch(crf_kernel(precision), &call, emissions.size * call.tags)
    return out if grad is None else (out, shares)


def crf_viterbi(cnp.ndarray emissions not None, moves, mask, tuple timeline not None):
    """The tags of each sequence's best path, with -1 outside the mask."""
    cdef Crf call
    _owners = read_crf(&call, emissions, moves, mask, timeline)
    path = np.full(shape_of(emissions)[:emissions.ndim - 1], -1, INDEX_DTYPE)
    call.path = int64_data(path)
    cdef Precision precision = precision_of(emissions, "emissions")
    launch(crf_viterbi_kernel(precision), &call, emissions.size * call.tags)
    return path
