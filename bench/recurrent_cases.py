"""The shapes and inputs that the recurrent benchmarks share."""

import numpy as np

from bench.library import noise

# Steps, batch, input, hidden, layers.
SHAPES = [
    (64, 16, 64, 64, 1),
    (80, 24, 50, 100, 1),
    (100, 32, 128, 256, 2),
    (50, 40, 300, 300, 1),
    (100, 64, 500, 500, 1),
]
SINGLE_SHAPES = [(steps, 1, *rest) for steps, _, *rest in SHAPES]
GATES = {"LSTM": 4, "GRU": 3}


def lengths_for(steps, batch):
    """Uniform from a quarter of the steps up, in no order, with one at full length."""
    lengths = np.random.default_rng(0).integers(steps // 4, steps + 1, batch)
    lengths[batch // 2] = steps
    return lengths.tolist()


def layer_for(lib, kind, shape):
    _, _, inputs, hidden, layers = shape
    return lib.fill(getattr(lib.nn, kind)(inputs, hidden, layers))


def forward_flops(kind, shape, packed):
    """Of the matrix products alone, without padding. Backward has twice as many."""
    steps, batch, inputs, hidden, layers = shape
    rows = sum(lengths_for(steps, batch)) if packed else steps * batch
    return 2 * rows * GATES[kind] * hidden * (inputs + (2 * layers - 1) * hidden)


def forward_call(lib, layer, shape, packed, requires_grad=False):
    """The input, and a function that runs the layer on it, packing included."""
    steps, batch, inputs, _, _ = shape
    x = lib.tensor(noise(1, steps, batch, inputs), requires_grad)
    if not packed:
        return x, lambda: layer(x)[0]
    lengths, pack = lengths_for(steps, batch), lib.nn.utils.rnn.pack_padded_sequence
    return x, lambda: layer(pack(x, lengths, enforce_sorted=False))[0].data


def training_step(lib, kind, shape, packed):
    layer = layer_for(lib, kind, shape)
    x, forward = forward_call(lib, layer, shape, packed, requires_grad=True)
    leaves = [x, *layer.parameters()]

    def step():
        for leaf in leaves:
            leaf.grad = None
        forward().sum().backward()
        return [leaf.grad for leaf in leaves]

    return step
