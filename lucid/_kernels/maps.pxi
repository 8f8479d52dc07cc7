# Elementwise functions with broadcasting, and the sums that undo a broadcast.

cdef extern from "kernels/elementwise.h" nogil:
    ctypedef struct ElementwiseOp:
        const char *name
        int operands
    ElementwiseOp elementwise_op(int)
    ctypedef struct Block:
        ptrdiff_t rows, cols
        char *data[WALK_ARRAYS]
        const ptrdiff_t *row_stride
        const ptrdiff_t *col_stride
        const void *context
    ctypedef void (*BlockJob)(const Block *) noexcept nogil
    ctypedef struct ElementwiseCall:
        Walk walk
        int op
        BlockJob instead
        bint is_narrow[WALK_ARRAYS]
        Storage storage[WALK_ARRAYS]
    Kernel elementwise_kernel(Precision)

cdef extern from "kernels/sum.h" nogil:
    ctypedef struct AxisSum:
        Stored x
        void *out
        ptrdiff_t outer, count, inner
        double divisor
    Kernel axis_sum_kernel(Precision)

ctypedef union Constant:
    float single
    double twice
    long long whole  # Narrower integers read its first bytes, which are the low ones.

# From 2.6 on, NumPy's Cython header lacks this field, and `ufunc.types` would be Python's list.
cdef extern from *:
    "#define loop_types(ufunc) (((PyUFuncObject *)(ufunc))->types)"
    const char *loop_types(cnp.ufunc)

ctypedef void (*UfuncLoop)(
    char **, const cnp.npy_intp *, const cnp.npy_intp *, void *
) noexcept nogil

# Either our kernel's op, or if `loop` is set the inner loop of a NumPy ufunc.
ctypedef struct MapCall:
    ElementwiseCall kernel
    UfuncLoop loop
    void *loop_data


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


cdef int find_ufunc_loop(MapCall *call, cnp.ufunc ufunc, int type_num) noexcept:
    """Choose the loop that takes this type and gives it or booleans; return which, or -1."""
    cdef int number, k, matching, gives
    for number in range(ufunc.ntypes):
        matching, gives = 0, loop_types(ufunc)[number * ufunc.nargs + ufunc.nin]
        for k in range(ufunc.nin):
            matching += loop_types(ufunc)[number * ufunc.nargs + k] == type_num
        if matching < ufunc.nin or ufunc.functions[number] == NULL:
            continue
        if gives == type_num or gives == cnp.NPY_BOOL:
            call.loop = <UfuncLoop><void *>ufunc.functions[number]
            call.loop_data = ufunc.data[number] if ufunc.data != NULL else NULL
            call.kernel.instead = ufunc_block
            return gives
    return -1


cdef int shared_type(tuple operands) noexcept:
    """The one type of operands that may also be masks and real numbers, or -1."""
    cdef int found = -1, own
    for operand in operands:
        if isinstance(operand, cnp.ndarray):
            own = cnp.PyArray_TYPE(<cnp.ndarray>operand)
            if found < 0 or found == cnp.NPY_BOOL:
                found = own
            elif own != found and own != cnp.NPY_BOOL:
                return -1
        elif not isinstance(operand, (float, int)):
            return -1
    return found


cdef bint are_whole(tuple operands, cnp.dtype dtype) except -1:
    """Whether the operands are arrays of this integer or boolean dtype, or numbers that fit it."""
    cdef int bits = 8 * dtype.itemsize - cnp.PyTypeNum_ISSIGNED(dtype.type_num)
    for operand in operands:
        if isinstance(operand, cnp.ndarray):
            if cnp.PyArray_TYPE(<cnp.ndarray>operand) != dtype.type_num:
                return False
        elif type(operand) is not int or dtype.type_num == cnp.NPY_BOOL:
            return False
        elif operand.bit_length() > min(bits, 63) or (operand < 0 and bits % 8 == 0):
            return False
    return True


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


cdef cnp.ndarray readable_along(
    cnp.ndarray array, cnp.dtype dtype, cnp.ndarray result, int inner_axis
):
    """An operand of `dtype`, or a mask, that is contiguous or constant along the inner axis."""
    cdef ptrdiff_t stride = broadcast_stride(array, inner_axis, result.ndim)
    cdef bint is_mask = cnp.PyArray_TYPE(array) == cnp.NPY_BOOL
    if (is_mask or is_readable_as(array, dtype)) and (
        stride == 0 or stride == cnp.PyArray_ITEMSIZE(array)
    ):
        return array
    cdef cnp.npy_intp[WALK_AXES] sizes
    cdef int axis, extra = result.ndim - array.ndim
    for axis in range(result.ndim):
        sizes[axis] = array.shape[axis - extra] if axis >= extra else 1
    return copy_into(new_in_layout(result, result.ndim, sizes, dtype), array)


