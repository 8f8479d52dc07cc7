# The nodes of the graph. They point to nodes and do not hold their tensors, so a graph has no
# cycles and frees itself.

cdef enum:
    # Deeper in a dying graph than this, nodes leave what they hold to the outermost one.
    RELEASE_DEPTH = 32

cdef list orphans = []
cdef int release_depth = 0
cdef long long node_count = 0

cdef int VIEWS = Effect.VIEWS, WRITES = Effect.WRITES


@cython.final
@cython.no_gc
cdef class Dropped:
    """What a node knows of an array that it has not kept."""

    cdef readonly object shape, dtype


@cython.final
cdef class Node:
    """One tensor's place in the graph.

    A leaf has no edges. An op with several outputs is one joint node, whose shape is None, and a
    node for each output that points to it and has its `position`. `operands` and `result` are what
    a second derivative needs; an operand that it does not is its own node, or `Dropped`.
    Each of `hooks` sees the whole gradient once per pass and may return a replacement; each of
    `listeners` is called once a leaf's `.grad` is complete. A later node has a higher `serial`.
    """

    cdef readonly object op, options, result, saved, shape, dtype
    cdef readonly tuple edges, operands
    cdef readonly Py_ssize_t position, outputs
    cdef public object vjp
    # Not counted as a reference: the tensor clears it when it dies or leaves this node.
    cdef PyObject *owner
    cdef public tuple hooks, listeners
    cdef readonly long long serial
    # Whether its gradient belongs on the GPU.
    cdef readonly bint on_device
    cdef long long time
    cdef int effect

    def __cinit__(self):
        global node_count
        self.edges = self.saved = self.hooks = self.listeners = ()
        with cython.critical_section(engine):
            node_count += 1
            self.position, self.time, self.serial = -1, write_clock, node_count

    def __dealloc__(self):
        global release_depth
        if orphans is None:  # The module has been torn down.
            return
        with cython.critical_section(engine):
            if release_depth >= RELEASE_DEPTH:
                orphans.append((self.edges, self.operands, self.vjp, self.hooks, self.op))
                return
            release_depth += 1
            self.edges = self.operands = self.vjp = self.hooks = self.op = None
            while release_depth == 1 and orphans:
                orphans.pop()
            release_depth -= 1

    @property
    def name(self):
        """The name of the op, or "leaf"."""
        return "leaf" if self.op is None else self.op.name

    cpdef tensor(self):
        """The tensor whose node this is, or None if there is none any more."""
        with cython.critical_section(engine):
            if self.owner == NULL or not revived(self.owner):
                return None
            tensor = <object>self.owner
        Py_DECREF(tensor)
        return tensor

    def check(self, bint kept_too=False):
        """Raise if the gradient can no longer be computed."""
        if not self.edges or self.position >= 0:
            return
        if self.vjp is None:
            raise BackwardError(
                self.shape,
                self.name,
                "an earlier backward pass freed this graph; detach() a state that is carried over "
                "from it, or pass retain_graph=True to that pass",
            )
        if self.time == write_clock:
            return
        with cython.critical_section(self):
            saved, result, operands = self.saved, self.result, self.operands
        changed = written_since(saved, self.time)
        if changed is None and kept_too:
            changed = written_since([result, *operands], self.time)
        if changed is not None:
            raise BackwardError(
                self.shape,
                self.name,
                f"a tensor of shape {changed.shape} that it saved was changed in place since",
            )

    cpdef release(self):
        """Drop what the gradient needs. A view needs no memory for it, and so can be used again."""
        if self.effect != VIEWS:
            with cython.critical_section(self):
                self.vjp = self.operands = self.result = self.options = None
                self.saved = ()


cdef inline int describe(Node node, array) except -1:
    node.shape, node.dtype, node.on_device = array.shape, dtype_of(array), is_on_device(array)
    return 0


cdef int describe_again(Node leaf, array) except -1:
    """A leaf outlives many graphs, and its data may have been replaced meanwhile."""
    # Only if it has, since other threads' passes read these without a lock.
    if leaf.shape != array.shape or leaf.dtype is not dtype_of(array):
        describe(leaf, array)
    leaf.on_device = is_on_device(array)
    return 0


cdef inline Node node_for(array):
    cdef Node node = Node.__new__(Node)
    describe(node, array)
    return node


cpdef Node output_node(Node joint, Py_ssize_t position, array):
    """A node for one of the results of a joint node."""
    check_is_array(array)
    if joint is None or not 0 <= position < joint.outputs:
        raise ValueError("position must be that of one of the joint node's results")
    cdef Node node = node_for(array)
    node.op, node.edges, node.position = joint.op, (joint,), position
    return node
