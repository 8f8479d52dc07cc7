import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.layer_support import assert_all_close, passes, seed_for
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count


@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 5, 3), (17, 3, 17), (33, 9, 65), (900, 20, 130)])
def test_linear_follows_the_formula(isa, dtype, sizes):
    rows, inputs, outputs = sizes
    arrays = noise(0, rows, inputs), noise(1, outputs, inputs), noise(2, outputs)
    x, weight, bias = arrays
    ours = on_each_thread_count(lambda: passes(F.linear, *(a.astype(dtype) for a in arrays)))
    seed = seed_for(ours[0]).astype(float)
    assert_all_close(ours, [x @ weight.T + bias, seed @ weight, seed.T @ x, seed.sum(0)])


@pytest.mark.parametrize("leading", [(), (2,), (2, 3)])
@pytest.mark.parametrize("bias", [True, False])
def test_gradients_for_any_leading_axes(leading, bias):
    x, y = leaf(noise(0, *leading, 3)), leaf(noise(1, *leading, 2))
    linear = nn.Linear(3, 4, bias).to(lucid.Float64)
    bilinear = nn.Bilinear(3, 2, 4, bias).to(lucid.Float64)
    check_gradients(lambda: linear(x), x, *linear.parameters())
    check_gradients(lambda: bilinear(x, y), x, y, *bilinear.parameters())


def test_bilinear_follows_the_formula():
    layer, x, y = nn.Bilinear(5, 7, 3), noise(0, 2, 4, 5), noise(1, 2, 4, 7)
    expected = np.einsum("...i,oij,...j->...o", x, layer.weight.data, y) + layer.bias.data
    assert_close(layer(x, y), expected)


def test_bias_gradient_is_summed_over_rows_accurately():
    layer = nn.Linear(1, 20)
    layer(np.zeros((200_000, 1))).backward(gradient=np.full((200_000, 20), 0.1, "float32"))
    assert_close(layer.bias.grad, np.full(20, 20_000.0), 1e-5)


@pytest.mark.parametrize("stored", ["float16", "float32", "float64"])
@pytest.mark.parametrize("given", ["uint8", "float16", "float64"])
def test_layers_compute_in_the_dtype_of_their_weight(stored, given):
    x = np.ones((2, 3), given)
    for layer, inputs in (nn.Linear(3, 2), [x]), (nn.Bilinear(3, 3, 2), [x, x]):
        out = layer.to("cpu", stored)(*inputs)
        out.backward()
        assert out.data.dtype == layer.weight.grad.dtype == layer.bias.grad.dtype == stored


@pytest.mark.parametrize("sizes", [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_empty_axes(sizes):
    rows, inputs, outputs = sizes
    x = np.ones((rows, inputs))
    for layer, count in (nn.Linear(inputs, outputs), 1), (nn.Bilinear(inputs, inputs, outputs), 2):
        out, *grads = passes(layer, *[x] * count)
        assert_close(out, np.broadcast_to(layer.bias.data, (rows, outputs)))
        assert not any(grad.any() for grad in [*grads, layer.weight.grad])


@pytest.mark.parametrize("layer", [nn.Linear(100, 300), nn.Bilinear(100, 2, 300)], ids=repr)
def test_initial_weights_fill_their_range(layer):
    layer.reset_parameters()
    for values in layer.state_dict().values():
        assert (values.min(), values.max()) == pytest.approx((-0.1, 0.1), abs=0.005)


def test_flops():
    with lucid.count_flops() as counter:
        nn.Linear(3, 5)(np.ones((7, 3)))
    assert counter.total == 2 * 7 * 3 * 5


def test_identity_flatten_and_rearrange():
    x = leaf(noise(0, 2, 3, 4))
    assert nn.Identity()(x) is x
    assert_close(nn.Flatten()(x), x.data.reshape(2, 12))
    assert_close(nn.Flatten(0, 1)(x), x.data.reshape(6, 4))
    patches = nn.Rearrange("n c (w p) -> n w (p c)", p=2)
    assert_close(patches(x), x.data.reshape(2, 3, 2, 2).transpose(0, 2, 3, 1).reshape(2, 2, 6))
    check_gradients(lambda: nn.Flatten()(patches(x)), x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.Linear(2, 2)(x), ValueError, r"linear: .* \(\.\.\., 2\), got \(2, 3\)"),
        (lambda x: nn.Linear(3, 2)(1j * x), TypeError, "real numbers"),
        (lambda x: F.linear(x, x[0]), ValueError, "weight must have shape"),
        (lambda x: F.linear(x, x, x[0]), ValueError, r"bias must have shape \(2,\), got \(3,\)"),
        (lambda x: nn.Linear(2.0, 2), TypeError, "in_features must be an integer"),
        (lambda x: nn.Bilinear(3, 3, 1)(x, x[:1]), ValueError, r"got \(2, 3\) and \(1, 3\)"),
        (lambda x: F.bilinear(x, x, x), ValueError, "bilinear: weight must have shape"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)))
