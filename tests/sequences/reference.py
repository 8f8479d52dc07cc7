"""Recurrent layers in float64 NumPy, one sequence and one step at a time."""

import numpy as np

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def step(mode, weights, x, h, c):
    weight_ih, weight_hh, bias_ih, bias_hh, weight_hr = weights
    from_x = weight_ih @ x + (0 if bias_ih is None else bias_ih)
    from_h = weight_hh @ h + (0 if bias_hh is None else bias_hh)
    if mode == "LSTM":
        i, f, g, o = np.split(from_x + from_h, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        return (h if weight_hr is None else weight_hr @ h), c
    if mode == "GRU":
        r, z, _ = np.split(sigmoid(from_x + from_h), 3)
        n = np.tanh(np.split(from_x, 3)[2] + r * np.split(from_h, 3)[2])
        return (1 - z) * n + z * h, c
    total = from_x + from_h
    return (np.tanh(total) if mode == "RNN_TANH" else total * (total.real > 0)), c


def run_pack(mode, weights, x, batch_sizes, h0, c0, reverse):
    """The output and final states of a sorted pack. Complex values work too."""
    starts = np.cumsum([0, *batch_sizes])
    y, h, c = np.zeros((len(x), h0.shape[1]), x.dtype), h0.copy(), c0.copy()
    for t in range(len(batch_sizes))[:: -1 if reverse else 1]:
        for b in range(batch_sizes[t]):
            h[b], c[b] = step(mode, weights, x[starts[t] + b], h[b], c[b])
            y[starts[t] + b] = h[b]
    return y, h, c
