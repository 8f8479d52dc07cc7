# Activation functions.

cdef extern from "kernels/activation.h" nogil:
    ctypedef struct Activation:
        int function
        double a, b
        ptrdiff_t count
        const void *x
        const void *grad
        void *out
    const char *activation_name(int)
    Kernel activation_kernel(Precision)


cdef list activation_names = listed_names(activation_name)


def activate(str name, cnp.ndarray x not None, grad=None, double a=0, double b=0):
    """The named function of `x`, with parameters `a` and `b`; or `grad` times its slope there."""
    cdef Precision precision = precision_of(x, "x")
    cdef int function = position_in(activation_names, name, "name")
    x = dense(x, dtype_of(precision), "x")
    cdef cnp.ndarray factor = None if grad is None else dense(grad, x.descr, "grad", shape_of(x))
    cdef cnp.ndarray out = new_like(x)
    cdef Activation job = Activation(
        function, a, b, cnp.PyArray_SIZE(x), address(x), address(factor), address(out)
    )
    launch(activation_kernel(precision), &job, job.count)
    return out
