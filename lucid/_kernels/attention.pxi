# Attention. Every array is (samples, heads, rows, columns), with any strides.

from libc.stdint cimport uint64_t

cdef extern from "kernels/attention.h" nogil:
    ctypedef struct HeadMatrices:
        void *data
        ptrdiff_t sample_stride, head_stride, row_stride, group
    ctypedef enum MaskKind:
        MASK_ABSENT
        MASK_ADDED
        MASK_TRUE_ATTENDS
        MASK_TRUE_IGNORES
    ctypedef struct AttentionMask:
        MaskKind kind
        HeadMatrices values
        bint one_column
    enum:
        ATTENTION_MASKS
    ctypedef struct Attention:
        ptrdiff_t samples, heads, queries, keys, width, value_width
        HeadMatrices q, k, v, out
        AttentionMask masks[ATTENTION_MASKS]
        bint causal
        double scale, dropout
        uint64_t key
        void *normalizers
        int *spoiled
    ctypedef struct AttentionGrad:
        Attention forward
        ptrdiff_t first_sample, samples, first_head, heads, parts
        HeadMatrices grad, grad_q, grad_k, grad_v, grad_scores
    ptrdiff_t attention_grad_parts(const AttentionGrad *)
    Kernel attention_kernel(Precision)
    Kernel attention_grad_kernel(Precision)


