# Looking rows up in a table.

from libc.stdint cimport int64_t
from libc.string cimport memset

cdef extern from "kernels/embedding.h" nogil:
    ctypedef struct Lookup:
        ptrdiff_t table_rows, width, count
        void *table
        void *rows
        const int64_t *indices
        int64_t skipped
        const int64_t *sources
        const void *scales
    Kernel embedding_kernel(Precision)
    Kernel embedding_grad_kernel(Precision)


cpdef first_index_outside(indices, int64_t limit, ignored=None):
    """The first index that is neither from 0 to `limit - 1` nor `ignored`, or else None."""
    cdef cnp.ndarray array = dense(indices, INDEX_DTYPE, "indices")
    cdef const int64_t *values = <int64_t *>address(array)
    cdef bint ignores = ignored is not None
    cdef int64_t exception = ignored if ignores else 0
    cdef ptrdiff_t i
    for i in range(cnp.PyArray_SIZE(array)):
        if not 0 <= values[i] < limit and not (ignores and values[i] == exception):
            return values[i]
    return None


cdef cnp.ndarray table_indices(cnp.ndarray indices, ptrdiff_t table_rows):
    """A checked copy, which no other thread can change while a kernel relies on it."""
    indices = copy_as(indices, INDEX_DTYPE, "indices")
    outside = first_index_outside(indices, table_rows)
    if outside is not None:
        raise IndexError(f"indices must be from 0 to {table_rows - 1}, got {outside}")
    return indices


cdef enum:
    DIGIT_BITS = 11
    DIGITS = 1 << DIGIT_BITS


cdef void sort_by_digit(
    int64_t *to, const int64_t *order, const int64_t *keys, ptrdiff_t count, int shift
) noexcept nogil:
    """One stable pass of a radix sort of the positions in `order`."""
    cdef ptrdiff_t starts[DIGITS]
    cdef ptrdiff_t i, digit, total = 0
    memset(starts, 0, sizeof(starts))
    for i in range(count):
        starts[(keys[i] >> shift) & (DIGITS - 1)] += 1
    for digit in range(DIGITS):
        starts[digit], total = total, total + starts[digit]
    for i in range(count):
        digit = (keys[order[i]] >> shift) & (DIGITS - 1)
        to[starts[digit]] = order[i]
        starts[digit] += 1


def distinct_rows(cnp.ndarray indices not None, ptrdiff_t table_rows):
    """The rows that are used, rising, and each index's place among them: a quicker `np.unique`."""
    cdef cnp.ndarray places = table_indices(indices, table_rows)
    cdef ptrdiff_t i, found = 0, count = cnp.PyArray_SIZE(places)
    cdef cnp.ndarray orders = empty((2, count), INDEX_DTYPE), rows = empty((count,), INDEX_DTYPE)
    cdef int64_t *keys = <int64_t *>address(places)
    cdef int64_t *used = <int64_t *>address(rows)
    cdef int64_t *order = <int64_t *>address(orders)
    cdef int64_t *spare = order + count
    cdef int shift = 0
    with nogil:
        for i in range(count):
            order[i] = i
        while shift < 63 and (table_rows - 1) >> shift > 0:
            sort_by_digit(spare, order, keys, count, shift)
            order, spare = spare, order
            shift += DIGIT_BITS
        for i in range(count):
            if found == 0 or used[found - 1] != keys[order[i]]:
                used[found] = keys[order[i]]
                found += 1
            keys[order[i]] = found - 1
    return rows[:found].copy(), places


def embedding(cnp.ndarray table not None, cnp.ndarray indices not None):
    """`table[indices]` for a matrix, without negative indices."""
    cdef Precision precision = precision_of(table, "table")
    table = dense_matrix(table, "table")
    indices = table_indices(indices, table.shape[0])
    cdef cnp.ndarray rows = empty(shape_of(indices) + (table.shape[1],), table.descr)
    cdef Lookup job = Lookup(
        table.shape[0], table.shape[1], cnp.PyArray_SIZE(indices),
        address(table), address(rows), <int64_t *>address(indices), -1, NULL, NULL,
    )
    launch(embedding_kernel(precision), &job, cnp.PyArray_SIZE(rows))
    return rows


def embedding_grad(
    cnp.ndarray grad not None, cnp.ndarray indices not None, ptrdiff_t table_rows, int64_t skipped,
    sources=None, scales=None,
):
    """The gradient of the table, from that of the rows looked up. Row `skipped` gets zeros.

    With `sources`, a matrix `grad` stands for `grad[sources]`. `scales` has a factor for each row.
    """
    cdef Precision precision = precision_of(grad, "grad")
    cdef ptrdiff_t width = grad.shape[grad.ndim - 1] if grad.ndim else 0
    if sources is None:
        grad = dense(grad, dtype_of(precision), "grad", shape_of(indices) + (width,))
    else:
        grad = dense_matrix(grad, "grad")
        sources = dense(sources, INDEX_DTYPE, "sources", shape_of(indices))
        sources = table_indices(sources, grad.shape[0])
    scales = dense_or_none(scales, dtype_of(precision), "scales", shape_of(indices))
    indices = table_indices(indices, table_rows)
    cdef cnp.ndarray table = new_matrix(table_rows, width, grad.descr)
    cdef Lookup job = Lookup(
        table_rows, width, cnp.PyArray_SIZE(indices),
        address(table), address(grad), <int64_t *>address(indices), skipped,
        <int64_t *>address(sources), address(scales),
    )
    launch(embedding_grad_kernel(precision), &job, <double>(table_rows + job.count) * width)
    return table
