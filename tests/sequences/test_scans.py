"""`linear_scan`, and the layers whose recurrences are linear in their state."""

import itertools
import pickle

import numpy as np
import pytest

import lucid
from lucid import _kernels, nn
from lucid._composed import compositions
from lucid._ops import scans
from lucid._tensor import apply
from lucid.nn.utils import rnn
from tests.support import (
    assert_close,
    check_gradients,
    leaf,
    noise,
    on_each_thread_count,
    run_python,
)
from tests.tensor.table import scanned


def results_and_gradients(function, arrays):
    leaves = [leaf(x) for x in arrays]
    results = function(*leaves)
    results = results if isinstance(results, tuple) else (results,)
    for i, result in enumerate(results):
        result.backward(
            gradient=noise(40 + i, *result.shape).astype(result.data.dtype), retain_graph=True
        )
    return [result.data for result in results] + [x.grad for x in leaves]


def scan_gradients(a, b, initial, h, reverse):
    """For (batch, steps, width), and the gradient of `h` that `results_and_gradients` gives."""
    a, h, grad = (
        x[:, :: -1 if reverse else 1] for x in (np.broadcast_to(a, b.shape), h, noise(40, *b.shape))
    )
    grad_b = scanned(np.roll(a, -1, 1).conj(), grad, axis=1, reverse=True)
    grad_a = grad_b * np.concatenate([initial[:, None], h[:, :-1]], 1).conj()
    flip = slice(None), slice(None, None, -1 if reverse else 1)
    return grad_a[flip], grad_b[flip], a[:, 0].conj() * grad_b[:, 0]


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("shape", [(3, 9, 1), (2, 5, 7), (1, 4, 16), (2, 3, 17), (1, 70, 1031)])
def test_linear_scan(isa, dtype, shape, is_complex):
    def values(seed, *sizes):
        x = noise(seed, *sizes, dtype=dtype) * 0.7
        return x + 0.7j * noise(seed + 9, *sizes, dtype=dtype) if is_complex else x

    b, initial = values(2, *shape), values(3, *shape[::2])
    for a, reverse in (values(1, *shape), False), (values(1, *shape[:2], 1), True):
        actual = on_each_thread_count(
            lambda a=a, reverse=reverse: results_and_gradients(
                lambda a, b, first: lucid.linear_scan(a, b, 1, first, reverse), (a, b, initial)
            )
        )
        wide = [x.astype(np.promote_types(x.dtype, float)) for x in (a, b, initial)]
        h = scanned(*wide, axis=1, reverse=reverse)
        grad_a, *grads = scan_gradients(*wide, h, reverse)
        grad_a = grad_a.sum(2, keepdims=True) if reverse else grad_a
        for ours, theirs in zip(actual, [h, grad_a, *grads], strict=True):
            assert ours.dtype == b.dtype
            assert_close(ours, theirs, 1e-4 if dtype == "float32" else 1e-12)


def test_linear_scan_takes_numbers_and_integers():
    assert lucid.linear_scan(0.5, lucid.tensor([4, 2, 0]), 0).tolist() == [4, 4, 2]
    assert lucid.linear_scan([2, 3], 0, 0, initial=1).tolist() == [2, 6]
    assert lucid.linear_scan(1, [1, 2, 3], 0, reverse=True).tolist() == [6, 5, 3]


def test_a_write_to_the_result_does_not_reach_the_gradient():
    a = leaf([0.5, 0.5, 0.5])
    h = lucid.linear_scan(a, 1, 0)
    h += 1
    h.sum().backward()
    assert a.grad.tolist() == [0, 1.5, 1.5]


@pytest.mark.parametrize("width", [1, 3])
def test_without_a_state_the_first_factor_plays_no_part(width):
    a, b = leaf(np.array([[np.nan], [2.0]])), leaf(np.ones((2, width)))
    h = lucid.linear_scan(a, b, 0)
    h.sum().backward()
    assert (h[:, 0].tolist(), a.grad.tolist()) == ([1, 3], [[0], [width]])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lucid.ones(2), lucid.ones(3), 0), ValueError, "a and b must broadcast"),
        ((1, lucid.ones(3), 1), ValueError, "axis must be"),
        ((1, lucid.ones(3, 2), 0, lucid.ones(3)), ValueError, r"initial must broadcast to \(2,\)"),
        ((1, "text", 0), TypeError, "b must be a tensor"),
        ((1, lucid.ones(3), 0, None, "yes"), TypeError, "reverse must be True or False"),
    ],
)
def test_linear_scan_refuses(arguments, error, message):
    with pytest.raises(error, match=message):
        lucid.linear_scan(*arguments)


