# The gate that every op passes.

cdef enum:
    # The bits of `Op.traits`, after two for the effect.
    READS_RESULT = 4
    POSITIONS = 16
    IGNORED = 3
    LINEAR = IGNORED + POSITIONS
    FEW = 6
    # A view of private memory that is this many times smaller is copied for an op, which might save
    # it. For a larger one, it is cheaper to let the next write copy the whole.
    SMALL_VIEW = 4

cdef object is_recording = recording.get
cdef dict NO_OPTIONS = {}


cdef fast_apply(PyObject *module, PyObject **given, Py_ssize_t count, PyObject *names):
    if count < 1:
        raise TypeError("apply needs an op")
    cdef dict options = NO_OPTIONS
    cdef Py_ssize_t position
    if names != NULL:
        options = {}
        for position in range(len(<tuple>names)):
            options[item(<tuple>names, position)] = <object>given[count + position]
    return run_op(<object>given[0], given + 1, count - 1, options, is_recording())


# By hand, since under the limited API a `def` would copy its arguments twice.
cdef PyMethodDef APPLY = PyMethodDef(
    b"apply",
    <PyCFunction><void *>fast_apply,
    METH_FASTCALL | METH_KEYWORDS,
    b"""apply(op, /, *operands, **options)
--

Run an op on the operands' arrays, and record it if one of them needs a gradient.

Operands that are not tensors, such as None, reach the rule as they are. The result is a tensor, or
a tuple of tensors if the rule returns a tuple.""",
)
apply = PyCFunction_NewEx(&APPLY, NULL, __name__)


# `needs` for up to `FEW` operands, at the index whose bits are a one and then those of the needs.
cdef tuple FEW_NEEDS = tuple([
    tuple([bool(code >> position & 1) for position in range(code.bit_length() - 1)])
    for code in range(2 << FEW)
])


cdef inline void put(tuple fresh, Py_ssize_t position, value) noexcept:
    Py_INCREF(value)
    PyTuple_SetItem(<PyObject *>fresh, position, <PyObject *>value)


cdef inline item(tuple values, Py_ssize_t position):
    return <object>PyTuple_GetItem(values, position)


cdef run_op(op, PyObject **operands, Py_ssize_t count, dict options, bint records):
    cdef Py_ssize_t position, needed = 0
    cdef tuple edges = PyTuple_New(count), arguments = PyTuple_New(count + 1)
    cdef unsigned long long traits = op.traits, code = 1 << min(count, <Py_ssize_t>FEW)
    cdef int effect = traits & 3
    cdef TensorBase tensor, source = None
    cdef Node node
    cdef bint on_device = False
    for position in range(count):
        operand, node = <object>operands[position], None
        if type(operand) is tensor_class or isinstance(operand, TensorBase):
            tensor = <TensorBase>operand
            if effect == VIEWS and position == 0:
                source = tensor
            with cython.critical_section(engine):
                operand = tensor.current()
                if records:
                    node = tensor.node
                    if tensor.sharing is not None and tensor.sharing.is_private and not effect:
                        operand = safe_to_save(tensor)
        on_device |= is_on_device(operand)
        put(arguments, position + 1, operand)
        put(edges, position, node)
        if node is not None:
            needed += 1
            code |= 1 << min(position, <Py_ssize_t>FEW)
    needs = item(FEW_NEEDS, code) if count <= FEW else [edge is not None for edge in edges]
    put(arguments, 0, needs)

    rule = device_rule(op) if on_device else op.rule
    if watcher_count:
        given = [<object>operands[position] for position in range(count)]
        for watcher in modes.watchers:
            watcher.on_operands(given)
            rule = watcher.around(op, rule)
    returned = PyObject_Call(rule, arguments, options)
    if type(returned) is not tuple or len(<tuple>returned) != 3:
        raise TypeError(f"the rule of {op.name} must return three things")
    out, vjp, saved = item(<tuple>returned, 0), item(<tuple>returned, 1), item(<tuple>returned, 2)
    if effect == WRITES and out is item(arguments, 1):
        note_writes((out,))

    cdef bint several = type(out) is tuple
    if not several and type(out) is not cnp.ndarray and not is_on_device(out):
        out = np.asarray(out)
    node = None
    if needed and vjp is not None and (several or is_inexact(out)):
        node = Node.__new__(Node) if several else node_for(out)
        node.op, node.options, node.effect, node.edges = op, options, effect, edges
        node.vjp, node.saved = vjp, saved
        node.operands = kept_operands(traits, arguments, edges, needed)
        if several:
            node.outputs = len(out)
        else:
            if traits & READS_RESULT:
                node.result = out
            if not node.on_device and cnp.PyArray_ISCOMPLEX(<cnp.ndarray>out):
                node.vjp = conjugated(vjp)

    if not several:
        return result_for(out, node, source)
    cdef list results = []
    for each in <tuple>out:
        each = each if type(each) is cnp.ndarray or is_on_device(each) else np.asarray(each)
        is_recorded = node is not None and is_inexact(each)
        own = output_node(node, len(results), each) if is_recorded else None
        results.append(result_for(each, own, source))
    return tuple(results)


cdef inline TensorBase result_for(array, Node node, TensorBase source):
    cdef TensorBase result = tensor_around(array)
    result.take_node(node)
    if source is not None:
        result.view(source)
    return result


cdef safe_to_save(TensorBase tensor):
    """The values of a tensor in private memory, in an array that no recorded write will change."""
    cdef Py_ssize_t whole = size_of(tensor.sharing.array)
    if not watcher_count and size_of(tensor.array) * SMALL_VIEW <= whole:
        return copy_of(tensor.array)
    tensor.sharing.is_private = False
    return tensor.array


cdef inline Dropped dropped(array):
    cdef Dropped blank = Dropped.__new__(Dropped)
    blank.shape, blank.dtype = array.shape, dtype_of(array)
    return blank


cdef tuple kept_operands(
    unsigned long long traits, tuple arguments, tuple edges, Py_ssize_t needed
):
    """The operands, without the arrays that no derivative depends on."""
    cdef Py_ssize_t position, count = len(edges)
    cdef unsigned long long ignored = traits >> IGNORED, linear = traits >> LINEAR, bit
    if needed == count and not ~ignored & ((1ULL << min(count, <Py_ssize_t>POSITIONS)) - 1):
        return edges
    cdef tuple kept = PyTuple_New(count)
    for position in range(count):
        bit = 1ULL << min(position, <Py_ssize_t>POSITIONS - 1)
        edge, operand = item(edges, position), item(arguments, position + 1)
        if edge is not None:
            if ignored & bit or (linear & bit and needed == 1):
                operand = edge
        elif ignored & bit and is_array(operand):
            operand = dropped(operand)
        put(kept, position, operand)
    return kept


cdef conjugate(grad):
    if type(grad) is Sliced:
        return grad._replace(values=conjugate(grad.values))
    return None if grad is None else np.asarray(np.conjugate(grad))


cdef conjugated(vjp):
    """The gradient of a holomorphic function, from its formula for real numbers."""
    return lambda grad: [conjugate(result) for result in vjp(conjugate(grad))]
