"""Modules of `lucid.torch` are traced, frozen and exported as lucid's own are."""

import math

import pytest

import lucid.torch as torch
from lucid.deploy import freeze, load
from lucid.deploy._trace import trace_model
from lucid.torch import nn
from lucid.torch._bridge import unwrap_all, wrap_all
from lucid.torch.nn import functional as F
from lucid.torch.nn.utils import rnn
from tests.deploy.cases import (
    EXAMPLES,
    OTHER_SIZES,
    WIDTH,
    assert_same,
    ids,
    tokens,
    values,
    with_lengths,
    with_padding,
)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(7, WIDTH), nn.Embedding(12, WIDTH)
        self.qkv, self.norm = nn.Linear(WIDTH, 3 * WIDTH), nn.LayerNorm(WIDTH)
        self.first = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.register_buffer("sees", torch.tril(torch.ones(12, 12)).view(1, 1, 12, 12))

    def forward(self, idx):
        x = self.tokens(idx) + self.places(torch.arange(0, idx.size(1), dtype=torch.long))
        x = torch.cat([self.first.expand(len(x), -1, -1), x], dim=1)
        B, T, C = x.size()
        q, k, v = (
            part.view(B, T, 2, C // 2).transpose(1, 2)
            for part in self.qkv(self.norm(x)).split(WIDTH, dim=2)
        )
        scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        scores = scores.masked_fill(self.sees[:, :, :T, :T] == 0, float("-inf"))
        y = F.softmax(scores, dim=-1) @ v + F.scaled_dot_product_attention(q, k, v, is_causal=True)
        y = y.transpose(1, 2).contiguous().view(x.shape[:2] + (C,))
        return y[:, T - 1] / T, y.mean(1), x.new_zeros(B, T), y.view(B * T, -1).argmax(-1)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, 3, batch_first=True, bidirectional=True)

    def forward(self, x, lengths):
        pack = rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        out, state = self.lstm(pack, (torch.zeros(2, x.size(0), 3),) * 2)
        return rnn.pad_packed_sequence(out, batch_first=True), state


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 2, 6), 1)
        self.attention = nn.MultiheadAttention(WIDTH, 2, batch_first=True)

    def forward(self, x, padding):
        later = nn.Transformer.generate_square_subsequent_mask(x.size(1))
        y = self.layers(x.transpose(0, 1), later.isinf(), padding).transpose(0, 1)
        return self.attention(y, x, x, key_padding_mask=padding)


def cnn():
    layers = nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(inplace=True)
    pools = nn.MaxPool2d(2, ceil_mode=True), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, *pools, nn.Dropout(), nn.Linear(3, 2))


MODELS = {
    "decoder": (Decoder, lambda b, t: [ids(b, t)]),
    "tagger": (Tagger, with_lengths),
    "encoder": (Encoder, with_padding),
    "GRU": (lambda: nn.GRU(WIDTH, 3), tokens),
    "CNN": (cnn, lambda b, t: [values(b, 1, t + 1, 4)]),
}
each_model = pytest.mark.parametrize("name", MODELS)


@each_model
@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_a_trace_holds_for_other_sizes(name, example):
    model, inputs = MODELS[name][0](), MODELS[name][1]
    trace = trace_model(model, wrap_all(inputs(*example)))
    assert model.training
    for sizes in OTHER_SIZES:
        given = wrap_all(inputs(*sizes))
        out = trace.result.filled(trace.program.run(trace.arguments.leaves(trace.bind(given, {}))))
        expected = model.eval()(*given)
        assert type(out[0]) is type(expected[0])
        with torch.no_grad():
            assert_same(unwrap_all(out), unwrap_all(expected))


@each_model
def test_an_export_holds_for_other_sizes(tmp_path, name):
    from tests.deploy.runtime import Exported, flat

    model, inputs = MODELS[name][0]().eval(), MODELS[name][1]
    exported = Exported(tmp_path, model, *wrap_all(inputs(1, 3)))
    with torch.no_grad():
        assert_same(exported(*inputs(3, 5)), flat(unwrap_all(model(*wrap_all(inputs(3, 5))))))


def test_a_pack_stays_one_of_the_layers():
    model = nn.GRU(WIDTH, 3)
    example, pack = (
        rnn.pack_padded_sequence(*wrap_all(with_lengths(n, 5)), True, False) for n in (1, 4)
    )
    trace = trace_model(model, [example])
    out = trace.result.filled(trace.program.run(trace.arguments.leaves(trace.bind([pack], {}))))
    assert type(out[0]) is rnn.PackedSequence
    with torch.no_grad():
        assert_same(unwrap_all(out), unwrap_all(model(pack)))


@each_model
def test_a_frozen_model_holds_for_other_sizes(tmp_path, name):
    model, inputs = MODELS[name][0]().eval(), MODELS[name][1]
    frozen, given = freeze(model, *wrap_all(inputs(1, 3))), wrap_all(inputs(3, 5))
    with torch.no_grad():
        expected = model(*given)
        assert type(frozen(*given)[0]) is type(expected[0])
        assert_same(unwrap_all(frozen(*given)), unwrap_all(expected))
    assert_same(load(frozen.save(tmp_path / "model.safetensors"))(*given), unwrap_all(expected))
