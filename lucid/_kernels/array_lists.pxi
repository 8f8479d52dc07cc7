# Lists of float arrays for kernels that work through many at once, and the gradients of a list of
# parameters.

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

cdef extern from "generic/spans.h" nogil:
    ctypedef struct Span:
        pass
    ctypedef struct SpanList:
        Span *spans
        ptrdiff_t count, values, units
    void spans_append(SpanList *, void *, Precision, ptrdiff_t, ptrdiff_t)


cdef inline bint is_float_array(value) noexcept:
    if not isinstance(value, cnp.ndarray):
        return False
    cdef int kind = cnp.PyArray_TYPE(<cnp.ndarray>value)
    return kind == cnp.NPY_FLOAT32 or kind == cnp.NPY_FLOAT64 or kind == cnp.NPY_FLOAT16


cdef inline Precision working_precision(cnp.ndarray array) noexcept:
    return FLOAT64 if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT64 else FLOAT32


cdef inline ptrdiff_t output_units(cnp.ndarray array) noexcept:
    """The slices along the first axis; a scalar or a vector is one unit."""
    return array.shape[0] if array.ndim > 1 else 1


cdef void *take_records(Py_ssize_t count, size_t record_bytes) except NULL:
    cdef void *records = PyMem_Malloc((count + 1) * record_bytes)
    if records == NULL:
        raise MemoryError("out of memory for a list of arrays")
    return records


@cython.final
@cython.internal
cdef class ArrayList:
    """A `SpanList` and the arrays behind it. One that C cannot use as it is goes through a copy."""

    cdef SpanList spans
    cdef list in_use, copied

    def __cinit__(self, Py_ssize_t capacity):
        self.spans.spans = <Span *>take_records(capacity, sizeof(Span))
        self.in_use, self.copied = [], []

    def __dealloc__(self):
        PyMem_Free(self.spans.spans)

    cdef void *values_of(self, cnp.ndarray array, Precision precision, bint written) except? NULL:
        """The values of a float array in C order, valid for as long as this list lives."""
        cdef int kind = cnp.NPY_FLOAT32 if precision == FLOAT32 else cnp.NPY_FLOAT64
        if cnp.PyArray_TYPE(array) == kind and cnp.PyArray_ISCARRAY_RO(array):
            self.in_use.append(array)
            return cnp.PyArray_DATA(array)
        cdef cnp.ndarray copy = copy_as(array, dtype_of(precision), "array")
        self.in_use.append(copy)
        if written:
            self.copied.append((array, copy))
        return address(copy)

    cdef int append(self, cnp.ndarray array, ptrdiff_t units, bint written) except -1:
        cdef Precision precision = working_precision(array)
        cdef ptrdiff_t unit_size = cnp.PyArray_SIZE(array) // units if units else 0
        cdef void *values = self.values_of(array, precision, written)
        spans_append(&self.spans, values, precision, units, unit_size)
        return 0

    cdef int copy_back(self) except -1:
        for array, usable in self.copied:
            cnp.PyArray_CopyInto(array, usable)
        return 0


cdef cnp.ndarray in_memory_order(cnp.ndarray array):
    """A view whose axes go from the widest stride to the narrowest, which often saves a copy."""
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return array
    return np.transpose(array, np.argsort((<object>array).strides)[::-1])


cdef ArrayList array_list(tuple arrays, bint per_unit, bint written):
    cdef ArrayList listed = ArrayList(len(arrays))
    for array in arrays:
        if not is_float_array(array):
            raise TypeError(f"arrays must hold float arrays, got {describe(array)}")
        if written and not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array):
            raise ValueError("arrays must be writable, got a read-only one")
        if per_unit:
            listed.append(<cnp.ndarray>array, output_units(<cnp.ndarray>array), written)
        else:
            listed.append(in_memory_order(<cnp.ndarray>array), 1, written)
    return listed


@cython.final
@cython.internal
cdef class AddressSet:
    """Up to `capacity` addresses. A Python set would cost more than clipping a small tensor."""

    cdef const void **slots
    cdef size_t mask

    def __cinit__(self, size_t capacity):
        while self.mask < 2 * capacity:
            self.mask = 2 * self.mask + 1
        self.slots = <const void **>take_records(self.mask + 1, sizeof(void *))
        memset(self.slots, 0, (self.mask + 1) * sizeof(void *))

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef bint add(self, const void *pointer) noexcept:
        """Whether the address is new."""
        cdef size_t i = (<size_t>pointer * 0x9E3779B97F4A7C15ULL >> 32) & self.mask
        while self.slots[i] != NULL:
            if self.slots[i] == pointer:
                return False
            i = (i + 1) & self.mask
        self.slots[i] = pointer
        return True


