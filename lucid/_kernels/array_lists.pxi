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
        cdef cnp.ndarray usable = dense(array, dtype_of(precision), "array")
        self.in_use.append(usable)
        if written and usable is not array:
            self.copied.append((array, usable))
        return address(usable)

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
        if written and not cnp.PyArray_ISWRITEABLE(array):
            raise ValueError("arrays must be writable, got a read-only one")
        if per_unit:
            listed.append(array, output_units(array), written)
        else:
            listed.append(in_memory_order(array), 1, written)
    return listed


@cython.final
cdef class Gradients:
    """The parameters that have a gradient, each once, their gradients and their places in the list.

    `names` is for messages, and `chosen` leaves out the places where it is false. With `writable`,
    a parameter whose gradient is read-only or also another's is given a copy of its own.
    """

    cdef readonly tuple parameters, arrays, positions
    cdef readonly bint has_float64
    cdef object names

    def __cinit__(self, parameters, names=None, chosen=None, bint writable=False):
        cdef list found = [], arrays = [], positions = []
        cdef set seen = set()
        self.names = names
        for position, parameter in enumerate(parameters):
            if chosen is not None and not chosen[position]:
                continue
            grad = self.gradient_of(parameter, position)
            if grad is not None and is_first_sight(seen, <void *>parameter):
                found.append(parameter)
                arrays.append(grad)
                positions.append(position)
                self.has_float64 |= working_precision(grad) == FLOAT64
        if writable:
            make_own_and_writable(found, arrays)
        self.parameters, self.arrays, self.positions = tuple(found), tuple(arrays), tuple(positions)

    cdef gradient_of(self, parameter, position):
        try:
            grad = parameter.grad
        except AttributeError:
            raise TypeError(
                f"parameters must hold tensors, got {describe(parameter)} at position {position}"
            ) from None
        if grad is None or is_float_array(grad):
            return grad
        if isinstance(grad, (np.float16, np.float32, np.float64)):
            return np.array(grad)  # Arithmetic on a 0-d array gives a scalar.
        raise TypeError(
            f"the gradient of {self.label(position)} must be a float16, float32 or float64 array, "
            f"got {describe(grad)}"
        )

    cpdef str label(self, position):
        """How a message refers to the parameter at this place in the list."""
        return f"parameter {position if self.names is None else repr(self.names[position])}"

    cpdef tuple weights(self):
        """The values of the parameters, checked to be floats in the shape of their gradients."""
        cdef list weights = []
        for parameter, grad, position in zip(self.parameters, self.arrays, self.positions):
            data = parameter.data
            if not isinstance(data, cnp.ndarray) and isinstance(data, np.floating):
                data = parameter.data = np.array(data)
            if not is_float_array(data):
                raise TypeError(
                    f"{self.label(position)} must be float16, float32 or float64, "
                    f"got {describe(data)}"
                )
            if not cnp.PyArray_SAMESHAPE(data, grad):
                raise ValueError(
                    f"the gradient of {self.label(position)} must have shape {data.shape}, "
                    f"got {grad.shape}"
                )
            weights.append(data)
        return tuple(weights)


cdef bint is_first_sight(set seen, const void *pointer) except -1:
    cdef Py_ssize_t before = len(seen)
    seen.add(<size_t>pointer)
    return len(seen) > before


cdef int make_own_and_writable(list parameters, list grads) except -1:
    cdef set seen = set()
    cdef Py_ssize_t i
    for i in range(len(grads)):
        grad = grads[i]
        if not (cnp.PyArray_ISWRITEABLE(grad) and is_first_sight(seen, address(grad))):
            grad = grads[i] = grad.copy()
        parameters[i].grad = grad
    return 0
