"""Shapes are steps, batch, input, hidden and layers."""

import pytest

from bench import onnx_lstm
from bench.library import noise
from bench.recurrent_cases import (
    SHAPES,
    SINGLE_SHAPES,
    forward_call,
    forward_flops,
    layer_for,
    lengths_for,
    training_step,
)

each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def measure_training(lib, measure, kind, shape, packed):
    measure(training_step(lib, kind, shape, packed), flops=3 * forward_flops(kind, shape, packed))


def measure_inference(lib, measure, shape, packed):
    # The last step of the longest sequence, which every library's layout has in a known place.
    longest = lengths_for(*shape[:2]).index(shape[0]) if packed else -1
    flops = forward_flops("LSTM", shape, packed)
    if lib.name == "onnxruntime":
        call = onnx_lstm.lstm_call(lib, shape, packed)
        measure(lambda: call()[-1, longest])
        return
    _, forward = forward_call(lib, layer_for(lib, "LSTM", shape), shape, packed)
    ties = lengths_for(*shape[:2]).count(shape[0])
    index = -ties if packed else (-1, -1)
    with lib.module.no_grad():
        measure(lambda: forward()[index], flops=flops)


@pytest.mark.row("LSTM training, packed", target=6.5)
@each_shape
def test_packed_lstm_training(lib, measure, shape):
    measure_training(lib, measure, "LSTM", shape, packed=True)


@pytest.mark.row("GRU training, packed", target=6.5)
@each_shape
def test_packed_gru_training(lib, measure, shape):
    measure_training(lib, measure, "GRU", shape, packed=True)


@pytest.mark.row("LSTM training, dense", target=1.7)
@each_shape
def test_dense_lstm_training(lib, measure, shape):
    measure_training(lib, measure, "LSTM", shape, packed=False)


@pytest.mark.row("GRU training, dense", target=3.2)
@each_shape
def test_dense_gru_training(lib, measure, shape):
    measure_training(lib, measure, "GRU", shape, packed=False)


@pytest.mark.row("LSTM inference, packed", target=3, also=["onnxruntime"])
@each_shape
def test_packed_lstm_inference(lib, measure, shape):
    measure_inference(lib, measure, shape, packed=True)


@pytest.mark.row("LSTM inference, dense", target=1, also=["onnxruntime"])
@each_shape
def test_dense_lstm_inference(lib, measure, shape):
    measure_inference(lib, measure, shape, packed=False)


@pytest.mark.row("LSTM inference, batch of one", target=1.5, also=["onnxruntime"])
@pytest.mark.parametrize("shape", SINGLE_SHAPES, ids=str)
def test_single_sequence_inference(lib, measure, shape):
    measure_inference(lib, measure, shape, packed=False)


@pytest.mark.row("One step with a state (input, hidden)")
@pytest.mark.parametrize("sizes", [(64, 64), (128, 256)], ids=str)
@pytest.mark.parametrize("kind", ["LSTM", "LSTMCell"])
def test_single_step(lib, measure, kind, sizes):
    layer = lib.fill(getattr(lib.nn, kind)(*sizes))
    leading = (1, 1) if kind == "LSTM" else (1,)
    x = lib.tensor(noise(1, *leading, sizes[0]))
    state = tuple(lib.tensor(noise(seed, *leading, sizes[1])) for seed in (2, 3))
    with lib.module.no_grad():
        measure(lambda: layer(x, state)[0])


@pytest.mark.row("LSTM training, ten times the steps", peers=[])
@pytest.mark.parametrize("shape", [(steps, 32, 128, 256, 1) for steps in (100, 1000)], ids=str)
def test_growth_with_length(lib, measure, shape):
    measure_training(lib, measure, "LSTM", shape, packed=False)


@pytest.mark.row("LSTM training, subnormal gradients (their size)", peers=[])
@pytest.mark.parametrize("scale", [1.0, 1e-39])
def test_vanishing_gradients(lib, measure, scale):
    shape = (40, 32, 64, 64, 1)
    _, forward = forward_call(lib, layer_for(lib, "LSTM", shape), shape, packed=False)
    gradient = lib.tensor(noise(2, 40, 32, 64) * scale)
    measure(lambda: forward().backward(gradient=gradient))
