"""Training through `lucid.compile`, against the same Python loops in eager PyTorch.

Shapes are batch, steps and hidden size.
"""

import numpy as np
import pytest

from bench.custom_cells import build
from bench.library import noise

SHAPES = [(32, 50, 64), (32, 50, 128), (32, 50, 256), (4, 100, 200), (100, 20, 256)]


def training_step(lib, model, forward):
    weights = lib.tensor(noise(9, *forward().shape))
    parameters = list(model.parameters())

    def step():
        model.zero_grad()
        out = forward()
        out.backward(gradient=weights)
        return out, parameters[1].grad

    return step


def compiled(lib, model):
    return lib.module.compile(model, strict=True) if lib.is_lucid else model


def lstm_step(lib, shape):
    (batch, steps, hidden), (cell, loop, _) = shape, build(lib)
    model, x = (
        compiled(lib, lib.fill(loop(cell(hidden, hidden)))),
        lib.tensor(noise(1, steps, batch, hidden)),
    )
    return training_step(lib, model, lambda: model(x))


def recurrent_step(lib, shape):
    if not lib.is_lucid:
        return lstm_step(lib, shape)
    (batch, steps, hidden), (cell, _, _) = shape, build(lib)
    model = lib.fill(lib.nn.Recurrent(cell(hidden, hidden), strict=True))
    x = lib.tensor(noise(1, steps, batch, hidden))
    return training_step(lib, model, lambda: model(x)[0])


def decoder_step(lib, shape, attention):
    (batch, steps, hidden), source, words = shape, 30, 500
    model = compiled(lib, lib.fill(build(lib)[2](words, hidden, attention == "additive")))
    draws = np.random.default_rng(0)
    tokens = lib.tensor(draws.integers(words, size=(batch, steps)))
    padding = lib.tensor(np.arange(source) >= draws.integers(10, source + 1, (batch, 1)))
    memory = lib.tensor(noise(1, batch, source, hidden), True)
    return training_step(lib, model, lambda: model(tokens, memory, padding))


@pytest.mark.row("compiled layer-norm LSTM, training", target=3)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_layer_norm_lstm(lib, measure, shape):
    measure(lstm_step(lib, shape))


@pytest.mark.row("Recurrent with a layer-norm cell, training", target=3)
@pytest.mark.parametrize("shape", SHAPES[:3], ids=str)
def test_recurrent(lib, measure, shape):
    measure(recurrent_step(lib, shape))


@pytest.mark.row("compiled attention decoder, training", target=2)
@pytest.mark.parametrize("attention", ["additive", "dot"])
@pytest.mark.parametrize("shape", [(32, 20, 64), (32, 20, 256), (5, 30, 150)], ids=str)
def test_attention_decoder(lib, measure, shape, attention):
    measure(decoder_step(lib, shape, attention))
