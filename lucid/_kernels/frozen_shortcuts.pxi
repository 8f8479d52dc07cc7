# Layer norm and attention in float32, each in one call that keeps nothing for a gradient.


def norm_last_axis(
    cnp.ndarray x not None, weight, bias, double eps, bint centered, double low, double high
):
    """As `layer_norm`, or None unless each row's `1 / sqrt(variance + eps)` is within bounds."""
    if x.ndim == 0:
        raise ValueError(f"x must have an axis, got {describe(x)}")
    x = dense(x, FLOAT32_DTYPE, "x")
    cdef ptrdiff_t row, cols = x.shape[x.ndim - 1], rows = cnp.PyArray_SIZE(x) // max(cols, 1)
    cdef tuple shape = (cols,)
    weight = dense_or_none(weight, FLOAT32_DTYPE, "weight", shape)
    bias = dense_or_none(bias, FLOAT32_DTYPE, "bias", shape)
    cdef cnp.ndarray out = new_array(x.ndim, x.shape, FLOAT32_DTYPE)
    cdef cnp.ndarray moments = new_matrix(rows, ROW_MOMENTS, FLOAT32_DTYPE)
    cdef LayerNorm job = LayerNorm(
        rows, cols, centered, eps,
        address(x), address(weight), address(bias), NULL, address(out), address(moments), NULL,
    )
    if rows > 0:
        launch(layer_norm_kernel(FLOAT32), &job, cnp.PyArray_SIZE(x))
    for row in range(rows):
        if not low <= (<float *>job.moments)[row * ROW_MOMENTS + 2] <= high:
            return None
    return out


cdef cnp.ndarray cut_into_heads(
    HeadMatrices *place, cnp.ndarray x, str name, const Attention *job, ptrdiff_t rows,
    ptrdiff_t width
):
    """Check an operand. Return it, or a copy whose features are contiguous."""
    if not (
        x.ndim == 3
        and x.shape[0] in (1, job.samples)
        and x.shape[1] == rows
        and x.shape[2] == job.heads * width
    ):
        shape = job.samples, rows, job.heads * width
        raise ValueError(f"{name} must have shape {shape}, got {shape_of(x)}")
    cdef ptrdiff_t size = sizeof(float)
    if not is_readable_as(x, FLOAT32_DTYPE) or x.strides[2] != size:
        x = copy_as(x, FLOAT32_DTYPE, name)
    cdef ptrdiff_t sample_stride = x.strides[0] // size if x.shape[0] > 1 else 0
    place[0] = HeadMatrices(address(x), sample_stride, width, x.strides[1] // size, 1)
    return x


cdef cnp.ndarray broadcast_mask(AttentionMask *place, given, const Attention *job, bint ignores):
    """Check a mask, and return the array that `place` points into."""
    cdef bint is_boolean = isinstance(given, cnp.ndarray) and given.dtype.kind == "b"
    cdef cnp.ndarray mask = dense(given, given.dtype if is_boolean else FLOAT32_DTYPE, "a mask")
    cdef ptrdiff_t[4] whole = [job.samples, job.heads, job.queries, job.keys]
    cdef ptrdiff_t[4] strides = [0, 0, 0, 0]
    cdef int axis, missing = 4 - mask.ndim
    for axis in range(mask.ndim):
        if missing < 0 or mask.shape[axis] not in (1, whole[missing + axis]):
            shape = job.samples, job.heads, job.queries, job.keys
            raise ValueError(f"a mask must broadcast to {shape}, got {shape_of(mask)}")
        if mask.shape[axis] > 1:
            strides[missing + axis] = mask.strides[axis] // <ptrdiff_t>cnp.PyArray_ITEMSIZE(mask)
    place.kind = MASK_ADDED
    if is_boolean:
        place.kind = MASK_TRUE_IGNORES if ignores else MASK_TRUE_ATTENDS
    place.values = HeadMatrices(address(mask), strides[0], strides[1], strides[2], 1)
    place.one_column = strides[3] == 0
    return mask


def attend_by_heads(
    cnp.ndarray q not None, cnp.ndarray k not None, cnp.ndarray v not None, tuple masks not None,
    ptrdiff_t heads, bint true_ignores, bint causal, double scale
):
    """`AttentionCall.out` for arrays (samples, tokens, features) whose features are cut into heads.

    It is None where that call would be `spoiled`, or has nothing to compute.
    """
    if q.ndim != 3 or k.ndim != 3 or v.ndim != 3:
        raise ValueError(f"q, k and v must have 3 axes, got {q.ndim}, {k.ndim} and {v.ndim}")
    if heads < 1 or len(masks) > ATTENTION_MASKS:
        raise ValueError(
            f"heads must be positive and masks at most {ATTENTION_MASKS}, "
            f"got {heads} and {len(masks)}"
        )
    cdef Attention job
    cdef int i, spoiled = False
    memset(&job, 0, sizeof(job))
    job.samples, job.heads, job.queries, job.keys = q.shape[0], heads, q.shape[1], k.shape[1]
    job.width, job.value_width = q.shape[2] // heads, v.shape[2] // heads
    job.causal, job.scale, job.spoiled = causal, scale, &spoiled
    q = cut_into_heads(&job.q, q, "q", &job, job.queries, job.width)
    k = cut_into_heads(&job.k, k, "k", &job, job.keys, job.width)
    v = cut_into_heads(&job.v, v, "v", &job, job.keys, job.value_width)
    cdef list kept = []
    for i in range(len(masks)):
        kept.append(broadcast_mask(&job.masks[i], masks[i], &job, true_ignores))
    cdef double work = <double>job.samples * job.queries * job.keys * v.shape[2]
    if work == 0:
        return None
    cdef cnp.npy_intp[3] shape = [job.samples, job.queries, v.shape[2]]
    cdef cnp.ndarray out = new_array(3, shape, FLOAT32_DTYPE)
    cut_into_heads(&job.out, out, "out", &job, job.queries, job.value_width)
    cdef cnp.ndarray normalizers = new_matrix(job.samples * job.queries, 2 * heads, FLOAT32_DTYPE)
    job.normalizers = address(normalizers)
    launch(attention_kernel(FLOAT32), &job, work)
    return None if spoiled else out
