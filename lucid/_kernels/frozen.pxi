# Weights that stay packed, and the layers of a frozen model that use them.

cdef extern from "runtime/byte_dot.h" nogil:
    bint has_byte_dot(Isa)

cdef extern from "kernels/frozen.h" nogil:
    enum:
        FROZEN_STRIP
        NO_ACTIVATION
    ctypedef enum WeightFormat:
        WEIGHTS_FLOAT32
        WEIGHTS_INT8
    ctypedef struct FrozenMatrix:
        WeightFormat format
        bint by_dot
        ptrdiff_t outputs, inputs, panel_cols
        void *panels
        const void *scales
        void *totals
        const void *input_scales
        const void *centers
    ctypedef struct FrozenRows:
        const FrozenMatrix *matrix
        ptrdiff_t count
        const int64_t *outputs
        void *values
    ctypedef struct Finish:
        const void *bias
        const void *residual
        void *out
        int activation
        double a, b
    ctypedef struct FrozenProduct:
        const FrozenMatrix *matrix
        ptrdiff_t rows
        const void *x
        const Windows *windows
        ptrdiff_t channels
        Finish finish
    ctypedef struct FrozenWinograd:
        const FrozenMatrix *matrix
        int side
        const void *x
        Windows windows
        ptrdiff_t channels
        Finish finish
    ctypedef struct FrozenRecurrence:
        Cell cell
        bint reverse
        ptrdiff_t steps, batch
        const int64_t *offsets
        const FrozenMatrix *weight_ih
        const FrozenMatrix *weight_hh
        const FrozenMatrix *weight_hr
        const void *bias_ih
        const void *bias_hh
        const void *x
        void *h
        void *c
        void *y
        ptrdiff_t y_stride
    ptrdiff_t panel_cols_on(Isa)
    ptrdiff_t strip_bytes(const FrozenMatrix *)
    ptrdiff_t unit_group(Cell)
    bint are_int8_rows_bounded(const FrozenRows *)
    Status pack_frozen_rows(const void *) noexcept
    Status unpack_frozen_rows(const void *) noexcept
    Kernel frozen_product_kernel(Isa)
    Kernel frozen_winograd_kernel(Isa)
    Kernel frozen_recurrence_kernel(Isa)

# In the order of WeightFormat. bfloat16 comes as its bits.
cdef list WEIGHT_DTYPES = [np.dtype(name) for name in ("float32", "uint16", "float16", "int8")]


cdef cnp.ndarray own_floats(value, str name, ptrdiff_t count, ptrdiff_t room):
    """A copy of `count` values, filled up with zeros."""
    cdef cnp.ndarray given = dense(value, FLOAT32_DTYPE, name, (count,))
    cdef cnp.ndarray copy = zeros((room,), FLOAT32_DTYPE)
    memcpy(address(copy), address(given), count * sizeof(float))
    return copy


