# The nodes of the graph, and their recording. Compiled, a node can free a deep graph in a loop,
# and an op on small tensors costs less.

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

# What dying nodes held, waiting for the outermost one to release it.
cdef list orphans = []
cdef bint releasing_orphans = False


@cython.final
cdef class Node:
    """One tensor's place in the graph.

    A leaf has no edges. An op with several outputs is one joint node, whose shape is None, and a
    node for each output that points to it. Each of `hooks` sees the whole gradient once per pass
    and may return a replacement; each of `listeners` is called once a leaf's `.grad` is complete.
    """

    cdef public object name, vjp, edges, saved, shape, dtype, tensor, time, hooks, listeners

    def __cinit__(self, name, vjp, edges, saved, shape, dtype, tensor):
        self.name, self.vjp, self.edges, self.saved = name, vjp, edges, saved
        self.shape, self.dtype, self.tensor = shape, dtype, tensor
        self.time = write_clock.now
        self.hooks = self.listeners = ()

    def __dealloc__(self):
        global releasing_orphans
        if orphans is None:  # The module has been torn down.
            return
        orphans.append((self.edges, self.vjp, self.hooks))
        self.edges = self.vjp = self.hooks = None
        if not releasing_orphans:
            releasing_orphans = True
            while orphans:
                orphans.pop()
            releasing_orphans = False


@cython.final
cdef class Recorder:
    """Runs a rule on the operands' arrays, and records it if one of them needs a gradient.

    Operands that are not tensors, such as None, reach the rule as they are. The result is a
    tensor, or a tuple of tensors if the rule returns a tuple; `record_outputs` makes those.
    """

    cdef object tensor_type, new_object, modes, record_outputs, conjugated

    def __cinit__(self, tensor_type, modes, record_outputs, conjugated):
        self.tensor_type, self.new_object, self.modes = tensor_type, object.__new__, modes
        self.record_outputs, self.conjugated = record_outputs, conjugated

    def __call__(self, rule, /, *operands, **options):
        cdef list edges = [], needs = []
        cdef list arguments = [needs]
        cdef bint recording = self.modes.recording, recorded = False
        for operand in operands:
            node = None
            if isinstance(operand, self.tensor_type):
                if recording:
                    node = operand._node
                operand = operand.data
            arguments.append(operand)
            edges.append(node)
            needs.append(node is not None)
            recorded |= node is not None

        run = rule
        for watcher in self.modes.watchers:
            run = watcher(run)
        out, vjp, saved = run(*arguments, **options)

        if type(out) is tuple:
            return self.record_outputs(rule.__name__, out, vjp, edges, saved)
        cdef cnp.ndarray array = out if type(out) is cnp.ndarray else np.asarray(out)
        result = self.new_object(self.tensor_type)
        node = None
        if recorded and (cnp.PyArray_ISFLOAT(array) or cnp.PyArray_ISCOMPLEX(array)):
            if cnp.PyArray_ISCOMPLEX(array):
                vjp = self.conjugated(vjp)
            tensor = PyWeakref_NewRef(result, None)
            node = Node(rule.__name__, vjp, edges, saved, shape_of(array), array.descr, tensor)
        result.data, result._node = array, node
        result.grad = result._base = None
        return result
