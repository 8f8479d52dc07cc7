"""A whole stack of recurrent layers as one op. A pass is one direction of one layer."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.dtypes import compute_dtype
from lucid._kernels import Packing, RecurrentPass
from lucid._ops.dropout import keep_scale
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import stored_as

__all__ = ["WEIGHT_NAMES", "by_pass", "recurrent_cell", "recurrent_stack"]

WEIGHT_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
_PER_PASS = len(WEIGHT_NAMES)

# Inference takes the steps in pieces of about this many rows, so that what lies between the
# layers stays small. Packing the weights again for each piece costs under 1%.
_PIECE_ROWS = 4096

_T = TypeVar("_T")
_States = list[Array | None]


def by_pass(weights: Sequence[_T]) -> list[Sequence[_T]]:
    """Cut a stack's weights into those of each pass."""
    return [weights[first : first + _PER_PASS] for first in range(0, len(weights), _PER_PASS)]


def _cost(outputs: object, x: Array, h0: object, c0: object, *rest: object, **_: object) -> int:
    rows = x.size // max(x.shape[-1], 1)
    return 2 * rows * sum(w.size for w in rest if isinstance(w, np.ndarray) and w.ndim == 2)


def _packing_of(
    x: Array, batch_sizes: Array | None, order: Array | None, batch_first: bool
) -> Packing:
    if batch_sizes is not None:
        return _kernels.checked_packing(batch_sizes, order, len(x))
    if x.ndim == 2:
        return _kernels.dense_packing(len(x), 1)
    return _kernels.dense_packing(x.shape[batch_first], x.shape[not batch_first])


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


def _sorted_states(states: Array | None, order: Array | None, passes: int) -> _States:
    """One state for each pass, longest sequence first."""
    if states is None:
        return [None] * passes
    return [*(states if order is None else states.take(order, 1))]


def _stacked_states(states: _States, order: Array | None) -> Array:
    """The states of all passes as one array, in the caller's order."""
    stacked = np.array(states)
    return stacked if order is None else stacked.take(order.argsort(), 1)


