# One direction of one recurrent layer.

cdef extern from "kernels/recurrent.h" nogil:
    ctypedef enum Cell:
        CELL_TANH
        CELL_RELU
        CELL_GRU
        CELL_LSTM
    int gate_count(Cell)
    ctypedef struct Recurrence:
        Cell cell
        bint reverse
        ptrdiff_t steps, batch
        const int64_t *offsets
        ptrdiff_t inputs, hidden, outputs
        const void *x
        const void *weight_ih
        const void *weight_hh
        const void *weight_hr
        const void *h0
        const void *c0
        void *y
        ptrdiff_t y_stride
        void *gates
        void *cells
    ctypedef struct RecurrentForward:
        Recurrence layer
        const void *bias_ih
        const void *bias_hh
        void *h_n
        void *c_n
    ctypedef struct RecurrentBackward:
        Recurrence layer
        const void *d_y
        void *d_h
        void *d_c
        bint add_to_d_x
        void *d_x
        void *d_weight_ih
        void *d_weight_hh
        void *d_weight_hr
        void *d_bias_ih
        void *d_bias_hh
    Kernel recurrent_forward_kernel(Precision)
    Kernel recurrent_backward_kernel(Precision)

cdef dict CELLS = {"RNN_TANH": CELL_TANH, "RNN_RELU": CELL_RELU, "GRU": CELL_GRU, "LSTM": CELL_LSTM}


cdef cnp.ndarray recurrent_state(value, cnp.dtype dtype, str name, tuple shape):
    """A copy of a state or of its gradient; None stands for zeros."""
    if value is None:
        return zeros(shape, dtype)
    return copy_as(dense(value, dtype, name, shape), dtype, name)


