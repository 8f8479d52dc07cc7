# A tensor's state. A view notices when it is next used that a recorded write has reached its base,
# so that a write costs the same however many views there are.

# How many watchers all threads have together. While it is zero, none is looked for.
cdef Py_ssize_t watcher_count = 0

cdef object tensor_class = TensorBase, array_for = None
cdef newfunc new_tensor = <newfunc>PyType_GetSlot(<void *>TensorBase, Py_tp_new)


def count_watchers(Py_ssize_t change):
    """Note that watchers have come or gone."""
    global watcher_count
    with cython.critical_section(engine):
        watcher_count += change


cpdef outside_ops(str action):
    """Tell this thread's watchers of an action that is no op, such as "calls a hook"."""
    if watcher_count:
        for watcher in modes.watchers:
            watcher.on_action(action)


def define_tensor(cls, to_array):
    """Name the class of ops' results, and the function `(name, value)` that converts `.data`."""
    global tensor_class, array_for
    if not issubclass(cls, TensorBase):
        raise TypeError(f"cls must derive from TensorBase, got {cls!r}")
    tensor_class, array_for = cls, to_array


cdef bint called_by_user() except -1:
    name = sys._getframe().f_globals.get("__name__")
    return not (isinstance(name, str) and name.partition(".")[0] == "lucid")


@cython.final
cdef class Sharing:
    """What a base and its views have in common: the base as its last recorded write left it."""

    cdef object array
    cdef Node node
    cdef Py_ssize_t writes
    # Whether a recorded write made this memory and nothing else holds on to it, so that the next
    # one need not copy it.
    cdef bint is_private


