import itertools
import math

import numpy as np
import pytest

import lucid
from lucid import Tensor, nn
from lucid.nn import functional as F
from tests.layer_support import (
    EDGE_SIZES,
    assert_all_close,
    laid_out,
    passes,
    seed_for,
    softmax,
    tensor,
)
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count

erf = np.vectorize(math.erf, [float])


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


FORMULAS = [
    (nn.ReLU(), lambda x: np.maximum(x, 0)),
    (nn.ReLU6(), lambda x: np.clip(x, 0, 6)),
    (nn.LeakyReLU(0.2), lambda x: np.where(x > 0, x, 0.2 * x)),
    (nn.HardSigmoid(), lambda x: np.clip(x / 6 + 0.5, 0, 1)),
    (nn.HardSwish(), lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    (nn.ELU(0.7), lambda x: elu(x, 0.7)),
    (nn.SELU(), lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772)),
    (nn.Softplus(2.0, 50.0), lambda x: np.logaddexp(0, 2 * x) / 2),
    (nn.SiLU(), lambda x: x / (1 + np.exp(-x))),
    (nn.Swish(), lambda x: x / (1 + np.exp(-x))),
    (nn.GELU(), lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    (nn.GELU("tanh"), lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2),
    (nn.Mish(), lambda x: x * np.tanh(np.logaddexp(0, x))),
    (nn.Sigmoid(), lambda x: 1 / (1 + np.exp(-x))),
    (nn.Tanh(), np.tanh),
]
LAYERS = [layer for layer, _ in FORMULAS]
each_formula = pytest.mark.parametrize(("layer", "formula"), FORMULAS, ids=map(repr, LAYERS))
each_layer = pytest.mark.parametrize("layer", LAYERS, ids=repr)


@each_formula
def test_values_and_slopes_follow_the_formula(isa, dtype, layer, formula):
    for size in 1, 7, 17, 1025:
        x = 8 * noise(size, size, dtype=dtype)
        exact, step = x.astype(float), 1e-6
        out, grad = passes(layer, x)
        assert out.dtype == grad.dtype == dtype
        tolerance = 2e-6 if dtype == "float32" else 1e-14
        np.testing.assert_allclose(out, formula(exact), tolerance, tolerance)
        slopes = (formula(exact + step) - formula(exact - step)) / (2 * step)
        np.testing.assert_allclose(grad, slopes * seed_for(out), 0, max(2 * tolerance, 1e-8))


@each_layer
def test_thread_count_changes_nothing(layer):
    x = 4 * noise(0, 40_001, dtype="float32")
    out, _ = on_each_thread_count(lambda: passes(layer, x))
    assert_close(out[-9:], layer(x[-9:]))


@each_formula
def test_extreme_inputs_give_the_limits(isa, dtype, layer, formula):
    x = np.array([-np.inf, -1e30, -100, 100, 1e30, np.inf, np.nan], dtype)
    out, grad = passes(layer, x)
    with np.errstate(all="ignore"):
        limits = formula(np.clip(x.astype(float), -1e35, 1e35))
    limits[np.abs(limits) > 1e33] *= np.inf
    np.testing.assert_allclose(out, limits, 1e-6, 1e-30)
    assert np.isfinite(grad[:-1]).all()


def test_gelu_keeps_its_precision_in_the_tail(isa):
    x = np.linspace(-12, 12, 9601, dtype=np.float32)
    exact = x * np.array([math.erfc(-float(value) / 2**0.5) / 2 for value in x])
    # Rounding x^2 costs the exponential a relative error of x^2 / 2 units in the last place.
    np.testing.assert_array_less(
        abs(F.gelu(x).data - exact), abs(exact) * (12 + x * x) * 6e-8 + 1e-37
    )


def test_slopes_at_kinks():
    def slopes(function, *points):
        x = leaf(np.float32(points))
        function(x).backward()
        return x.grad.tolist()

    assert slopes(F.relu, 0) == [0]
    assert slopes(F.relu6, 0, 6) == [0, 0]
    assert slopes(lambda x: F.leaky_relu(x, 0.5), 0) == [0.5]
    assert slopes(F.hardsigmoid, -3, 3) == [0, 0]
    assert slopes(F.hardswish, -3, 3) == [0, 1]


@pytest.mark.parametrize("function", [F.relu, F.gelu, nn.Softmax(1), nn.LogSoftmax(2)])
def test_layout_is_kept_whatever_the_layout_of_the_gradient(function):
    x, seed = noise(0, 2, 3, 4, 5), noise(1, 2, 3, 4, 5)
    plain = leaf(x)
    function(plain).backward(gradient=seed)
    for order in itertools.permutations(range(4)):
        source = Tensor(laid_out(x, order), requires_grad=True)
        out = function(source)
        (grad,) = out._node.vjp(laid_out(seed, (2, 0, 3, 1)))
        assert out.data.strides == grad.strides == source.data.strides
        assert_all_close([out, grad], [function(x), plain.grad])


@each_layer
def test_dtypes_and_odd_shapes(layer):
    assert layer(tensor([1, -2], "float16")).data.dtype == np.float16
    assert_close(layer(tensor([1, -2], "int32")).data.astype("f"), layer(tensor([1, -2])))
    assert [x.shape for x in passes(layer, np.float32(0.5))] == [(), ()]
    assert [x.shape for x in passes(layer, np.zeros((0, 3)))] == [(0, 3), (0, 3)]


def test_relu_keeps_integers():
    np.testing.assert_array_equal(
        F.relu(tensor([-1, 2], "int8")).data, np.int8([0, 2]), strict=True
    )


def test_softplus_is_linear_beyond_its_threshold():
    assert_close(F.softplus(tensor([0.4, 0.6]), 2, 1), [np.log1p(np.exp(0.8)) / 2, 0.6])


def test_writing_to_a_result_that_backward_needs_is_refused():
    out = F.relu(leaf([1.0, -1.0]))
    with lucid.no_grad():
        out[1] = 5.0
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        out.backward()


@pytest.mark.parametrize("shape", [(3, size, 1) for size in EDGE_SIZES] + [(2, 5, 37), (9, 70, 83)])
def test_softmax_follows_the_formula(isa, dtype, shape):
    x = 20 * noise(0, *shape, dtype=dtype)
    p, seed = softmax(x.astype(float), 1), seed_for(x)
    ours = on_each_thread_count(lambda: passes(nn.Softmax(1), x) + passes(nn.LogSoftmax(1), x))
    expected = [
        p,
        p * (seed - (seed * p).sum(1, keepdims=True)),
        np.log(p),
        seed - p * seed.astype(float).sum(1, keepdims=True),
    ]
    for actual, exact in zip(ours, expected, strict=True):
        tolerance = 1e-5 if dtype == "float32" else 1e-13
        np.testing.assert_allclose(actual, exact, tolerance, tolerance)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("function", [F.softmax, F.log_softmax])
def test_softmax_gradients(function, axis):
    x = leaf(noise(0, 3, 4))
    check_gradients(lambda: function(x, axis), x)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_extreme_values(isa, axis):
    x = np.float32([[1e30, 1e30, -np.inf], [0, -200, -200], [np.nan, 0, 0], [-np.inf] * 3])

    def along(function):
        return np.moveaxis(function(np.moveaxis(x, 1, axis).copy(), axis).data, axis, 1)

    assert_close(along(F.softmax), [[0.5, 0.5, 0], [1, 0, 0], [np.nan] * 3, [np.nan] * 3])
    assert_close(along(F.log_softmax)[:2], [[-np.log(2), -np.log(2), -np.inf], [0, -200, -200]])


@pytest.mark.parametrize("shape", [(1_000_000, 1), (200_000, 2)])
def test_softmax_of_a_long_line_sums_to_one(shape):
    total = F.softmax(noise(0, *shape, dtype="float32") / 100, 0).data.sum(0, dtype=float)
    assert_close(total, np.ones(shape[1]), 1e-6)


def test_softmax_of_a_scalar_and_of_nothing():
    assert [x.tolist() for x in passes(F.softmax, np.float32(3))] == [1, 0]
    assert F.log_softmax(np.zeros((2, 0))).shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.relu([1.0]), TypeError, "input_ must be a Tensor"),
        (lambda: F.gelu(np.ones(2, complex)), TypeError, "real numbers"),
        (lambda: F.gelu(np.ones(2), "fast"), ValueError, "approximate must be one of"),
        (lambda: nn.GELU(True), ValueError, "approximate must be one of"),
        (lambda: nn.Softplus(0), ValueError, "beta must not be zero"),
        (lambda: nn.ELU("1"), TypeError, "alpha must be a number"),
        (lambda: F.softmax(np.ones((2, 2)), 2), ValueError, "axis must be in"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_float16_relu_is_that_of_float32(isa):
    values = np.array([[0, -0.0, 6e-8, -1], [2, np.inf, -np.inf, np.nan]]).T
    results = []
    for dtype in "float16", "float32":
        x = lucid.tensor(values.astype("float16").astype(dtype), requires_grad=True)
        out = F.relu(x)
        out.backward(gradient=np.full((4, 2), 3, dtype))
        assert out.data.dtype == x.grad.dtype == dtype and out.data.strides == x.data.strides
        results.append([out.data, x.grad])
    np.testing.assert_array_equal(*results)