@cython.final
cdef class RecurrentPass:
    """Runs one direction of a layer when it is made, and with `save` can then run backward.

    `weights` are `weight_ih`, `weight_hh`, `bias_ih`, `bias_hh` and `weight_hr`; the last three
    may be None. `y` is a writable (rows, directions * outputs) array. The forward direction fills
    its first columns and the reverse one its last, and its dtype is the one computed in. States
    are (batch, size), longest sequence first, and None stands for zeros.
    """

    cdef readonly cnp.ndarray h_n, c_n
    cdef Recurrence layer
    cdef Precision precision
    cdef Py_ssize_t rows, first_column
    cdef double work
    cdef tuple weight_shapes
    cdef list kept  # What `layer` points into; None unless backward can run.

    def __cinit__(
        self, str mode, Packing packing not None, x, weights, h0, c0, cnp.ndarray y not None,
        bint reverse, bint save
    ):
        if mode not in CELLS:
            raise ValueError(f"mode must be one of {list(CELLS)}, got {mode!r}")
        cdef Recurrence *layer = &self.layer
        layer.cell, layer.reverse = CELLS[mode], reverse
        layer.steps, layer.batch, self.rows = packing.steps, packing.batch, packing.rows
        layer.offsets = int64_data(packing.offsets)
        self.precision = precision_of(y, "y")
        cdef cnp.dtype dtype = dtype_of(self.precision)

        weights = self.checked_weights(weights, dtype)
        self.aim_at(y)
        x = dense(x, dtype, "x", (self.rows, layer.inputs))
        h0 = recurrent_state(h0, dtype, "h0", (layer.batch, layer.outputs))
        self.h_n, gates, cells = new_like(h0), None, None
        if layer.cell == CELL_LSTM:
            c0 = recurrent_state(c0, dtype, "c0", (layer.batch, layer.hidden))
            self.c_n, layer.c0 = new_like(c0), address(c0)
        if save and gate_count(layer.cell) > 1:
            gates = new_matrix(self.rows, gate_count(layer.cell) * layer.hidden, dtype)
            cells = new_matrix(self.rows, layer.hidden, dtype)
        layer.x, layer.h0 = address(x), address(h0)
        layer.gates, layer.cells = address(gates), address(cells)

        cdef RecurrentForward call = RecurrentForward(
            layer[0], address(weights[2]), address(weights[3]), address(self.h_n), address(self.c_n)
        )
        self.work = <double>self.rows * layer.hidden * (layer.inputs + layer.outputs)
        launch(recurrent_forward_kernel(self.precision), &call, self.work)
        if save:
            self.kept = [packing, x, weights, h0, c0, y, gates, cells]

    cdef list checked_weights(self, weights, cnp.dtype dtype):
        cdef Recurrence *layer = &self.layer
        weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = weights
        cdef cnp.ndarray ih = dense(weight_ih, dtype, "weight_ih")
        cdef cnp.ndarray hh = dense(weight_hh, dtype, "weight_hh")
        cdef int gates = gate_count(layer.cell)
        if ih.ndim != 2 or hh.ndim != 2 or cnp.PyArray_SIZE(hh) == 0 or ih.shape[0] % gates:
            raise ValueError(
                f"weight_ih and weight_hh must be matrices of {gates} * hidden_size rows, "
                f"got shapes {shape_of(ih)} and {shape_of(hh)}"
            )
        if weight_hr is not None and layer.cell != CELL_LSTM:
            raise ValueError(f"weight_hr must be None except in an LSTM, got {describe(weight_hr)}")
        width = ih.shape[0]
        layer.inputs, layer.hidden = ih.shape[1], ih.shape[0] // gates
        layer.outputs = layer.hidden if weight_hr is None else hh.shape[1]
        checked = [
            ih,
            dense(hh, dtype, "weight_hh", (width, layer.outputs)),
            dense_or_none(bias_ih, dtype, "bias_ih", (width,)),
            dense_or_none(bias_hh, dtype, "bias_hh", (width,)),
            dense_or_none(weight_hr, dtype, "weight_hr", (layer.outputs, layer.hidden)),
        ]
        layer.weight_ih, layer.weight_hh = address(ih), address(hh)
        layer.weight_hr = address(checked[4])
        self.weight_shapes = tuple([None if w is None else shape_of(w) for w in checked])
        return checked

    cdef int aim_at(self, cnp.ndarray y) except -1:
        cdef Py_ssize_t outputs = self.layer.outputs
        if not (
            cnp.PyArray_ISCARRAY(y) and y.ndim == 2 and y.shape[0] == self.rows
            and y.shape[1] >= outputs
        ):
            raise ValueError(
                f"y must be a writable C-ordered array of {self.rows} rows and at least {outputs} "
                f"columns, got {describe(y)}"
            )
        self.first_column = y.shape[1] - outputs if self.layer.reverse else 0
        self.layer.y = self.own_columns(y)
        self.layer.y_stride = y.shape[1]
        return 0

    cdef void *own_columns(self, cnp.ndarray like_y) noexcept:
        if like_y is None:
            return NULL
        return <char *>address(like_y) + self.first_column * cnp.PyArray_ITEMSIZE(like_y)

    def backward(self, d_y, d_h_n, d_c_n, bint needs_x, needs_weights, cnp.ndarray d_x=None):
        """The gradients of x, h0, c0, and a list for the weights; None where not needed.

        `d_y` is like all of `y`. A given `d_x` is added to in place.
        """
        if self.kept is None:
            raise RuntimeError("backward needs a pass that was made with save=True")
        cdef Recurrence *layer = &self.layer
        cdef cnp.dtype dtype = dtype_of(self.precision)
        cdef bint add_to_d_x = d_x is not None
        if add_to_d_x and not (
            dense(d_x, dtype, "d_x", (self.rows, layer.inputs)) is d_x
            and cnp.PyArray_ISWRITEABLE(d_x)
        ):
            raise ValueError(f"d_x must be a writable C-ordered {dtype} array, got {describe(d_x)}")
        if needs_x and not add_to_d_x:
            d_x = new_matrix(self.rows, layer.inputs, dtype)
        d_y = dense_or_none(d_y, dtype, "d_y", (self.rows, layer.y_stride))
        d_h, d_c = recurrent_state(d_h_n, dtype, "d_h_n", (layer.batch, layer.outputs)), None
        if layer.cell == CELL_LSTM:
            d_c = recurrent_state(d_c_n, dtype, "d_c_n", (layer.batch, layer.hidden))
        d_weights = [
            empty(shape, dtype) if shape is not None and needed else None
            for shape, needed in zip(self.weight_shapes, needs_weights, strict=True)
        ]
        cdef RecurrentBackward call = RecurrentBackward(
            layer=layer[0],
            d_y=self.own_columns(d_y),
            d_h=address(d_h),
            d_c=address(d_c),
            add_to_d_x=add_to_d_x,
            d_x=address(d_x),
            d_weight_ih=address(d_weights[0]),
            d_weight_hh=address(d_weights[1]),
            d_bias_ih=address(d_weights[2]),
            d_bias_hh=address(d_weights[3]),
            d_weight_hr=address(d_weights[4]),
        )
        launch(recurrent_backward_kernel(self.precision), &call, self.work)
        return d_x, d_h, d_c, d_weights
