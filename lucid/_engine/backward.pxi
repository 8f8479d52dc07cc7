# The backward pass, on NumPy arrays. It adds in place only to buffers that it made.

cdef object FLOAT32 = np.dtype(np.float32)
cdef object add_arrays = maps.add
# Only a leaf's gradient stays of this type.
cdef object SPARSE = SparseGradient

# Kernels release the GIL, so two threads could otherwise add to one `.grad` at once.
cdef object storing = threading.Lock()


def _renew_lock():
    global storing
    storing = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def propagate(roots, seeds, bint retain_graph, bint retain_grad, targets, boundary):
    """Send the seeds back from the roots; see `run_backward`."""
    cdef dict visits = {}, reached = {}
    cdef Visit visit
    cdef Node node
    cdef list order = ordered_visits(visits, roots, targets, boundary)
    cdef long long checked_at = write_clock
    for visit in order:
        if visit.runs and (visit.node.time != checked_at or visit.node.vjp is None):
            visit.node.check()
    for root, seed in zip(roots, seeds, strict=True):
        add_gradient(visits[root], seed)

    for visit in order:
        node = visit.node
        if visit.grad is not None and node.shape is not None:
            finish_gradient(visit)
            if targets is None:
                deliver(visit, retain_grad)
            elif visit.is_target and node.on_device:
                reached[node] = visit.grad.copy()
            elif visit.is_target and type(visit.grad) is SPARSE:
                reached[node] = visit.grad
            elif visit.is_target:
                reached[node] = copy_into(empty(node.shape, node.dtype), visit.grad)
        if visit.runs:
            if visit.grad is not None:
                if write_clock != checked_at:
                    node.check()
                pass_on(visit, visits)
            if not retain_graph:
                node.release()
        visit.grad = None
    return reached


cdef int pass_on(Visit visit, dict visits) except -1:
    """Add a node's contribution to the gradient of each of its operands."""
    cdef Node node = visit.node
    cdef Visit source
    if node.position >= 0:
        source = visits[node.edges[0]]
        if source.grad is None:
            source.grad = [None] * source.node.outputs
        held = source.grad[node.position]
        add = np.add if node.on_device else add_arrays
        source.grad[node.position] = visit.grad if held is None else add(held, visit.grad)
        return 0

    with cython.critical_section(node):
        grad, vjp = visit.grad, node.vjp
    if vjp is None:  # A hook or another thread has run this part of the graph meanwhile.
        node.check()
    if node.effect == WRITES and not visit.owned and not node.on_device:
        grad = copy_of(grad)
    results = vjp(grad)
    if len(results) != len(node.edges):
        raise BackwardError(node.shape, node.name, f"it gave {len(results)} gradients")
    cdef Py_ssize_t position = -1
    for result in results:
        position += 1
        edge = item(node.edges, position)
        if edge is None or result is None:
            continue
        source = visits[edge]
        if not (source.runs or source.is_target):
            continue
        if source.grad is None and fits(result, source.node):
            source.grad = result
            if node.effect == WRITES and result is grad:
                source.owned = True
            elif not source.runs:
                source.owned = is_unshared(result, grad, results)
        else:
            add_gradient(source, result)
    return 0


cdef inline bint fits(grad, Node node) except -1:
    return (
        type(grad) is cnp.ndarray
        and (<cnp.ndarray>grad).descr is node.dtype
        and grad.shape == node.shape
        and not node.on_device
    )


cdef bint is_unshared(cnp.ndarray grad, incoming, siblings) except -1:
    """Whether a gradient function made this whole buffer for one operand alone."""
    cdef void *owner = owner_of(grad)
    if cnp.PyArray_SIZE(<cnp.ndarray>owner) != cnp.PyArray_SIZE(grad):
        return False
    cdef int sharers = 0
    for group in (incoming if type(incoming) is list else (incoming,), siblings):
        for other in group:
            if type(other) is Sliced:
                other = other.values
            sharers += cnp.PyArray_Check(other) and owner_of(<cnp.ndarray>other) == owner
    return sharers <= 1 and cnp.PyArray_ISBEHAVED(grad)