cdef int run_map(MapCall *call, cnp.dtype dtype, cnp.ndarray result, tuple operands) except -1:
    cdef ptrdiff_t count = cnp.PyArray_SIZE(result)
    if count == 0:
        return 0
    cdef Precision precision = FLOAT64 if dtype.type_num == cnp.NPY_FLOAT64 else FLOAT32
    cdef bint is_float = cnp.PyTypeNum_ISFLOAT(dtype.type_num)
    call.kernel.is_narrow[0] = cnp.PyArray_TYPE(result) == cnp.NPY_FLOAT16
    cdef cnp.ndarray array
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
        call.kernel.is_narrow[walk.arrays] = False
        if isinstance(operand, cnp.ndarray):
            array = readable_along(<cnp.ndarray>operand, dtype, result, inner_axis)
            if is_float and cnp.PyArray_ITEMSIZE(array) < 4:
                call.kernel.is_narrow[walk.arrays] = True
                call.kernel.storage[walk.arrays] = (
                    STORED_HALF if cnp.PyArray_ISFLOAT(array) else STORED_BOOL
                )
            if array is not operand:
                copies += (array,)
            walk_join(walk, order, array)
            continue
        if not is_float:
            constants[walk.arrays].whole = operand
        elif precision == FLOAT32:
            constants[walk.arrays].single = <float><double>operand
        else:
            constants[walk.arrays].twice = operand
        for place in range(walk.axes):
            walk.strides[place][walk.arrays] = 0
        walk.data[walk.arrays] = <char *>&constants[walk.arrays]
        walk.arrays += 1
    walk_simplify(walk)
    return launch(elementwise_kernel(precision), &call.kernel, count, result is operands[0])


cdef bint is_plain_ufunc(formula) except -1:
    return (
        isinstance(formula, np.ufunc)
        and formula.nout == 1
        and formula.signature is None
        and formula.nin < WALK_ARRAYS
    )


cdef class Elementwise:
    """A function of arrays and Python numbers that is threaded and keeps a permuted layout.

    `formula` is the name of a kernel, or a NumPy ufunc. The arrays must share one float dtype, or
    be masks; float16 is computed in float32. `for_integers` is a ufunc, which must never raise,
    for arrays that share an integer or the boolean dtype. Other operands go to `otherwise`.
    """

    cdef int op, operands
    cdef object ufunc, otherwise, for_integers

    def __cinit__(self, formula, otherwise, for_integers=None):
        self.otherwise, self.for_integers = otherwise, for_integers
        if is_plain_ufunc(formula):
            self.ufunc, self.operands = formula, formula.nin
        while self.ufunc is None and not self.operands:
            if elementwise_op(self.op).name == NULL:
                raise ValueError(
                    f"formula must be a ufunc or an elementwise kernel, got {formula!r}"
                )
            if elementwise_op(self.op).name.decode("ascii") == formula:
                self.operands = elementwise_op(self.op).operands
            else:
                self.op += 1
        if for_integers is not None and not (
            is_plain_ufunc(for_integers) and for_integers.nin == self.operands
        ):
            raise ValueError(f"for_integers must be a ufunc like {formula}, got {for_integers!r}")

    cdef int prepare(self, MapCall *call, int shared, tuple operands) except -2:
        """Choose the function for operands of a shared type; return the result's type, or -1."""
        if len(operands) != self.operands:
            raise TypeError(f"this kernel takes {self.operands} operands, got {len(operands)}")
        call.kernel.op, call.kernel.instead = self.op, NULL
        cdef int working = cnp.NPY_FLOAT32 if shared == cnp.NPY_FLOAT16 else shared, gives
        if working == cnp.NPY_FLOAT32 or working == cnp.NPY_FLOAT64:
            if self.ufunc is None:
                return shared
            gives = find_ufunc_loop(call, <cnp.ufunc>self.ufunc, working)
            return shared if gives == working else gives
        if (
            self.for_integers is not None
            and (shared == cnp.NPY_BOOL or cnp.PyTypeNum_ISINTEGER(shared))
            and are_whole(operands, cnp.PyArray_DescrFromType(shared))
        ):
            return find_ufunc_loop(call, <cnp.ufunc>self.for_integers, shared)
        return -1

    def __call__(self, *operands):
        cdef MapCall call
        cdef int shared = shared_type(operands), gives = self.prepare(&call, shared, operands)
        if gives < 0:
            return self.otherwise(*operands)
        cdef cnp.ndarray result = new_broadcast_result(operands, cnp.PyArray_DescrFromType(gives))
        run_map(&call, cnp.PyArray_DescrFromType(shared), result, operands)
        return result

    def update(self, cnp.ndarray target not None, other):
        """Replace `target` by the result for it and `other`, if one pass can; return whether."""
        cdef MapCall call
        cdef tuple operands = (target, other)
        cdef int shared = shared_type(operands)
        if not (
            self.prepare(&call, shared, operands) == shared == cnp.PyArray_TYPE(target)
            and cnp.PyArray_ISBEHAVED(target)
            and fills_its_memory(target)
        ):
            return False
        if isinstance(other, cnp.ndarray) and (
            not broadcasts_to(other, target.ndim, target.shape) or may_overlap(target, other)
        ):
            return False
        run_map(&call, target.descr, target, operands)
        return True


def sum_axes(cnp.ndarray x not None, tuple axes not None, double divisor=1):
    """The sum of floats over `axes`, which stay with size one, divided. Float16 gives float32."""
    cdef cnp.ndarray out = sum_in_passes(x, axes, divisor)
    if cnp.PyArray_ITEMSIZE(x) == 2 or within(out):
        return out
    # A partial sum may have overflowed. None can once the terms are this much smaller.
    cdef double shrink = 0.5 ** (x.size // out.size).bit_length()
    with np.errstate(all="ignore"):
        again = sum_in_passes(np.asarray(x * shrink), axes, divisor * shrink)
    np.copyto(out, again, where=~np.isfinite(out))
    return out


cdef cnp.ndarray sum_in_passes(cnp.ndarray x, tuple axes, double divisor):
    x = gapless(x, "x")
    cdef Precision precision = working_precision(x)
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
            stored(source), address(target), outer, count, inner, divisor if is_last else 1
        )
        launch(axis_sum_kernel(precision), &job, cnp.PyArray_SIZE(source))
        source = target
    return out
