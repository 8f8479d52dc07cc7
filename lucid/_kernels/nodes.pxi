# The node of the recorded graph. It is compiled so that it can free a deep graph in a loop.

cimport cython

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
