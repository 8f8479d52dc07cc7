import copy
import tracemalloc

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn.utils import rnn
from tests.sequences import reference
from tests.support import assert_close, check_gradients, leaf, noise

each_kind = pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])


def make(kind, *sizes, **options):
    return getattr(nn, kind)(*sizes, **options).to(lucid.Float64)


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


def joined(states):
    return tuple(states) if len(states) == 2 else states[0]


def random_state(layer, *batch):
    passes = layer.num_layers * (1 + layer.bidirectional)
    sizes = [layer.proj_size or layer.hidden_size, layer.hidden_size][: 1 + (layer.mode == "LSTM")]
    return [leaf(noise(i, passes, *batch, size)) for i, size in enumerate(sizes)]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNN", {"num_layers": 2}),
        ("RNN", {"nonlinearity": "relu", "bidirectional": True}),
        ("GRU", {"num_layers": 2, "bidirectional": True, "dropout": 0.3}),
        ("GRU", {"bias": False}),
        ("LSTM", {"num_layers": 3, "dropout": 0.3}),
        ("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 2}),
    ],
    ids=str,
)
@pytest.mark.parametrize("packed", [False, True])
def test_gradients(kind, options, packed):
    layer = make(kind, 2, 3, batch_first=True, **options)
    x, state = leaf(noise(9, 4, 3, 2)), random_state(layer, 4)

    def run():
        lucid.random.seed(1)
        given = rnn.pack_padded_sequence(x, [1, 3, 0, 2], True, False) if packed else x
        output, final = layer(given, joined(state))
        return [output.data if packed else output, *parts(final)]

    check_gradients(run, x, *state, *layer.parameters())


@pytest.mark.parametrize("kind", ["RNNCell", "GRUCell", "LSTMCell"])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_cell_follows_its_equations(kind, batch):
    cell, x = make(kind, 4, 5), leaf(noise(1, *batch, 4))
    state = [leaf(noise(2 + i, *batch, 5)) for i in range(1 + (kind == "LSTMCell"))]
    mode = {"RNNCell": "RNN_TANH", "GRUCell": "GRU", "LSTMCell": "LSTM"}[kind]
    weights = [*(p.data for p in cell.parameters()), None]
    rows = [np.atleast_2d(t.data) for t in (x, state[0], state[-1])]
    expected = np.array([reference.step(mode, weights, *row) for row in zip(*rows, strict=True)])
    for i, part in enumerate(parts(cell(x, joined(state)))):
        assert_close(part, expected[:, i].reshape(*batch, 5))
    check_gradients(lambda: cell(x, joined(state)), x, *state, *cell.parameters())


@each_kind
def test_each_sequence_of_an_unsorted_pack_runs_as_it_would_alone(kind):
    layer, lengths = make(kind, 3, 5, num_layers=2, bidirectional=True), [3, 0, 6, 1, 4]
    sequences = [lucid.tensor(noise(n, n, 3)) for n in lengths]
    state = random_state(layer, len(lengths))
    output, final = layer(rnn.pack_sequence(sequences, enforce_sorted=False), joined(state))
    for b, own_output in enumerate(rnn.unpack_sequence(output)):
        alone, alone_final = layer(sequences[b], joined([part[:, b] for part in state]))
        assert_close(own_output, alone)
        for ours, theirs in zip(parts(final), parts(alone_final), strict=True):
            assert_close(ours[:, b], theirs)
    for after, before in zip(parts(final), state, strict=True):
        np.testing.assert_array_equal(after.data[:, 1], before.data[:, 1])


@each_kind
def test_reverse_direction_is_a_forward_pass_over_the_flipped_sequence(kind):
    both, single = make(kind, 3, 4, bidirectional=True), make(kind, 3, 4)
    weights = both.state_dict()
    single.load_state_dict({name: weights[f"{name}_reverse"] for name in single.state_dict()})
    sequences = [noise(n, n, 3) for n in (5, 2)]
    output, final = both(rnn.pack_sequence(sequences))
    for b, own_output in enumerate(rnn.unpack_sequence(output)):
        flipped, _ = single(sequences[b][::-1])
        assert_close(own_output[:, 4:], flipped.data[::-1])
        assert_close(parts(final)[0][1, b], flipped[-1])