cdef cnp.ndarray summed_to_shape(grad, Node node):
    """The gradient in the node's shape, summed over the axes that were broadcast."""
    if type(grad) is not cnp.ndarray:
        grad = np.asarray(grad)
    shape = grad.shape
    if shape == node.shape:
        return grad
    axes = broadcast_axes(node.shape, shape)
    if axes is None:
        raise BackwardError(node.shape, node.name, f"its gradient has shape {shape}")
    return sum_over(grad, axes).reshape(node.shape)


cdef inline cnp.ndarray as_dtype(cnp.ndarray grad, dtype):
    return grad if grad.descr is dtype else cast(grad, dtype)


cdef int add_in_place(cnp.ndarray total, cnp.ndarray grad) except -1:
    if not add_arrays.update(total, grad):
        with np.errstate(all="ignore"):
            np.add(total, grad, total)
    return 0


cdef inline sum_dtype(Node node):
    """A float16 sum would stop growing at 2,048 equal terms."""
    return FLOAT32 if (<cnp.dtype>node.dtype).type_num == cnp.NPY_FLOAT16 else node.dtype


cdef int add_gradient(Visit visit, grad) except -1:
    if visit.node.on_device:
        visit.grad = device_sum(visit.grad, grad, visit.node)
        return 0
    if type(grad) is SPARSE:
        return add_sparse(visit, grad)
    if type(visit.grad) is SPARSE:
        visit.grad, visit.owned = np.asarray(visit.grad), True
    if type(grad) is Sliced:
        return add_slice(visit, grad)
    cdef cnp.ndarray part = summed_to_shape(grad, visit.node)
    if visit.grad is None:
        visit.grad = part = as_dtype(part, visit.node.dtype)
        visit.owned = type(grad) is cnp.ndarray and owner_of(part) != owner_of(grad)
        return 0
    dtype = sum_dtype(visit.node)
    if visit.owned and (<cnp.ndarray>visit.grad).descr is dtype:
        return add_in_place(visit.grad, as_dtype(part, dtype))
    visit.grad, visit.owned = add_arrays(as_dtype(visit.grad, dtype), as_dtype(part, dtype)), True
    return 0


cdef int add_sparse(Visit visit, grad) except -1:
    if visit.node.edges or not (visit.grad is None or type(visit.grad) is SPARSE):
        return add_slice(visit, Sliced(grad.rows, grad.values))
    grad = grad.astype(sum_dtype(visit.node), copy=False)
    visit.grad = grad if visit.grad is None else visit.grad + grad
    return 0


cdef int add_slice(Visit visit, grad) except -1:
    cdef Node node = visit.node
    dtype, where = sum_dtype(node), grad.where
    cdef cnp.ndarray values = as_dtype(np.asarray(grad.values), dtype), total = visit.grad
    if total is None:
        keeps_layout = node.edges and values.ndim == len(node.shape)
        total = copy_into(empty_like(values if keeps_layout else NO_AXES, dtype, node.shape), 0)
    elif not visit.owned or total.descr is not dtype:
        total = copy_of(total, dtype)
    visit.grad, visit.owned = total, True
    if grad.repeats:
        with np.errstate(all="ignore"):
            np.add.at(total, where, values)
        return 0
    cdef cnp.ndarray part = np.asarray(total[where])
    add_in_place(part, values)
    if owner_of(part) != owner_of(total):
        total[where] = part
    return 0


cdef object NO_AXES = np.empty(())


cdef int finish_gradient(Visit visit) except -1:
    """Bring a complete gradient to the node's dtype, and through its hooks."""
    if visit.node.on_device or type(visit.grad) is SPARSE:
        visit.grad = visit.grad.astype(visit.node.dtype, copy=False)
    else:
        visit.grad = as_dtype(visit.grad, visit.node.dtype)
    if visit.is_inside and hooks_of(visit.node):
        visit.grad, visit.owned = after_hooks(visit.node, visit.grad), False
    return 0