@cython.final
cdef class Gradients:
    """The parameters that have a gradient, each once, their gradients and their places in the list.

    `names` is for messages, and `chosen` leaves out the places where it is false. With `writable`,
    a parameter whose gradient is read-only or also another's is given a copy of its own.

    A sparse gradient has `rows`, `values` and a `shape`. Its values count as its array, and
    `sparse` holds it under that array's index. Where `densified` is true, a dense copy is used.
    """

    cdef readonly tuple parameters, arrays, positions
    cdef readonly bint has_float64
    cdef readonly dict sparse
    cdef object names

    def __cinit__(self, parameters, names=None, chosen=None, bint writable=False, densified=None):
        cdef list found = [], arrays = [], positions = []
        cdef tuple listed = tuple(parameters)
        cdef AddressSet seen = AddressSet(len(listed))
        cdef Py_ssize_t position
        self.names, self.sparse = names, {}
        for position, parameter in enumerate(listed):
            if chosen is not None and not chosen[position]:
                continue
            grad = self.gradient_of(parameter, position)
            if grad is not None and seen.add(<void *>parameter):
                if not isinstance(grad, cnp.ndarray):
                    if densified is not None and densified[position]:
                        grad = np.asarray(grad)
                    else:
                        self.sparse[len(found)], grad = grad, grad.values
                found.append(parameter)
                arrays.append(grad)
                positions.append(position)
                self.has_float64 |= working_precision(<cnp.ndarray?>grad) == FLOAT64
        if writable:
            make_own_and_writable(found, arrays, self.sparse)
        self.parameters, self.arrays, self.positions = tuple(found), tuple(arrays), tuple(positions)

    cdef gradient_of(self, parameter, Py_ssize_t position):
        try:
            grad = parameter.grad
        except AttributeError:
            raise TypeError(
                f"parameters must hold tensors, got {describe(parameter)} at position {position}"
            ) from None
        if grad is None or is_float_array(grad):
            return grad
        if isinstance(grad, (np.float16, np.float32, np.float64)):
            # Arithmetic on a 0-d array gives a scalar, which cannot be changed in place.
            grad = parameter.grad = np.array(grad)
            return grad
        if hasattr(grad, "rows") and is_float_array(getattr(grad, "values", None)):
            return grad
        raise TypeError(
            f"the gradient of {self.label(position)} must be a float16, float32 or float64 array, "
            f"got {describe(grad)}"
        )

    cdef str label(self, position):
        return f"parameter {position if self.names is None else repr(self.names[position])}"

    cpdef str label_of(self, index):
        """How a message refers to `parameters[index]`."""
        return self.label(self.positions[index])

    cpdef tuple weights(self):
        """The values of the parameters, checked to be floats in the shape of their gradients."""
        cdef list weights = []
        cdef Py_ssize_t i
        for i, parameter in enumerate(self.parameters):
            data, grad = parameter.data, self.arrays[i]
            if not isinstance(data, cnp.ndarray) and isinstance(data, np.floating):
                data = parameter.data = np.array(data)
            if not is_float_array(data):
                raise TypeError(
                    f"{self.label_of(i)} must be float16, float32 or float64, "
                    f"got {describe(data)}"
                )
            if self.sparse and i in self.sparse:
                grad = self.sparse[i]
                fits = data.shape == grad.shape
            else:
                fits = cnp.PyArray_SAMESHAPE(data, grad)
            if not fits:
                raise ValueError(
                    f"the gradient of {self.label_of(i)} must have shape {data.shape}, "
                    f"got {grad.shape}"
                )
            weights.append(data)
        return tuple(weights)


cdef int make_own_and_writable(list parameters, list grads, dict sparse) except -1:
    cdef AddressSet seen = AddressSet(len(grads))
    cdef Py_ssize_t i
    for i in range(len(grads)):
        grad = <cnp.ndarray>grads[i]
        if not (cnp.PyArray_ISWRITEABLE(grad) and seen.add(address(grad))):
            if i in sparse:
                parameters[i].grad = sparse[i] = sparse[i].copy()
                grads[i] = <cnp.ndarray?>sparse[i].values
            else:
                parameters[i].grad = grads[i] = grad.copy()
    return 0
