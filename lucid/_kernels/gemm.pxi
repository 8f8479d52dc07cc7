# Matrix products.

cdef extern from "kernels/gemm.h" nogil:
    ctypedef struct Matrix:
        const void *data
        ptrdiff_t row_stride, col_stride
    ctypedef struct Gemm:
        ptrdiff_t m, n, k
        Matrix a, b
        const void *bias
        void *c
        ptrdiff_t c_stride
        bint accumulate
    ctypedef struct GemmBatch:
        Gemm first
        ptrdiff_t count
        const ptrdiff_t *a_offsets
        const ptrdiff_t *b_offsets
    Kernel gemm_kernel(Precision)
    Kernel gemm_batch_kernel(Precision)


cdef cnp.ndarray gemm_operand(cnp.ndarray array, cnp.dtype dtype, str name):
    """A matrix, or a stack of them, with one of its last two axes contiguous."""
    if array.ndim < 2:
        raise ValueError(f"{name} must have at least 2 axes, got {describe(array)}")
    cdef ptrdiff_t size = dtype.itemsize
    if is_readable_as(array, dtype) and (
        array.strides[array.ndim - 1] == size or array.strides[array.ndim - 2] == size
    ):
        return array
    return copy_as(array, dtype, name)


cdef Matrix last_matrix(cnp.ndarray array) noexcept:
    cdef ptrdiff_t size = cnp.PyArray_ITEMSIZE(array)
    return Matrix(
        address(array), array.strides[array.ndim - 2] // size, array.strides[array.ndim - 1] // size
    )


cdef cnp.ndarray stack_offsets(cnp.ndarray operand, cnp.ndarray result):
    """For each matrix of `result`, where its matrix of the broadcast operand starts."""
    cdef cnp.ndarray table = new_array(result.ndim - 2, result.shape, INDEX_DTYPE)
    cdef ptrdiff_t *offsets = <ptrdiff_t *>address(table)
    cdef ptrdiff_t filled = 1, stride, _back, i
    cdef int axis = result.ndim - 2, own_axis = operand.ndim - 2
    offsets[0] = 0
    for _back in range(result.ndim - 2):
        axis -= 1
        own_axis -= 1
        stride = 0
        if own_axis >= 0 and operand.shape[own_axis] > 1:
            stride = operand.strides[own_axis] // <ptrdiff_t>cnp.PyArray_ITEMSIZE(operand)
        for i in range(filled, filled * result.shape[axis]):
            offsets[i] = offsets[i - filled] + stride
        filled *= result.shape[axis]
    return table


def matmul(cnp.ndarray a not None, cnp.ndarray b not None, bias=None):
    """`a @ b + bias` in the precision of `a`, for matrices or broadcast stacks of them."""
    cdef Precision precision = precision_of(a, "a")
    cdef cnp.dtype dtype = dtype_of(precision)
    a = gemm_operand(a, dtype, "a")
    b = gemm_operand(b, dtype, "b")
    cdef ptrdiff_t m = a.shape[a.ndim - 2], k = a.shape[a.ndim - 1], n = b.shape[b.ndim - 1]
    if b.shape[b.ndim - 2] != k:
        raise ValueError(
            f"b must have {k} rows to multiply a of shape {shape_of(a)}, got shape {shape_of(b)}"
        )
    cdef cnp.ndarray row = None if bias is None else dense(bias, dtype, "bias", (n,))
    cdef GemmBatch batch
    batch.first = Gemm(m, n, k, last_matrix(a), last_matrix(b), address(row), NULL, n, False)

    cdef cnp.ndarray c
    if a.ndim == 2 and b.ndim == 2:
        c = new_matrix(m, n, dtype)
        batch.first.c = address(c)
        launch(gemm_kernel(precision), &batch.first, <double>m * n * k)
        return c

    stack, b_stack = shape_of(a)[:a.ndim - 2], shape_of(b)[:b.ndim - 2]
    if stack != b_stack:
        stack = np.broadcast_shapes(stack, b_stack)
    c = empty(stack + (m, n), dtype)
    if cnp.PyArray_SIZE(c) > 0:
        a_offsets, b_offsets = stack_offsets(a, c), stack_offsets(b, c)
        batch.first.c = address(c)
        batch.count = cnp.PyArray_SIZE(a_offsets)
        batch.a_offsets = <ptrdiff_t *>address(a_offsets)
        batch.b_offsets = <ptrdiff_t *>address(b_offsets)
        launch(gemm_batch_kernel(precision), &batch, <double>cnp.PyArray_SIZE(c) * k)
    return c
