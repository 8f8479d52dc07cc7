# Layer norm and RMS norm.

cdef extern from "kernels/layer_norm.h" nogil:
    enum:
        ROW_MOMENTS
    ctypedef struct LayerNorm:
        ptrdiff_t rows, cols
        bint centered
        double eps
        const void *x
        const void *weight
        const void *bias
        const void *grad
        void *out
        void *moments
        void *grad_affine
    Kernel layer_norm_kernel(Precision)
    Kernel layer_norm_grad_kernel(Precision)


def layer_norm(cnp.ndarray x not None, weight, bias, double eps, bint centered):
    """The normalized rows of a matrix, and their moments. Without `centered` it is RMS norm."""
    x = dense_matrix(x, "x")
    cdef ptrdiff_t rows = x.shape[0], cols = x.shape[1]
    weight = dense_or_none(weight, x.descr, "weight", (cols,))
    bias = dense_or_none(bias, x.descr, "bias", (cols,))
    cdef cnp.ndarray out = new_like(x), moments = new_matrix(rows, ROW_MOMENTS, x.descr)
    cdef LayerNorm job = LayerNorm(
        rows, cols, centered, eps,
        address(x), address(weight), address(bias), NULL, address(out), address(moments), NULL,
    )
    if cols > 0:
        launch(layer_norm_kernel(precision_of(x, "x")), &job, cnp.PyArray_SIZE(x))
    return out, moments


def layer_norm_grad(cnp.ndarray x not None, weight, moments, grad, bint centered, bint affine):
    """The gradient of `x`; and if `affine`, a matrix of those of the weight and bias, else None."""
    x = dense_matrix(x, "x")
    cdef ptrdiff_t rows = x.shape[0], cols = x.shape[1]
    weight = dense_or_none(weight, x.descr, "weight", (cols,))
    moments = dense(moments, x.descr, "moments", (rows, ROW_MOMENTS))
    grad = dense(grad, x.descr, "grad", shape_of(x))
    cdef cnp.ndarray out = new_like(x), both = new_matrix(2, cols, x.descr) if affine else None
    cdef LayerNorm job = LayerNorm(
        rows, cols, centered, 0, address(x), address(weight), NULL,
        address(grad), address(out), address(moments), address(both),
    )
    if cols > 0:
        launch(layer_norm_grad_kernel(precision_of(x, "x")), &job, cnp.PyArray_SIZE(x))
    return out, both
