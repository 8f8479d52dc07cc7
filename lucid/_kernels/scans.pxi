# Recurrences that are linear in their state.
#
# A `timeline` is (batch_sizes, batch, batch_first). With None for the first, arrays of steps are
# (steps, batch, width) or (batch, steps, width); otherwise they are a pack's (rows, width).
# Given `grads`, those of its results, a function returns the gradients of its arrays.

cdef extern from "generic/timeline.h" nogil:
    ctypedef struct Timeline:
        ptrdiff_t steps, batch
        bint batch_first
        const int64_t *offsets

cdef extern from "kernels/linear_scan.h" nogil:
    ctypedef struct LinearScan:
        Timeline line
        ptrdiff_t width
        ptrdiff_t a_strides[3]
        bint reverse, is_complex
        const void *a
        const void *b
        const void *initial
        void *h
        void *grad_a
        void *grad_b
        void *grad_initial
    Kernel linear_scan_kernel(Precision)
    Kernel linear_scan_grad_kernel(Precision)

cdef extern from "kernels/min_gru.h" nogil:
    ctypedef struct MinGru:
        Timeline line
        ptrdiff_t width
        bint reverse, positive
        const void *inputs
        const void *initial
        const void *grad_h
        const void *grad_final
        void *h
        void *final
        void *grad_inputs
        void *grad_initial
    Kernel min_gru_kernel(Precision)
    Kernel min_gru_grad_kernel(Precision)

cdef extern from "kernels/causal_conv.h" nogil:
    ctypedef struct CausalConv:
        Timeline line
        ptrdiff_t width, taps
        const void *x
        const void *weight
        const void *bias
        const void *initial
        const void *grad_y
        const void *grad_final
        void *y
        void *final
        void *grad_x
        void *grad_initial
        void *grad_weights
    Kernel causal_conv_kernel(Precision)
    Kernel causal_conv_grad_kernel(Precision)

cdef extern from "kernels/selective_scan.h" nogil:
    enum: SELECTIVE_STRIP
    ctypedef struct SelectiveScan:
        Timeline line
        ptrdiff_t width, states
        const void *x
        const void *delta
        const void *a
        const void *b
        const void *c
        const void *initial
        const void *grad_y
        const void *grad_final
        void *y
        void *final
        void *grad_x
        void *grad_delta
        void *grad_a
        void *grad_b
        void *grad_c
        void *grad_initial
    Kernel selective_scan_kernel(Precision)
    Kernel selective_scan_grad_kernel(Precision)


cdef object read_timeline(Timeline *line, tuple timeline, cnp.ndarray x, str name):
    """Describe the steps of `x`. The result owns the offsets, and must outlive `line`."""
    batch_sizes, line.batch, line.batch_first = timeline
    if x.ndim != (3 if batch_sizes is None else 2) or x.shape[x.ndim - 1] == 0:
        raise ValueError(
            f"{name} must have 3 axes, or 2 in a pack, and some columns, got {describe(x)}"
        )
    if batch_sizes is None:
        line.steps, line.offsets = x.shape[1 if line.batch_first else 0], NULL
        if line.batch != x.shape[0 if line.batch_first else 1]:
            raise ValueError(f"{name} must hold {line.batch} sequences, got {describe(x)}")
        return None
    cdef Packing packing = checked_packing(batch_sizes, None, x.shape[0])
    if line.batch < packing.batch:
        raise ValueError(f"batch must be at least {packing.batch}, got {line.batch}")
    line.steps, line.offsets = packing.steps, int64_data(packing.offsets)
    return packing


