"""Files from lucid-dl 2.12 open, and their models compute what was recorded with them."""

import gc
import struct
import weakref

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.serialization.samples import DATA, assert_same
from tests.support import assert_close

LEGACY = DATA / "legacy"


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 6)
        self.lstm = nn.LSTM(6, 4, num_layers=2, batch_first=True)
        self.fc = nn.Linear(4, 3)

    def forward(self, tokens):
        states, _ = self.lstm(self.embed(tokens))
        return self.fc(states[:, -1])


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 3, 3, padding=1)
        self.bn = nn.BatchNorm2d(3)
        self.fc = nn.Linear(60, 2)

    def forward(self, images):
        return self.fc(F.relu(self.bn(self.conv(images))).flatten(1))


def encoder(heads):
    return nn.TransformerEncoderLayer(8, heads, dim_feedforward=16, dropout=0.0)


def recorded(name):
    with np.load(LEGACY / f"{name}.npz") as arrays:
        return dict(arrays)


def test_tensor():
    assert_same(lucid.load(LEGACY / "tensor.lct").data, recorded("tensor")["value"])


@pytest.mark.parametrize("suffix", [".lcd", ".safetensors"])
@pytest.mark.parametrize(
    ("name", "build", "output"),
    [
        ("lstm", Tagger, "output"),
        ("cnn", Cnn, "output"),
        ("encoder", lambda: encoder(1), "output"),
        ("encoder", lambda: encoder(2), "output_2heads"),
    ],
)
def test_model_gives_the_recorded_output(name, build, output, suffix):
    model, values = build().eval(), recorded(name)
    model.load_state_dict(lucid.load(LEGACY / f"{name}{suffix}"))
    result = model(lucid.tensor(values["input"]))
    assert result.dtype == lucid.Float32
    assert_close(result, values[output], 1e-5)


def test_training_resumes_from_a_checkpoint():
    checkpoint, values = lucid.load(LEGACY / "checkpoint.lcd"), recorded("checkpoint")
    assert checkpoint["epoch"] == 3
    model = Cnn().eval()
    optimizer = lucid.optim.Adam(model.parameters())
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    assert_close(model(lucid.tensor(values["input"])), values["output"], 1e-5)
    for i, parameter in enumerate(model.parameters()):
        parameter.grad = values[f"grad_{i}"]
    optimizer.step()
    for i, parameter in enumerate(model.parameters()):
        assert_close(parameter, values[f"param_after_{i}"], 1e-6)


def python2_string(data):
    short = len(data) < 256
    return (b"U" + bytes([len(data)]) if short else b"T" + struct.pack("<I", len(data))) + data


@pytest.mark.parametrize("count", [1, 255, 256, 1000])
def test_python_2_strings_hold_text_or_the_bytes_of_an_array(count, tmp_path):
    s, values, text = python2_string, (255 - np.arange(count)).astype(np.uint8), "é" * count
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + s(b"b") + b"\x87R"
        b"(K\x01M" + struct.pack("<H", count) + b"\x85cnumpy\ndtype\n" + s(b"u1") + b"\x85R"
        b"\x89" + s(values.tobytes()) + b"tb"
    )
    content = b"}(" + s(b"values") + array + s(b"text") + s(text.encode()) + b"u"
    envelope = s(b"type") + s(b"dict") + s(b"format_version") + b"K\x01" + s(b"content") + content
    (tmp_path / "old.lcd").write_bytes(b"\x80\x02}(" + envelope + b"u.")
    assert_same(lucid.load(tmp_path / "old.lcd"), {"values": values, "text": text})


@pytest.mark.parametrize(
    "name",
    ["legacy/cnn.lcd", "legacy/cnn.safetensors", "formats/torch_zip.pt", "formats/torch_old.pth"],
)
def test_loaded_arrays_are_freed_without_a_garbage_collection(name):
    def first_array(value):
        while not isinstance(value, np.ndarray):
            value = next(iter(value.values()))
        return value if value.base is None else value.base

    gc.disable()
    try:
        memory = weakref.ref(first_array(lucid.load(DATA / name)))
        assert memory() is None
    finally:
        gc.enable()