@each_kind
def test_a_stream_fed_in_pieces_equals_one_call(kind):
    layer, x = make(kind, 3, 20, num_layers=2), lucid.tensor(noise(0, 12, 2, 3))
    whole, final = layer(x)
    outputs, state = [], None
    for start, stop in [(0, 1), (1, 1), (1, 7), (7, 12)]:
        output, state = layer(x[start:stop], state)
        outputs.append(output.data)
    assert_close(np.concatenate(outputs), whole)
    for ours, theirs in zip(parts(state), parts(final), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("form", ["dense", "batch_first", "packed"])
@pytest.mark.parametrize(("layers", "bidirectional"), [(2, False), (1, True), (2, True)])
def test_long_inference_equals_the_recorded_pass(form, layers, bidirectional):
    batch_first = form == "batch_first"
    layer = make("LSTM", 2, 3, layers, batch_first=batch_first, bidirectional=bidirectional)
    x = lucid.tensor(noise(0, 3000, 4, 2))
    if form == "packed":
        x = rnn.pack_padded_sequence(x, [1500, 3000, 0, 2999], enforce_sorted=False)
    x, state = x.swapaxes(0, 1) if batch_first else x, joined(random_state(layer, 4))
    recorded, final = layer(x, state)
    with lucid.no_grad():
        output, inferred = layer(x, state)
    for ours, theirs in zip([output.data, *inferred], [recorded.data, *final], strict=True):
        assert_close(ours, theirs)


def test_inference_memory_beyond_the_output_does_not_grow_with_the_length():
    layer = nn.LSTM(16, 16, num_layers=3, batch_first=True)

    def extra_bytes(steps):
        x = lucid.zeros(8, steps, 16)
        tracemalloc.start()
        with lucid.no_grad():
            output, _ = layer(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - output.data.nbytes

    assert 0 < extra_bytes(20_000) < 1.1 * extra_bytes(2_000)


@each_kind
def test_padding_is_never_read(kind):
    layer, lengths, values = make(kind, 2, 4), [3, 1], noise(0, 3, 2, 2)
    values[1:, 1] = np.nan
    x = leaf(values)
    output, _ = layer(rnn.pack_padded_sequence(x, lengths))
    output.data.sum().backward()
    assert all(np.isfinite(t.grad).all() for t in (x, *layer.parameters()))
    np.testing.assert_array_equal(x.grad == 0, np.isnan(values))


@pytest.mark.parametrize("size", [120.0, 3e38])
def test_saturated_gates_are_exact(isa, size):
    layer = nn.LSTM(1, 1, bias=False)
    nn.init.constant(layer.layers[0].weight_ih, 1)
    nn.init.constant(layer.layers[0].weight_hh, 0)
    x = leaf(np.float32([[size], [-size], [size], [size], [size]]))
    output, (_, c) = layer(x)
    assert_close(output[:, 0], np.tanh([1, 0, 1, 2, 3]))
    assert c.item() == 3
    output.sum().backward()
    assert not any(t.grad.any() for t in (x, *layer.parameters()))


def test_subnormal_gradients_are_flushed_only_inside_the_kernel():
    layer = nn.LSTM(32, 32)
    output, _ = layer(lucid.tensor(noise(0, 20, 16, 32, dtype="float32")))
    output.backward(gradient=np.full(output.shape, 1e-40, np.float32))
    assert not any(p.grad.view(np.int32).any() for p in layer.parameters())
    assert (np.int32([3]).view(np.float32) * 2).view(np.int32) == 6


@each_kind
@pytest.mark.parametrize("shape", [(4, 0, 2), (0, 3, 2), (0, 0, 2)])
def test_empty_input(kind, shape):
    layer, x = make(kind, 2, 3, num_layers=2), leaf(np.zeros(shape))
    output, final = layer(x)
    assert output.shape == (*shape[:2], 3)
    assert_close(parts(final)[0], np.zeros((2, shape[1], 3)))
    output.sum().backward()
    for tensor in (x, *layer.parameters()):
        assert_close(tensor.grad, np.zeros(tensor.shape))


def test_dropout_acts_between_layers_and_only_in_training():
    layer, x = make("GRU", 3, 40, num_layers=2, dropout=0.5), lucid.tensor(noise(0, 5, 2, 3))
    (first, h_first), (second, h_second) = layer(x), layer(x)
    assert not np.allclose(first.data, second.data)
    assert first.data.all()
    np.testing.assert_array_equal(h_first.data[0], h_second.data[0])
    layer.eval()
    np.testing.assert_array_equal(layer(x)[0].data, layer(x)[0].data)


@pytest.mark.parametrize("weights", ["float16", "float32", "float64"])
def test_layer_computes_in_its_weights_dtype(weights, dtype):
    exact = make("LSTM", 3, 4)
    layer, x = copy.deepcopy(exact).to(np.dtype(weights)), leaf(noise(0, 5, 2, 3, dtype=dtype))
    output, (h, c) = layer(x)
    output.sum().backward()
    assert {t.dtype.name for t in (output.data, h.data, c.data, layer.layers[0].bias_hh.grad)} == {
        weights
    }
    assert x.grad.dtype == dtype
    assert_close(output, exact(x)[0])


def test_frozen_weights_get_no_gradient_and_do_not_change_the_others():
    layer, x = make("LSTM", 3, 4, num_layers=2), lucid.tensor(noise(0, 5, 2, 3))
    layer(x)[0].sum().backward()
    for name, parameter in layer.named_parameters():
        alone = copy.deepcopy(layer).requires_grad_(False)
        alone.zero_grad()
        twin = dict(alone.named_parameters())[name].requires_grad_()
        alone(x)[0].sum().backward()
        assert_close(twin.grad, parameter.grad)
        assert sum(p.grad is not None for p in alone.parameters()) == 1


def test_backward_refuses_weights_changed_since_forward():
    layer = nn.GRU(2, 3)
    output, _ = layer(lucid.ones(4, 2))
    layer.reset_parameters()
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        output.sum().backward()


def test_weight_names_shapes_and_initial_range():
    state = nn.LSTM(7, 25, num_layers=2, bidirectional=True, proj_size=3).state_dict()
    first = {"weight_ih": (100, 7), "weight_hh": (100, 3), "bias_ih": (100,), "bias_hh": (100,)}
    first["weight_hr"] = (3, 25)
    assert {name: array.shape for name, array in state.items()} == {
        f"layers.{k}.{name}{suffix}": (100, 6) if (k, name) == (1, "weight_ih") else shape
        for k in (0, 1)
        for suffix in ("", "_reverse")
        for name, shape in first.items()
    }
    assert all(0.15 < np.abs(array).max() <= 0.2 for array in state.values())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.LSTM(2, 0), ValueError, "hidden_size must be at least 1, got 0"),
        (lambda: nn.LSTM(2, 3.0), TypeError, "hidden_size must be an integer"),
        (lambda: nn.LSTM(2, 3, proj_size=3), ValueError, "proj_size must be at most 2"),
        (lambda: nn.GRU(2, 3, dropout=1.5), ValueError, "dropout must be in"),
        (lambda: nn.RNN(2, 3, nonlinearity="elu"), ValueError, "nonlinearity must be one of"),
        (lambda: nn.RNNBase("GRU", 2, 3, proj_size=1), ValueError, "proj_size must be 0"),
        (lambda: nn.GRU(2, 3)(lucid.ones(4, 1, 5)), ValueError, r"GRU: input_ .* got \(4, 1, 5\)"),
        (lambda: nn.GRU(2, 3)([[1.0, 2.0]]), TypeError, "input_ must be a Tensor"),
        (lambda: nn.GRU(2, 3)(lucid.ones(4, 2, 2), lucid.ones(2, 3)), ValueError, r"\(1, 2, 3\)"),
        (lambda: nn.LSTM(2, 3)(lucid.ones(4, 2), lucid.ones(1, 3)), TypeError, "pair of tensors"),
        (lambda: nn.LSTM(2, 3)(rnn.pack_sequence([lucid.ones(2)])), ValueError, "pack's data"),
        (lambda: nn.LSTMCell(2, 3)(lucid.ones(1, 1, 2)), ValueError, "LSTMCell: input_"),
        (lambda: nn.GRUCell(2, 3)(lucid.ones(4, 2), lucid.ones(1, 3)), ValueError, r"\(4, 3\)"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