def linear_scan(
    cnp.ndarray a not None, cnp.ndarray b not None, initial, bint reverse, h=None, bint for_a=True
):
    """`h[:, t] = a[:, t] * h[:, t - 1] + b[:, t]` for real or complex (batch, steps, width).

    Axes of `a` may have size 1. Given `h`, and its gradient as `b`, it returns the gradients of
    `a` (at the size of `h`, and only `for_a`), `b` and `initial`.
    """
    cdef LinearScan call
    call.is_complex = cnp.PyArray_ISCOMPLEX(b)
    cdef Precision precision = precision_of(b.real if call.is_complex else b, "b")
    cdef cnp.dtype dtype = np.dtype(b.dtype.char)
    if a.ndim != 3 or b.ndim != 3:
        raise ValueError(f"a and b must have 3 axes, got {describe(a)} and {describe(b)}")
    cdef Py_ssize_t axis, parts = 1 + call.is_complex, stride = parts
    for axis in range(2, -1, -1):
        if a.shape[axis] != b.shape[axis] and (a.shape[axis] != 1 or (axis == 2 and parts == 2)):
            raise ValueError(f"a must broadcast to {shape_of(b)}, got {shape_of(a)}")
        call.a_strides[axis] = 0 if a.shape[axis] == 1 else stride
        stride *= a.shape[axis]
    call.a_strides[2] = parts * a.shape[2] > 1
    a, b = dense(a, dtype, "a"), dense(b, dtype, "b")
    initial = dense_or_none(initial, dtype, "initial", (b.shape[0], b.shape[2]))
    call.line = Timeline(b.shape[1], b.shape[0], True, NULL)
    call.width, call.reverse = parts * b.shape[2], reverse
    call.a, call.b, call.initial = address(a), address(b), address(initial)
    out = new_like(b)
    if h is None:
        call.h = address(out)
        if out.size:
            launch(linear_scan_kernel(precision), &call, out.size)
        return out
    h = dense(h, dtype, "h", shape_of(b))
    grad_a = new_like(b) if for_a else None
    grad_initial = None if initial is None else zeros(initial.shape, dtype)
    call.h, call.grad_a, call.grad_b = address(h), address(grad_a), address(out)
    call.grad_initial = address(grad_initial)
    if out.size:
        launch(linear_scan_grad_kernel(precision), &call, out.size)
    return grad_a, out, grad_initial


def min_gru(
    cnp.ndarray inputs not None, initial, tuple timeline not None, bint reverse, bint positive,
    h=None, tuple grads=None
):
    """Each step's state and the last one, from candidates and gates side by side.

    The gradients need `h`, the first of those results.
    """
    cdef Precision precision = precision_of(inputs, "inputs")
    cdef cnp.dtype dtype = dtype_of(precision)
    cdef MinGru call
    _owner = read_timeline(&call.line, timeline, inputs, "inputs")
    if inputs.shape[inputs.ndim - 1] % 2:
        raise ValueError(f"inputs must have an even number of columns, got {describe(inputs)}")
    call.width, call.reverse, call.positive = inputs.shape[inputs.ndim - 1] // 2, reverse, positive
    cdef tuple shape = shape_of(inputs)[:inputs.ndim - 1] + (call.width,)
    inputs = dense(inputs, dtype, "inputs")
    initial = dense(initial, dtype, "initial", (call.line.batch, call.width))
    call.inputs, call.initial = address(inputs), address(initial)
    state = new_like(initial)
    if grads is None:
        h = empty(shape, dtype)
        call.h, call.final = address(h), address(state)
        launch(min_gru_kernel(precision), &call, inputs.size)
        return h, state
    grad_h, grad_final = grads
    h, grad_h = dense(h, dtype, "h", shape), dense(grad_h, dtype, "grad_h", shape)
    grad_final = dense(grad_final, dtype, "grad_final", initial.shape)
    grad_inputs = new_like(inputs)
    call.h, call.grad_h, call.grad_final = address(h), address(grad_h), address(grad_final)
    call.grad_inputs, call.grad_initial = address(grad_inputs), address(state)
    launch(min_gru_grad_kernel(precision), &call, inputs.size)
    return grad_inputs, state


cdef cnp.ndarray rows_like(value, cnp.dtype dtype, str name, Py_ssize_t width):
    """A dense matrix of `width` columns and at least one row."""
    cdef cnp.ndarray matrix = dense(value, dtype, name)
    if matrix.ndim != 2 or matrix.shape[0] == 0 or matrix.shape[1] != width:
        raise ValueError(f"{name} must have rows of {width} values, got {describe(matrix)}")
    return matrix


