import importlib
import math

import numpy as np
import pytest

from lucid import Tensor, nn
from lucid.nn.utils import clip_grad_norm, clip_grad_value, get_total_norm, grad_norm
from tests.optim.support import with_grad
from tests.support import assert_close


def test_util_is_another_name_for_utils():
    assert importlib.import_module("lucid.nn.util") is nn.util
    assert nn.util.clip_grad_norm is clip_grad_norm
    assert nn.util.GradientClipping is nn.utils.GradientClipping


@pytest.mark.parametrize(
    ("norm_type", "expected"), [(2, 7), (1, 11), (math.inf, 6), ("inf", 6), (3, 251 ** (1 / 3))]
)
def test_one_factor_for_mixed_dtypes_read_from_a_generator(norm_type, expected):
    parameters = [with_grad([2], "float16"), with_grad([[-3]]), with_grad(6, "float64")]
    for measure in (grad_norm, get_total_norm):
        assert_close(measure(iter(parameters), norm_type), np.array(expected), 1e-7)
    norm = clip_grad_norm(iter(parameters), expected / 2, norm_type)
    assert_close(norm, np.array(expected), 1e-7)
    for parameter, half in zip(parameters, ([1], [[-1.5]], 3), strict=True):
        assert_close(parameter.grad, np.array(half), 1e-6)
        assert parameter.grad.dtype == parameter.data.dtype


def test_every_form_of_parameter_list():
    layer = nn.Linear(1, 1)
    layer.weight.grad, layer.bias.grad = np.float32([[5]]), np.float32([12])
    for form in (layer, layer.parameters(), layer.named_parameters(), [*layer.parameters()] * 2):
        assert grad_norm(form).data == 13
    assert grad_norm(layer.bias).data == 12


def test_gradients_within_the_limit_stay_as_they_are():
    parameter = with_grad([0.3, 0.4, 1e-42])
    before = parameter.grad.copy()
    for limit in (0.6, math.inf):
        clip_grad_norm(parameter, limit)
    np.testing.assert_array_equal(parameter.grad, before)


def test_eps_is_added_to_the_norm():
    parameter = with_grad([3, 4])
    clip_grad_norm(parameter, 5, eps=5)
    assert parameter.grad.tolist() == [1.5, 2]


def test_limit_zero():
    parameter = with_grad([3, 4])
    for _ in range(2):
        clip_grad_norm(parameter, 0, eps=0)
        assert parameter.grad.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("dtype", "scale", "limit", "norm_dtype"),
    [
        ("float16", 1.5e4, 10, "float32"),
        ("float32", 1e30, 10, "float32"),
        ("float32", 8e37, 1e-12, "float64"),
        ("float32", 1e-30, 1e-31, "float32"),
        ("float64", 1e300, 10, "float64"),
        ("float64", 1e-300, 1e-301, "float64"),
    ],
)
def test_extreme_gradients_are_scaled_to_the_limit(dtype, scale, limit, norm_dtype):
    parameter = with_grad([3 * scale, -4 * scale], dtype)
    norm = clip_grad_norm([parameter], limit, eps=0, error_if_nonfinite=True)
    assert norm.data.dtype == norm_dtype
    assert_close(norm, np.array(5 * scale), 1e-3)
    assert_close(parameter.grad, np.array([0.6, -0.8]) * limit)


def test_norm_of_millions_of_equal_values(isa):
    assert_close(grad_norm(with_grad(np.full(1500**2, 0.7))), np.array(1050.0), 1e-6)


def test_repeated_parameter_is_scaled_once():
    parameter = with_grad([6, 8])
    assert clip_grad_norm([parameter, parameter], 5, eps=0).data == 10
    assert parameter.grad.tolist() == [3, 4]


def test_shared_read_only_and_scalar_gradients_are_each_scaled_once():
    parameters = [with_grad([1, 1]), with_grad([0, 0]), with_grad([0, 0, 0]), with_grad(0)]
    parameters[1].grad = parameters[0].grad[:]
    parameters[2].grad = np.broadcast_to(np.float32(1), 3)
    parameters[3].grad = np.float32(3)
    assert clip_grad_norm(parameters, 2, eps=0).data == 4
    assert np.hstack([p.grad for p in parameters]).tolist() == [0.5] * 7 + [1.5]