@cython.final
cdef class PackedMatrix:
    """A copy of `values` (outputs, inputs), packed for the instruction set in use.

    The dtype is the format: float32, float16, uint16 for the bits of bfloat16, or int8. An int8
    value stands for `centers[input] + input_scales[input] * scales[output] * value`, where the
    first two may both be None; csrc/generic/frozen_matrix.h has their bounds. Without `may_dot`, it
    runs as on a processor that lacks VNNI.
    """

    cdef FrozenMatrix matrix
    cdef Isa isa
    cdef tuple kept  # What `matrix` points into.

    def __cinit__(
        self, cnp.ndarray values not None, scales=None, input_scales=None, centers=None,
        bint may_dot=True
    ):
        cdef FrozenMatrix *matrix = &self.matrix
        dtype = values.dtype.newbyteorder("=")
        if dtype not in WEIGHT_DTYPES:
            raise TypeError(f"values must have one of {WEIGHT_DTYPES}, got {describe(values)}")
        if values.ndim != 2 or cnp.PyArray_SIZE(values) == 0:
            raise ValueError(f"values must be a matrix that is not empty, got {describe(values)}")
        values = dense(values, dtype, "values")
        self.isa = isa_active()
        matrix.format = <WeightFormat><int>WEIGHT_DTYPES.index(dtype)
        matrix.outputs, matrix.inputs = values.shape[0], values.shape[1]
        matrix.panel_cols = panel_cols_on(self.isa)
        cdef ptrdiff_t strips = (matrix.outputs + FROZEN_STRIP - 1) // FROZEN_STRIP
        cdef cnp.ndarray totals = None
        if matrix.format == WEIGHTS_INT8:
            matrix.by_dot = may_dot and has_byte_dot(self.isa)
            scales = own_floats(scales, "scales", matrix.outputs, strips * FROZEN_STRIP)
            totals = zeros((strips * FROZEN_STRIP,), np.int32)
            if input_scales is not None or centers is not None:
                inputs = matrix.inputs
                input_scales = own_floats(input_scales, "input_scales", inputs, inputs)
                centers = own_floats(centers, "centers", inputs, inputs)
        elif scales is not None or input_scales is not None or centers is not None:
            raise ValueError(f"only int8 values have scales and centers, got {describe(values)}")
        # Not from the buffer cache, whose size follows the most that is in use.
        cdef cnp.ndarray panels = np.zeros(strips * strip_bytes(matrix) + 64, np.uint8)
        self.kept = panels, scales, totals, input_scales, centers
        matrix.panels = <char *>address(panels) + (-<size_t>address(panels) & 63)
        matrix.scales, matrix.totals = address(scales), address(totals)
        matrix.input_scales, matrix.centers = address(input_scales), address(centers)
        cdef FrozenRows rows = FrozenRows(matrix, matrix.outputs, NULL, address(values))
        if matrix.format == WEIGHTS_INT8 and not are_int8_rows_bounded(&rows):
            raise ValueError(
                "int8 values must be above -128, and each pair of inputs' sum within -128 to 128"
            )
        launch(pack_frozen_rows, &rows, cnp.PyArray_SIZE(values))

    def rows(self, cnp.ndarray indices not None):
        """`values[indices]`, for indices that are not negative."""
        cdef cnp.ndarray picks = copy_as(indices, INDEX_DTYPE, "indices")
        cdef ptrdiff_t i, count = cnp.PyArray_SIZE(picks), outputs = self.matrix.outputs
        for i in range(count):
            if not 0 <= int64_data(picks)[i] < outputs:
                raise IndexError(
                    f"indices must be from 0 to {outputs - 1}, got {int64_data(picks)[i]}"
                )
        cdef cnp.ndarray out = empty(
            (*shape_of(picks), self.matrix.inputs), WEIGHT_DTYPES[<int>self.matrix.format]
        )
        cdef FrozenRows rows = FrozenRows(&self.matrix, count, int64_data(picks), address(out))
        launch(unpack_frozen_rows, &rows, cnp.PyArray_SIZE(out))
        return out


