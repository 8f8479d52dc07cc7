# Which buffers the library has written to, and when. Backward uses this to refuse saved values
# that have changed.

# Counts the writes made through the library.
cdef long long write_clock = 0

# The last write to each owner, by address. Entries need no removal: an array that takes over a
# freed address is saved after that address's last stamp, so it is never refused for it.
cdef dict stamps = {}


cdef inline void *owner_of(cnp.ndarray array) noexcept:
    """The address of the array that this one is a view of, or its own."""
    cdef void *owner = <void *>array
    cdef void *base = cnp.PyArray_BASE(array)
    while base != NULL and cnp.PyArray_Check(<object>base):
        owner, base = base, cnp.PyArray_BASE(<cnp.ndarray>base)
    return owner


cdef inline size_t memory_of(array) except 0:
    """`owner_of` for an array on either device."""
    if is_on_device(array):
        return id(array.root)
    return <size_t>owner_of(<cnp.ndarray>array)


def stamp(arrays):
    """Record a write to each of the arrays, and so to every view of the same buffers."""
    outside_ops("writes to a tensor outside the ops")
    note_writes(arrays)


def written_after(arrays, Node node not None):
    """Whether one of the arrays has been written to since the node was made."""
    return node.time != write_clock and written_since(arrays, node.time) is not None


cdef note_writes(arrays):
    global write_clock
    with cython.critical_section(engine):
        write_clock += 1
        now = write_clock
        for array in arrays:
            check_is_array(array)
            stamps[memory_of(array)] = now


cdef written_since(values, long long time):
    """The first array among `values` that was stamped after `time`, or None."""
    for value in values:
        if is_array(value) and stamps.get(memory_of(value), 0) > time:
            return value
    return None
