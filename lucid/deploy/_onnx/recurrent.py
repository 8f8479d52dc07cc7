"""Recurrent layers as ONNX's own nodes, and linear scans as Scan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from lucid._base.dtypes import compute_dtype
from lucid._ops import recurrent, scans
from lucid._tensor import Tensor, apply
from lucid.deploy._onnx.graph import Graph, Wire, type_of
from lucid.deploy._onnx.packs import Pack, time_first
from lucid.deploy._onnx.table import lowering, translation

# ONNX's gates, by their places among ours.
_GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN_TANH": (0,), "RNN_RELU": (0,)}


def _stacked(parts: Sequence[Wire]) -> Wire:
    return parts[0].graph.node("Concat", *[x.unsqueezed(0) for x in parts], axis=0)


def _first_steps(x: Wire, lengths: Wire | None, directions: int) -> list[Wire]:
    """For each direction, (steps, batch or 1, 1) with ones where it starts."""
    steps = x.graph.count(x.length(0)).unsqueezed(1)
    starts = [0, (x.length(0) if lengths is None else lengths) - 1][:directions]
    return [steps.op("Equal", start).to(x.dtype).unsqueezed(2) for start in starts]


def _layer(
    x: Wire, states: list[Wire | None], lengths: Wire | None, passes: Sequence[Any], mode: str
) -> list[Wire]:
    """The output (steps, directions, batch, size) and the final states of one layer."""
    g, (gates, width), count = x.graph, passes[0][1].shape, len(passes)
    hidden = gates // len(_GATES[mode])
    rows = g.constant(np.arange(gates).reshape(-1, hidden)[list(_GATES[mode])].ravel())
    ih, hh, bias_ih, bias_hh, hr = zip(*passes, strict=True)
    given = list(states)
    if hr[0] is not None:
        # ONNX has no projection, so the node's state is the one before it. A first h need not be a
        # projection of anything: it comes in as more inputs, at the first step.
        if (h0 := given[0]) is not None:
            extra = [
                first * h0.at(side) for side, first in enumerate(_first_steps(x, lengths, count))
            ]
            x, given[0] = g.node("Concat", x, *extra, axis=2), None
            blank = g.full([gates, width], 0, x.dtype)
            blocks = [[hh[i] if i == j else blank for j in range(count)] for i in range(count)]
            ih = tuple([g.node("Concat", a, *b, axis=1) for a, b in zip(ih, blocks, strict=True)])
        hh = tuple([a.op("MatMul", b) for a, b in zip(hh, hr, strict=True)])
    weights: list[Wire | None] = [_stacked([each.at(rows) for each in kind]) for kind in (ih, hh)]
    biases = None
    if any(bias is not None for bias in (*bias_ih, *bias_hh)):
        blank = g.full([gates], 0, x.dtype)
        sides = [_stacked([(b or blank).at(rows) for b in kind]) for kind in (bias_ih, bias_hh)]
        biases = g.node("Concat", *sides, axis=1)
    own: dict[str, Any] = {
        "GRU": {"linear_before_reset": 1},
        "RNN_RELU": {"activations": ["Relu"] * count},
    }
    y, *finals = g.nodes_of(
        mode.partition("_")[0],
        [x, *weights, biases, lengths and lengths.to(np.int32), *given],
        1 + len(states),
        hidden_size=hidden,
        direction="forward" if count == 1 else "bidirectional",
        **own.get(mode, {}),
    )
    if hr[0] is not None:
        projection = _stacked([each.transposed(1, 0) for each in hr])
        y, finals[0] = y.op("MatMul", projection), finals[0].op("MatMul", projection)
    if lengths is not None:  # An empty sequence keeps its first state, which ONNX leaves open.
        is_empty = lengths.op("Equal", 0).unsqueezed(1)
        pairs = zip(states, finals, strict=True)
        finals = [is_empty.op("Where", first or last.like(0), last) for first, last in pairs]
    return [y, *finals]


def _has_fixed_weights(*operands: Any, **options: object) -> bool:
    """Reading the sizes of weights that are an input fixes them."""
    return operands[5] is None and all(
        int(n) for w in operands[6:] if w is not None for n in w.shape
    )


@translation(recurrent.recurrent_stack, when=_has_fixed_weights)
def _recurrent_stack(
    g: Graph, data: Wire, *others: Any, mode: str, directions: int, batch_first: bool, **_: float
) -> list[Wire]:
    h0, c0, sizes, order, _, *weights = others
    dtype = compute_dtype(g.dtype)
    pack = None if sizes is None else Pack.of(sizes, order)
    if pack is not None:
        x = pack.padded(data).to(dtype)
    else:
        x = (data.unsqueezed(1) if data.ndim == 2 else time_first(data, 3, batch_first)).to(dtype)
    passes = recurrent.by_pass([each and each.to(dtype) for each in weights])
    finals = []
    for first in range(0, len(passes), directions):
        states = [
            state and state.to(dtype).op("Slice", [first], [first + directions], [0])
            for state in ((h0, c0) if mode == "LSTM" else (h0,))
        ]
        lengths = None if pack is None else pack.lengths
        y, *last = _layer(x, states, lengths, passes[first : first + directions], mode)
        if directions == 1:
            x = y.op("Squeeze", [1])
        else:
            x = y.transposed(0, 2, 1, 3).op("Reshape", [0, 0, g.results[0][1][-1]])
        finals.append(last)
    if pack is not None:
        x = pack.rows_of(x.to(g.dtype))
    else:
        x = x.op("Squeeze", [1]) if data.ndim == 2 else time_first(x, 3, batch_first)
    return [x, *[g.node("Concat", *parts, axis=0) for parts in zip(*finals, strict=True)]]


@lowering(recurrent.recurrent_cell)
def _recurrent_cell(x: Tensor, *others: Any, mode: str) -> Tensor | tuple[Tensor, ...]:
    states = [None if state is None else state.unsqueeze(0) for state in others[:2]]
    options = {"mode": mode, "directions": 1, "dropout": 0.0, "batch_first": False}
    operands = x.unsqueeze(0), *states, None, None, None, *others[2:]
    finals = [
        state.squeeze(0) for state in apply(recurrent.recurrent_stack, *operands, **options)[1:]
    ]
    return tuple(finals) if mode == "LSTM" else finals[0]


@translation(scans.linear_scan)
def _linear_scan(
    g: Graph, a: Wire, b: Wire, initial: Wire | None, *, axis: int, reverse: bool
) -> Wire:
    dtype, step = compute_dtype(g.dtype), [n for at, n in enumerate(b.shape) if at != axis]
    first = g.full(step, 0 if initial is None else initial, dtype)
    names = [f"{g.scope}/Scan_{len(g.nodes)}/{x}" for x in ("h", "a", "b", "product", "next", "y")]
    h, factor, term, product, following, y = names

    def declared(*names: str) -> list[Any]:
        return [helper.make_tensor_value_info(x, type_of(dtype), [None] * len(step)) for x in names]

    nodes = [
        helper.make_node("Mul", [factor, h], [product]),
        helper.make_node("Add", [product, term], [following]),
        helper.make_node("Identity", [following], [y]),
    ]
    return g.nodes_of(
        "Scan",
        [first, a.to(dtype).op("Expand", b.shape), b.to(dtype)],
        2,
        body=helper.make_graph(nodes, "step", declared(h, factor, term), declared(following, y)),
        num_scan_inputs=2,
        scan_input_axes=[axis] * 2,
        scan_input_directions=[int(reverse)] * 2,
        scan_output_axes=[axis],
        scan_output_directions=[int(reverse)],
    )[1]