@cython.final
cdef class PackedLayer:
    """`activation(product + bias + residual)` in float32, for products with one matrix.

    `activation` is None, or a name and parameters as `activate` takes them. With a `side`, the
    matrix holds filters for `channels` outputs as FrozenWinograd in csrc/kernels/frozen.h has them.
    """

    cdef PackedMatrix weight
    cdef cnp.ndarray bias
    cdef Finish finish
    cdef ptrdiff_t outputs
    cdef int side

    def __cinit__(
        self, PackedMatrix weight not None, bias=None, str activation=None, double a=0, double b=0,
        int side=0, ptrdiff_t channels=0
    ):
        self.weight, self.side = weight, side
        self.outputs = channels if side else weight.matrix.outputs
        cdef ptrdiff_t points = (<ptrdiff_t>side + 2) * (<ptrdiff_t>side + 2)
        if side and not (
            side in (2, 4)
            and weight.matrix.format == WEIGHTS_FLOAT32
            and 0 < channels <= weight.matrix.outputs
            and weight.matrix.outputs
            == (channels + FROZEN_STRIP - 1) // FROZEN_STRIP * FROZEN_STRIP * points
        ):
            raise ValueError(f"weight must hold the points of {channels} filters for side {side}")
        if bias is not None:
            self.bias = own_floats(bias, "bias", self.outputs, self.outputs)
        self.finish = Finish(address(self.bias), NULL, NULL, NO_ACTIVATION, a, b)
        if activation is not None:
            self.finish.activation = position_in(activation_names, activation, "activation")

    def linear(self, cnp.ndarray x not None, residual=None):
        """The product is `x @ values.T`."""
        cdef const FrozenMatrix *matrix = &self.weight.matrix
        cdef cnp.npy_intp[MAX_AXES] shape
        if self.side or x.ndim == 0 or x.shape[x.ndim - 1] != matrix.inputs:
            raise ValueError(f"x must have {matrix.inputs} features, got {describe(x)}")
        x = dense(x, FLOAT32_DTYPE, "x")
        memcpy(shape, x.shape, x.ndim * sizeof(cnp.npy_intp))
        shape[x.ndim - 1] = matrix.outputs
        cdef cnp.ndarray out = new_array(x.ndim, shape, FLOAT32_DTYPE)
        if residual is not None:
            residual = dense(residual, FLOAT32_DTYPE, "residual", shape_of(out))
        cdef FrozenProduct call = FrozenProduct(
            matrix, cnp.PyArray_SIZE(x) // matrix.inputs, address(x), NULL, 0, self.finish
        )
        call.finish.residual, call.finish.out = address(residual), address(out)
        if call.rows > 0:
            launch(
                frozen_product_kernel(self.weight.isa), &call,
                <double>cnp.PyArray_SIZE(out) * matrix.inputs,
            )
        return out

    def convolve(self, cnp.ndarray x not None, tuple axes not None, residual=None):
        """The product is a convolution as in conv.pxi, whose filters have their channels last."""
        cdef const FrozenMatrix *matrix = &self.weight.matrix
        cdef ptrdiff_t channels = channels_of(x, "x")
        cdef Windows windows = windows_over(x.shape[0], axes)
        cdef double taps = 1
        cdef int a
        for a in range(SPATIAL_AXES):
            taps *= windows.axes[a].kernel
            if self.side and a > 0 and (
                len(axes) != 2
                or windows.axes[a].kernel != 3
                or windows.axes[a].stride * windows.axes[a].dilation != 1
            ):
                raise ValueError(f"axes must describe 3x3 windows of stride 1, got {axes}")
        if matrix.format == WEIGHTS_INT8:
            raise TypeError("a convolution's weights must not be int8")
        if channels * (1 if self.side else taps) != matrix.inputs:
            raise ValueError(f"a window must hold {matrix.inputs} values, got {describe(x)}")
        x = image_operand(x, FLOAT32, "x", image_shape(&windows, len(axes), channels, False))
        shape = image_shape(&windows, len(axes), self.outputs, True)
        if residual is not None:
            residual = image_operand(residual, FLOAT32, "residual", shape)
        cdef cnp.ndarray out = new_image(shape, FLOAT32_DTYPE)
        cdef Finish finish = self.finish
        finish.residual, finish.out = address(residual), address(out)
        cdef FrozenProduct product = FrozenProduct(
            matrix, cnp.PyArray_SIZE(out) // self.outputs, address(x), &windows, channels, finish
        )
        cdef FrozenWinograd winograd = FrozenWinograd(
            matrix, self.side, address(x), windows, self.outputs, finish
        )
        cdef double work = <double>cnp.PyArray_SIZE(out) * matrix.inputs
        if product.rows > 0 and self.side:
            launch(frozen_winograd_kernel(self.weight.isa), &winograd, work)
        elif product.rows > 0:
            launch(frozen_product_kernel(self.weight.isa), &product, work)
        return out


cdef Cell cell_of(str mode) except *:
    if mode not in CELLS:
        raise ValueError(f"mode must be one of {list(CELLS)}, got {mode!r}")
    return CELLS[mode]


def strip_outputs():
    """How many outputs a strip of a packed matrix has."""
    return FROZEN_STRIP


def recurrent_unit_group(str mode):
    """A recurrent matrix and its bias have all the gates of so many units, then the next ones'."""
    return unit_group(cell_of(mode))


