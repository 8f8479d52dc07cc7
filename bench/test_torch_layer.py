"""One program for both libraries: lucid runs it through `lucid.torch`."""

import numpy as np
import pytest

from bench.library import noise
from bench.recurrent_cases import SHAPES, lengths_for

FUSED = ["torch", "torch:fused"]


def filled(torch, model):
    with torch.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            fan_in = parameter[0].numel() if parameter.ndim > 1 else parameter.numel()
            parameter.copy_(torch.tensor(noise(seed, *parameter.shape)) / fan_in**0.5)
    return model


def labels(torch, classes, *shape):
    return torch.tensor(np.random.default_rng(2).integers(classes, size=shape))


def training_step(torch, model, optimizer, x, y, max_norm=None):
    def step():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        if max_norm:
            torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimizer.step()
        return np.array(loss.item())

    return step


@pytest.mark.row("lucid.torch: LSTM training, packed", target=6)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_packed_lstm(torch, measure, shape):
    steps, batch, *sizes = shape
    layer, lengths = filled(torch, torch.nn.LSTM(*sizes)), lengths_for(steps, batch)
    x = torch.tensor(noise(1, steps, batch, sizes[0]), requires_grad=True)

    def step():
        layer.zero_grad()
        x.grad = None
        pack = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        layer(pack)[0].data.sum().backward()
        return x.grad.numpy(), layer.weight_hh_l0.grad.numpy()

    measure(step)


@pytest.mark.row(
    "lucid.torch: MLP step with clipping and Adam (batch, width)", target=2.5, peers=FUSED
)
@pytest.mark.parametrize("sizes", [(32, 64), (50, 100)], ids=str)
def test_mlp_step(lib, torch, measure, sizes):
    nn, (batch, width) = torch.nn, sizes
    layers = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    model = filled(torch, nn.Sequential(*layers, nn.Linear(width, 10)))
    optimizer = torch.optim.Adam(model.parameters(), fused=lib.variant == "fused" or None)
    x, y = torch.tensor(noise(1, batch, width)), labels(torch, 10, batch)
    measure(training_step(torch, model, optimizer, x, y, max_norm=1.0))


@pytest.mark.row(
    "lucid.torch: CNN step (blocks)", target=1.4, peers=["torch", "torch:channels_last"]
)
@pytest.mark.parametrize("style", ["Sequential", "residual"])
def test_cnn_step(lib, torch, measure, style):
    nn = torch.nn

    class Residual(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.conv, self.norm = (
                nn.Conv2d(width, width, 3, 1, 1, bias=False),
                nn.BatchNorm2d(width),
            )
            self.relu = nn.ReLU(inplace=True)

        def forward(self, x):
            out = self.norm(self.conv(x))
            out += x
            return self.relu(out)

    def stage(inputs, width):
        def plain(inputs):
            return nn.Conv2d(inputs, width, 3, 1, 1), nn.BatchNorm2d(width), nn.ReLU(inplace=True)

        second = plain(width) if style == "Sequential" else [Residual(width)]
        return *plain(inputs), *second, nn.MaxPool2d(2)

    head = nn.Flatten(), nn.Linear(64 * 8 * 8, 10)
    model = filled(torch, nn.Sequential(*stage(3, 32), *stage(32, 64), *head))
    x, y = torch.tensor(noise(1, 32, 3, 32, 32)), labels(torch, 10, 32)
    if lib.variant == "channels_last":
        model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    measure(training_step(torch, model, optimizer, x, y))


@pytest.mark.row(
    "lucid.torch: Transformer encoder layer, dropout 0.1 (feed-forward width, batch first)",
    target=2,
)
@pytest.mark.parametrize("case", [(1024, True), (2048, False)], ids=str)
def test_transformer_layer(torch, measure, case):
    hidden, batch_first = case
    layer = torch.nn.TransformerEncoderLayer(256, 8, hidden, batch_first=batch_first)
    shape = (16, 128, 256) if batch_first else (128, 16, 256)
    x, grad = torch.tensor(noise(1, *shape), requires_grad=True), torch.tensor(noise(2, *shape))

    def step():  # The libraries draw different masks, so nothing is compared.
        layer.zero_grad()
        x.grad = None
        layer(x).backward(grad)

    measure(step)


@pytest.mark.row("lucid.torch: sparse embedding step (optimizer)", target=2)
@pytest.mark.parametrize("name", ["SGD", "SparseAdam"])
def test_sparse_embedding_step(torch, measure, name):
    table = filled(torch, torch.nn.Embedding(200_000, 64, sparse=True))
    optimizer = getattr(torch.optim, name)(list(table.parameters()), lr=0.01)
    words, y = labels(torch, 200_000, 128, 20), labels(torch, 64, 128)
    measure(training_step(torch, lambda x: table(x).mean(1), optimizer, words, y))
