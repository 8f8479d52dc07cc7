# Arrays in permuted memory layouts, such as channels-last, and copies between layouts.

from libc.stdlib cimport llabs
from libc.string cimport memcpy

cdef extern from "kernels/copy.h" nogil:
    enum:
        WALK_AXES
        WALK_ARRAYS
    ctypedef struct Walk:
        int axes, arrays
        ptrdiff_t shape[WALK_AXES]
        ptrdiff_t strides[WALK_AXES][WALK_ARRAYS]
        char *data[WALK_ARRAYS]
    void walk_simplify(Walk *)
    ctypedef enum CopySource:
        FROM_SAME
        FROM_OTHER_FLOAT
        FROM_UINT8
        FROM_BOOL
        FROM_INT64
        FROM_HALF
        TO_HALF
        HALF_TO_HALF
    ctypedef struct StridedCopy:
        Walk walk
        CopySource source
    Kernel strided_copy_kernel(Precision)

cdef extern from "generic/stored.h" nogil:
    ctypedef enum Storage:
        STORED_BOOL
        STORED_HALF
        STORED_FLOAT
        STORED_DOUBLE
        STORED_INT64
    ctypedef struct Stored:
        void *data
        Storage storage

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        void *, cnp.dtype, int, const cnp.npy_intp *, const cnp.npy_intp *, void *, int, void *
    )

cdef enum:
    # Below this many values, NumPy's copy is done before ours has been planned.
    PLANNED_COPY_FROM = 1024


cdef cnp.dtype HALF_DTYPE = np.dtype(np.float16)


cdef cnp.dtype float_dtype_of(cnp.ndarray array, str name):
    """The dtype of a float16, float32 or float64 array, in this machine's byte order."""
    if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT16:
        return HALF_DTYPE
    return dtype_of(precision_of(array, name))


cdef inline Stored stored(cnp.ndarray floats) noexcept:
    cdef ptrdiff_t size = cnp.PyArray_ITEMSIZE(floats)
    return Stored(
        address(floats), STORED_HALF if size == 2 else STORED_FLOAT if size == 4 else STORED_DOUBLE
    )


cdef inline ptrdiff_t broadcast_stride(cnp.ndarray array, int axis, int ndim) noexcept:
    """The array's stride along an axis of a result with `ndim` axes; zero if it is constant."""
    axis -= ndim - array.ndim
    return array.strides[axis] if axis >= 0 and array.shape[axis] > 1 else 0


cdef bint broadcasts_to(cnp.ndarray array, int ndim, const cnp.npy_intp *shape) noexcept:
    cdef int axis, extra = ndim - array.ndim
    if extra < 0:
        return False
    for axis in range(array.ndim):
        if array.shape[axis] != 1 and array.shape[axis] != shape[extra + axis]:
            return False
    return True


cdef bint memory_order(int *order, cnp.ndarray model, int ndim) noexcept:
    """List the axes from the outermost in memory to the innermost; return whether any moved.

    An axis along which the model is constant keeps its place.
    """
    cdef int axis, later
    cdef ptrdiff_t stride
    cdef bint moved = False
    for axis in range(ndim):
        order[axis] = axis
    if not cnp.PyArray_IS_C_CONTIGUOUS(model):
        for axis in range(ndim):
            for later in range(axis + 1, ndim):
                stride = llabs(broadcast_stride(model, order[axis], ndim))
                if 0 < stride < llabs(broadcast_stride(model, order[later], ndim)):
                    order[axis], order[later] = order[later], order[axis]
                    moved = True
    return moved


cdef cnp.ndarray new_in_layout(
    cnp.ndarray model, int ndim, const cnp.npy_intp *shape, cnp.dtype dtype
):
    """An uninitialised array whose axes lie in memory in the order of the model's."""
    cdef int[WALK_AXES] order
    if not memory_order(order, model, ndim):
        return new_array(ndim, shape, dtype)
    cdef cnp.npy_intp[WALK_AXES] sizes, places
    cdef int place
    for place in range(ndim):
        sizes[place], places[order[place]] = shape[order[place]], place
    cdef cnp.PyArray_Dims permutation
    permutation.ptr, permutation.len = places, ndim
    return cnp.PyArray_Transpose(new_array(ndim, sizes, dtype), &permutation)


cdef void walk_join(Walk *walk, const int *order, cnp.ndarray array) noexcept:
    cdef int place
    for place in range(walk.axes):
        walk.strides[walk.axes - 1 - place][walk.arrays] = broadcast_stride(
            array, order[place], walk.axes
        )
    walk.data[walk.arrays] = <char *>address(array)
    walk.arrays += 1


cdef void walk_start(Walk *walk, int *order, cnp.ndarray result) noexcept:
    """Begin a walk in the memory order of its result, and leave that in `order`."""
    cdef int place
    memory_order(order, result, result.ndim)
    walk.axes, walk.arrays = result.ndim, 0
    for place in range(result.ndim):
        walk.shape[result.ndim - 1 - place] = result.shape[order[place]]
    walk_join(walk, order, result)


