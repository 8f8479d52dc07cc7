"""The ops that only frozen models have. Their weights are `Weight`s and their biases constants.

They compute in float32. An `activation` is None, or a name and the two parameters of
csrc/kernels/activation.h. It comes last, after the bias and the residual.
"""

from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._capture.graph import Shape, Value
from lucid._kernels import PackedLayer, PackedMatrix, PackedStack
from lucid._ops.activation import activations
from lucid._ops.channels_last import as_image
from lucid._ops.conv import Options, windows_for
from lucid._ops.recurrent import by_pass
from lucid._ops.staging import as_indices
from lucid.deploy._plan import Layer, Operand, Runner
from lucid.deploy._weights import Weight
from lucid.nn._recurrent_weights import GATES

__all__ = ["CELL", "CONV", "EMBEDDING", "LINEAR", "RECURRENT"]

Activation = tuple[str, float, float] | None

_FLOAT32 = np.dtype(np.float32)
# What turns a filter of 3 taps into Winograd's points, by the side of a patch.
_TO_POINTS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
# Fewer channels do not repay the transforms, and fewer patches not the reading of larger filters.
_WINOGRAD_CHANNELS, _WINOGRAD_PATCHES = 24, 9


def _shape(name: str, operand: Any, *kinds: type, expected: Shape | None = None) -> Shape:
    """The shape of an operand, which must be of one of the kinds."""
    if not isinstance(operand, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise ValueError(f"{name} must be a {wanted}, got {type(operand).__name__}")
    shape = getattr(operand, "shape", expected or ())
    if expected is not None and shape != expected:
        raise ValueError(f"{name} must have shape {expected}, got {shape}")
    return shape


def _check_optional(name: str, operand: Operand, shape: Shape, *kinds: type) -> None:
    _shape(name, operand, *kinds or (Value, np.ndarray), type(None), expected=shape)


def _linear_shapes(
    x: Operand, weight: Operand, bias: Operand, residual: Operand, *, activation: Activation
) -> list[Shape]:
    outputs, inputs = _shape("weight", weight, Weight)
    leading = _shape("x", x, Value)[:-1]
    _shape("x", x, Value, expected=(*leading, inputs))
    _check_optional("bias", bias, (outputs,), np.ndarray)
    _check_optional("residual", residual, (*leading, outputs))
    return [(*leading, outputs)]


def _linear(
    out: Value,
    x: Value,
    weight: Weight,
    bias: Array | None,
    residual: Operand,
    *,
    activation: Activation,
) -> Runner:
    return PackedLayer(weight.packed(), bias, *activation or ()).linear, [x, residual]


def _blank(shape: Shape) -> Array:
    """An array that has a shape and takes no memory."""
    return np.broadcast_to(np.float32(0), shape)


def _conv_shapes(
    x: Operand, weight: Operand, bias: Operand, residual: Operand, **options: Any
) -> list[Shape]:
    image, filters = _shape("x", x, Value), _shape("weight", weight, Weight)
    windows = windows_for(_blank(image), _blank(filters), None, _geometry(options))
    shape = (image[0], filters[0], *[axis.output for axis in windows])
    _check_optional("bias", bias, filters[:1], np.ndarray)
    _check_optional("residual", residual, shape)
    return [shape]


def _geometry(options: dict[str, Any]) -> Options:
    return Options(
        stride=options["stride"],
        padding=options["padding"],
        dilation=options["dilation"],
        groups=options["groups"],
    )


def _winograd_side(filters: Shape, out: Shape, options: Options) -> int:
    """The side of the patches that suit the example, or 0 for the direct method."""
    is_plain = filters[2:] == (3, 3) and options["stride"] == options["dilation"] == (1, 1)
    if not is_plain or min(filters[:2]) < _WINOGRAD_CHANNELS:
        return 0
    for side in (4, 2):
        if out[0] * (out[2] // side) * (out[3] // side) >= _WINOGRAD_PATCHES:
            return side
    return 0


def _packed_filters(weight: Weight, side: int) -> PackedMatrix:
    if not side:
        filters = weight.widened() if weight.dtype == np.int8 else weight.stored()
        return PackedMatrix(np.moveaxis(filters, 1, -1).reshape(len(filters), -1))
    strip, (outputs, inputs) = _kernels.strip_outputs(), weight.shape[:2]
    filters = np.pad(weight.widened(), [(0, -outputs % strip), (0, 0), (0, 0), (0, 0)])
    to_points = np.kron(_TO_POINTS[side], _TO_POINTS[side]).astype(_FLOAT32)
    points = _kernels.matmul(to_points, filters.reshape(-1, strip * inputs, 9).swapaxes(1, 2))
    return PackedMatrix(points.reshape(-1, inputs))


def _conv(
    out: Value, x: Value, weight: Weight, bias: Array | None, residual: Operand, **options: Any
) -> Runner:
    geometry, filters = _geometry(options), _blank(weight.shape)
    activation: Activation = options["activation"]
    if geometry["groups"] > 1:
        return _grouped_conv(bias, geometry, activation), [x, weight, residual]
    side = _winograd_side(weight.shape, out.shape, geometry)
    matrix = weight.form(("filters", side), lambda: _packed_filters(weight, side))
    assert isinstance(matrix, PackedMatrix)
    name, a, b = activation or (None, 0, 0)
    layer = PackedLayer(matrix, bias, name, a, b, side, len(filters))

    def convolve(image: Array, residual: Array | None) -> Array:
        return layer.convolve(image, windows_for(image, filters, None, geometry), residual)

    return convolve, [x, residual]


def _grouped_conv(bias: Array | None, geometry: Options, activation: Activation) -> Any:
    name, a, b = activation or ("", 0, 0)

    def convolve(image: Array, filters: Array, residual: Array | None) -> Array:
        windows, groups = windows_for(image, filters, None, geometry), geometry["groups"]
        out = _kernels.convolve(
            as_image(image, _FLOAT32),
            filters,
            windows,
            groups,
            bias,
            residual=residual,
            relu=name == "relu",
        )
        return out if name in ("", "relu") else activations[name]((False,), out, a=a, b=b)[0]

    return convolve


def _embedding_shapes(table: Operand, indices: Operand) -> list[Shape]:
    _, width = _shape("table", table, Weight)
    return [(*_shape("indices", indices, Value), width)]


def _embedding(out: Value, table: Weight, indices: Value) -> Runner:
    def look_up(indices: Array) -> Array:
        indices = as_indices("embedding: input_", indices)
        if (outside := _kernels.first_index_outside(indices, table.shape[0])) is not None:
            raise IndexError(
                f"embedding: input_ must hold indices from 0 to {table.shape[0] - 1}, got {outside}"
            )
        return table.widened(indices)

    return look_up, [indices]


def _state_sizes(inputs: int, weights: tuple[Any, ...], mode: str, directions: int) -> Shape:
    """The sizes of h and, in an LSTM, of c."""
    passes = by_pass(weights)
    if directions not in (1, 2) or not passes or len(passes) % directions:
        raise ValueError(f"the weights must make layers of 1 or 2 directions, got {len(weights)}")
    rows, outputs = _shape("weight_hh", weights[1], Weight)
    hidden = rows // GATES[mode]
    for number, (ih, hh, bias_ih, bias_hh, hr) in enumerate(passes):
        width = inputs if number < directions else directions * outputs
        _shape("weight_ih", ih, Weight, expected=(GATES[mode] * hidden, width))
        _shape("weight_hh", hh, Weight, expected=(GATES[mode] * hidden, outputs))
        _check_optional("bias_ih", bias_ih, (rows,), np.ndarray)
        _check_optional("bias_hh", bias_hh, (rows,), np.ndarray)
        if hr is not None or outputs != hidden:
            _shape("weight_hr", hr if mode == "LSTM" else None, Weight, expected=(outputs, hidden))
    return (outputs, hidden) if mode == "LSTM" else (outputs,)


def _state_shapes(leading: Shape, sizes: Shape, h0: Operand, c0: Operand) -> list[Shape]:
    shapes = [(*leading, size) for size in sizes]
    _check_optional("h0", h0, shapes[0])
    _check_optional("c0", c0, shapes[-1])
    return shapes


def _stack(weights: tuple[Any, ...], mode: str, directions: int) -> PackedStack:
    gates, group = GATES[mode], _kernels.recurrent_unit_group(mode)
    units = np.tile(np.arange(weights[1].shape[0] // gates), gates)
    order = (units // group).argsort(kind="stable")
    passes = [
        [
            *[matrix.packed(order) for matrix in (ih, hh)],
            *[None if bias is None else bias[order] for bias in biases],
            hr and hr.packed(),
        ]
        for ih, hh, *biases, hr in by_pass(weights)
    ]
    return PackedStack(mode, directions, passes)


def _recurrent_shapes(
    x: Operand, *others: Any, mode: str, directions: int, batch_first: bool
) -> list[Any]:
    h0, c0, batch_sizes, order, *weights = others
    *leading, inputs = _shape("x", x, Value, np.ndarray)
    sizes = _state_sizes(inputs, tuple(weights), mode, directions)
    if len(leading) not in (1, 2 - (batch_sizes is not None)):
        raise ValueError(f"x must be a batch, a sequence or a pack, got shape {(*leading, inputs)}")
    batch: Any = 1 if len(leading) == 1 else leading[not batch_first]
    if batch_sizes is not None:
        (_,) = _shape("batch_sizes", batch_sizes, Value, np.ndarray)
        # Without an order or a state, only the data know the size of the batch.
        (batch,) = (None,) if order is None else _shape("order", order, Value, np.ndarray)
        batch = batch if h0 is None or order is not None else h0.shape[1]
    states = _state_shapes((len(by_pass(weights)), batch), sizes, h0, c0)
    return [(*leading, directions * sizes[0]), *states]


def _recurrent(out: Value, *operands: Any, mode: str, directions: int, batch_first: bool) -> Runner:
    run, count = _stack(operands[5:], mode, directions).run, 2 + (mode == "LSTM")

    def over_batch(x: Array, h0: Array | None, c0: Array | None) -> tuple[Array | None, ...]:
        if x.ndim == 2:
            return run(_kernels.dense_packing(len(x), 1), x, h0, c0)[:count]
        steps, batch, inputs = (x := x.swapaxes(0, 1) if batch_first else x).shape
        y, h, c = run(_kernels.dense_packing(steps, batch), x.reshape(-1, inputs), h0, c0)
        y = y.reshape(steps, batch, y.shape[1])
        return (y.swapaxes(0, 1) if batch_first else y, h, c)[:count]

    def over_pack(x: Array, *others: Array | None) -> tuple[Array | None, ...]:
        *states, batch_sizes, order = others
        assert batch_sizes is not None
        packing = _kernels.checked_packing(batch_sizes, order, len(x))
        order = np.arange(packing.batch) if order is None else order
        y, *last = run(packing, x, *[each if each is None else each[:, order] for each in states])
        return y, *[each[:, order.argsort()] for each in last if each is not None]

    return (over_batch, operands[:3]) if operands[3] is None else (over_pack, operands[:5])


def _cell_shapes(x: Operand, h0: Operand, c0: Operand, *weights: Any, mode: str) -> list[Shape]:
    batch, inputs = _shape("x", x, Value, np.ndarray)
    ((*_,),) = by_pass(weights)
    return _state_shapes((batch,), _state_sizes(inputs, weights, mode, 1), h0, c0)


def _cell(out: Value, *operands: Any, mode: str) -> Runner:
    run = _stack(operands[3:], mode, 1).run

    def step(x: Array, *states: Array | None) -> Array | tuple[Array, Array]:
        packing = _kernels.dense_packing(1, len(x))
        h, _, c = run(packing, x, *[each if each is None else each[None] for each in states])
        return h if c is None else (h, c[0])

    return step, operands[:3]


LINEAR = Layer("frozen_linear", _linear_shapes, _linear)
CONV = Layer("frozen_conv", _conv_shapes, _conv)
EMBEDDING = Layer("frozen_embedding", _embedding_shapes, _embedding)
RECURRENT = Layer("frozen_recurrent", _recurrent_shapes, _recurrent)
CELL = Layer("frozen_cell", _cell_shapes, _cell)