@cython.no_gc_clear
cdef class TensorBase:
    """The array, the gradient and the node of a tensor, and its ties to its base or its views."""

    # NumPy's array, or the GPU's.
    cdef object array
    cdef object gradient
    cdef Node node, frozen_node
    cdef Sharing sharing
    # A view's base, with the array that it had when the view was last brought up to date.
    cdef TensorBase base
    cdef object origin
    cdef Py_ssize_t writes_seen
    cdef bint base_was_recorded

    def __dealloc__(self):
        if self.node is not None:
            with cython.critical_section(engine):
                self.take_node(None)

    cdef inline current(self):
        with cython.critical_section(engine):
            if self.base is not None and self.writes_seen != self.sharing.writes:
                self.catch_up()
            elif self.array is None:
                raise AttributeError("this tensor has no data yet")
            return self.array

    cdef inline Node current_node(self):
        with cython.critical_section(engine):
            self.current()
            return self.node

    cdef int catch_up(self) except -1:
        cdef Sharing sharing = self.sharing
        cdef TensorBase written = tensor_around(sharing.array)
        written.node = sharing.node
        options = {"window": aliasing.Window.between(self.origin, self.array)}
        cdef PyObject *operand = <PyObject *>written
        cdef TensorBase moved = run_op(aliasing.read_view, &operand, 1, options, True)
        # A view that was cut off from the graph, or made a leaf, stays so.
        if not (self.base_was_recorded if self.node is None else not self.node.edges):
            self.take_node(moved.node)
        self.array = moved.array
        self.note_base(sharing.array, sharing.node)
        return 0

    cdef inline void note_base(self, array, Node node) noexcept:
        self.origin, self.base_was_recorded = array, node is not None
        self.writes_seen = self.sharing.writes

    cdef inline void take_node(self, Node node) noexcept:
        if self.node is not None and self.node.owner == <PyObject *>self:
            self.node.owner = NULL
        if node is not None:
            allow_reviving(<PyObject *>self)
            node.owner = <PyObject *>self
        self.node = node

    cdef inline TensorBase holder(self):
        return self if self.base is None or self.base.sharing is not self.sharing else self.base

    cdef int become_base(self) except -1:
        """Start to share, also if this was a view of a tensor that has since got other data."""
        if self.sharing is None or self.base is not None:
            self.current()
            self.base, self.origin, self.sharing = None, None, Sharing.__new__(Sharing)
        return 0

    cdef int view(self, TensorBase source) except -1:
        """Tie this result to `source`, if it shares that tensor's memory."""
        with cython.critical_section(engine):
            if memory_of(self.array) == memory_of(source.array) and size_of(self.array):
                self.base = source.holder()
                if self.base.sharing is None or self.base.base is not None:
                    self.base.become_base()
                self.sharing = self.base.sharing
                self.note_base(self.base.array, self.base.node)
        return 0

    @property
    def data(self):
        """The values, as a NumPy array unless on the GPU. Autograd does not track writes to it."""
        with cython.critical_section(engine):
            if not (watcher_count or (self.sharing is not None and self.sharing.is_private)):
                return self.current()
        if called_by_user():
            return self._lent()
        if watcher_count:
            for watcher in modes.watchers:
                watcher.on_data(self)
        return self.current()

    @data.setter
    def data(self, values):
        if self.array is not None and values is self.current():
            return
        if self.array is not None:
            outside_ops("replaces the data of a tensor")
        if type(values) is not cnp.ndarray or not cnp.PyArray_ISNUMBER(<cnp.ndarray>values):
            values = array_for("data", values)
            check_is_array(values)
        with cython.critical_section(engine):
            if self.node is not None and not is_inexact(values):
                raise TypeError(
                    "data must be float or complex for a tensor that requires a gradient, "
                    f"got {dtype_of(values)}"
                )
            if self.sharing is not None:
                self.sharing.is_private = False
            self.array, self.base, self.origin, self.sharing = values, None, None, None

    @property
    def grad(self):
        """The gradient that backward passes have added up, as an array like `data`, or None."""
        outside_ops("reads a gradient")
        with cython.critical_section(engine):
            return self.gradient

    @grad.setter
    def grad(self, values):
        outside_ops("sets a gradient")
        values = values._lent() if isinstance(values, TensorBase) else values
        with cython.critical_section(engine):
            self.gradient = values

    @property
    def shape(self):
        """The size of each axis."""
        shape = self.current().shape
        if watcher_count:
            for watcher in modes.watchers:
                shape = watcher.on_shape(self, shape)
        return shape

    @property
    def ndim(self):
        """The number of axes."""
        array = self.current()
        return array.ndim if is_on_device(array) else (<cnp.ndarray>array).ndim

    @property
    def size(self):
        """The number of elements."""
        if watcher_count:
            count = <object>1
            for each in self.shape:
                count = count * each
            return count
        return size_of(self.current())

    @property
    def requires_grad(self):
        """Whether gradients flow to this tensor."""
        return self.current_node() is not None

    @requires_grad.setter
    def requires_grad(self, wanted):
        array = self.current()
        if wanted is not True and wanted is not False:
            wanted = check_flag("requires_grad", wanted)
        with cython.critical_section(engine):
            if not wanted:
                # Kept, so that a frozen leaf's hooks are back when it requires a gradient again.
                if self.node is not None and not self.node.edges:
                    self.frozen_node = self.node
                self.take_node(None)
            elif self.node is None:
                if not is_inexact(array):
                    raise TypeError(
                        f"requires_grad needs a float or complex tensor, got {dtype_of(array)}"
                    )
                self.take_node(node_for(array) if self.frozen_node is None else self.frozen_node)

    @property
    def is_leaf(self):
        """Whether the tensor requires a gradient and is not the result of a recorded op."""
        cdef Node node = self.current_node()
        return node is not None and not node.edges

    @property
    def _node(self):
        return self.current_node()

    @property
    def _holder(self):
        """The tensor that this one is a view of, or this one. Replacing `.data` parts the two."""
        with cython.critical_section(engine):
            return self.holder()

    @property
    def _is_shared(self):
        """Whether this is a view, or has had one."""
        return self.sharing is not None

    @property
    def _is_private(self):
        """Whether a recorded write may go straight to this tensor's memory."""
        with cython.critical_section(engine):
            if self.sharing is None or watcher_count:
                return False
            return self.sharing.is_private and self.holder().base is None

    def _inspected(self):
        """The array, for code outside the ops that reads its values and then lets go of it."""
        if watcher_count:
            for watcher in modes.watchers:
                watcher.on_read(self)
        return self.current()

    def _pinned(self):
        """The array, which no recorded write will change from now on."""
        with cython.critical_section(engine):
            array = self.current()
            if self.sharing is not None:
                self.sharing.is_private = False
        return array

    def _lent(self):
        """The array, for code outside the ops that may keep it."""
        self._inspected()
        return self._pinned()

    def _become(self, TensorBase result not None, bint is_private):
        """Take over a recorded write's result, which has this base's strides if it has views."""
        is_private &= not is_on_device(result.current())  # There, a copy costs nothing.
        with cython.critical_section(engine):
            if is_private or self.sharing is not None:
                self.become_base()
                self.sharing.array, self.sharing.node = result.current(), result.node
                self.sharing.writes += 1
                self.sharing.is_private = is_private
            self.array = result.current()
            self.take_node(result.node)

    def _rejoin(self):
        """Let a view that has just been written to follow its base's graph, even if it did not."""
        self.base_was_recorded = False


cdef inline TensorBase tensor_around(array):
    cdef TensorBase tensor = <TensorBase>new_tensor(<void *>tensor_class, (), NULL)
    tensor.array = array
    return tensor


cpdef TensorBase wrap(array):
    """A tensor around an array, with no conversion, no copy and no gradient."""
    check_is_array(array)
    return tensor_around(array)


def attached(array, Node node):
    """A tensor around an array whose gradient goes to `node`, which keeps its own tensor."""
    cdef TensorBase tensor = wrap(array)
    tensor.node = node
    return tensor