cdef bint fills_its_memory(cnp.ndarray array) noexcept:
    """Whether the array is C-ordered once its axes are put in memory order."""
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return True
    cdef int[WALK_AXES] order
    cdef Walk walk
    walk_start(&walk, order, array)
    walk_simplify(&walk)
    return walk.shape[1] == 1 and walk.strides[0][0] == cnp.PyArray_ITEMSIZE(array)


cdef size_t memory_edge(cnp.ndarray array, bint upper) noexcept:
    cdef size_t edge = <size_t>address(array) + upper * cnp.PyArray_ITEMSIZE(array)
    cdef int axis
    for axis in range(array.ndim):
        if (array.strides[axis] > 0) == upper:
            edge += (array.shape[axis] - 1) * array.strides[axis]
    return edge


cdef bint may_overlap(cnp.ndarray a, cnp.ndarray b) noexcept:
    return memory_edge(a, False) < memory_edge(b, True) and (
        memory_edge(b, False) < memory_edge(a, True)
    )


cdef int copy_source(cnp.ndarray target, cnp.ndarray source) noexcept:
    """How our kernel would read the source, or -1 for a copy that it cannot make."""
    cdef int to = cnp.PyArray_TYPE(target), origin = cnp.PyArray_TYPE(source)
    cdef ptrdiff_t size = cnp.PyArray_ITEMSIZE(target)
    if (
        not (cnp.PyArray_ISBEHAVED(target) and cnp.PyArray_ISBEHAVED_RO(source))
        or (size != 4 and size != 8 and to != cnp.NPY_FLOAT16)
        or not (cnp.PyArray_ISFLOAT(target) or cnp.PyArray_ISINTEGER(target))
        or not broadcasts_to(source, target.ndim, target.shape)
        or may_overlap(target, source)
    ):
        return -1
    if to == cnp.NPY_FLOAT16:
        return HALF_TO_HALF if origin == to else TO_HALF if origin == cnp.NPY_FLOAT32 else -1
    if origin == to:
        return FROM_SAME
    if not cnp.PyArray_ISFLOAT(target):
        return -1
    if origin == cnp.NPY_FLOAT32 or origin == cnp.NPY_FLOAT64:
        return FROM_OTHER_FLOAT
    if origin == cnp.NPY_FLOAT16:
        return FROM_HALF
    if origin == cnp.NPY_INT64:
        return FROM_INT64
    return FROM_UINT8 if origin == cnp.NPY_UINT8 else FROM_BOOL if origin == cnp.NPY_BOOL else -1


cdef void face_the_source(Walk *walk, ptrdiff_t size) noexcept:
    """Make the source's contiguous axis the rows of each block, which is then transposed."""
    cdef int axis, k
    if walk.strides[0][1] == 0:
        return
    for axis in range(2, walk.axes):
        if walk.strides[axis][1] == size:
            walk.shape[1], walk.shape[axis] = walk.shape[axis], walk.shape[1]
            for k in range(2):
                walk.strides[1][k], walk.strides[axis][k] = (
                    walk.strides[axis][k], walk.strides[1][k]
                )


cpdef cnp.ndarray copy_into(cnp.ndarray target, values):
    """`target[...] = values` with any cast and no warning; return the target."""
    if target is None:
        raise TypeError("target must be an array, got None")
    cdef cnp.ndarray source = values if isinstance(values, cnp.ndarray) else np.asarray(values)
    cdef bint same = cnp.PyArray_TYPE(source) == cnp.PyArray_TYPE(target)
    cdef ptrdiff_t count = cnp.PyArray_SIZE(target), size = cnp.PyArray_ITEMSIZE(target)
    if source.ndim == 0 and not same and count > 1:
        source, same = copy_into(new_array(0, NULL, target.descr), source), True
    cdef int kind = -1 if count < (PLANNED_COPY_FROM if same else 1) else (
        copy_source(target, source)
    )
    if kind < 0:
        if same or PyArray_CanCastTypeTo(source.descr, target.descr, cnp.NPY_SAFE_CASTING):
            cnp.PyArray_CopyInto(target, source)
        else:
            with np.errstate(all="ignore"):
                cnp.PyArray_CopyInto(target, source)
        return target

    cdef int[WALK_AXES] order
    cdef StridedCopy copy
    copy.source = <CopySource>kind
    walk_start(&copy.walk, order, target)
    walk_join(&copy.walk, order, source)
    walk_simplify(&copy.walk)
    face_the_source(&copy.walk, cnp.PyArray_ITEMSIZE(source))
    launch(strided_copy_kernel(FLOAT64 if size == 8 else FLOAT32), &copy, count, in_place=True)
    return target


