"""Recurrent layers, step by step. A pack is padded, and a state rests where it has no step."""

from collections.abc import Sequence

from lucid._base.dtypes import compute_dtype, floating
from lucid._composed.sequences import running_steps, spread_rows
from lucid._composed.table import composition
from lucid._functions.creation import zeros
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate, stack
from lucid._ops import recurrent as ops
from lucid._ops.dropout import dropout as dropout_op
from lucid._ops.dropout import keep_scale
from lucid._ops.linear import linear
from lucid._tensor import Tensor, apply

# h, and for an LSTM c.
_State = tuple[Tensor, ...]


class _Cell:
    """The weights of one pass, in the precision of the kernels."""

    def __init__(self, mode: str, weights: Sequence[Tensor | None]) -> None:
        assert weights[0] is not None
        self.mode, self.stored = mode, floating(weights[0].data.dtype)
        self.dtype = compute_dtype(self.stored)
        self.ih, self.hh, self.bias_ih, self.bias_hh, self.hr = (
            None if weight is None else weight.astype(self.dtype) for weight in weights
        )

    def start(self, h: Tensor | None, c: Tensor | None, batch: int) -> _State:
        assert self.hh is not None
        rows, outputs = self.hh.shape
        parts = [(h, outputs), (c, rows // 4)] if self.mode == "LSTM" else [(h, outputs)]
        return tuple(
            zeros(batch, size, dtype=self.dtype) if part is None else part.astype(self.dtype)
            for part, size in parts
        )

    def from_input(self, x: Tensor) -> Tensor:
        return apply(linear, x, self.ih, self.bias_ih)

    def step(self, from_input: Tensor, state: _State) -> _State:
        from_state = apply(linear, state[0], self.hh, self.bias_hh)
        if self.mode == "GRU":
            (r_x, z_x, n_x), (r_h, z_h, n_h) = from_input.chunk(3, 1), from_state.chunk(3, 1)
            new = (n_x + (r_x + r_h).sigmoid() * n_h).tanh()
            return (new + (z_x + z_h).sigmoid() * (state[0] - new),)
        total = from_input + from_state
        if self.mode != "LSTM":
            return (total.tanh() if self.mode == "RNN_TANH" else where(total <= 0, 0, total),)
        i, f, g, o = total.chunk(4, 1)
        c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        return h if self.hr is None else apply(linear, h, self.hr, None), c

    def run(
        self, from_input: Tensor, state: _State, running: Tensor | None, reverse: bool
    ) -> tuple[Tensor, _State]:
        """h at each step of (steps, batch, size), and the last state."""
        steps, direction = from_input.unbind(), -1 if reverse else 1
        if not steps:
            return state[0].unsqueeze(0)[:0], state
        masks = [None] * len(steps) if running is None else running.unsqueeze(2).unbind()
        outputs = []
        for x, mask in zip(steps[::direction], masks[::direction], strict=True):
            pairs = zip(self.step(x, state), state, strict=True)
            state = tuple([new if mask is None else where(mask, new, old) for new, old in pairs])
            outputs.append(state[0])
        return stack(outputs[::direction]), state


@composition(ops.recurrent_cell)
def _recurrent_cell(
    x: Tensor, h0: Tensor | None, c0: Tensor | None, *weights: Tensor | None, mode: str
) -> Tensor | _State:
    cell = _Cell(mode, weights)
    state = cell.step(cell.from_input(x), cell.start(h0, c0, len(x)))
    state = tuple([part.astype(cell.stored) for part in state])
    return state if mode == "LSTM" else state[0]


@composition(ops.recurrent_stack)
def _recurrent_stack(
    x: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    batch_sizes: Tensor | None,
    order: Tensor | None,
    keys: Tensor | None,
    *weights: Tensor | None,
    mode: str,
    directions: int,
    dropout: float,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    cells = [_Cell(mode, own) for own in ops.by_pass(weights)]
    running = None if batch_sizes is None else running_steps(batch_sizes, order, len(x))
    is_single, is_swapped = running is None and x.ndim == 2, batch_first and x.ndim == 3
    x = x.unsqueeze(1) if is_single else x.swapaxes(0, 1) if is_swapped else x
    batch = (x if running is None else running).shape[1]
    h, c = (
        [None] * len(cells) if s is None else (s if order is None else s[:, order]).unbind()
        for s in (h0, c0)
    )
    finals = []
    for first in range(0, len(cells), directions):
        if first and keys is not None:
            key = keys[first // directions - 1]
            x = apply(dropout_op, x, key, p=dropout, scale=keep_scale(dropout))
        sides = []
        for index, cell in enumerate(cells[first : first + directions], first):
            inputs, state = cell.from_input(x), cell.start(h[index], c[index], batch)
            inputs = inputs if running is None else spread_rows(inputs, running)
            y, state = cell.run(inputs, state, running, index > first)
            sides.append(y if running is None else y[running])
            finals.append(state)
        x = concatenate(sides, -1)
    y = x.squeeze(1) if is_single else x.swapaxes(0, 1) if is_swapped else x
    states = [stack(parts) for parts in zip(*finals, strict=True)]
    if order is not None:
        states = [part[:, order.argsort()] for part in states]
    return tuple([out.astype(cells[0].stored) for out in (y, *states)])