@pytest.mark.parametrize("norm_type", [0.5, 2, math.inf])
def test_no_gradients_have_norm_zero(norm_type):
    unused = nn.Parameter(np.ones(2))
    for parameters in ([], [unused], [with_grad(np.zeros((0, 3)))]):
        assert clip_grad_norm(parameters, 1, norm_type).data == 0
        clip_grad_value(parameters, 1)
    assert unused.grad is None


@pytest.mark.parametrize("function", [grad_norm, get_total_norm, clip_grad_norm, clip_grad_value])
def test_used_up_generator_warns_at_the_caller(function):
    with pytest.warns(UserWarning, match="read only once") as seen:
        function(iter([]), 1)
    assert [warning.filename for warning in seen] == [__file__]


def test_nan_spreads_to_every_gradient():
    good = with_grad([1, 2])
    assert np.isnan(clip_grad_norm([good, with_grad([np.nan])], 100).data)
    assert np.isnan(good.grad).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_error_if_nonfinite_names_the_parameter_and_changes_nothing(bad):
    good, broken = with_grad([60, 80]), with_grad([2, bad])
    unused = nn.Parameter(np.ones(1))
    with pytest.raises(RuntimeError, match=f"parameter 2 holds {bad}"):
        clip_grad_norm([good, unused, broken], 1, error_if_nonfinite=True)
    with pytest.raises(RuntimeError, match=r"parameter 'fc\.bias'"):
        clip_grad_norm([("w", good), ("fc.bias", broken)], 1, error_if_nonfinite=True)
    np.testing.assert_array_equal([good.grad, broken.grad], [[60, 80], [2, bad]])


def test_error_if_nonfinite_tells_overflow_apart():
    with pytest.raises(RuntimeError, match="overflows"):
        clip_grad_norm(with_grad([1.5e308] * 2, "float64"), 1, error_if_nonfinite=True)


def test_clip_by_value_keeps_nan_and_bounds_infinities(isa, dtype):
    parameter = with_grad([np.inf, np.nan, 0.5, -np.inf, -7] * 9, dtype)
    assert clip_grad_value([parameter], 3) is None
    np.testing.assert_array_equal(parameter.grad, [3, np.nan, 0.5, -3, -3] * 9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: clip_grad_norm(p, -1), ValueError, "max_norm"),
        (lambda p: clip_grad_norm(p, math.nan), ValueError, "max_norm"),
        (lambda p: clip_grad_norm(p, "1"), TypeError, "max_norm"),
        (lambda p: clip_grad_norm(p, 1, 0), ValueError, "norm_type"),
        (lambda p: clip_grad_norm(p, 1, -math.inf), ValueError, "norm_type"),
        (lambda p: clip_grad_norm(p, 1, eps=-1), ValueError, "eps"),
        (lambda p: clip_grad_value(p, -1), ValueError, "clip_value"),
        (lambda p: clip_grad_value(p, math.nan), ValueError, "clip_value"),
        (lambda p: clip_grad_value([p, p.grad], 1), TypeError, "array .* at position 1"),
        (lambda p: clip_grad_value([("a", p), p], 1), TypeError, "position 1"),
        (lambda p: clip_grad_value(p.grad, 1), TypeError, "parameters must be"),
        (lambda p: clip_grad_value(None, 1), TypeError, "parameters must be"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    parameter = with_grad([30, -40])
    with pytest.raises(error, match=message):
        call(parameter)
    assert parameter.grad.tolist() == [30, -40]


def test_integer_gradient_is_refused_before_any_is_clipped():
    good, bad = with_grad([30]), with_grad([30])
    bad.grad = np.array([30])
    with pytest.raises(TypeError, match="gradient of parameter 1 must be a float"):
        clip_grad_norm([good, bad], 1)
    assert good.grad == 30


def test_a_threshold_may_be_computed_from_a_norm():
    parameter = nn.Parameter([0.0, 0.0])
    parameter.grad = np.float32([6, 8])
    clip_grad_norm(parameter, grad_norm(parameter) / 2)
    assert_close(parameter.grad, [3, 4])
    for wrong in (Tensor([1.0, 2.0]), Tensor(True), Tensor(1.0, requires_grad=True)):
        with pytest.raises(TypeError, match="max_norm must be a number"):
            clip_grad_norm(parameter, wrong)