cdef int read_shape(cnp.npy_intp *sizes, tuple shape) except -1:
    if len(shape) > WALK_AXES:
        raise ValueError(f"shape must have at most {WALK_AXES} axes, got {len(shape)}")
    cdef int axis
    for axis in range(len(shape)):
        sizes[axis] = shape[axis]
    return len(shape)


def empty_like(cnp.ndarray model not None, cnp.dtype dtype=None, tuple shape=None):
    """Like `np.empty_like`, which keeps a permuted layout, from the buffer cache."""
    if dtype is None:
        dtype = model.descr
    if shape is None:
        return new_in_layout(model, model.ndim, model.shape, dtype)
    cdef cnp.npy_intp[WALK_AXES] sizes
    return new_in_layout(model, read_shape(sizes, shape), sizes, dtype)


cpdef cnp.ndarray copy_of(cnp.ndarray x, cnp.dtype dtype=None):
    """A copy in the same memory layout, with no gaps."""
    if x is None:
        raise TypeError("x must be an array, got None")
    return copy_into(new_in_layout(x, x.ndim, x.shape, x.descr if dtype is None else dtype), x)


cdef cnp.ndarray gapless(cnp.ndarray x, str name):
    """A float array that C can read and that fills its memory, in any order of axes."""
    cdef cnp.dtype dtype = float_dtype_of(x, name)
    return x if is_readable_as(x, dtype) and fills_its_memory(x) else copy_of(x, dtype)


def broadcast_view(cnp.ndarray x not None, tuple shape not None):
    """Like `np.broadcast_to`, in a tenth of the time."""
    cdef cnp.npy_intp[WALK_AXES] sizes, strides
    cdef int axis, ndim = read_shape(sizes, shape)
    if not broadcasts_to(x, ndim, sizes):
        raise ValueError(f"shape must be one that {shape_of(x)} broadcasts to, got {shape}")
    for axis in range(ndim):
        strides[axis] = broadcast_stride(x, axis, ndim)
    return strided_view(x, ndim, sizes, strides)


cdef strided_view(cnp.ndarray x, int ndim, const cnp.npy_intp *sizes, const cnp.npy_intp *strides):
    """A read-only view that starts where `x` does."""
    Py_INCREF(x.descr)  # PyArray_NewFromDescr takes this reference.
    view = PyArray_NewFromDescr(
        <void *>cnp.ndarray, x.descr, ndim, sizes, strides, address(x), 0, NULL
    )
    cnp.set_array_base(view, x)
    return view


def owner_of(cnp.ndarray array not None):
    """The array that this one is a view of, or the array itself."""
    while cnp.PyArray_BASE(array) != NULL and cnp.PyArray_Check(<object>cnp.PyArray_BASE(array)):
        array = <cnp.ndarray>cnp.PyArray_BASE(array)
    return array


def join_small(tuple arrays not None, int axis, ptrdiff_t limit):
    """`np.concatenate` of C-ordered arrays of one dtype that have fewer than `limit` values.

    Returns the result and each array's size along the axis, or None for any other arrays.
    """
    cdef cnp.ndarray array, first = None
    cdef cnp.npy_intp[WALK_AXES] shape
    cdef ptrdiff_t rows = 1, row, width
    cdef int each
    cdef list sizes = []
    for item in arrays:
        if type(item) is not cnp.ndarray:
            return None
        array = <cnp.ndarray>item
        if first is None:
            if not (0 <= axis < array.ndim <= WALK_AXES and cnp.PyArray_ISNUMBER(array)):
                return None
            first, shape[axis] = array, 0
        limit -= cnp.PyArray_SIZE(array) or limit
        if limit <= 0 or array.descr is not first.descr or array.ndim != first.ndim:
            return None
        for each in range(first.ndim):
            if each != axis:
                shape[each] = array.shape[each]
                if shape[each] != first.shape[each]:
                    return None
        if not cnp.PyArray_IS_C_CONTIGUOUS(array):
            return None
        shape[axis] += array.shape[axis]
        sizes.append(array.shape[axis])
    if first is None:
        return None
    for each in range(axis):
        rows *= shape[each]
    cdef cnp.ndarray out = new_array(first.ndim, shape, first.descr)
    cdef char *target = <char *>address(out)
    cdef ptrdiff_t stride = cnp.PyArray_NBYTES(out) // rows
    for item in arrays:
        array = <cnp.ndarray>item
        width = cnp.PyArray_NBYTES(array) // rows
        for row in range(rows):
            memcpy(target + row * stride, <char *>address(array) + row * width, width)
        target += width
    return out, sizes


def call_with_cache(function, *arguments):
    """Call a NumPy function so that the arrays it makes come from the buffer cache."""
    previous = PyDataMem_SetHandler(cache_capsule)
    try:
        return function(*arguments)
    finally:
        PyDataMem_SetHandler(previous)
