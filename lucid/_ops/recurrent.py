"""A whole stack of recurrent layers as one op."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.dtypes import compute_dtype
from lucid._kernels import Packing, RecurrentPass
from lucid._ops.dropout import draw_key, dropout, keep_scale
from lucid._ops.record import Grads, Needs, Result, Vjp, op
from lucid._ops.staging import stored_as

__all__ = ["WEIGHT_NAMES", "Stack", "recurrent_cell", "recurrent_stack"]

WEIGHT_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_PER_PASS = len(WEIGHT_NAMES)

# Inference takes the steps in pieces of about this many rows, so that what lies between the
# layers stays small. Packing the weights again for each piece costs under 1%.
_PIECE_ROWS = 4096

Weights = Sequence[Array | None]


class Stack(NamedTuple):
    """The settings of a stack. A pass is one direction of one layer."""

    mode: str
    layers: int
    directions: int
    output_size: int
    dropout: float


def _cost(outputs: Any, x: Array, h0: Any, c0: Any, *weights: Array | None, **options: Any) -> int:
    rows = x.size // max(x.shape[-1], 1)
    return 2 * rows * sum(w.size for w in weights if w is not None and w.ndim == 2)


def _rows_of(x: Array, batch_first: bool) -> Array:
    """Data (rows, size) as it is, and a dense batch as the rows of a pack."""
    if x.ndim == 2:
        return x
    if batch_first:
        x = x.swapaxes(0, 1)
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])


def _shaped_like_input(rows: Array, ndim: int, packing: Packing, batch_first: bool) -> Array:
    if ndim == 2:
        return rows
    batch = rows.reshape(packing.steps, packing.batch, rows.shape[1])
    return batch.swapaxes(0, 1) if batch_first else batch


def _sorted_states(states: Array | None, order: Array | None, passes: int) -> list[Any]:
    """One state for each pass, longest sequence first."""
    if states is None:
        return [None] * passes
    return list(states if order is None else states[:, order])


def _stacked_states(states: Sequence[Any], order: Array | None) -> Array:
    """The states of all passes as one array, in the caller's order."""
    stacked = _kernels.empty((len(states), *states[0].shape), states[0].dtype)
    for index, state in enumerate(states):
        stacked[index, slice(None) if order is None else order] = state
    return stacked


