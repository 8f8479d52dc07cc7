# Where the GPU's back end plugs in. Until it is loaded, no array is of its class.

cdef object device_class = None, device_rule = None, device_sum = None


def define_device(cls, rule_for, summed):
    """Name the class of the GPU's arrays, and two functions of its back end.

    `rule_for(op)` gives the rule for a call with such an operand. `summed(held, grad, node)` adds
    any gradient to a node's so far, which may be None, and returns a new array on the GPU.
    """
    global device_class, device_rule, device_sum
    device_class, device_rule, device_sum = cls, rule_for, summed


cdef inline bint is_on_device(array) noexcept:
    return type(array) is device_class


cdef inline bint is_array(value) noexcept:
    return cnp.PyArray_Check(value) or is_on_device(value)


cdef inline dtype_of(array):
    return array.dtype if is_on_device(array) else (<cnp.ndarray>array).descr


cdef inline Py_ssize_t size_of(array) except -1:
    return array.size if is_on_device(array) else cnp.PyArray_SIZE(<cnp.ndarray>array)


cdef inline bint is_inexact(array) except -1:
    if is_on_device(array):
        return array.dtype.kind in "fc"
    return cnp.PyArray_ISFLOAT(<cnp.ndarray>array) or cnp.PyArray_ISCOMPLEX(<cnp.ndarray>array)


cdef inline int check_is_array(value) except -1:
    if not is_array(value):
        raise TypeError(f"array must be an array, got {type(value).__name__}")
    return 0
