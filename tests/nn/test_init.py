import math
import tracemalloc

import numpy as np
import pytest

import lucid
from lucid._base import generator as _generator
from lucid.nn import init
from tests.support import assert_close, leaf

SHAPE = (60, 40, 5, 7)  # More than one chunk.
FAN_IN, FAN_OUT = 40 * 35, 60 * 35


def filled(function, array, *args, **options):
    _generator.reseed(1)
    tensor = lucid.Tensor(array)
    assert function(tensor, *args, **options) is None
    assert tensor.data is array
    return array


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("function", "options", "mean", "variance"),
    [
        (init.uniform, {"a": -1, "b": 5}, 2, 3),
        (init.normal, {"mean": -3, "std": 2}, -3, 4),
        (init.xavier_uniform, {"gain": 2}, 0, 8 / (FAN_IN + FAN_OUT)),
        (init.xavier_normal, {}, 0, 2 / (FAN_IN + FAN_OUT)),
        (init.kaiming_uniform, {}, 0, 2 / FAN_IN),
        (init.kaiming_uniform, {"a": math.sqrt(5)}, 0, 1 / (3 * FAN_IN)),
        (init.kaiming_normal, {"mode": "fan_out"}, 0, 2 / FAN_OUT),
        (init.kaiming_normal, {"nonlinearity": "tanh"}, 0, 25 / (9 * FAN_IN)),
    ],
)
def test_distribution(function, options, mean, variance, dtype):
    values = filled(function, np.full(SHAPE, np.nan, dtype), **options).astype(float)
    scores = (values - mean) / math.sqrt(variance)
    assert abs(scores.mean()) < 0.02 and abs(scores.var() - 1) < 0.02
    assert np.mean(scores**4) == pytest.approx(1.8 if "uniform" in function.__name__ else 3, 0.03)


@pytest.mark.parametrize(
    ("dtype", "a", "b"), [("f2", 0, 1), ("f2", 0.1, 0.3), ("f4", 1e6, 1e6 + 1)]
)
def test_rounding_never_leaves_the_interval(dtype, a, b):
    values = filled(init.uniform, np.empty(50_000, dtype), a, b).astype(float)
    assert a <= values.min() < values.max() < b


@pytest.mark.parametrize("function", [init.uniform, init.normal])
@pytest.mark.parametrize("shape", [SHAPE, (1, 2, 70_001), (3, 2)])
def test_values_do_not_depend_on_the_layout(function, shape):
    expected = filled(function, np.empty(shape, np.float32))
    wide = np.zeros((*shape[:-1], 2 * shape[-1]), np.float32)
    for array in (np.empty(shape, np.float32, order="F"), wide[..., ::2]):
        np.testing.assert_array_equal(filled(function, array), expected)
    assert not wide[..., 1::2].any()


@pytest.mark.parametrize("function", [init.uniform, init.normal])
@pytest.mark.parametrize("order", "CF")
def test_no_second_copy_is_made(function, order):
    array = np.empty((1024, 1024), np.float32, order)
    tracemalloc.start()
    try:
        filled(function, array)
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 8
    finally:
        tracemalloc.stop()


def test_edge_shapes_and_empty_intervals():
    assert filled(init.kaiming_normal, np.empty((3, 0))).size == 0
    assert filled(init.uniform, np.empty(()), 0.1, 0.1) == 0.1
    assert filled(init.normal, np.empty(2), 4, 0).tolist() == [4, 4]
    assert filled(init.constant, np.empty(2, np.int8), 3).tolist() == [3, 3]
    assert filled(init.constant, np.empty(2), lucid.Tensor([0.5])).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 2)])
def test_orthogonal(shape):
    matrix = filled(init.orthogonal, np.empty(shape), 2.0).reshape(shape[0], -1)
    assert_close(np.linalg.svd(matrix, compute_uv=False), np.full(min(matrix.shape), 2.0))


@pytest.mark.parametrize("fill", [init.normal, init.orthogonal, lambda t: init.constant(t, 0)])
def test_backward_notices_that_a_saved_weight_was_filled(fill):
    layer = lucid.nn.Linear(2, 2)
    out = layer(leaf([[1.0, 2.0]]))
    fill(layer.weight)
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        out.backward()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: init.uniform(t, 1, 0), ValueError, "b must be"),
        (lambda t: init.uniform(t, 0, math.inf), ValueError, "b must be"),
        (lambda t: init.uniform(t, -1e308, 1e308), ValueError, "b must be"),
        (lambda t: init.uniform(t.half(), -1e6), ValueError, "a must be"),
        (lambda t: init.normal(t, std=-1), ValueError, "std must be"),
        (lambda t: init.normal(t, math.nan), ValueError, "mean must be"),
        (lambda t: init.constant(t, None), TypeError, "val must be"),
        (lambda t: init.kaiming_normal(t, "fan"), ValueError, "mode must be"),
        (lambda t: init.kaiming_normal(t, nonlinearity="step"), ValueError, "nonlinearity must"),
        (lambda t: init.xavier_normal(t.data[0]), ValueError, "at least 2 axes"),
        (lambda t: init.normal(t.data.view(np.int64)), TypeError, "floating-point"),
        (lambda t: init.normal([1.0]), TypeError, "must be a Tensor"),
    ],
)
def test_bad_argument_is_refused(call, error, message):
    tensor = lucid.Tensor(np.ones((2, 2)))
    with pytest.raises(error, match=message):
        call(tensor)
    assert (tensor.data == 1).all()
