# Kernels that work along one axis: running results, extremes and ranks.

cdef extern from "kernels/cumulative.h" nogil:
    ctypedef struct Lines:
        ptrdiff_t outer, count, inner
    enum:
        CUMULATIVE_OPERANDS
    const char *cumulative_name(int)
    int cumulative_operands(int)
    ctypedef struct Cumulative:
        Lines lines
        Stored operands[CUMULATIVE_OPERANDS]
        Stored out
        int op
    Kernel cumulative_kernel(Precision)

cdef extern from "kernels/extremes.h" nogil:
    ctypedef struct Extremes:
        Lines lines
        Stored x
        bint largest
        void *values
        void *places
        void *ties
    Kernel extremes_kernel(Precision)

cdef extern from "kernels/ranking.h" nogil:
    ctypedef struct TopPlaces:
        Stored x
        ptrdiff_t rows, count, k
        bint largest
        void *places
    Kernel top_places_kernel(Precision)
    ctypedef struct SortedPlaces:
        const void *edges
        const void *values
        ptrdiff_t rows, size, count
        bint right
        void *places
    Kernel sorted_places_kernel(Precision)

cdef list CUMULATIVE_NAMES = listed_names(cumulative_name)


cdef int check_axis(cnp.ndarray x, int axis) except -1:
    if not 0 <= axis < x.ndim:
        raise ValueError(f"axis must be in [0, {x.ndim}), got {axis}")
    return 0


cdef cnp.ndarray laid_out_like(cnp.ndarray x, cnp.ndarray model, str name):
    """A float array with the shape and the order of axes of a gapless model."""
    if shape_of(x) != shape_of(model):
        raise ValueError(f"{name} must have shape {shape_of(model)}, got {shape_of(x)}")
    cdef cnp.dtype dtype = float_dtype_of(x, name)
    cdef bint fits = is_readable_as(x, dtype)
    cdef int axis
    for axis in range(x.ndim):
        fits = fits and (
            broadcast_stride(x, axis, x.ndim) * cnp.PyArray_ITEMSIZE(model)
            == broadcast_stride(model, axis, x.ndim) * cnp.PyArray_ITEMSIZE(x)
        )
    return x if fits else copy_into(new_in_layout(model, x.ndim, x.shape, dtype), x)


cdef Lines lines_of(cnp.ndarray x, int axis) noexcept:
    """For a gapless array that is not empty."""
    cdef ptrdiff_t count = x.shape[axis]
    cdef ptrdiff_t inner = x.strides[axis] // cnp.PyArray_ITEMSIZE(x) if count > 1 else 1
    return Lines(cnp.PyArray_SIZE(x) // (count * inner), count, inner)


def cumulative(str name not None, int axis, cnp.dtype dtype not None, *operands):
    """A running result of float arrays of one shape, as floats or int64; see `cumulative.h`."""
    cdef Cumulative job
    job.op = position_in(CUMULATIVE_NAMES, name, "name")
    if len(operands) != cumulative_operands(job.op):
        raise TypeError(f"{name} takes {cumulative_operands(job.op)} arrays, got {len(operands)}")
    for operand in operands:
        if not isinstance(operand, cnp.ndarray):
            raise TypeError(f"an operand must be an array, got {describe(operand)}")
    cdef cnp.ndarray x = gapless(operands[0], "an operand")
    check_axis(x, axis)
    cdef cnp.ndarray out = new_in_layout(x, x.ndim, x.shape, dtype)
    if name.startswith("arg") and is_readable_as(out, INDEX_DTYPE):
        job.out = Stored(address(out), STORED_INT64)
    elif is_readable_as(out, float_dtype_of(out, "the result")):
        job.out = stored(out)
    else:
        raise TypeError(f"dtype must have this machine's byte order, got {dtype}")
    cdef list arrays = [x]
    for operand in operands[1:]:
        arrays.append(laid_out_like(operand, x, "an operand"))
    cdef int k
    for k in range(len(arrays)):
        job.operands[k] = stored(arrays[k])
    if cnp.PyArray_SIZE(x):
        job.lines = lines_of(x, axis)
        launch(cumulative_kernel(FLOAT64), &job, cnp.PyArray_SIZE(x))
    return out


def extremes(cnp.ndarray x not None, int axis, bint largest):
    """Along an axis, which stays with size one: the extreme values, where each first occurs, and
    how often. A NaN is the extreme, and is not counted. Float16 gives float32.
    """
    x = gapless(x, "x")
    check_axis(x, axis)
    if not x.shape[axis]:
        raise ValueError(f"x must have values along axis {axis}, got {describe(x)}")
    cdef cnp.npy_intp[WALK_AXES] sizes
    read_shape(sizes, shape_of(x))
    sizes[axis] = 1
    cdef Precision precision = working_precision(x)
    values = new_in_layout(x, x.ndim, sizes, dtype_of(precision))
    places = new_in_layout(x, x.ndim, sizes, INDEX_DTYPE)
    ties = new_in_layout(x, x.ndim, sizes, INDEX_DTYPE)
    cdef Extremes job
    if cnp.PyArray_SIZE(x):
        job = Extremes(
            lines_of(x, axis), stored(x), largest, address(values), address(places), address(ties)
        )
        launch(extremes_kernel(precision), &job, cnp.PyArray_SIZE(x))
    return values, places, ties


def top_places(cnp.ndarray x not None, ptrdiff_t k, bint largest):
    """Along the last axis, the places of the `k` largest or smallest floats, in order."""
    x = dense(x, float_dtype_of(x, "x"), "x")
    if x.ndim == 0 or not 0 <= k <= x.shape[x.ndim - 1]:
        raise ValueError(f"k must be from 0 to the last size of x, got {k} for {describe(x)}")
    cdef cnp.npy_intp[WALK_AXES] sizes
    read_shape(sizes, shape_of(x))
    cdef ptrdiff_t count = sizes[x.ndim - 1]
    sizes[x.ndim - 1] = k
    cdef cnp.ndarray places = new_array(x.ndim, sizes, INDEX_DTYPE)
    cdef TopPlaces job
    if cnp.PyArray_SIZE(places):
        job = TopPlaces(stored(x), cnp.PyArray_SIZE(x) // count, count, k, largest, address(places))
        launch(top_places_kernel(working_precision(x)), &job, cnp.PyArray_SIZE(x))
    return places


def sorted_places(cnp.ndarray edges not None, cnp.ndarray values not None, bint right):
    """`np.searchsorted` for each row of two float32 or float64 matrices."""
    edges = dense_matrix(edges, "edges")
    values = dense(values, edges.descr, "values")
    if values.ndim != 2 or values.shape[0] != edges.shape[0] or not edges.shape[1]:
        raise ValueError(
            f"values and edges must have the same rows, "
            f"got {describe(values)} and {describe(edges)}"
        )
    cdef cnp.ndarray places = new_array(2, values.shape, INDEX_DTYPE)
    cdef SortedPlaces job = SortedPlaces(
        address(edges),
        address(values),
        edges.shape[0],
        edges.shape[1],
        values.shape[1],
        right,
        address(places),
    )
    launch(sorted_places_kernel(precision_of(edges, "edges")), &job, 8 * cnp.PyArray_SIZE(values))
    return places
