# Elementwise functions with broadcasting, and the sums that undo a broadcast.

cdef extern from "kernels/elementwise.h" nogil:
    ctypedef struct ElementwiseOp:
        const char *name
        int operands
    ElementwiseOp elementwise_op(int)
    ctypedef struct ElementwiseCall:
        Walk walk
        int op
    Kernel elementwise_kernel(Precision)
    ctypedef struct Block:
        ptrdiff_t rows, cols
        char *data[WALK_ARRAYS]
        const ptrdiff_t *row_stride
        const ptrdiff_t *col_stride
        const void *context
    void walk_blocks(const Walk *, ptrdiff_t, void (*)(const Block *) noexcept nogil, const void *)

cdef extern from "kernels/sum.h" nogil:
    ctypedef struct AxisSum:
        const void *x
        void *out
        ptrdiff_t outer, count, inner
        double divisor
    Kernel axis_sum_kernel(Precision)

ctypedef union Constant:
    float single
    double twice

ctypedef void (*UfuncLoop)(
    char **, const cnp.npy_intp *, const cnp.npy_intp *, void *
) noexcept nogil

# Either our kernel's op, or if `loop` is set the inner loop of a NumPy ufunc.
ctypedef struct MapCall:
    ElementwiseCall kernel
    UfuncLoop loop
    void *loop_data

cdef enum:
    # NumPy's loops serve the rarer functions, which cost at least four additions.
    UFUNC_GRAIN = 8192


cdef void ufunc_block(const Block *block) noexcept nogil:
    cdef const MapCall *call = <const MapCall *>block.context
    cdef int k, own, arrays = call.kernel.walk.arrays
    cdef char *pointers[WALK_ARRAYS]
    cdef cnp.npy_intp[WALK_ARRAYS] steps
    cdef cnp.npy_intp row, count = block.cols
    for row in range(block.rows):
        for k in range(arrays):
            own = (k + 1) % arrays  # NumPy has the result last.
            pointers[k] = block.data[own] + row * block.row_stride[own]
            steps[k] = block.col_stride[own]
        call.loop(pointers, &count, steps, call.loop_data)


cdef Status run_ufunc(const void *call) noexcept nogil:
    walk_blocks(&(<const MapCall *>call).kernel.walk, UFUNC_GRAIN, ufunc_block, call)
    return STATUS_OK


cdef int find_ufunc_loop(MapCall *call, cnp.ufunc ufunc, int type_num) except -1:
    cdef int number, k, matching
    for number in range(ufunc.ntypes):
        matching = 0
        for k in range(ufunc.nargs):
            matching += ufunc.types[number * ufunc.nargs + k] == type_num
        if matching == ufunc.nargs and ufunc.functions[number] != NULL:
            call.loop = <UfuncLoop><void *>ufunc.functions[number]
            call.loop_data = ufunc.data[number] if ufunc.data != NULL else NULL
            return 0
    raise TypeError(f"{ufunc} must have a loop from floats to floats")


cdef cnp.dtype shared_float(tuple operands):
    """The one dtype, float32 or float64, of operands that may also be masks and real numbers."""
    cdef int found = cnp.NPY_BOOL, own
    for operand in operands:
        if isinstance(operand, cnp.ndarray):
            own = cnp.PyArray_TYPE(<cnp.ndarray>operand)
            if found == cnp.NPY_BOOL:
                found = own
            elif own != found and own != cnp.NPY_BOOL:
                return None
        elif not isinstance(operand, (float, int)):
            return None
    if found == cnp.NPY_FLOAT32:
        return FLOAT32_DTYPE
    return FLOAT64_DTYPE if found == cnp.NPY_FLOAT64 else None


