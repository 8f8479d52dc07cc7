# Which buffers the library has written to, and when. Backward uses this to refuse saved values
# that have changed.

cdef class WriteClock:
    """Counts the writes made through the library."""

    cdef readonly object now


cdef WriteClock clock = WriteClock()
clock.now = 0
write_clock = clock

# The last write to each owner, by address. Entries need no removal: an array that takes over a
# freed address is saved after that address's last stamp, so it is never refused for it.
cdef dict stamps = {}


cdef cnp.ndarray owning_array(cnp.ndarray array):
    while cnp.PyArray_BASE(array) != NULL:
        base = <object>cnp.PyArray_BASE(array)
        if not isinstance(base, cnp.ndarray):
            break
        array = <cnp.ndarray>base
    return array


def owner_of(cnp.ndarray array not None):
    """The array that this one is a view of, or the array itself."""
    return owning_array(array)


cpdef stamp(arrays):
    """Record a write to each of the arrays, and so to every view of the same buffers."""
    clock.now += 1
    for array in arrays:
        if not isinstance(array, cnp.ndarray):
            raise TypeError(f"arrays must hold arrays, got {describe(array)}")
        owner = owning_array(<cnp.ndarray>array)
        stamps[<size_t><void *>owner] = clock.now


def written_since(values, time):
    """The first array among `values` that was stamped after `time`, or None."""
    for value in values:
        if isinstance(value, cnp.ndarray):
            owner = owning_array(<cnp.ndarray>value)
            if stamps.get(<size_t><void *>owner, 0) > time:
                return value
    return None