class _Run:
    """One call of a stack. `h` and `c` hold each pass's state, which running advances."""

    def __init__(self, stack: Stack, weights: Weights, h: list[Any], c: list[Any]) -> None:
        self.stack, self.weights, self.h, self.c = stack, weights, h, c
        self.dtype = compute_dtype(weights[0].dtype)  # type: ignore[union-attr]
        self.passes: list[RecurrentPass] = []
        self.dropout_vjps: list[Vjp] = []

    def new_output(self, packing: Packing) -> Array:
        width = self.stack.directions * self.stack.output_size
        return _kernels.empty((packing.rows, width), self.dtype)

    def advance(self, index: int, packing: Packing, x: Array, y: Array, save: bool) -> None:
        weights = self.weights[index * _PER_PASS : (index + 1) * _PER_PASS]
        reverse = index % self.stack.directions == 1
        done = RecurrentPass(
            self.stack.mode, packing, x, weights, self.h[index], self.c[index], y, reverse, save
        )
        self.h[index], self.c[index] = done.h_n, done.c_n
        if save:
            self.passes.append(done)

    def whole(self, packing: Packing, x: Array, save: bool, y: Array) -> None:
        """Run every layer over all the steps of `packing`, the last one into `y`."""
        stack = self.stack
        for layer in range(stack.layers):
            if layer and stack.dropout:
                p = stack.dropout
                x, vjp, _ = dropout((save, False), x, draw_key(), p=p, scale=keep_scale(p))
                self.dropout_vjps.append(vjp)
            out = y if layer == stack.layers - 1 else self.new_output(packing)
            for index in range(layer * stack.directions, (layer + 1) * stack.directions):
                self.advance(index, packing, x, out, save)
            x = out

    def in_pieces(self, packing: Packing, x: Array, batch_first: bool, y: Array) -> None:
        """Run without saving, a few steps at a time."""
        size = max(_PIECE_ROWS * packing.steps // packing.rows, 1)
        starts = range(0, packing.steps, size)
        for direction in range(self.stack.directions):
            for start in reversed(starts) if direction else starts:
                stop = min(start + size, packing.steps)
                first, piece = packing.piece(start, stop)
                rows = slice(first, first + piece.rows)
                steps = (
                    x[rows] if x.ndim == 2 else x[:, start:stop] if batch_first else x[start:stop]
                )
                if self.stack.directions == 1:
                    self.whole(piece, _rows_of(steps, batch_first), False, y[rows])
                else:
                    self.advance(direction, piece, _rows_of(steps, batch_first), y[rows], False)


def _backward(
    stack: Stack,
    passes: Sequence[RecurrentPass],
    dropout_vjps: Sequence[Vjp],
    needs: Needs,
    d_y: Any,
    d_h: list[Any],
    d_c: list[Any],
) -> tuple[Any, list[Any]]:
    """The gradients of the input and the weights. `d_h` and `d_c` become the initial states'."""
    d_weights: list[Any] = [None] * (len(passes) * _PER_PASS)
    for layer in reversed(range(stack.layers)):
        d_x = None
        for index in range(layer * stack.directions, (layer + 1) * stack.directions):
            own = slice(index * _PER_PASS, (index + 1) * _PER_PASS)
            d_x, d_h[index], d_c[index], d_weights[own] = passes[index].backward(
                d_y, d_h[index], d_c[index], layer > 0 or needs[0], needs[3:][own], d_x
            )
        d_y = dropout_vjps[layer - 1](d_x)[0] if layer and dropout_vjps else d_x
    return d_y, d_weights


@op(cost=_cost)
def recurrent_stack(
    needs: Needs,
    x: Array,
    h0: Array | None,
    c0: Array | None,
    *weights: Any,
    stack: Stack,
    packing: Packing,
    batch_first: bool,
) -> Result:
    """The output, the final h and for an LSTM the final c.

    `x` is a dense batch with three axes, or the data of a pack. States are (passes, batch, size).
    `weights` lists `WEIGHT_NAMES` for each pass, with None for those that it lacks.
    """
    order, count, ndim = packing.order(), stack.layers * stack.directions, x.ndim
    run = _Run(stack, weights, _sorted_states(h0, order, count), _sorted_states(c0, order, count))
    y, save = run.new_output(packing), True in needs
    # Above a bidirectional layer, the first step already depends on the last one below.
    if save or packing.rows <= _PIECE_ROWS or (stack.directions == 2 and stack.layers > 1):
        run.whole(packing, _rows_of(x, batch_first), save, y)
    else:
        run.in_pieces(packing, x, batch_first, y)

    outputs = [_shaped_like_input(y, ndim, packing, batch_first), _stacked_states(run.h, order)]
    if stack.mode == "LSTM":
        outputs.append(_stacked_states(run.c, order))
    passes, dropout_vjps = run.passes, run.dropout_vjps

    def vjp(grads: list[Array | None]) -> Grads:
        d_y = None if grads[0] is None else _rows_of(grads[0], batch_first)
        d_h = _sorted_states(grads[1], order, count)
        d_c = _sorted_states(grads[2] if len(grads) > 2 else None, order, count)
        d_x, d_weights = _backward(stack, passes, dropout_vjps, needs, d_y, d_h, d_c)
        return (
            _shaped_like_input(d_x, ndim, packing, batch_first) if needs[0] else None,
            _stacked_states(d_h, order) if needs[1] else None,
            _stacked_states(d_c, order) if needs[2] else None,
            *d_weights,
        )

    return tuple([stored_as(out, weights[0].dtype) for out in outputs]), vjp, (x, y, *weights)


@op(cost=_cost)
def recurrent_cell(
    needs: Needs, x: Array, h0: Array | None, c0: Array | None, *weights: Any, mode: str
) -> Result:
    """The next h, and for an LSTM the next c, from `x` (batch, inputs) and states (batch, size)."""
    batch, stored = len(x), weights[0].dtype
    y = _kernels.empty((batch, weights[1].shape[1]), compute_dtype(stored))
    packing = _kernels.dense_packing(1, batch)
    done = RecurrentPass(mode, packing, x, weights, h0, c0, y, False, True in needs)
    h, c = stored_as(done.h_n, stored), done.c_n

    def vjp(grad: Any) -> Grads:
        d_h, d_c = grad if mode == "LSTM" else (grad, None)
        d_x, d_h, d_c, d_weights = done.backward(None, d_h, d_c, needs[0], needs[3:])
        return d_x, d_h, d_c, *d_weights

    return (h if c is None else (h, stored_as(c, stored))), vjp, (x, *weights)