class _Run:
    """One call of a stack. `h` and `c` hold each pass's state, which running advances."""

    __slots__ = ("c", "directions", "dropout", "h", "keys", "mode", "passes", "weights")

    def __init__(
        self,
        mode: str,
        directions: int,
        weights: list[Sequence[Array | None]],
        keys: list[int],
        dropout: float,
    ) -> None:
        self.mode, self.directions, self.weights = mode, directions, weights
        self.keys, self.dropout = keys, dropout
        self.h: _States = []
        self.c: _States = []
        self.passes: list[RecurrentPass] = []

    def dropped(self, x: Array, first: int) -> Array:
        """The input of the layer that begins with pass `first`, or its gradient, after dropout."""
        key = self.keys[first // self.directions - 1]
        return _kernels.dropout(x, key, self.dropout, keep_scale(self.dropout))

    def advance(self, index: int, packing: Packing, x: Array, y: Array, save: bool) -> None:
        h, c, reverse = self.h, self.c, index % self.directions == 1
        done = RecurrentPass(
            self.mode, packing, x, self.weights[index], h[index], c[index], y, reverse, save
        )
        h[index], c[index] = done.h_n, done.c_n
        if save:
            self.passes.append(done)

    def whole(self, packing: Packing, x: Array, save: bool, y: Array) -> None:
        """Run every layer over all the steps of `packing`, the last one into `y`."""
        count, directions = len(self.weights), self.directions
        for first in range(0, count, directions):
            if first and self.keys:
                x = self.dropped(x, first)
            out = y if first + directions == count else _kernels.empty(y.shape, y.dtype)
            for index in range(first, first + directions):
                self.advance(index, packing, x, out, save)
            x = out

    def in_pieces(self, packing: Packing, x: Array, batch_first: bool, y: Array) -> None:
        """Run without saving, a few steps at a time."""
        size = max(_PIECE_ROWS * packing.steps // packing.rows, 1)
        starts = range(0, packing.steps, size)
        for direction in range(self.directions):
            for start in reversed(starts) if direction else starts:
                stop = min(start + size, packing.steps)
                first, piece = packing.piece(start, stop)
                rows = slice(first, first + piece.rows)
                steps = (
                    x[rows] if x.ndim == 2 else x[:, start:stop] if batch_first else x[start:stop]
                )
                if self.directions == 1:
                    self.whole(piece, _rows_of(steps, batch_first), False, y[rows])
                else:
                    self.advance(direction, piece, _rows_of(steps, batch_first), y[rows], False)

    def backward(
        self, needs_x: bool, needs_weights: Needs, d_y: Array | None, d_h: _States, d_c: _States
    ) -> tuple[Array | None, list[Array | None]]:
        """The gradients of the input and the weights. `d_h` and `d_c` become the first states'."""
        d_weights: list[Array | None] = [None] * len(needs_weights)
        for first in reversed(range(0, len(self.passes), self.directions)):
            d_x = None
            for index in range(first, first + self.directions):
                own = slice(index * _PER_PASS, (index + 1) * _PER_PASS)
                d_x, d_h[index], d_c[index], d_weights[own] = self.passes[index].backward(
                    d_y, d_h[index], d_c[index], first > 0 or needs_x, needs_weights[own], d_x
                )
            d_y = self.dropped(d_x, first) if first and self.keys and d_x is not None else d_x
        return d_y, d_weights


@op(cost=_cost)
def recurrent_stack(
    needs: Needs,
    x: Array,
    h0: Array | None,
    c0: Array | None,
    batch_sizes: Array | None,
    order: Array | None,
    keys: Array | None,
    *weights: Array | None,
    mode: str,
    directions: int,
    dropout: float,
    batch_first: bool,
) -> Result:
    """The output, the final h and for an LSTM the final c.

    `x` is a dense batch with three axes, one sequence, or with `batch_sizes` the data of a pack.
    States are (passes, batch, size). `keys` has one for the dropout between each two layers.
    `weights` lists `WEIGHT_NAMES` for each pass, with None for those that it lacks.
    """
    weight_ih, weight_hh = weights[:2]
    assert weight_ih is not None and weight_hh is not None
    packing = _packing_of(x, batch_sizes, order, batch_first)
    order, count, ndim = packing.order(), len(weights) // _PER_PASS, x.ndim
    run = _Run(mode, directions, by_pass(weights), [] if keys is None else keys.tolist(), dropout)
    run.h, run.c = _sorted_states(h0, order, count), _sorted_states(c0, order, count)
    stored, save = weight_ih.dtype, True in needs
    y = _kernels.empty((packing.rows, directions * weight_hh.shape[1]), compute_dtype(stored))
    # Above a bidirectional layer, the first step already depends on the last one below. A key's
    # mask covers all the steps.
    if save or packing.rows <= _PIECE_ROWS or (directions == 2 and count > 2) or run.keys:
        run.whole(packing, _rows_of(x, batch_first), save, y)
    else:
        run.in_pieces(packing, x, batch_first, y)

    outputs: tuple[Array, ...]
    outputs = _shaped_like_input(y, ndim, packing, batch_first), _stacked_states(run.h, order)
    if mode == "LSTM":
        outputs += (_stacked_states(run.c, order),)
    if stored is not y.dtype:
        outputs = tuple([stored_as(out, stored) for out in outputs])
    if not save:
        return outputs, None, ()

    def vjp(grads: list[Array | None]) -> Grads:
        d_y = None if grads[0] is None else _rows_of(grads[0], batch_first)
        d_h = _sorted_states(grads[1], order, count)
        d_c = _sorted_states(grads[2] if len(grads) > 2 else None, order, count)
        d_x, d_weights = run.backward(needs[0], needs[6:], d_y, d_h, d_c)
        return (
            None if d_x is None else _shaped_like_input(d_x, ndim, packing, batch_first),
            _stacked_states(d_h, order) if needs[1] else None,
            _stacked_states(d_c, order) if needs[2] else None,
            *[None] * 3,
            *d_weights,
        )

    return outputs, vjp, (x, y, *weights)


@op(cost=_cost)
def recurrent_cell(
    needs: Needs, x: Array, h0: Array | None, c0: Array | None, *weights: Array | None, mode: str
) -> Result:
    """The next h, and for an LSTM the next c, from `x` (batch, inputs) and states (batch, size)."""
    weight_ih, weight_hh = weights[:2]
    assert weight_ih is not None and weight_hh is not None
    batch, stored = len(x), weight_ih.dtype
    y = _kernels.empty((batch, weight_hh.shape[1]), compute_dtype(stored))
    packing = _kernels.dense_packing(1, batch)
    done = RecurrentPass(mode, packing, x, weights, h0, c0, y, False, True in needs)
    h, c = stored_as(done.h_n, stored), done.c_n

    def vjp(grad: Array | list[Array | None]) -> Grads:
        d_h, d_c = grad if isinstance(grad, list) else (grad, None)
        d_x, d_h, d_c, d_weights = done.backward(None, d_h, d_c, needs[0], needs[3:])
        return d_x, d_h, d_c, *d_weights

    return (h if c is None else (h, stored_as(c, stored))), vjp, (x, *weights)
