"""Frozen models against ONNX Runtime, which for int8 gets its own dynamic quantization."""

import numpy as np
import pytest

import lucid
from bench.library import noise
from bench.serving import LanguageModel, encoder, serving_call
from lucid import models

# Each side has an error of its own in int8.
TOLERANCES = {"float32": 1e-3, "int8": 0.1}
# Words, width and batch.
LSTM_SIZES = [*[(10000, 512, batch) for batch in (1, 4, 32)], (3001, 200, 1), (3001, 200, 13)]
# Width, heads, depth, batch and length.
ENCODER_SIZES = [
    *[(384, 12, 6, *batch) for batch in [(1, 12), (1, 128), (16, 64)]],
    *[(200, 4, 3, *batch) for batch in [(1, 9), (5, 37)]],
    (768, 12, 4, 1, 32),
]
BOTH_FORMS = ["onnxruntime", "onnxruntime:fused"]


@pytest.fixture(autouse=True)
def same_weights():
    lucid.random.seed(0)


def measure_lstm(lib, measure, sizes, weights):
    words, width, batch = sizes
    arrays = np.arange(batch)[None] * 7, noise(1, 2, batch, width), noise(2, 2, batch, width)
    call = serving_call(lib, LanguageModel(words, width), arrays, weights)
    measure(call, tolerance=TOLERANCES[weights])


def measure_encoder(lib, measure, sizes, weights):
    x = noise(1, *sizes[3:], sizes[0])
    measure(serving_call(lib, encoder(*sizes[:3]), [x], weights), tolerance=TOLERANCES[weights])


@pytest.mark.row("Frozen LSTM step, float32", target=1.2, peers=["onnxruntime"])
@pytest.mark.parametrize("sizes", LSTM_SIZES, ids=str)
def test_lstm_step(lib, measure, sizes):
    measure_lstm(lib, measure, sizes, "float32")


@pytest.mark.row("Frozen LSTM step, int8", target=1.2, peers=["onnxruntime"])
@pytest.mark.parametrize("sizes", LSTM_SIZES, ids=str)
def test_lstm_step_in_int8(lib, measure, sizes):
    measure_lstm(lib, measure, sizes, "int8")


@pytest.mark.row("Frozen encoder, float32", target=1.2, peers=BOTH_FORMS)
@pytest.mark.parametrize("sizes", ENCODER_SIZES, ids=str)
def test_encoder(lib, measure, sizes):
    measure_encoder(lib, measure, sizes, "float32")


@pytest.mark.row("Frozen encoder, int8", target=1.2, peers=BOTH_FORMS)
@pytest.mark.parametrize("sizes", ENCODER_SIZES, ids=str)
def test_encoder_in_int8(lib, measure, sizes):
    measure_encoder(lib, measure, sizes, "int8")


@pytest.mark.row("Frozen ResNet, one image", target=1.2, peers=["onnxruntime"])
@pytest.mark.parametrize("side", [224, 100])
@pytest.mark.parametrize("name", ["resnet_18", "resnet_50"])
def test_resnet(lib, measure, name, side):
    measure(serving_call(lib, getattr(models, name)(), [noise(1, 1, 3, side, side)], "float32"))
