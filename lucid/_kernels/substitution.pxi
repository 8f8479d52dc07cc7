# Triangular systems.

cdef extern from "kernels/substitution.h" nogil:
    ctypedef struct Substitution:
        const void *a
        const void *b
        void *x
        ptrdiff_t matrices, size, cols
    Kernel substitution_kernel(Precision)


def back_substitution(cnp.ndarray a not None, cnp.ndarray b not None):
    """The `x` with `triu(a) @ x = b`, for shapes (..., n, n) and (..., n, k)."""
    cdef Precision precision = precision_of(b, "b")
    if b.ndim < 2:
        raise ValueError(f"b must have shape (..., n, k), got {shape_of(b)}")
    cdef ptrdiff_t size = b.shape[b.ndim - 2], cols = b.shape[b.ndim - 1]
    a = dense(a, dtype_of(precision), "a", shape_of(b)[: b.ndim - 1] + (size,))
    b = dense(b, dtype_of(precision), "b")
    cdef cnp.ndarray x = new_like(b)
    cdef Substitution job = Substitution(address(a), address(b), address(x), 0, size, cols)
    if cnp.PyArray_SIZE(b):
        job.matrices = cnp.PyArray_SIZE(b) // (size * cols)
        launch(substitution_kernel(precision), &job, <double>cnp.PyArray_SIZE(b) * size)
    return x
