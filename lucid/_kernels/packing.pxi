# The checked description of a batch of sequences, which the sequence kernels trust.

cimport cython
from libc.stdint cimport int64_t


cdef inline int64_t *int64_data(cnp.ndarray array) noexcept:
    return <int64_t *>address(array)


cdef cnp.ndarray private_integers(values, str name):
    """A copy that nobody else can change once it has been checked."""
    if not isinstance(values, cnp.ndarray) or (<cnp.ndarray>values).ndim != 1:
        raise ValueError(f"{name} must be a list of integers, got {describe(values)}")
    return copy_as(<cnp.ndarray>values, INDEX_DTYPE, name)


@cython.final
cdef class Packing:
    """How many sequences run at each step, and which they are. It cannot change.

    The functions that end in `packing` make one.
    """

    cdef readonly Py_ssize_t steps, batch, rows
    cdef cnp.ndarray offsets  # (steps + 1): each step's first row. None for equal lengths.
    cdef cnp.ndarray sequences  # (batch): the caller's sequences, longest first. None if sorted.

    cdef inline Py_ssize_t offset(self, Py_ssize_t step) noexcept:
        return step * self.batch if self.offsets is None else int64_data(self.offsets)[step]

    cdef inline Py_ssize_t sequence(self, Py_ssize_t rank) noexcept:
        return rank if self.sequences is None else int64_data(self.sequences)[rank]

    def order(self):
        """The caller's number of each sequence, longest first; None if that is their order."""
        return None if self.sequences is None else self.sequences.copy()

    def batch_sizes(self):
        """The number of rows of each step."""
        cdef cnp.ndarray sizes = empty((self.steps,), INDEX_DTYPE)
        cdef Py_ssize_t step
        for step in range(self.steps):
            int64_data(sizes)[step] = self.offset(step + 1) - self.offset(step)
        return sizes

    cpdef cnp.ndarray lengths(self):
        """The length of each sequence, in the caller's order."""
        cdef cnp.ndarray lengths = empty((self.batch,), INDEX_DTYPE)
        cdef Py_ssize_t rank, length = self.steps
        for rank in range(self.batch):
            while length > 0 and self.offset(length) - self.offset(length - 1) <= rank:
                length -= 1
            int64_data(lengths)[self.sequence(rank)] = length
        return lengths

    def piece(self, Py_ssize_t start, Py_ssize_t stop):
        """The first row of step `start`, and the sorted packing of the steps up to `stop`."""
        if not 0 <= start <= stop <= self.steps:
            raise ValueError(f"start and stop must be from 0 to {self.steps}, got {start}, {stop}")
        cdef Packing part = dense_packing(stop - start, self.batch)
        if self.offsets is not None:
            part.offsets = self.offsets[start:stop + 1] - self.offset(start)
            part.rows = part.offset(part.steps)
        return self.offset(start), part


cpdef Packing dense_packing(Py_ssize_t steps, Py_ssize_t batch):
    """`batch` sequences of `steps` steps each."""
    if steps < 0 or batch < 0:
        raise ValueError(f"steps and batch must not be negative, got {steps} and {batch}")
    cdef Packing packing = Packing()
    packing.steps, packing.batch, packing.rows = steps, batch, <object>steps * <object>batch
    return packing


cdef cnp.ndarray checked_order(order):
    cdef cnp.ndarray sequences = private_integers(order, "sorted_indices")
    cdef Py_ssize_t rank, index, batch = sequences.shape[0]
    cdef cnp.ndarray seen = zeros((batch,), INDEX_DTYPE)
    for rank in range(batch):
        index = int64_data(sequences)[rank]
        if not 0 <= index < batch or int64_data(seen)[index]:
            raise ValueError(
                f"sorted_indices must hold each of 0 to {batch - 1} once, "
                f"got {index} at position {rank}"
            )
        int64_data(seen)[index] = 1
    return sequences


def checked_packing(batch_sizes, order, Py_ssize_t rows):
    """The packing that the fields of a `PackedSequence` with `rows` rows of data describe."""
    cdef cnp.ndarray counts = private_integers(batch_sizes, "batch_sizes")
    cdef int64_t *sizes = int64_data(counts)
    cdef Py_ssize_t step, steps = counts.shape[0]
    cdef Packing packing = Packing()
    packing.steps, packing.rows, packing.batch = steps, rows, sizes[0] if steps else 0
    packing.offsets = zeros((steps + 1,), INDEX_DTYPE)
    cdef int64_t *offsets = int64_data(packing.offsets)
    for step in range(steps):
        if sizes[step] < 1:
            raise ValueError(f"batch_sizes must be positive, got {sizes[step]} at step {step}")
        if step and sizes[step] > sizes[step - 1]:
            raise ValueError(
                f"batch_sizes must not grow, got {sizes[step - 1]} then {sizes[step]} "
                f"at step {step}"
            )
        offsets[step + 1] = offsets[step] + min(sizes[step], rows + 1)
    if offsets[steps] != rows:
        raise ValueError(
            f"batch_sizes must add up to the {rows} rows of data, got {sum(counts.tolist())}"
        )
    if order is not None:
        packing.sequences = checked_order(order)
        if packing.sequences.shape[0] < packing.batch:
            raise ValueError(
                f"sorted_indices must name at least the {packing.batch} sequences of the first "
                f"step, got {packing.sequences.shape[0]}"
            )
        packing.batch = packing.sequences.shape[0]
    return packing


cdef cnp.ndarray checked_lengths(lengths, Py_ssize_t most, str name="lengths"):
    cdef cnp.ndarray checked = private_integers(lengths, name)
    cdef Py_ssize_t b
    for b in range(checked.shape[0]):
        if not 0 <= int64_data(checked)[b] <= most:
            raise ValueError(
                f"{name} must be from 0 to the padded length {most}, "
                f"got {int64_data(checked)[b]} for sequence {b}"
            )
    return checked


def packing_of_lengths(lengths, Py_ssize_t most, bint is_sorted):
    """The packing of sequences of at most `most` steps. Equal lengths keep their order."""
    cdef cnp.ndarray checked = checked_lengths(lengths, most)
    cdef int64_t *length = int64_data(checked)
    cdef Py_ssize_t b, step, batch = checked.shape[0]
    cdef Packing packing = Packing()
    packing.batch = batch
    for b in range(1, batch if is_sorted else 0):
        if length[b] > length[b - 1]:
            raise ValueError(
                f"lengths must be sorted longest first, got {length[b - 1]} then {length[b]} for "
                f"sequence {b}; pass enforce_sorted=False to have them sorted"
            )
    # Sequences without steps have no rows, so only the order can keep their place.
    if not is_sorted or (batch and length[batch - 1] == 0):
        packing.sequences = dense(np.negative(checked).argsort(kind="stable"), INDEX_DTYPE, "order")
    packing.steps = length[packing.sequence(0)] if batch else 0
    packing.offsets = zeros((<object>packing.steps + 1,), INDEX_DTYPE)
    for step in range(packing.steps):
        while length[packing.sequence(batch - 1)] <= step:
            batch -= 1
        packing.rows += batch
        int64_data(packing.offsets)[step + 1] = packing.rows
    return packing