@pytest.mark.parametrize("name", ["min_gru", "causal_conv", "selective_scan"])
@pytest.mark.parametrize(
    ("width", "lengths"), [(1, [16]), (15, [17, 17]), (65, [33, 32, 1, 0]), (530, [18, 2])]
)
def test_kernels_agree_with_their_compositions_in_float64(dtype, name, width, lengths):
    """The compositions come down to `linear_scan`, and the layers are judged by NumPy below."""
    op, batch = getattr(scans, name), len(lengths)
    dense = len(set(lengths)) == 1
    rows = (lengths[0], batch) if dense else (sum(lengths),)
    sizes = lucid.tensor((np.c_[lengths] > np.arange(lengths[0])).sum(0))
    line = (None, None) if dense else (sizes, lucid.arange(batch))
    options = {"batch_first": False}
    x = noise(1, *rows, width)
    if name == "min_gru":
        arrays = [3 * noise(1, *rows, 2 * width), noise(2, batch, width)]
        options |= {"reverse": width > 20, "positive": width % 5 == 0}
    elif name == "causal_conv":
        arrays = [x, noise(2, 4, width), noise(3, width), noise(4, batch, 3, width)]
    else:
        arrays = [x, abs(noise(2, *x.shape)), -abs(noise(3, 3, width))]
        arrays += [noise(4, *rows, 3), noise(5, *rows, 3), noise(6, batch, 3, width)]
    expected = results_and_gradients(lambda *xs: compositions[op](*xs, *line, **options), arrays)
    arrays = [each.astype(dtype) for each in arrays]
    for isa in _kernels.supported_isas():
        _kernels.set_isa(isa)
        actual = on_each_thread_count(
            lambda: results_and_gradients(lambda *xs: apply(op, *xs, *line, **options), arrays)
        )
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def affine(layer, x):
    return x @ layer.weight.data.T + (0 if layer.bias is None else layer.bias.data)


def plain_min_gru(layer, x):
    """For one sequence."""
    directions, finals = 1 + layer.bidirectional, []
    for first in range(0, len(layer.layers), directions):
        outputs = []
        for reverse in range(directions):
            c, gate = np.split(affine(layer.layers[first + reverse], x), 2, 1)
            c = np.where(c >= 0, c + 0.5, sigmoid(c)) if layer.positive else c
            outputs.append(scanned(1 - sigmoid(gate), sigmoid(gate) * c, axis=0, reverse=reverse))
            finals.append(outputs[-1][0 if reverse else -1] if len(x) else np.zeros(c.shape[1]))
        x = np.hstack(outputs)
    return x, np.array(finals)


def plain_mamba(layer, inputs):
    """For one sequence."""
    x, z = np.split(affine(layer.in_proj, inputs), 2, 1)
    stream = np.vstack([np.zeros((layer.d_conv - 1, layer.d_inner)), x])
    h, y = np.zeros((layer.d_state, layer.d_inner)), np.empty_like(x)
    for t in range(len(x)):
        u = (stream[t : t + layer.d_conv] * layer.conv1d.weight.data[:, 0].T).sum(0)
        u = u + (0 if layer.conv1d.bias is None else layer.conv1d.bias.data)
        u = u * sigmoid(u)
        dt, b, c = np.split(affine(layer.x_proj, u), [layer.dt_rank, layer.dt_rank + layer.d_state])
        dt = np.logaddexp(0, affine(layer.dt_proj, dt))
        h = np.exp(-dt * np.exp(layer.A_log.data.T)) * h + np.outer(b, dt * u)
        y[t] = c @ h + layer.D.data * u
    return affine(layer.out_proj, y * z * sigmoid(z)), stream[len(x) :], h