cdef cnp.ndarray new_broadcast_result(tuple operands, cnp.dtype dtype):
    """An array of the operands' joint shape, laid out like the first that has the most values."""
    cdef cnp.npy_intp[WALK_AXES] sizes  # Right-aligned, as shapes are for broadcasting.
    cdef cnp.ndarray array, model = None
    cdef int axis, place, ndim = 0
    cdef double values, most = -1
    for operand in operands:
        if not isinstance(operand, cnp.ndarray):
            continue
        array = <cnp.ndarray>operand
        while ndim < array.ndim:
            ndim += 1
            sizes[WALK_AXES - ndim] = 1
        values = 0.99 if cnp.PyArray_TYPE(array) == cnp.NPY_BOOL else 1  # A mask loses ties.
        for axis in range(array.ndim):
            place = WALK_AXES - array.ndim + axis
            if sizes[place] == 1:
                sizes[place] = array.shape[axis]
            elif array.shape[axis] != 1 and array.shape[axis] != sizes[place]:
                shapes = " and ".join([str(np.shape(each)) for each in operands])
                raise ValueError(f"the operands' shapes must broadcast together, got {shapes}")
            if array.strides[axis]:
                values *= array.shape[axis]
        if values > most:
            most, model = values, array
    return new_in_layout(model, ndim, &sizes[0] + (WALK_AXES - ndim), dtype)


cdef cnp.ndarray readable_along(cnp.ndarray array, cnp.ndarray result, int inner_axis):
    """An operand that is contiguous or constant along the result's innermost axis."""
    cdef ptrdiff_t stride = broadcast_stride(array, inner_axis, result.ndim)
    if is_readable_as(array, result.descr) and (
        stride == 0 or stride == cnp.PyArray_ITEMSIZE(array)
    ):
        return array
    cdef cnp.npy_intp[WALK_AXES] sizes
    cdef int axis, extra = result.ndim - array.ndim
    for axis in range(result.ndim):
        sizes[axis] = array.shape[axis - extra] if axis >= extra else 1
    return copy_into(new_in_layout(result, result.ndim, sizes, result.descr), array)


cdef int run_map(MapCall *call, cnp.ndarray result, tuple operands) except -1:
    cdef ptrdiff_t count = cnp.PyArray_SIZE(result)
    if count == 0:
        return 0
    cdef Precision precision = precision_of(result, "result")
    cdef Walk *walk = &call.kernel.walk
    cdef Constant[WALK_ARRAYS] constants
    cdef int[WALK_AXES] order
    cdef int place, inner_axis = -1
    walk_start(walk, order, result)
    for place in range(result.ndim):
        if result.shape[order[place]] > 1:
            inner_axis = order[place]
    cdef tuple copies = ()  # Keeps them alive.
    for operand in operands:
        if isinstance(operand, cnp.ndarray):
            array = readable_along(<cnp.ndarray>operand, result, inner_axis)
            if array is not operand:
                copies += (array,)
            walk_join(walk, order, array)
            continue
        if precision == FLOAT32:
            constants[walk.arrays].single = <float><double>operand
        else:
            constants[walk.arrays].twice = operand
        for place in range(walk.axes):
            walk.strides[place][walk.arrays] = 0
        walk.data[walk.arrays] = <char *>&constants[walk.arrays]
        walk.arrays += 1
    walk_simplify(walk)
    cdef bint in_place = result is operands[0]
    if call.loop != NULL:
        return launch(run_ufunc, call, count, in_place)
    return launch(elementwise_kernel(precision), &call.kernel, count, in_place)


