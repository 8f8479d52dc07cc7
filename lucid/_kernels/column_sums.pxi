# Sums over the rows of a matrix.

cdef extern from "kernels/column_sums.h" nogil:
    ctypedef struct ColumnSums:
        ptrdiff_t rows, cols
        const void *x
        void *out
    Kernel column_sums_kernel(Precision)


cdef cnp.ndarray dense_matrix(cnp.ndarray array, str name):
    """A float32 or float64 matrix in C order."""
    if array.ndim != 2:
        raise ValueError(f"{name} must be a matrix, got {describe(array)}")
    return dense(array, dtype_of(precision_of(array, name)), name)


def column_sums(cnp.ndarray x not None):
    """The sum of each column of a matrix."""
    x = dense_matrix(x, "x")
    cdef cnp.ndarray out = new_array(1, x.shape + 1, x.descr)
    cdef ColumnSums job = ColumnSums(x.shape[0], x.shape[1], address(x), address(out))
    launch(column_sums_kernel(precision_of(x, "x")), &job, cnp.PyArray_SIZE(x))
    return out
