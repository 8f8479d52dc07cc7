"""Functions and modules that compute with sizes, and their inputs for a batch and a length."""

import math
from math import sqrt

import numpy as np

import lucid
from lucid import einops, models, nn
from lucid._tensor.nesting import nested_leaves
from lucid.nn import functional as F
from lucid.nn.utils import rnn
from tests.support import noise

WIDTH = 4
TABLE = lucid.tensor(noise(9, 16, WIDTH, dtype="float32"))


def values(*shape, seed=1):
    return lucid.tensor(noise(seed + sum(shape), *shape, dtype="float32"))


def tokens(batch, length):
    return [values(batch, length, WIDTH)]


def lengths_for(batch, length):
    """In no order, and different for each size."""
    return np.random.default_rng(batch * length).integers(1, length + 1, batch)


def with_lengths(batch, length):
    return [*tokens(batch, length), lucid.tensor(lengths_for(batch, length))]


def with_padding(batch, length):
    is_padding = np.arange(length) >= lengths_for(batch, length)[:, None]
    return [*tokens(batch, length), lucid.tensor(is_padding)]


def a_pack(batch, length):
    return [rnn.pack_padded_sequence(*with_lengths(batch, length), True, enforce_sorted=False)]


def ids(batch, length):
    return lucid.tensor(np.arange(batch * length, dtype=np.int32).reshape(batch, length) % 7)


def assert_same(actual, expected, tolerance=1e-5):
    for one, other in zip(nested_leaves(actual), nested_leaves(expected), strict=True):
        one, other = np.asarray(one), np.asarray(other)
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        if other.dtype.kind != "f":
            np.testing.assert_array_equal(one, other)
            continue
        scale = np.abs(other[np.isfinite(other)]).max(initial=0)
        np.testing.assert_allclose(one, other, 0, tolerance * scale + 1e-7)


