# The gate that every op passes.

cdef enum:
    # The last position that a record's masks have a bit for.
    LAST_POSITION = 31
    # A view of private memory that is this many times smaller is copied for an op, which might save
    # it. For a larger one, it is cheaper to let the next write copy the whole.
    SMALL_VIEW = 4

cdef object is_recording = recording.get


def apply(op, /, *operands, **options):
    """Run an op on the operands' arrays, and record it if one of them needs a gradient.

    Operands that are not tensors, such as None, reach the rule as they are. The result is a
    tensor, or a tuple of tensors if the rule returns a tuple.
    """
    return run_op(op, operands, options, is_recording())


cdef run_op(op, tuple operands, dict options, bint records):
    cdef list edges = [], needs = []
    cdef list arguments = [needs]
    cdef Py_ssize_t needed = 0
    cdef int effect = op.effect
    cdef TensorBase tensor
    cdef Node node
    for operand in operands:
        node = None
        if isinstance(operand, TensorBase):
            tensor = <TensorBase>operand
            operand = tensor.current()
            if records:
                node = tensor.node
                if tensor.sharing is not None and tensor.sharing.is_private and not effect:
                    operand = safe_to_save(tensor)
        arguments.append(operand)
        edges.append(node)
        needs.append(node is not None)
        needed += node is not None

    rule = op.rule
    if watcher_count:
        for watcher in modes.watchers:
            rule = watcher.around(op, rule)
    out, vjp, saved = PyObject_Call(rule, tuple(arguments), options)
    if effect == WRITES and out is arguments[1]:
        stamp((out,))

    cdef bint several = type(out) is tuple
    if not several and type(out) is not cnp.ndarray:
        out = np.asarray(out)
    node = None
    if needed and vjp is not None and (several or is_inexact(out)):
        node = Node.__new__(Node) if several else node_for(out)
        node.op, node.options, node.effect, node.edges = op, options, effect, edges
        node.vjp, node.saved = vjp, saved
        node.operands = kept_operands(op, arguments, edges, needed)
        if several:
            node.outputs = len(out)
        else:
            node.result = out if op.reads_result else None
            node.vjp = conjugated(vjp) if cnp.PyArray_ISCOMPLEX(<cnp.ndarray>out) else vjp

    source = operands[0] if effect == VIEWS and isinstance(operands[0], TensorBase) else None
    if not several:
        return result_for(out, node, source)
    cdef list results = []
    for each in <tuple>out:
        each = np.asarray(each)
        is_recorded = node is not None and is_inexact(each)
        own = output_node(node, len(results), each) if is_recorded else None
        results.append(result_for(each, own, source))
    return tuple(results)


cdef inline TensorBase result_for(cnp.ndarray array, Node node, TensorBase source):
    cdef TensorBase result = wrap(array)
    result.take_node(node)
    if source is not None:
        result.view(source)
    return result


cdef safe_to_save(TensorBase tensor):
    """The values of a tensor in private memory, in an array that no recorded write will change."""
    cdef Py_ssize_t whole = cnp.PyArray_SIZE(tensor.sharing.array)
    if not watcher_count and cnp.PyArray_SIZE(tensor.array) * SMALL_VIEW <= whole:
        return copy_of(tensor.array)
    tensor.sharing.is_private = False
    return tensor.array


cdef inline Dropped dropped(cnp.ndarray array):
    cdef Dropped blank = Dropped.__new__(Dropped)
    blank.shape, blank.dtype = (<object>array).shape, array.descr
    return blank


cdef list kept_operands(op, list arguments, list edges, Py_ssize_t needed):
    """The operands, without the arrays that no derivative depends on."""
    cdef unsigned long ignored = op.ignored, linear = op.linear, bit
    cdef list kept = arguments[1:]
    cdef Py_ssize_t position
    if ignored or linear:
        for position in range(len(kept)):
            bit = 1UL << min(position, <Py_ssize_t>LAST_POSITION)
            edge, operand = edges[position], kept[position]
            if edge is not None:
                if ignored & bit or (linear & bit and needed == 1):
                    kept[position] = edge
            elif ignored & bit and cnp.PyArray_Check(operand):
                kept[position] = dropped(operand)
    return kept


cdef conjugate(grad):
    if type(grad) is Sliced:
        return grad._replace(values=conjugate(grad.values))
    return None if grad is None else np.asarray(np.conjugate(grad))


cdef conjugated(vjp):
    """The gradient of a holomorphic function, from its formula for real numbers."""
    return lambda grad: [conjugate(result) for result in vjp(conjugate(grad))]