@cython.final
cdef class PackedStack:
    """Recurrent layers in float32. `passes` has the weights that `RecurrentPass` takes for each
    direction of each layer, with packed matrices and gates by `recurrent_unit_group`."""

    cdef Cell cell
    cdef list passes
    cdef ptrdiff_t directions, inputs, hidden, outputs
    cdef Isa isa

    def __cinit__(self, str mode, ptrdiff_t directions, passes):
        self.cell, self.directions, self.passes = cell_of(mode), directions, []
        if directions not in (1, 2) or not passes or len(passes) % directions:
            raise ValueError(f"passes must make layers of 1 or 2 directions, got {len(passes)}")
        cdef PackedMatrix ih, hh, hr
        cdef ptrdiff_t gates = gate_count(self.cell), cols
        for ih, hh, bias_ih, bias_hh, hr in passes:
            if ih is None or hh is None:
                raise TypeError("weight_ih and weight_hh must be packed matrices, got None")
            if not self.passes:
                self.isa, self.inputs, self.outputs = ih.isa, ih.matrix.inputs, hh.matrix.inputs
                self.hidden = hh.matrix.outputs // gates
            cols = gates * self.hidden
            inputs = self.inputs if len(self.passes) < directions else directions * self.outputs
            if not (
                self.fits(ih, cols, inputs)
                and self.fits(hh, cols, self.outputs)
                and (self.outputs == self.hidden if hr is None else self.cell == CELL_LSTM)
                and (hr is None or self.fits(hr, self.outputs, self.hidden))
            ):
                raise ValueError(f"the weights of pass {len(self.passes)} do not fit together")
            bias_ih = None if bias_ih is None else own_floats(bias_ih, "bias_ih", cols, cols)
            bias_hh = None if bias_hh is None else own_floats(bias_hh, "bias_hh", cols, cols)
            self.passes.append((ih, hh, bias_ih, bias_hh, hr))

    cdef bint fits(self, PackedMatrix weight, ptrdiff_t outputs, ptrdiff_t inputs) noexcept:
        cdef const FrozenMatrix *matrix = &weight.matrix
        return weight.isa == self.isa and matrix.outputs == outputs and matrix.inputs == inputs

    def run(self, Packing packing not None, x, h0, c0):
        """The rows of the last layer's output, and the last h and c, for the rows `x`.

        States are (passes, batch, size), longest sequence first, and None stands for zeros.
        """
        cdef ptrdiff_t index, count = len(self.passes), batch = packing.batch
        cdef cnp.ndarray source = dense(x, FLOAT32_DTYPE, "x", (packing.rows, self.inputs))
        cdef cnp.ndarray h = recurrent_state(h0, FLOAT32_DTYPE, "h0", (count, batch, self.outputs))
        cdef cnp.ndarray c = None, y = source
        if self.cell == CELL_LSTM:
            c = recurrent_state(c0, FLOAT32_DTYPE, "c0", (count, batch, self.hidden))
        cdef PackedMatrix ih, hh, hr
        cdef FrozenRecurrence call
        call.cell, call.steps, call.batch = self.cell, packing.steps, batch
        call.offsets, call.y_stride = int64_data(packing.offsets), self.directions * self.outputs
        for index in range(count):
            ih, hh, bias_ih, bias_hh, hr = self.passes[index]
            call.reverse = index % self.directions
            if not call.reverse:
                source, y = y, new_matrix(packing.rows, call.y_stride, FLOAT32_DTYPE)
            call.weight_ih, call.weight_hh = &ih.matrix, &hh.matrix
            call.weight_hr = NULL if hr is None else &hr.matrix
            call.bias_ih, call.bias_hh = address(bias_ih), address(bias_hh)
            call.x, call.y = address(source), <float *>address(y) + call.reverse * self.outputs
            call.h = <float *>address(h) + index * batch * self.outputs
            call.c = NULL if c is None else <float *>address(c) + index * batch * self.hidden
            if packing.rows > 0:
                launch(
                    frozen_recurrence_kernel(self.isa), &call,
                    <double>packing.rows * hh.matrix.outputs * (ih.matrix.inputs + self.outputs),
                )
        return y, h, c