def heads_by_hand(x):
    batch, length, width = x.shape
    q = x.reshape(batch, length, 2, width // 2).swapaxes(1, 2)
    scores = q @ q.mT / math.sqrt(q.shape[-1])
    scores = scores.masked_fill(lucid.ones(length, length).tril() == 0, -math.inf)
    return (F.softmax(scores, -1) @ q).swapaxes(1, 2).reshape(batch, length, width)


def written_table(x):
    table = lucid.zeros(x.shape[1], WIDTH)
    angles = lucid.arange(x.shape[1]).unsqueeze(1) * lucid.tensor([1.0, 0.1])
    table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
    return x + table


def written_views(x):
    y = x * 2
    first, (left, right) = y[:, 0], y.chunk(2, -1)
    y[:, -1] += 1
    left *= 3
    y.swapaxes(0, 1)[0].exp_()
    y.reshape(-1)[0] = len(x)
    return y, first, right


def growing_cache(x, past):
    start = past["keys"].shape[1]
    keys = lucid.concatenate([past["keys"], x + TABLE[start : start + x.shape[1]]], 1)
    sees = lucid.arange(keys.shape[1]) <= lucid.arange(start, keys.shape[1]).unsqueeze(1)
    return F.scaled_dot_product_attention(x, keys, keys, sees), {"keys": keys}


class Tagger(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths):
        pack = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        out, state = self.layer(pack)
        out, counts = rnn.pad_packed_sequence(out, batch_first=True, padding_value=-1)
        return out / out.shape[1], counts, state


class OwnState(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(WIDTH, 3, batch_first=True)

    def forward(self, x):
        return self.gru(x, lucid.ones(1, len(x), 3))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(WIDTH, 2, 6)

    def forward(self, x, padding):
        is_later = lucid.ones(x.shape[1], x.shape[1], dtype=bool).triu(1)
        return self.layer(x, src_mask=is_later, src_key_padding_mask=padding)


def function(body, inputs=tokens):
    return lambda: body, inputs


CASES = {
    "positions": function(lambda x: x + TABLE[: x.shape[1]]),
    "reshapes": function(lambda x: (x.reshape(len(x), -1), x.reshape(-1, x.shape[2]))),
    "means": function(lambda x: (x.sum(1) / x.shape[1], x.sum() / x.size, len(x) / (x + 9))),
    "roots": function(
        lambda x: [x / math.sqrt(x.shape[1]), x / sqrt(len(x)), x * x.shape[1] ** -0.5]
    ),
    "numpy's root": function(lambda x: x / np.sqrt(x.shape[1]) * lucid.tensor(len(x))),
    "new tensors": function(
        lambda x: {
            "full": lucid.full((len(x), 2), x.shape[1]),
            "eye": lucid.eye(x.shape[1]),
            "line": lucid.linspace(0, 1, x.shape[1]),
            "count": lucid.arange(x.shape[1] - 1, -1, -2),
        }
    ),
    "windows": function(
        lambda x: (x[:, -3:], x[:, : min(x.shape[1], 2)], x[:, x.shape[1] - 1], x[:, ::-2])
    ),
    "halves": function(lambda x: x.split([x.shape[1] // 2, x.shape[1] - x.shape[1] // 2], 1)),
    "padding to a multiple": function(
        lambda x: F.pad(x, (0, 0, 0, -x.shape[1] % 4)).reshape(len(x), -1, 4 * WIDTH)
    ),
    "repeats": function(lambda x: (TABLE[:1].tile((len(x), 1)), x.repeat(2, 1), x.roll(1, 1))),
    "einops": function(lambda x: einops.rearrange(x, "b t (h d) -> (b h) t d", h=2)),
    "einsum": function(lambda x: einops.einsum("bik,bjk->bij", x, x)),
    "heads by hand": function(heads_by_hand),
    "written table": function(written_table),
    "written views": function(written_views),
    "last steps": function(lambda x, n: x[lucid.arange(len(x)), n - 1], with_lengths),
    "boolean index": function(lambda x, p: (y := x[~p]).sum(0) / len(y), with_padding),
    "cache": function(
        growing_cache, lambda b, t: [*tokens(b, t), {"keys": values(b, (b + t) % 4, WIDTH)}]
    ),
    "own state": (OwnState, tokens),
    "encoder": (Encoder, with_padding),
    "packing inside": (lambda: Tagger(nn.LSTM(WIDTH, 3, 2, bidirectional=True)), with_lengths),
    "a pack": (lambda: nn.GRU(WIDTH, 3, 2, bidirectional=True), a_pack),
    "a pack and a state": (
        lambda: nn.LSTM(WIDTH, 3),
        lambda b, t: [*a_pack(b, t), (values(1, b, 3), values(1, b, 3, seed=2))],
    ),
    "MinGRU": (lambda: nn.MinGRU(WIDTH, 3, batch_first=True), tokens),
    "packed MinGRU": (lambda: Tagger(nn.MinGRU(WIDTH, 3)), with_lengths),
    "Mamba": (lambda: nn.Mamba(WIDTH, 2), tokens),
    "Transformer": (
        lambda: models.Transformer(7, 9, 4, 2, 1, 1, 6),
        lambda b, t: [ids(b, t), ids(b, t + 2)],
    ),
    "GPT-2": (lambda: models.GPT2(7, 12, 4, 2, 2), lambda b, t: [ids(b, t)]),
    "a step of GPT-2": (
        lambda: models.GPT2(7, 12, 4, 2, 2).eval().step,
        lambda b, t: [ids(b, t), [values(b, 2, (b + t) % 4, 4, seed=i) for i in range(2)]],
    ),
    "BERT": (
        lambda: models.BERT(7, 12, 4, 2, 2).eval().embed,
        lambda b, t: [ids(b, t), (~with_padding(b, t)[1]).long()],
    ),
}

# Of the example: ones, and a batch that equals the length and the width.
EXAMPLES = [(1, 1), (WIDTH, WIDTH)]
OTHER_SIZES = [(3, 7), (1, 5), (5, 1), (2, 2)]


def built(name):
    lucid.random.seed(0)
    build, inputs = CASES[name]
    model = build()
    return model.eval() if isinstance(model, nn.Module) else model, inputs
