"""Recurrent layers, as one MLX function of the whole stack.

Their composition would pass the gate some twenty times a step. As on the CPU, a dense batch is a
pack of equal lengths, and a step computes only the sequences that have it.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import mlx.core as mx
import numpy as np

from lucid._base.dtypes import floating
from lucid._gpu.layers import dropout_mask
from lucid._gpu.runtime import dtype_of, lift
from lucid._ops.dropout import keep_scale
from lucid._ops.recurrent import by_pass

# h, and for an LSTM c.
_State = list[mx.array]
_FLOAT32 = np.dtype(np.float32)


def _linear(x: mx.array, matrix: mx.array, bias: mx.array | None) -> mx.array:
    return x @ matrix if bias is None else mx.addmm(bias, x, matrix)


def _step(mode: str, from_input: mx.array, from_state: mx.array, state: _State) -> _State:
    if mode == "GRU":
        (r_x, z_x, n_x), (r_h, z_h, n_h) = mx.split(from_input, 3, 1), mx.split(from_state, 3, 1)
        new = mx.tanh(n_x + mx.sigmoid(r_x + r_h) * n_h)
        return [new + mx.sigmoid(z_x + z_h) * (state[0] - new)]
    total = from_input + from_state
    if mode != "LSTM":
        return [mx.tanh(total) if mode == "RNN_TANH" else mx.where(total <= 0, 0, total)]
    i, f, g, o = mx.split(total, 4, 1)
    c = mx.sigmoid(f) * state[1] + mx.sigmoid(i) * mx.tanh(g)
    return [mx.sigmoid(o) * mx.tanh(c), c]


def _run(
    mode: str, rows: mx.array, sizes: list[int], first: _State, weights: Any, reverse: bool
) -> tuple[mx.array, _State]:
    """One pass over the rows of a pack: h for each row, and each sequence's last state."""
    ih, hh, bias_ih, bias_hh, hr = (None if each is None else each.T for each in weights)
    inputs = _linear(rows, ih, bias_ih)
    steps = mx.split(inputs, list(accumulate(sizes[:-1]))) if len(sizes) > 1 else [inputs]
    direction, outputs = -1 if reverse else 1, []
    # `resting` has the states of the shorter sequences, which have ended or not yet begun.
    count = sizes[::direction][0]
    state, resting = [x[:count] for x in first], [x[count:] for x in first]
    for from_input in steps[::direction]:
        if len(from_input) != count:
            count = len(from_input)
            whole = [mx.concatenate(pair) for pair in zip(state, resting, strict=True)]
            state, resting = [x[:count] for x in whole], [x[count:] for x in whole]
        state = _step(mode, from_input, _linear(state[0], hh, bias_hh), state)
        if hr is not None:
            state[0] = state[0] @ hr
        outputs.append(state[0])
    last = [mx.concatenate(pair) for pair in zip(state, resting, strict=True)]
    return mx.concatenate(outputs[::direction]), last


def recurrent_stack(
    x: Any,
    h0: Any,
    c0: Any,
    batch_sizes: Any,
    order: Any,
    keys: Any,
    *weights: Any,
    mode: str,
    directions: int,
    dropout: float,
    batch_first: bool,
) -> Any:
    if any(isinstance(each, mx.array) for each in (batch_sizes, order, keys)):
        return NotImplemented
    stored, x = floating(dtype_of(weights[0])), lift(x, _FLOAT32)
    passes: Sequence[Any] = by_pass([None if w is None else lift(w, _FLOAT32) for w in weights])
    is_swapped = batch_first and x.ndim == 3
    x = x.swapaxes(0, 1) if is_swapped else x
    leading, rows = x.shape[:-1], x.reshape(-1, x.shape[-1])
    sizes = [len(rows) // len(x)] * len(x) if batch_sizes is None else batch_sizes.tolist()
    batch, (gates, width) = sizes[0] if order is None else len(order), weights[1].shape

    firsts = []
    for given, size in [(h0, width), (c0, gates // 4)][: 1 + (mode == "LSTM")]:
        first = mx.zeros((len(passes), batch, size)) if given is None else lift(given, _FLOAT32)
        firsts.append(first if order is None else mx.take(first, lift(order), 1))
    lasts = []
    for layer, start in enumerate(range(0, len(passes), directions)):
        if layer and keys is not None:
            is_kept = dropout_mask(rows, keys[layer - 1], p=dropout, order=None)
            rows = mx.where(is_kept, rows * keep_scale(dropout), 0)
        sides = []
        for index in range(start, start + directions):
            state = [first[index] for first in firsts]
            side, last = _run(mode, rows, sizes, state, passes[index], index > start)
            sides.append(side)
            lasts.append(last)
        rows = mx.concatenate(sides, 1)
    y, states = rows.reshape(*leading, -1), [mx.stack(list(x)) for x in zip(*lasts, strict=True)]
    if order is not None:
        states = [mx.take(each, lift(order.argsort()), 1) for each in states]
    return tuple([lift(out, stored) for out in (y.swapaxes(0, 1) if is_swapped else y, *states)])
