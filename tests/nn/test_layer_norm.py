import numpy as np
import pytest

from lucid import nn
from lucid.nn import functional as F
from tests.layer_support import EDGE_SIZES, assert_all_close, passes, seed_for, tensor
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count


def reference(x, weight, bias, centered, eps=1e-5):
    x, seed = x.astype(float), seed_for(x).astype(float)

    def centre(values):
        return values - centered * values.mean(1, keepdims=True)

    scale = (np.mean(centre(x) ** 2, 1, keepdims=True) + eps) ** -0.5
    unit, h = centre(x) * scale, seed * weight
    grad_x = scale * (centre(h) - unit * np.mean(h * unit, 1, keepdims=True))
    return [unit * weight + bias, grad_x, (seed * unit).sum(0), seed.sum(0)]


@pytest.mark.parametrize("shape", [(9, size) for size in EDGE_SIZES[2:]] + [(1, 40), (700, 100)])
def test_norms_follow_the_formula(isa, dtype, shape):
    size = shape[1]
    x, weight, bias = (noise(i, *s, dtype=dtype) for i, s in enumerate([shape, [size], [size]]))

    def both():
        layer = passes(lambda x, w, b: F.layer_norm(x, size, w, b), x, weight, bias)
        return layer + passes(lambda x, w: F.rms_norm(x, size, w, 1e-5), x, weight)

    expected = reference(x, weight, bias, True) + reference(x, weight, 0, False)[:3]
    assert_all_close(on_each_thread_count(both), expected)


@pytest.mark.parametrize(("mean", "spread"), [(1e4, 0.1), (-1e7, 4), (0, 1e25), (1e30, 1e25)])
@pytest.mark.parametrize("size", [10, 5000])
def test_accurate_for_a_large_mean_or_spread(isa, mean, spread, size):
    x = (mean + spread * noise(0, 3, size)).astype("float32")
    assert_all_close(passes(nn.LayerNorm(size), x), reference(x, 1, 0, True)[:2], 2e-6)


def test_constant_rows_give_the_bias_and_nan_stays_in_its_row(isa):
    x = tensor([[1e9 / 3] * 7, [np.nan] + [0] * 6])
    assert_close(F.layer_norm(x, 7, None, tensor(range(7))), [range(7), [np.nan] * 7])


@pytest.mark.parametrize("make", [nn.LayerNorm, nn.RMSNorm])
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("tail", [4, (3, 4), (2, 3, 4)])
def test_gradients(make, affine, tail):
    layer, x = make(tail, 0.01, affine).to("cpu", "float64"), leaf(noise(0, 2, 3, 4))
    for parameter in layer.parameters():
        parameter.data += noise(1, *parameter.shape)
    check_gradients(lambda: layer(x), x, *layer.parameters())


def test_parameters_and_their_reset():
    layer = nn.LayerNorm((2, 3))
    layer.weight.data[...] = layer.bias.data[...] = 5
    layer.reset_parameters()
    assert_all_close(layer.state_dict().values(), [np.ones((2, 3)), np.zeros((2, 3))])
    assert list(nn.LayerNorm(2, bias=False).state_dict()) == ["weight"]
    assert list(nn.RMSNorm(2).state_dict()) == ["weight"]
    assert not nn.LayerNorm(2, elementwise_affine=False).state_dict()


def test_layer_computes_in_the_dtype_of_its_weight():
    assert nn.LayerNorm(3)(noise(0, 2, 3)).data.dtype == np.float32
    assert nn.RMSNorm(3).to("cpu", "float16")(noise(0, 2, 3)).data.dtype == np.float16
    assert F.layer_norm(noise(0, 2, 3), 3).data.dtype == np.float64
    assert F.normalize(noise(0, 2, 3, dtype="float32")).data.dtype == np.float32


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_input(shape):
    layer = nn.LayerNorm(shape[1])
    assert [x.shape for x in passes(layer, np.zeros(shape))] == [shape, shape]
    assert layer.weight.grad.tolist() == [0] * shape[1]
    assert passes(F.normalize, np.zeros(shape))[1].shape == shape


@pytest.mark.parametrize("order", [0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("axis", [0, -1])
def test_normalize(order, axis):
    x = leaf(noise(0, 3, 4))
    norms = np.linalg.norm(x.data, order, axis, keepdims=True)
    assert_close(F.normalize(x, order, axis), x.data / norms)
    check_gradients(lambda: F.normalize(x, order, axis), x)


def test_normalize_of_zero_tiny_and_huge_vectors():
    x = leaf(np.float32([[0, 0], [0.03, 0.04], [3e30, 4e30]]))
    out = F.normalize(x, eps=0.1)
    out.backward()
    assert_close(out, [[0, 0], [0.3, 0.4], [0.6, 0.8]])
    assert_close(x.grad, [[10, 10], [10, 10], [0, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.LayerNorm(2)(x), r"layer_norm: .* end in \(2,\), got \(2, 3\)"),
        (lambda x: nn.RMSNorm((1, 2, 3))(x), r"rms_norm: .* end in \(1, 2, 3\)"),
        (lambda x: F.layer_norm(x, 3, x), r"weight must have shape \(3,\), got \(2, 3\)"),
        (lambda x: F.layer_norm(x, 3, None, x), "bias must have shape"),
        (lambda x: nn.LayerNorm(()), "at least one size"),
        (lambda x: nn.LayerNorm(3, -1.0), "eps must be in"),
        (lambda x: F.normalize(x, 0), "ord must be in"),
        (lambda x: F.normalize(x, axis=2), "axis must be in"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((2, 3)))
