# Softmax.

cdef extern from "kernels/softmax.h" nogil:
    ctypedef struct Softmax:
        ptrdiff_t outer, size, inner
        bint logarithm
        const void *x
        const void *grad
        void *out
    Kernel softmax_kernel(Precision)
    Kernel softmax_grad_kernel(Precision)


def softmax(cnp.ndarray x not None, int axis, bint logarithm, grad=None):
    """The softmax along an axis, or its logarithm.

    With `grad`, `x` is that result and `grad` its gradient, and the input's gradient is returned.
    """
    cdef Precision precision = precision_of(x, "x")
    if not 0 <= axis < x.ndim:
        raise ValueError(f"axis must be from 0 to {x.ndim - 1}, got {axis}")
    x = dense(x, dtype_of(precision), "x")
    grad = dense_or_none(grad, x.descr, "grad", shape_of(x))
    cdef cnp.ndarray out = new_like(x)
    if cnp.PyArray_SIZE(x) == 0:
        return out
    cdef ptrdiff_t outer = cnp.PyArray_MultiplyList(x.shape, axis), size = x.shape[axis]
    cdef Softmax job = Softmax(
        outer, size, cnp.PyArray_SIZE(x) // (outer * size), logarithm,
        address(x), address(grad), address(out),
    )
    cdef Kernel run = softmax_kernel(precision) if grad is None else softmax_grad_kernel(precision)
    launch(run, &job, cnp.PyArray_SIZE(x))
    return out