cdef inline tuple hooks_of(Node node):
    with cython.critical_section(node):
        return node.hooks


cpdef after_hooks(Node node, grad):
    """The gradient as the node's hooks leave it."""
    for hook in hooks_of(<Node?>node):
        # A copy, since the buffer may be another node's gradient too and a hook may write to it.
        grad = copy_of(grad) if cnp.PyArray_Check(grad) else grad.copy()
        replacement = hook(grad)
        if replacement is not None:
            if np.shape(replacement) != node.shape:
                raise ValueError(
                    f"a hook must return a gradient of shape {node.shape}, "
                    f"got {np.shape(replacement)}"
                )
            if node.on_device:
                grad = device_sum(None, replacement, node)
            elif type(replacement) is SPARSE and type(grad) is SPARSE:
                grad = replacement.astype(node.dtype)
            else:
                grad = cast(np.asarray(replacement), node.dtype)
    return grad


cdef int deliver(Visit visit, bint retain_grad) except -1:
    """Add a complete gradient to the `.grad` of the node's tensor, if that wants it."""
    cdef Node node = visit.node
    tensor = node.tensor()
    if tensor is None:
        return 0
    if node.edges:
        if retain_grad or tensor.keep_grad:
            with storing, cython.critical_section(engine):
                store(tensor, visit.grad, False)
        return 0
    with storing, cython.critical_section(engine):
        if type(visit.grad) is SPARSE:
            store_sparse(tensor, visit.grad)
        else:
            store(tensor, visit.grad, visit.owned)
    with cython.critical_section(node):
        listeners = node.listeners
    for listener in listeners:
        listener()
    return 0


cdef int store_sparse(TensorBase tensor, grad) except -1:
    held = tensor.gradient
    if held is None:
        tensor.gradient = grad
    elif type(held) is SPARSE:
        tensor.gradient = (held + grad).astype(grad.dtype, copy=False)
    else:
        store(tensor, np.asarray(grad), True)
    return 0


cdef int store(TensorBase tensor, grad, bint owned) except -1:
    """Add to `tensor.grad`, which ends up unshared, writable and of the tensor's dtype."""
    held, shape = tensor.gradient, grad.shape
    if is_on_device(grad) and (held is None or np.shape(held) == shape):
        if is_on_device(held) and held.dtype is grad.dtype and held.flags.writeable:
            held += grad
        else:
            total = grad if held is None else device_sum(grad, held, tensor.node)
            tensor.gradient = total.astype(grad.dtype)
    elif held is None:
        tensor.gradient = laid_out_like(tensor.array, grad, owned)
    elif type(held) is cnp.ndarray and held.shape == shape and (
        held.dtype == dtype_of(grad) and cnp.PyArray_ISWRITEABLE(held)
    ):
        add_in_place(held, grad)
    elif np.shape(held) != shape:
        raise ValueError(f"a tensor's .grad must have shape {shape}, got {np.shape(held)}")
    else:
        total = empty_like(tensor.array, grad.dtype, shape)
        tensor.gradient = np.add(held, grad, total, casting="unsafe")
    return 0


cdef laid_out_like(cnp.ndarray data, cnp.ndarray grad, bint owned):
    """An unshared gradient with no gaps, whose axes are in the memory order of `data`."""
    if owned and cnp.PyArray_IS_C_CONTIGUOUS(grad) and cnp.PyArray_IS_C_CONTIGUOUS(data):
        return grad
    cdef cnp.ndarray result = empty_like(data, grad.descr, (<object>grad).shape)
    cdef int axis
    for axis in range(grad.ndim):
        owned &= grad.shape[axis] == 1 or grad.strides[axis] == result.strides[axis]
    return grad if owned else copy_into(result, grad)