cdef class AttentionCall:
    """One run of attention, as csrc/kernels/attention.h describes it, whose result is `out`.

    `q` has every sample and head. `k`, `v` and the masks may have one sample, and their heads may
    divide those of `q`. A mask may have one row or column. A boolean one is True where a query
    attends, or with `true_ignores` where it does not.

    `spoiled` is nonzero once `out` or a gradient may have met an overflow, an infinity or a NaN.
    """

    cdef Attention job
    cdef cnp.dtype dtype
    cdef Precision precision
    cdef list arrays  # All that `job` points to, beginning with q, k and v.
    cdef readonly cnp.ndarray out
    cdef readonly int spoiled

    def __cinit__(
        self,
        cnp.ndarray q not None,
        cnp.ndarray k not None,
        cnp.ndarray v not None,
        tuple masks not None,
        bint true_ignores,
        bint causal,
        double scale,
        double dropout,
        uint64_t key,
    ):
        cdef Attention *job = &self.job
        cdef cnp.ndarray mask, normalizers
        cdef int i
        if q.ndim != 4 or k.ndim != 4 or v.ndim != 4:
            raise ValueError(f"q, k and v must have 4 axes, got {q.ndim}, {k.ndim} and {v.ndim}")
        if len(masks) > ATTENTION_MASKS:
            raise ValueError(f"masks must hold at most {ATTENTION_MASKS} arrays, got {len(masks)}")
        check_probability(dropout)
        self.precision = precision_of(q, "q")
        self.dtype, self.arrays = dtype_of(self.precision), []
        job.samples, job.heads, job.queries = q.shape[0], q.shape[1], q.shape[2]
        job.keys, job.width, job.value_width = k.shape[2], q.shape[3], v.shape[3]
        job.causal, job.scale, job.dropout, job.key = causal, scale, dropout, key
        job.q = self.operand(q, self.dtype, "q", job.queries, job.width)
        job.k = self.operand(k, self.dtype, "k", job.keys, job.width)
        job.v = self.operand(v, self.dtype, "v", job.keys, job.value_width)
        for i in range(len(masks)):
            if not isinstance(masks[i], cnp.ndarray):
                raise TypeError(f"masks must hold arrays, got {describe(masks[i])}")
            mask = masks[i]
            job.masks[i].kind, dtype = MASK_ADDED, self.dtype
            if cnp.PyArray_TYPE(mask) == cnp.NPY_BOOL:
                job.masks[i].kind = MASK_TRUE_IGNORES if true_ignores else MASK_TRUE_ATTENDS
                dtype = mask.descr
            rows = 1 if mask.ndim == 4 and mask.shape[2] == 1 else job.queries
            cols = 1 if mask.ndim == 4 and mask.shape[3] == 1 else job.keys
            job.masks[i].one_column = cols == 1
            job.masks[i].values = self.operand(mask, dtype, "a mask", rows, cols)

        normalizers = empty((job.samples, job.heads, job.queries, 2), self.dtype)
        self.arrays.append(normalizers)
        job.normalizers, job.spoiled = address(normalizers), &self.spoiled
        self.out = self.new_result(
            &job.out, job.samples, job.heads, job.queries, job.value_width, True
        )
        if self.work() > 0:
            launch(attention_kernel(self.precision), job, self.work())

    cdef double work(self) noexcept:
        cdef Attention *job = &self.job
        return <double>job.samples * job.heads * job.queries * job.keys * job.value_width

    cdef HeadMatrices operand(
        self, cnp.ndarray array, cnp.dtype dtype, str name, ptrdiff_t rows, ptrdiff_t cols
    ) except *:
        """Check an input, and keep it or a copy whose rows are contiguous."""
        cdef ptrdiff_t samples = self.job.samples, heads = self.job.heads
        if not (
            array.ndim == 4
            and array.shape[0] in (1, samples)
            and (heads % array.shape[1] == 0 if array.shape[1] else heads == 0)
            and array.shape[2] == rows
            and array.shape[3] == cols
        ):
            raise ValueError(
                f"{name} must have shape {(samples, heads, rows, cols)}, got {shape_of(array)}"
            )
        if not is_readable_as(array, dtype) or (cols > 1 and array.strides[3] != dtype.itemsize):
            array = copy_as(array, dtype, name)
        self.arrays.append(array.view())  # Nobody can reshape this before `gradients` reads it.
        return self.matrices(array)

    cdef HeadMatrices matrices(self, cnp.ndarray array) noexcept:
        cdef ptrdiff_t[3] strides
        cdef ptrdiff_t size = cnp.PyArray_ITEMSIZE(array)
        cdef int axis
        for axis in range(3):
            strides[axis] = array.strides[axis] // size if array.shape[axis] > 1 else 0
        cdef ptrdiff_t group = self.job.heads // max(array.shape[1], 1)
        return HeadMatrices(address(array), strides[0], strides[1], strides[2], group)

    cdef cnp.ndarray new_result(
        self,
        HeadMatrices *place,
        ptrdiff_t samples,
        ptrdiff_t heads,
        ptrdiff_t rows,
        ptrdiff_t cols,
        bint by_row,
    ):
        """With `by_row`, a row's heads lie side by side, so that joining them needs no copy."""
        shape = (samples, rows, heads, cols) if by_row else (samples, heads, rows, cols)
        array = empty(shape, self.dtype) if self.work() > 0 else zeros(shape, self.dtype)
        if by_row:
            array = cnp.PyArray_SwapAxes(array, 1, 2)
        place[0] = self.matrices(array)
        place.group = 1
        return array

    cdef cnp.ndarray new_grad(
        self, HeadMatrices *place, ptrdiff_t samples, ptrdiff_t heads, int position
    ):
        """A gradient for q, k or v, in its layout."""
        cdef cnp.ndarray model = self.arrays[position]
        cdef bint by_row = model.strides[1] < model.strides[2]
        return self.new_result(place, samples, heads, model.shape[2], model.shape[3], by_row)

    def gradients(self, cnp.ndarray grad not None, bint of_scores, tuple piece=None):
        """The gradients of `q`, `k` and `v` for every sample and head, from that of `out`.

        Last comes that of the scores, which an added mask shares, or None unless `of_scores`.
        `piece`, a slice of the samples and one of the heads, limits all four to those.
        """
        cdef AttentionGrad job
        cdef Attention *forward = &self.job
        cdef ptrdiff_t samples = forward.samples, heads = forward.heads, parts
        if shape_of(grad) != (samples, heads, forward.queries, forward.value_width):
            raise ValueError(f"grad must have the shape of the result, got {shape_of(grad)}")
        if not is_readable_as(grad, self.dtype) or grad.strides[3] != self.dtype.itemsize:
            grad = copy_as(grad, self.dtype, "grad")
        job.first_sample = job.first_head = 0
        if piece is not None:
            some_samples, some_heads = range(samples)[piece[0]], range(heads)[piece[1]]
            if some_samples.step != 1 or some_heads.step != 1:
                raise ValueError(f"piece must hold slices without steps, got {piece}")
            job.first_sample, samples = some_samples.start, len(some_samples)
            job.first_head, heads = some_heads.start, len(some_heads)
        job.forward, job.grad = self.job, self.matrices(grad)
        job.samples, job.heads = samples, heads
        job.parts = parts = attention_grad_parts(&job)
        grad_q = self.new_grad(&job.grad_q, samples, heads, 0)
        grad_k = self.new_grad(&job.grad_k, parts * samples, heads, 1)
        grad_v = self.new_grad(&job.grad_v, parts * samples, heads, 2)
        grad_scores, job.grad_scores.data = None, NULL
        if of_scores:
            grad_scores = zeros((samples, heads, forward.queries, forward.keys), self.dtype)
            job.grad_scores = self.matrices(grad_scores)
            job.grad_scores.group = 1
        if self.work() > 0:
            launch(attention_grad_kernel(self.precision), &job, self.work())
        if parts > 1:
            with np.errstate(all="ignore"):
                grad_k = grad_k.reshape((parts, samples) + shape_of(grad_k)[1:]).sum(0)
                grad_v = grad_v.reshape((parts, samples) + shape_of(grad_v)[1:]).sum(0)
        return grad_q, grad_k, grad_v, grad_scores
