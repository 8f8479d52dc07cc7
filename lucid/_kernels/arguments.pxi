# Checks and conversions between arrays and the pointers that C trusts.

cdef extern from "numpy/arrayobject.h":
    bint PyArray_CanCastTypeTo(cnp.dtype, cnp.dtype, cnp.NPY_CASTING)

cdef cnp.dtype FLOAT32_DTYPE = np.dtype(np.float32)
cdef cnp.dtype FLOAT64_DTYPE = np.dtype(np.float64)
cdef cnp.dtype INDEX_DTYPE = np.dtype(np.int64)


cdef inline tuple shape_of(cnp.ndarray array):
    return (<object>array).shape


cdef str describe(value):
    if isinstance(value, cnp.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    return type(value).__name__


cdef Precision precision_of(cnp.ndarray array, str name) except *:
    """The precision of a float32 or float64 array."""
    if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT32:
        return FLOAT32
    if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT64:
        return FLOAT64
    raise TypeError(f"{name} must be float32 or float64, got {describe(array)}")


cdef inline cnp.dtype dtype_of(Precision precision):
    return FLOAT32_DTYPE if precision == FLOAT32 else FLOAT64_DTYPE


cdef inline bint is_readable_as(cnp.ndarray array, cnp.dtype dtype) noexcept:
    """Whether C can read the array's elements as `dtype`, whatever its strides."""
    return cnp.PyArray_TYPE(array) == dtype.type_num and cnp.PyArray_ISBEHAVED_RO(array)


cdef cnp.ndarray copy_as(cnp.ndarray array, cnp.dtype dtype, str name):
    if not PyArray_CanCastTypeTo(array.descr, dtype, cnp.NPY_SAME_KIND_CASTING):
        raise TypeError(f"{name} must be convertible to {dtype}, got {describe(array)}")
    return copy_into(new_array(array.ndim, array.shape, dtype), array)


cdef cnp.ndarray dense(value, cnp.dtype dtype, str name, tuple shape=None):
    """An input as an aligned C-ordered array of `dtype`, copied only if it is not one yet."""
    if not isinstance(value, cnp.ndarray):
        raise TypeError(f"{name} must be an array, got {describe(value)}")
    cdef cnp.ndarray array = <cnp.ndarray>value
    if shape is not None and shape_of(array) != shape:
        raise ValueError(f"{name} must have shape {shape}, got {shape_of(array)}")
    if is_readable_as(array, dtype) and cnp.PyArray_IS_C_CONTIGUOUS(array):
        return array
    return copy_as(array, dtype, name)


cdef cnp.ndarray dense_or_none(value, cnp.dtype dtype, str name, tuple shape=None):
    return None if value is None else dense(value, dtype, name, shape)


cdef cnp.ndarray dense_matrix(cnp.ndarray array, str name):
    """A float32 or float64 matrix in C order."""
    if array.ndim != 2:
        raise ValueError(f"{name} must be a matrix, got {describe(array)}")
    return dense(array, dtype_of(precision_of(array, name)), name)


cdef inline void *address(cnp.ndarray array) noexcept:
    """The array's first element, or NULL for None."""
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef list listed_names(const char *(*name_of)(int) noexcept nogil):
    """The names in a C table that ends with NULL."""
    cdef list names = []
    while name_of(len(names)):
        names.append(name_of(len(names)).decode("ascii"))
    return names


cdef int position_in(list choices, str value, str name) except -1:
    cdef int position
    for position in range(len(choices)):
        if <str>choices[position] == value:
            return position
    raise ValueError(f"{name} must be one of {choices}, got {value!r}")
