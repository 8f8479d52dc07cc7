"""A frozen model gives its model's results, at any size and in every format."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from lucid import models, nn
from lucid._capture.recorder import CaptureError
from lucid._tensor.nesting import nested_leaves
from lucid.deploy import freeze, load
from lucid.nn import functional as F
from lucid.nn.utils import rnn
from tests.deploy.cases import (
    CASES,
    EXAMPLES,
    OTHER_SIZES,
    TABLE,
    assert_same,
    built,
    ids,
    lengths_for,
    values,
)
from tests.support import noise, on_each_thread_count

# The most that each format may err, as a share of the result's norm.
ERRORS = {"float32": 1e-5, "bfloat16": 1e-2, "float16": 2e-3, "int8": 4e-2}


def arrays_of(result):
    return [np.asarray(leaf) for leaf in nested_leaves(result) if leaf is not None]


def assert_near(actual, expected, weights="float32"):
    for ours, theirs in zip(arrays_of(actual), arrays_of(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.linalg.norm(ours - theirs) <= ERRORS[weights] * np.linalg.norm(theirs)


def steps_of(frozen):
    return [node.op.name for node in frozen._plan.nodes]


def trained(model):
    """In eval mode, with norms that are not the identity."""
    for seed, (name, tensor) in enumerate(model.state_dict().items()):
        if tensor.ndim == 1:
            np.asarray(tensor)[...] += noise(seed, *tensor.shape) / 4 * ("num_batches" not in name)
    return model.eval()


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_sizes_stay_free(tmp_path, name, example):
    model, inputs = built(name)
    frozen = freeze(model, *inputs(*example))
    loaded = load(frozen.save(tmp_path / "model.safetensors"))
    for sizes in OTHER_SIZES:
        given = inputs(*sizes)
        assert_same(frozen(*given), model(*given))
        assert_same(loaded(*given), frozen(*given), 0)


LAYERS = {
    "RNN": lambda: nn.RNN(9, 70, 2),
    "RNN with ReLU": lambda: nn.RNN(9, 5, 1, "relu", bias=False, bidirectional=True),
    "GRU": lambda: nn.GRU(9, 130, 2, batch_first=True, bidirectional=True),
    "LSTM": lambda: nn.LSTM(9, 100, 2, batch_first=True),
    "LSTM with a projection": lambda: nn.LSTM(9, 97, 2, bidirectional=True, proj_size=66),
}


@pytest.mark.parametrize("weights", ["float32", "int8"])
@pytest.mark.parametrize("name", LAYERS)
def test_recurrent_layers(isa, name, weights):
    layer = LAYERS[name]().eval()

    def inputs(batch, steps, packed):
        x = values(*((batch, steps) if layer.batch_first else (steps, batch)), 9)
        state = layer(x)[1]
        lengths = lengths_for(batch, steps) * (np.arange(batch) != 2)
        pack = rnn.pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False)
        return pack if packed else x, state

    for packed in False, True:
        frozen = freeze(layer, *inputs(2, 3, packed), weights=weights)
        assert steps_of(frozen) == ["frozen_recurrent"]
        # The last two pass the rows of a span and of a block.
        for sizes in (1, 1), (7, 5), *[(4, 60), (100, 2)] * (isa != "baseline"):
            given = inputs(*sizes, packed)
            result = on_each_thread_count(lambda: arrays_of(frozen(*given)))  # noqa: B023
            assert_near(result, layer(*given), weights)


@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_cells_single_sequences_and_empty_batches(kind):
    cell, layer = kind(5, 40), nn.LSTM(5, 40)

    def run(x):
        return cell(x, cell(x)), layer(x), layer(x[None])

    frozen = freeze(run, values(2, 5))
    for x in values(7, 5), values(0, 5):
        assert_same(frozen(x), run(x))


class LanguageModel(nn.Module):
    def __init__(self, words=300, width=96):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(words, width), nn.LSTM(width, width, 2)
        self.head = nn.Linear(width, words)
        self.head.weight = self.embedding.weight

    def forward(self, tokens, state=None):
        out, state = self.lstm(self.embedding(tokens), state)
        return self.head(out), state


class PlacedEncoder(nn.Module):
    """Its table of positions is larger than all its weights."""

    def __init__(self):
        super().__init__()
        self.register_buffer("places", values(1, 3000, 96))
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(96, 4, 200), 2)

    def forward(self, x):
        return self.encoder(x + self.places[:, : x.shape[1]])


MODELS = {
    "LSTM": (LanguageModel, lambda b, t: [ids(t, b)]),
    "encoder": (PlacedEncoder, lambda b, t: [values(b, t, 96)]),
    "GPT-2": (lambda: models.GPT2(200, 16, 128, 2, 2), lambda b, t: [ids(b, t)]),
    "CNN": (
        lambda: trained(
            nn.Sequential(
                *(nn.Conv2d(3, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()),
                *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.SiLU()),
                *(nn.Conv2d(64, 64, 3, groups=64), nn.BatchNorm2d(64), nn.ReLU6()),
                *(nn.Conv2d(64, 160, 3, padding="same"), nn.ConvTranspose2d(160, 30, 2)),
            )
        ),
        lambda b, t: [values(b, 3, 22 + t, 30 - t)],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_formats_their_errors_and_their_files(tmp_path, name):
    build, inputs = MODELS[name]
    model, given, sizes = build().eval(), inputs(3, 7), {}
    for weights in ERRORS:
        frozen = freeze(model, *inputs(2, 4), weights=weights)
        assert_near(frozen(*given), model(*given), weights)
        path = frozen.save(tmp_path / "model.safetensors")
        assert_same(load(path)(*given), frozen(*given), 0)
        sizes[weights] = path.stat().st_size
    shared = {np.asarray(x).ctypes.data: x.size for x in model.state_dict().values()}
    assert sizes["float32"] < 1.03 * 4 * sum(shared.values())
    assert sizes["int8"] <= 0.3 * sizes["float32"]
    assert max(sizes["bfloat16"], sizes["float16"]) <= 0.53 * sizes["float32"]


def test_an_encoder_layer_takes_four_products():
    frozen = freeze(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), values(2, 3, 8))
    attention = ["frozen_linear", "split", "multi_head_attention", "frozen_linear", "layer_norm"]
    assert steps_of(frozen) == [*attention, "frozen_linear", "frozen_linear", "layer_norm"]


class OwnBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.linear, self.flat_norm = nn.Linear(4, 6), nn.BatchNorm1d(6)
        self.gain = nn.Parameter(values(6))

    def forward(self, x):
        for _ in range(2):
            x = F.relu(self.norm(self.conv(x)) + x)
        x = self.flat_norm(self.linear(x.mean((2, 3))))
        return F.leaky_relu(x * self.gain.exp() + 1, 0.3)


def test_norms_constants_and_residuals_fold():
    model, x = trained(OwnBlock()), values(3, 4, 6, 5)
    frozen = freeze(model, values(2, 4, 5, 5))
    assert steps_of(frozen) == ["frozen_conv", "frozen_conv", "mean", "frozen_linear"]
    first, second, *_ = frozen._plan.nodes
    assert first.operands[1] is second.operands[1]
    assert_same(frozen(x), model(x))


UNFUSED = {
    "read twice": lambda f, x: F.relu(y := f(x)) + y,
    "returned": lambda f, x: (F.relu(y := f(x)), y),
    "its own residual": lambda f, x: (y := f(x)) + y,
    "two residuals": lambda f, x: (f(x) + x + x.exp()) * 2,
    "a residual that broadcasts": lambda f, x: f(x) + x[:1],
    "a residual that widens": lambda f, x: f(x[:1]) + x,
    "a constant along another axis": lambda f, x: f(x[:, None]) + TABLE[:4, :1],
    "a wider dtype": lambda f, x: f(x) + x.astype("float64"),
    "after an activation": lambda f, x: F.relu(f(x)) * -2 + 1,
    "an infinite factor": lambda f, x: f(x) * np.inf,
    "a size": lambda f, x: f(x) * len(x),
    "the same layer twice": lambda f, x: (f(x) * 3, f(x), f(f(x))),
    "computed weights": lambda f, x: F.linear(f(x), x.T @ x, x[0]),
    "a matrix on the right": lambda f, x: f(x) @ TABLE.T + x @ TABLE[:16].T,
}


@pytest.mark.parametrize("name", UNFUSED)
def test_what_must_not_fuse(name):
    layer, x = nn.Linear(4, 4), values(3, 4)
    frozen = freeze(lambda x: UNFUSED[name](layer, x), values(4, 4))
    assert_same(frozen(x), UNFUSED[name](layer, x))


@pytest.mark.parametrize("dtype", ["float64", "float16"])
def test_other_dtypes_stay(dtype):
    model, tokens = LanguageModel(9, 8).to(dtype).eval(), ids(3, 2)
    assert_same(
        freeze(model, ids(2, 1))(tokens), model(tokens), 1e-5 if dtype == "float64" else 1e-2
    )


@pytest.mark.parametrize("weights", ERRORS)
def test_nothing_is_shared_with_the_model_or_the_results(weights):
    model, x = trained(OwnBlock()).train(), values(2, 4, 5, 5)

    def run(x):
        return model.eval()(x), model.gain, model.gain[: len(x)], x.clone(), x.clone()[0]

    frozen = freeze(run, x, weights=weights)
    before, given = copy.deepcopy(arrays_of(frozen(x))), x.data.copy()
    for tensor in *model.state_dict().values(), *frozen(x):
        np.asarray(tensor)[...] = 7
    assert_same(frozen(x), before, 0)
    np.testing.assert_array_equal(x.data, given)


def test_a_model_in_training_mode_stays_so():
    model, x = nn.Sequential(nn.Linear(4, 9), nn.BatchNorm1d(9), nn.Dropout()), values(5, 4)
    result = freeze(model, x)(x)
    assert model.training and not result.requires_grad
    assert_same(result, model.eval()(x))


def test_threads_may_share_a_frozen_model():
    frozen = freeze(LanguageModel(), ids(2, 2), weights="int8")
    inputs = [ids(1 + n % 5, 1 + n % 7) for n in range(60)]
    expected = list(map(frozen, inputs))
    lucid.set_num_threads(2)
    with ThreadPoolExecutor(4) as threads:
        assert_same(list(threads.map(frozen, inputs)), expected, 0)


def test_pickles_and_copies():
    frozen, tokens = freeze(LanguageModel(70, 40), ids(2, 2), weights="int8"), ids(3, 4)
    assert_same(pickle.loads(pickle.dumps(frozen))(tokens), frozen(tokens), 0)


def test_keywords_arrays_and_numbers():
    def run(x, *, scale, mask=None):
        return {"y": x * scale * mask, "length": x.shape[1] + 1, "name": "text"}

    frozen = freeze(run, values(2, 3), scale=2, mask=lucid.ones(2, 3, dtype="int32"))
    result = frozen(mask=np.ones((1, 5), "int64"), scale=2, x=np.ones((1, 5)))
    assert_same(result.pop("y"), run(lucid.ones(1, 5), scale=2, mask=lucid.ones(1, 5).int())["y"])
    assert result == {"length": 6, "name": "text"}


def test_wrong_calls_are_refused():
    model = LanguageModel(9, 8).eval()
    state = model(ids(1, 2))[1]
    frozen = freeze(model, ids(1, 2), state)
    for arguments, error, message in [
        ((ids(1, 2),), ValueError, r"must be \['tokens', 'state'\]"),
        ((ids(1, 2), state, 1), TypeError, "the example's arguments"),
        ((ids(1, 2), None), TypeError, "state must be a tuple"),
        ((ids(1, 2)[0], state), ValueError, "tokens must have 2 axes"),
        ((values(1, 2), state), TypeError, "tokens must fit dtype int32"),
        ((ids(1, 2).long() + 2**32, state), TypeError, "tokens must fit dtype int32"),
        ((ids(1, 2) + 8, state), IndexError, "indices from 0 to 8, got 9"),
        ((ids(1, 2) - 1, state), IndexError, "indices from 0 to 8, got -1"),
        ((ids(1, 3), state), ValueError, r"shape\[1\].* must hold.*test_freeze.py:\d+"),
    ]:
        with pytest.raises(error, match=message):
            frozen(*arguments)


def test_a_size_that_cannot_stay_free_is_refused():
    frozen = freeze(lambda x: sum(x[t] for t in range(len(x))), values(3, 2))
    assert_same(frozen(x := values(3, 5)), x.sum(0))
    with pytest.raises(ValueError, match=r"x.shape\[0\] == 3 must hold, since test_freeze.py:\d+"):
        frozen(values(4, 2))


def test_what_cannot_be_frozen_is_refused():
    class Doubled(lucid.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

    layer, x = nn.Linear(4, 2), values(3, 4)
    with pytest.raises(ValueError, match="weights must be one of 'float32', 'bfloat16'"):
        freeze(layer, x, weights="int4")
    with pytest.raises(CaptureError, match="reads the values"):
        freeze(lambda x: x if x.sum() > 0 else -x, x)
    with pytest.raises(CaptureError, match=r"cannot take Doubled.* runs Python of its own"):
        freeze(Doubled.apply, x)
    with pytest.raises(CaptureError, match="cannot take frozen_model"):
        freeze(freeze(layer, x), x)
    layer.weight.data[0, 0] = 1e6
    with pytest.raises(ValueError, match=r"the weight of linear .* must fit float16, got 1000000"):
        freeze(layer, x, weights="float16")
    layer.weight.data[0, 0] = np.nan
    with pytest.raises(ValueError, match="must be finite for int8, got nan"):
        freeze(layer, x, weights="int8")


def test_padding_rows_stay_zero_in_int8():
    table = nn.Embedding(200, 16, padding_idx=0)
    table.weight.data[1:] = table.weight.data[1:] * np.geomspace(0.01, 1, 16) + 1
    result = freeze(table, ids(1, 3), weights="int8")(ids(1, 3))
    assert not result.data[0, 0].any()
    assert_near(result, table(ids(1, 3)), "int8")


@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_norms_and_attention_keep_their_range(scale):
    layer = nn.TransformerEncoderLayer(8, 2, 16, layer_norm_eps=0.0).eval()
    hidden, x = lucid.ones(5, 5, dtype=bool).triu(1), values(3, 5, 8) * scale

    def run(x, mask):
        return layer.norm1(x), layer.self_attn(x, x, x, attn_mask=mask)

    for mask in hidden, hidden * -1e9, values(3, 2, 5, 5) > 0:
        result = freeze(run, values(3, 5, 8), mask)(x, mask)
        assert all(np.isfinite(each).all() for each in arrays_of(result))
        assert_same(result, run(x, mask))