cdef class Elementwise:
    """A function of arrays and Python numbers that is threaded and keeps a permuted layout.

    `formula` is the name of a kernel, or a NumPy ufunc. The arrays must share one dtype, float32
    or float64, or be boolean. Other operands are passed to `otherwise`.
    """

    cdef int op, operands
    cdef object ufunc, otherwise

    def __cinit__(self, formula, otherwise):
        self.otherwise = otherwise
        if isinstance(formula, np.ufunc) and formula.nout == 1 and formula.signature is None:
            self.ufunc, self.operands = formula, formula.nin
            if self.operands < WALK_ARRAYS:
                return
        while elementwise_op(self.op).name != NULL:
            if elementwise_op(self.op).name.decode("ascii") == formula:
                self.operands = elementwise_op(self.op).operands
                return
            self.op += 1
        raise ValueError(f"formula must be a ufunc or an elementwise kernel, got {formula!r}")

    cdef cnp.dtype checked(self, tuple operands):
        if len(operands) != self.operands:
            raise TypeError(f"this kernel takes {self.operands} operands, got {len(operands)}")
        return shared_float(operands)

    cdef int run(self, cnp.ndarray result, tuple operands) except -1:
        cdef MapCall call
        call.kernel.op, call.loop = self.op, NULL
        if self.ufunc is not None:
            find_ufunc_loop(&call, <cnp.ufunc>self.ufunc, cnp.PyArray_TYPE(result))
        return run_map(&call, result, operands)

    def __call__(self, *operands):
        cdef cnp.dtype dtype = self.checked(operands)
        if dtype is None:
            return self.otherwise(*operands)
        cdef cnp.ndarray result = new_broadcast_result(operands, dtype)
        self.run(result, operands)
        return result

    def update(self, cnp.ndarray target not None, other):
        """Replace `target` by the result for it and `other`, if one pass can; return whether."""
        operands = (target, other)
        if not (
            self.checked(operands) is target.descr
            and cnp.PyArray_ISBEHAVED(target)
            and fills_its_memory(target)
        ):
            return False
        if isinstance(other, cnp.ndarray) and (
            not broadcasts_to(other, target.ndim, target.shape) or may_overlap(target, other)
        ):
            return False
        self.run(target, operands)
        return True


def sum_axes(cnp.ndarray x not None, tuple axes not None, double divisor=1):
    """The sum of a float32 or float64 array over `axes`, which stay with size one, divided."""
    cdef cnp.ndarray out = sum_in_passes(x, axes, divisor)
    if within(out):
        return out
    # A partial sum may have overflowed. None can once the terms are this much smaller.
    cdef double shrink = 0.5 ** (x.size // out.size).bit_length()
    with np.errstate(all="ignore"):
        again = sum_in_passes(np.asarray(x * shrink), axes, divisor * shrink)
    np.copyto(out, again, where=~np.isfinite(out))
    return out


cdef cnp.ndarray sum_in_passes(cnp.ndarray x, tuple axes, double divisor):
    cdef Precision precision = precision_of(x, "x")
    cdef cnp.dtype dtype = dtype_of(precision)
    cdef cnp.npy_intp[WALK_AXES] sizes
    cdef int[WALK_AXES] order
    cdef int axis, place, ndim = read_shape(sizes, shape_of(x))
    for axis in axes:
        if not 0 <= axis < ndim:
            raise ValueError(f"axes must be in [0, {ndim}), got {axes}")
        sizes[axis] = 1
    cdef cnp.ndarray out = new_in_layout(x, ndim, sizes, dtype)
    if cnp.PyArray_SIZE(x) == 0:
        return copy_into(out, 0 if divisor else np.nan)
    if not (is_readable_as(x, dtype) and fills_its_memory(x)):
        x = copy_of(x, dtype)
    memory_order(order, x, ndim)

    # One pass for each run of summed axes in memory, from the innermost outwards.
    cdef ptrdiff_t inner = 1, count, outer = cnp.PyArray_SIZE(x)
    cdef cnp.ndarray source = x, target = None
    cdef AxisSum job
    place = ndim - 1
    while target is not out:
        count = 1
        while place >= 0 and (count == 1 or sizes[order[place]] == 1):
            axis = order[place]
            inner *= sizes[axis]
            count *= x.shape[axis] // sizes[axis]
            outer //= x.shape[axis]
            place -= 1
        is_last = outer * inner == cnp.PyArray_SIZE(out)
        target = out if is_last else new_matrix(outer, inner, dtype)
        job = AxisSum(
            address(source), address(target), outer, count, inner, divisor if is_last else 1
        )
        launch(axis_sum_kernel(precision), &job, cnp.PyArray_SIZE(source))
        source = target
    return out
