# Reading and writing at positions along an axis, and windows along one.

cdef extern from "generic/along.h" nogil:
    ctypedef enum AlongOp:
        ALONG_READ
        ALONG_WRITE
    ctypedef struct Along:
        Walk walk
        ptrdiff_t count
        ptrdiff_t steps[WALK_ARRAYS]
        ptrdiff_t size, item
        AlongOp op
        bint is_whole, is_short
        int *found_outside
    Status move_along(const void *)

cdef list SCATTER_OPS = ["write", "add", "max", "min"]
cdef cnp.dtype SHORT_INDEX_DTYPE = np.dtype(np.int32)


cdef cnp.ndarray behaved(cnp.ndarray array, cnp.dtype dtype, str name):
    """An input that C can read as `dtype`, with any strides."""
    return array if is_readable_as(array, dtype) else copy_as(array, dtype, name)


cdef cnp.ndarray checked_positions(cnp.ndarray positions, cnp.ndarray table, int axis):
    check_axis(table, axis)
    if not (cnp.PyArray_ISNUMBER(table) and cnp.PyArray_ITEMSIZE(table) in (1, 2, 4, 8, 16)):
        raise TypeError(f"x must hold numbers, got {describe(table)}")
    if not cnp.PyArray_ISINTEGER(positions):
        raise TypeError(f"index must hold integers, got {describe(positions)}")
    cdef bint fits = positions.ndim == table.ndim
    cdef int each
    for each in range(table.ndim):
        fits = fits and (each == axis or positions.shape[each] <= table.shape[each])
    if not fits:
        raise ValueError(
            f"index must fit within shape {shape_of(table)} on every axis but {axis}, "
            f"got shape {shape_of(positions)}"
        )
    if is_readable_as(positions, SHORT_INDEX_DTYPE):
        return positions
    return behaved(positions, INDEX_DTYPE, "index")


cdef int run_along(
    AlongOp op, cnp.ndarray table, int axis, cnp.ndarray positions, cnp.ndarray values, kept
) except -1:
    if kept is not None and not (
        isinstance(kept, cnp.ndarray)
        and is_readable_as(kept, SHORT_INDEX_DTYPE)
        and cnp.PyArray_ISWRITEABLE(kept)
        and shape_of(kept) == shape_of(positions)
        and not may_overlap(kept, positions)
    ):
        raise ValueError(f"kept must be a new int32 array like the index, got {describe(kept)}")
    if not cnp.PyArray_SIZE(positions):
        return 0
    cdef Along job
    cdef int[WALK_AXES] order
    cdef int place, k, ndim = table.ndim, found_outside = False
    job.op, job.count, job.found_outside = op, 1, &found_outside
    job.size, job.item = table.shape[axis], cnp.PyArray_ITEMSIZE(table)
    job.is_whole, job.steps[3] = cnp.PyArray_ISINTEGER(table), 0
    job.is_short = cnp.PyArray_ITEMSIZE(positions) == 4
    walk_start(&job.walk, order, values)
    walk_join(&job.walk, order, positions)
    walk_join(&job.walk, order, table)
    if kept is not None:
        walk_join(&job.walk, order, kept)
    for place in range(ndim):
        if order[ndim - 1 - place] == axis:
            for k in range(job.walk.arrays):
                job.steps[k] = job.walk.strides[place][k]
            job.walk.strides[place][2] = 0
            if op != ALONG_READ:
                job.count, job.walk.shape[place] = job.walk.shape[place], 1
    walk_simplify(&job.walk)
    launch(move_along, &job, cnp.PyArray_SIZE(positions))
    if found_outside:
        outside = positions[(positions < 0) | (positions >= job.size)]
        raise IndexError(f"index must be in [0, {job.size}), got {outside[0]}")
    return 0


def gather(cnp.ndarray x not None, int axis, cnp.ndarray positions not None, kept=None):
    """The values at integer positions along an axis. On other axes the positions may stop short.

    `kept`, an int32 array, gets a copy of the positions in the same pass.
    """
    positions = checked_positions(positions, x, axis)
    x = behaved(x, cnp.PyArray_DescrFromType(cnp.PyArray_TYPE(x)), "x")
    cdef cnp.ndarray out = new_in_layout(positions, x.ndim, positions.shape, x.descr)
    run_along(ALONG_READ, x, axis, positions, out, kept)
    return out


def scatter(
    str op not None,
    cnp.ndarray x not None,
    int axis,
    cnp.ndarray positions not None,
    cnp.ndarray values not None,
    kept=None,
):
    """A copy of `x` in which each value, in order, is combined with the element at its position.

    `op` is "write", or for float32, float64 and int64 also "add", "max" or "min". `kept` is as in
    `gather`.
    """
    cdef AlongOp number = <AlongOp>(<int>ALONG_WRITE + position_in(SCATTER_OPS, op, "op"))
    positions = checked_positions(positions, x, axis)
    cdef cnp.dtype dtype = cnp.PyArray_DescrFromType(cnp.PyArray_TYPE(x))
    if number != ALONG_WRITE and dtype != INDEX_DTYPE:
        precision_of(x, "x")
    if shape_of(values) != shape_of(positions):
        raise ValueError(f"values must have shape {shape_of(positions)}, got {shape_of(values)}")
    cdef cnp.ndarray out = copy_of(x, dtype)
    run_along(number, out, axis, positions, behaved(values, dtype, "values"), kept)
    return out


def window_view(cnp.ndarray x not None, int axis, ptrdiff_t size, ptrdiff_t step):
    """A read-only view of windows along `axis`, with their elements along a new last axis."""
    check_axis(x, axis)
    if not (0 <= size <= x.shape[axis] and step >= 1 and x.ndim < WALK_AXES):
        raise ValueError(f"{describe(x)} has no windows of size {size} and step {step}")
    cdef cnp.npy_intp[WALK_AXES] sizes, strides
    cdef int each
    for each in range(x.ndim):
        sizes[each], strides[each] = x.shape[each], x.strides[each]
    sizes[x.ndim], strides[x.ndim] = size, x.strides[axis]
    sizes[axis] = (x.shape[axis] - size) // step + 1
    strides[axis] *= step if sizes[axis] > 1 else 1
    return strided_view(x, x.ndim + 1, sizes, strides)
