import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from tests.support import as_array, assert_close, leaf, noise

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def twins(kind, dtype, *sizes, **options):
    ours = getattr(lucid.nn, kind)(*sizes, **options)
    theirs = getattr(torch.nn, kind)(*sizes, **options).to(getattr(torch, dtype))
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        mine.data = mine.data.astype(dtype)
        other.data = torch.tensor(mine.data)
    return ours, theirs


def torch_leaf(values):
    return torch.tensor(values, requires_grad=True)


def run(library, layer, x, states, lengths, batch_first):
    """Every output and every gradient."""
    make, rnn = (leaf if library is lucid else torch_leaf), library.nn.utils.rnn
    x, states = make(x), [make(state) for state in states]
    hx = tuple(states) if len(states) == 2 else states[0] if states else None
    if lengths is None:
        out, final = layer(x, hx)
    else:
        pack = rnn.pack_padded_sequence(x, lengths, batch_first, enforce_sorted=False)
        out, final = layer(pack, hx)
        out = rnn.pad_packed_sequence(out, batch_first)[0]
    outputs = [out, *(final if isinstance(final, tuple) else [final])]
    weights = [noise(i, *out.shape, dtype=as_array(x).dtype) for i, out in enumerate(outputs)]
    sum((o * library.tensor(w)).sum() for o, w in zip(outputs, weights, strict=True)).backward()
    return outputs + [tensor.grad for tensor in (x, *states, *layer.parameters())]


def compare(kind, dtype, steps, batch, inputs, hidden, *, packed, with_state=True, **options):
    ours, theirs = twins(kind, dtype, inputs, hidden, **options)
    batch_first = options.get("batch_first", False)
    x = noise(1, *((batch, steps) if batch_first else (steps, batch)), inputs, dtype=dtype)
    passes = options.get("num_layers", 1) * (1 + options.get("bidirectional", False))
    sizes = [options.get("proj_size") or hidden, hidden][: (1 + (kind == "LSTM")) * with_state]
    states = [noise(2 + i, passes, batch, size, dtype=dtype) for i, size in enumerate(sizes)]
    lengths = np.random.default_rng(0).integers(1, steps + 1, batch).tolist() if packed else None
    results = [
        run(library, layer, x, states, lengths, batch_first)
        for library, layer in ((lucid, ours), (torch, theirs))
    ]
    for actual, expected in zip(*results, strict=True):
        assert as_array(actual).dtype == dtype
        assert_close(actual, expected)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@given(
    sizes=st.tuples(st.integers(1, 7), st.integers(1, 14), st.integers(1, 20), st.integers(2, 40)),
    options=st.fixed_dictionaries(
        {
            "num_layers": st.integers(1, 3),
            **dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans()),
            **dict.fromkeys(["packed", "with_state"], st.booleans()),
        }
    ),
    variant=st.booleans(),
)
def test_random_configurations(kind, dtype, sizes, options, variant):
    extra = {"RNN": {"nonlinearity": "relu"}, "GRU": {}, "LSTM": {"proj_size": sizes[3] // 2}}
    compare(kind, dtype, *sizes, **options, **(extra[kind] if variant else {}))


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
@pytest.mark.parametrize(
    "shape", [(64, 16, 64, 64, 1), (40, 32, 128, 256, 2), (12, 64, 500, 500, 1)]
)
def test_sizes_of_real_models(kind, dtype, shape):
    compare(kind, dtype, *shape[:4], num_layers=shape[4], packed=True)


@pytest.mark.parametrize("kind", ["RNNCell", "GRUCell", "LSTMCell"])
@pytest.mark.parametrize("batch", [(), (1,), (9,)])
def test_cells(kind, dtype, batch):
    results = []
    for make, cell in zip((leaf, torch_leaf), twins(kind, dtype, 19, 21), strict=True):
        steps, state = [make(noise(t, *batch, 19, dtype=dtype)) for t in range(3)], None
        for x in steps:
            state = cell(x, state)
        parts = state if isinstance(state, tuple) else [state]
        sum((part * part).sum() for part in parts).backward()
        results.append([*parts, *(tensor.grad for tensor in (*steps, *cell.parameters()))])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=20, unique=True), st.booleans())
def test_packs_have_the_same_fields(lengths, batch_first):
    sequences = [noise(n, n, 3) for n in lengths]
    results = []
    for library in (lucid, torch):
        rnn, tensors = library.nn.utils.rnn, [library.tensor(s) for s in sequences]
        pack = rnn.pack_sequence(tensors, enforce_sorted=False)
        padded = rnn.pad_packed_sequence(pack, batch_first, -1.5, total_length=41)
        results.append([*pack, *padded, rnn.pad_sequence(tensors, batch_first, 2.0, "left")])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(as_array(actual), as_array(expected), strict=True)