def causal_conv(
    cnp.ndarray x not None, weight, bias, initial, tuple timeline not None, tuple grads=None
):
    """`x` filtered along time by `weight` (taps, width), and each sequence's last taps - 1 steps.

    The gradients are those of `x`, of `weight` for each sequence, and of `initial`.
    """
    cdef Precision precision = precision_of(x, "x")
    cdef cnp.dtype dtype = dtype_of(precision)
    cdef CausalConv call
    _owner = read_timeline(&call.line, timeline, x, "x")
    call.width = x.shape[x.ndim - 1]
    x, weight = dense(x, dtype, "x"), rows_like(weight, dtype, "weight", call.width)
    call.taps = len(weight)
    bias = dense_or_none(bias, dtype, "bias", (call.width,))
    initial = dense(initial, dtype, "initial", (call.line.batch, call.taps - 1, call.width))
    call.x, call.weight = address(x), address(weight)
    call.bias, call.initial = address(bias), address(initial)
    out, state = new_like(x), new_like(initial)
    if grads is None:
        call.y, call.final = address(out), address(state)
        launch(causal_conv_kernel(precision), &call, x.size * call.taps)
        return out, state
    grad_y, grad_final = grads
    grad_y = dense(grad_y, dtype, "grad_y", shape_of(x))
    grad_final = dense(grad_final, dtype, "grad_final", initial.shape)
    grad_weights = empty((call.line.batch, call.taps, call.width), dtype)
    call.grad_y, call.grad_final = address(grad_y), address(grad_final)
    call.grad_x, call.grad_initial = address(out), address(state)
    call.grad_weights = address(grad_weights)
    launch(causal_conv_grad_kernel(precision), &call, x.size * call.taps)
    return out, grad_weights, state


def selective_scan(
    cnp.ndarray x not None, delta, a, b, c, initial, tuple timeline not None, tuple grads=None
):
    """Mamba's recurrence with `a` (states, width): its outputs, and the last state.

    The gradients of `a`, `b` and `c` come in shares along a new first axis.
    """
    cdef Precision precision = precision_of(x, "x")
    cdef cnp.dtype dtype = dtype_of(precision)
    cdef SelectiveScan call
    _owner = read_timeline(&call.line, timeline, x, "x")
    call.width = x.shape[x.ndim - 1]
    x, delta = dense(x, dtype, "x"), dense(delta, dtype, "delta", shape_of(x))
    a = rows_like(a, dtype, "a", call.width)
    call.states = len(a)
    cdef tuple shape = shape_of(x)[:x.ndim - 1] + (call.states,)
    b, c = dense(b, dtype, "b", shape), dense(c, dtype, "c", shape)
    initial = dense(initial, dtype, "initial", (call.line.batch, call.states, call.width))
    call.x, call.delta, call.a = address(x), address(delta), address(a)
    call.b, call.c, call.initial = address(b), address(c), address(initial)
    out, state = new_like(x), new_like(initial)
    if grads is None:
        call.y, call.final = address(out), address(state)
        launch(selective_scan_kernel(precision), &call, x.size * call.states)
        return out, state
    grad_y, grad_final = grads
    grad_y = dense(grad_y, dtype, "grad_y", shape_of(x))
    grad_final = dense(grad_final, dtype, "grad_final", initial.shape)
    shape = ((call.width + SELECTIVE_STRIP - 1) // SELECTIVE_STRIP,) + shape
    grad_delta, grad_a = new_like(x), new_like(initial)
    grad_b, grad_c = empty(shape, dtype), empty(shape, dtype)
    call.grad_y, call.grad_final = address(grad_y), address(grad_final)
    call.grad_x, call.grad_delta, call.grad_a = address(out), address(grad_delta), address(grad_a)
    call.grad_b, call.grad_c, call.grad_initial = address(grad_b), address(grad_c), address(state)
    launch(selective_scan_grad_kernel(precision), &call, x.size * call.states)
    return out, grad_delta, grad_a, grad_b, grad_c, state
