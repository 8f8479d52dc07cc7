# Copies between the three layouts of a batch of sequences: a list, a padded array and a pack.

cdef extern from "generic/sequences.h" nogil:
    ctypedef struct Track:
        char *start
        ptrdiff_t stride
    ctypedef struct SequenceLayout:
        const Track *tracks
        const int64_t *offsets
        bint right_aligned
    ctypedef struct SequenceCopy:
        SequenceLayout source, target
        ptrdiff_t batch, steps, row_bytes
        const int64_t *lengths
        const char *padding
    Status copy_sequences(const void *) noexcept


@cython.final
@cython.internal
cdef class Sequences:
    """A batch in one layout, with the arrays that its tracks point into."""

    cdef SequenceLayout layout
    cdef cnp.ndarray tracks
    cdef object arrays
    cdef cnp.dtype dtype
    cdef tuple row_shape

    cdef Track *reserve(self, Py_ssize_t batch, arrays, cnp.ndarray model, int axes) except NULL:
        self.arrays, self.dtype, self.row_shape = arrays, model.descr, shape_of(model)[axes:]
        self.tracks = new_matrix(batch, sizeof(Track) // sizeof(int64_t), INDEX_DTYPE)
        self.layout.tracks = <Track *>address(self.tracks)
        return <Track *>address(self.tracks)


cdef cnp.ndarray with_dense_rows(value, int axes, str name):
    """The array, or a copy, with everything after its first `axes` axes contiguous."""
    if not isinstance(value, cnp.ndarray) or not cnp.PyArray_ISNUMBER(<cnp.ndarray>value):
        raise TypeError(f"{name} must be a numeric array, got {describe(value)}")
    cdef cnp.ndarray array = <cnp.ndarray>value
    if array.ndim < axes:
        raise ValueError(f"{name} must have at least {axes} axes, got shape {shape_of(array)}")
    cdef ptrdiff_t size = cnp.PyArray_ITEMSIZE(array)
    cdef int axis
    for axis in range(array.ndim - 1, axes - 1, -1):
        if array.shape[axis] > 1 and array.strides[axis] != size:
            return copy_as(array, array.descr, name)
        size *= array.shape[axis]
    return array


cdef Sequences as_padded(value, cnp.ndarray lengths, Py_ssize_t steps, bint batch_first, bint left):
    cdef cnp.ndarray padded = with_dense_rows(value, 2, "the padded batch")
    cdef Py_ssize_t b, batch = lengths.shape[0]
    cdef int batch_axis = 0 if batch_first else 1
    if padded.shape[batch_axis] != batch or padded.shape[1 - batch_axis] < steps:
        raise ValueError(
            f"the padded batch must hold {batch} sequences of {steps} steps, "
            f"got shape {shape_of(padded)}"
        )
    cdef Sequences side = Sequences()
    cdef Track *tracks = side.reserve(batch, padded, padded, 2)
    for b in range(batch):
        tracks[b].start = <char *>address(padded) + b * padded.strides[batch_axis]
        tracks[b].stride = padded.strides[1 - batch_axis]
    side.layout.right_aligned = left
    return side


cdef Sequences as_packed(value, Packing packing):
    cdef cnp.ndarray data = with_dense_rows(value, 1, "data")
    if data.shape[0] != packing.rows:
        raise ValueError(f"data must have {packing.rows} rows, got shape {shape_of(data)}")
    cdef Sequences side = Sequences()
    cdef Track *tracks = side.reserve(packing.batch, data, data, 1)
    cdef Py_ssize_t rank, rows_apart = packing.batch if packing.offsets is None else 1
    for rank in range(packing.batch):
        tracks[packing.sequence(rank)] = Track(
            <char *>address(data) + rank * data.strides[0], rows_apart * data.strides[0]
        )
    side.layout.offsets = int64_data(packing.offsets)
    return side


cdef Sequences as_listed(values, cnp.ndarray lengths):
    cdef list arrays = [with_dense_rows(value, 1, "each sequence") for value in values]
    cdef Py_ssize_t b, batch = lengths.shape[0]
    if len(arrays) != batch or batch == 0:
        raise ValueError(f"sequences must hold {batch or 'one or more'} arrays, got {len(arrays)}")
    cdef cnp.ndarray array, first = arrays[0]
    cdef Sequences side = Sequences()
    cdef Track *tracks = side.reserve(batch, arrays, first, 1)
    for b in range(batch):
        array = arrays[b]
        if array.ndim != first.ndim or not cnp.PyArray_CompareLists(
            array.shape + 1, first.shape + 1, first.ndim - 1
        ):
            raise ValueError(
                f"sequences must agree after their first axis, got shape {shape_of(first)} for "
                f"sequence 0 and {shape_of(array)} for sequence {b}"
            )
        if array.shape[0] != int64_data(lengths)[b] or not cnp.PyArray_EquivArrTypes(array, first):
            raise ValueError(
                f"sequence {b} must have {int64_data(lengths)[b]} steps of {first.dtype}, "
                f"got {describe(array)}"
            )
        tracks[b] = Track(<char *>address(array), array.strides[0])
    return side


cdef int copy_batch(
    Sequences source, Sequences target, cnp.ndarray lengths, Py_ssize_t steps, padding
) except -1:
    cdef cnp.ndarray row = empty(source.row_shape, source.dtype)
    if padding is not None:
        row[...] = padding
    cdef SequenceCopy copy = SequenceCopy(
        source.layout,
        target.layout,
        lengths.shape[0],
        steps,
        cnp.PyArray_NBYTES(row),
        int64_data(lengths),
        <char *>address(None if padding is None else row),
    )
    return launch(copy_sequences, &copy, <double>copy.batch * steps * cnp.PyArray_SIZE(row))


cdef copy_to_padded(
    Sequences source, cnp.ndarray lengths, Py_ssize_t steps, bint batch_first, bint left, padding
):
    cdef Py_ssize_t batch = lengths.shape[0]
    shape = (batch, steps) if batch_first else (steps, batch)
    padded = empty(shape + source.row_shape, source.dtype)
    target = as_padded(padded, lengths, steps, batch_first, left)
    copy_batch(source, target, checked_lengths(lengths, steps), steps, padding)
    return padded


cdef copy_to_packed(Sequences source, cnp.ndarray lengths, Packing packing):
    data = empty((packing.rows,) + source.row_shape, source.dtype)
    copy_batch(source, as_packed(data, packing), lengths, packing.steps, None)
    return data


cdef copy_to_list(Sequences source, cnp.ndarray lengths, Py_ssize_t steps):
    arrays = [empty((length,) + source.row_shape, source.dtype) for length in lengths.tolist()]
    if arrays:
        copy_batch(source, as_listed(arrays, lengths), lengths, steps, None)
    return arrays


def plain_lengths(list tensors not None, tensor_type):
    """The lengths of tensors of exactly that type, one dtype and at least one axis; else None."""
    cdef tuple listed = tuple(tensors)
    cdef cnp.ndarray array, first = None, lengths = empty((len(listed),), INDEX_DTYPE)
    cdef Py_ssize_t b
    for b in range(len(listed)):
        data = listed[b].data if type(listed[b]) is tensor_type else None
        if type(data) is not cnp.ndarray:
            return None
        array = <cnp.ndarray>data
        if b == 0:
            first = array
        if array.ndim == 0 or array.descr is not first.descr:
            return None
        (<int64_t *>address(lengths))[b] = array.shape[0]
    return lengths


def padded_to_packed(padded, Packing packing not None, bint batch_first):
    """The data of the pack."""
    lengths = packing.lengths()
    source = as_padded(padded, lengths, packing.steps, batch_first, False)
    return copy_to_packed(source, lengths, packing)


def packed_to_padded(
    data, Packing packing not None, Py_ssize_t steps, bint batch_first, padding not None
):
    """A batch of `steps` steps, with `padding` after each sequence."""
    source = as_packed(data, packing)
    return copy_to_padded(source, packing.lengths(), steps, batch_first, False, padding)


def list_to_packed(sequences, Packing packing not None):
    """The data of the pack."""
    lengths = packing.lengths()
    return copy_to_packed(as_listed(sequences, lengths), lengths, packing)


def packed_to_list(data, Packing packing not None):
    """Each sequence as an array of its own."""
    return copy_to_list(as_packed(data, packing), packing.lengths(), packing.steps)


def list_to_padded(
    sequences, lengths, Py_ssize_t steps, bint batch_first, bint left, padding not None
):
    """A batch of `steps` steps, with `padding` after each sequence, or with `left` before it."""
    checked = checked_lengths(lengths, steps)
    return copy_to_padded(as_listed(sequences, checked), checked, steps, batch_first, left, padding)


def padded_to_list(padded, lengths, Py_ssize_t steps, bint batch_first, bint left):
    """Each sequence as an array of its own, without its padding."""
    checked = checked_lengths(lengths, steps)
    return copy_to_list(as_padded(padded, checked, steps, batch_first, left), checked, steps)