LAYERS = {
    "MinGRU": lambda **options: nn.MinGRU(3, 4, 2, **options),
    "two-way MinGRU": lambda **options: nn.MinGRU(
        3, 2, 2, bias=False, bidirectional=True, positive=True, **options
    ),
    "Mamba": lambda **options: nn.Mamba(3, 2, dt_max=2, **options),
    "Mamba without memory of inputs": lambda **options: nn.Mamba(
        3, 1, 1, 1, 2, bias=True, conv_bias=False, **options
    ),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


def build(name, batch_first=True):
    return LAYERS[name](batch_first=batch_first).to(lucid.Float64)


def parts(state):
    """A state's tensors, with the batch first."""
    return state if isinstance(state, tuple) else (state.swapaxes(0, 1),)


@each_layer
@pytest.mark.parametrize("form", ["batch first", "steps first", "pack", "single"])
def test_layers_treat_each_sequence_as_their_equations_say(name, form):
    layer = build(name, form != "steps first")
    plain = plain_mamba if isinstance(layer, nn.Mamba) else plain_min_gru
    lengths = {"pack": [2, 0, 5, 1], "single": [4]}.get(form, [4, 4, 4])
    sequences = [lucid.tensor(noise(i, n, 3)) for i, n in enumerate(lengths)]
    if form == "pack":
        output, state = layer(rnn.pack_sequence(sequences, enforce_sorted=False))
        outputs, states = rnn.unpack_sequence(output), parts(state)
    elif form == "single":
        output, state = layer(sequences[0])
        outputs, states = [output], [x[None] for x in (state if plain is plain_mamba else [state])]
    else:
        axis = int(form == "steps first")
        output, state = layer(lucid.stack(sequences, axis))
        outputs, states = output.unbind(axis), parts(state)
    for i, sequence in enumerate(sequences):
        actual = outputs[i], *(x[i] for x in states)
        for ours, theirs in zip(actual, plain(layer, sequence.data), strict=True):
            assert_close(ours, theirs)


@pytest.mark.parametrize("name", [name for name in LAYERS if "two-way" not in name])
def test_a_stream_in_pieces_equals_one_call(name):
    layer, x = build(name), lucid.tensor(noise(1, 3, 9, 3))
    whole, last = layer(x)
    cuts = [[0, 0, 0], [1, 1, 1], [1, 1, 1], [2, 6, 1], [9, 7, 3], [9, 9, 9]]
    state = None
    for starts, stops in itertools.pairwise(cuts):
        spans = list(enumerate(map(slice, starts, stops)))
        if len(set(starts)) == len(set(stops)) == 1:
            outputs, state = layer(x[:, spans[0][1]], state)
        else:
            pack, state = layer(rnn.pack_sequence([x[at] for at in spans], False), state)
            outputs = rnn.unpack_sequence(pack)
        for output, at in zip(outputs, spans, strict=True):
            assert_close(output, whole[at])
    for ours, theirs in zip(parts(state), parts(last), strict=True):
        assert_close(ours, theirs)


@each_layer
def test_gradients_of_layers(name):
    layer, x = build(name), leaf(noise(1, 4, 3))
    pack = rnn.PackedSequence(x, [2, 1, 1], [2, 0, 1])
    state = layer(pack)[1]
    is_pair = isinstance(state, tuple)
    initial = [leaf(noise(2, *each.shape)) for each in (state if is_pair else [state])]

    def run():
        output, final = layer(pack, initial if is_pair else initial[0])
        return output.data, *parts(final)

    check_gradients(run, x, *initial, *layer.parameters())


@each_layer
def test_layers_take_empty_batches_and_half_precision_and_are_pickled(name):
    layer, x = build(name), lucid.tensor(noise(1, 2, 5, 3))
    layer(x[:0])[0].sum().backward()
    assert not any(parameter.grad.any() for parameter in layer.parameters())
    half = pickle.loads(pickle.dumps(layer)).to(lucid.Float16)(x)[0]
    assert half.dtype == lucid.Float16
    assert_close(half, layer(x)[0], 2e-2)


def test_min_gru_drops_out_between_layers_in_training():
    x = lucid.ones(4, 2, 3)
    single, double = nn.MinGRU(3, 8, dropout=0.5), nn.MinGRU(3, 8, 2, dropout=0.5)
    assert single(x)[0].tolist() == single.eval()(x)[0].tolist()
    assert double(x)[0].tolist() != double.eval()(x)[0].tolist() == double(x)[0].tolist()


def test_mamba_starts_as_in_the_paper():
    layer = nn.Mamba(40, 3)
    dt = np.logaddexp(0, layer.dt_proj.bias.data)
    assert 0.001 <= dt.min() < 0.002 and 0.05 < dt.max() <= 0.1
    assert_close(layer.A_log.exp(), np.tile([1.0, 2, 3], (80, 1)))
    assert (layer.dt_rank, layer.D.tolist()) == (3, [1] * 80)


@pytest.mark.unsanitized
def test_mamba_never_holds_every_steps_state():
    done = run_python("""
        import lucid
        layer = lucid.nn.Mamba(32, d_state=256)
        layer(lucid.ones(2, 1024, 32))[0].sum().backward()
        print(lucid.memory_stats()["peak_allocated_bytes"])
    """)
    assert 0 < int(done.stdout) < 2 * 1024 * 64 * 256 * 4 / 3, done.stderr


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Mamba(3)(lucid.ones(2, 5, 4)), ValueError, r"shape \(batch, steps, 3\)"),
        (lambda: nn.Mamba(3)(lucid.ones(5, 3), lucid.ones(2)), TypeError, "state must be the pair"),
        (lambda: nn.Mamba(3)(lucid.ones(5, 3), [lucid.ones(2)] * 2), ValueError, r"\(3, 6\), got"),
        (lambda: nn.Mamba(3, dt_min=1), ValueError, "dt_max must be"),
        (lambda: nn.MinGRU(3, 2)(lucid.ones(5, 4, 3), lucid.ones(4, 2)), ValueError, "hx must"),
        (lambda: nn.MinGRU(2, 2**14, 10**5), ValueError, "num_layers must fit"),
    ],
)
def test_layers_refuse(call, error, message):
    with pytest.raises(error, match=message):
        call()
