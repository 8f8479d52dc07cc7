"""Gradient penalties through whole image and sequence layers."""

import numpy as np
import pytest

import lucid
from lucid import interop
from tests.parity.comparison import torch
from tests.support import as_array, assert_close, noise

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def compare(make, run, shape, dtype, training=True):
    ours, theirs = make(lucid.nn).to("cpu", dtype), make(torch.nn).to(getattr(torch, dtype))
    theirs.load_state_dict(interop.torch_state(ours))
    found = []
    for library, model in (lucid, ours), (torch, theirs):
        x = library.tensor(noise(1, *shape, dtype=dtype), requires_grad=True)
        out = run(library, model.train(training), x)
        slope = library.autograd.grad(out.sin().sum(), x, create_graph=True)
        slope = slope[0] if library is torch else slope
        (slope * slope).sum().backward()
        weights = [as_array(parameter.grad).ravel() for parameter in model.parameters()]
        found.append([slope, x.grad, np.concatenate(weights)])
    for actual, expected in zip(*found, strict=True):
        assert_close(actual, expected, 1e-9 if dtype == "float64" else 2e-4)


def cnn(nn):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 1, 1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 3, padding=1, groups=8, padding_mode="reflect"),
        nn.GroupNorm(2, 8),
        nn.Tanh(),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.ConvTranspose2d(8, 4, 3, 2, 1, 1),
        nn.AvgPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d(3),
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("training", [False, True])
def test_a_cnn(training, dtype):
    compare(cnn, lambda library, model, x: model(x), (3, 3, 9, 8), dtype, training)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("lengths", [None, [2, 5, 4]])
@pytest.mark.parametrize(
    ("kind", "options"), [("RNN", {}), ("GRU", {}), ("LSTM", {}), ("LSTM", {"proj_size": 2})]
)
def test_recurrent_layers(kind, options, lengths, dtype):
    def make(nn):
        return getattr(nn, kind)(3, 4, 2, batch_first=True, bidirectional=True, **options)

    def run(library, model, x):
        rnn = library.nn.utils.rnn
        out, state = model(rnn.pack_padded_sequence(x, lengths, True, False) if lengths else x)
        out = rnn.pad_packed_sequence(out, True)[0] if lengths else out
        return out + state[-1].sum()

    compare(make, run, (3, 5, 3), dtype)
