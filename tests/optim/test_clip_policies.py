import copy
import json
import math
import pickle

import numpy as np
import pytest

from lucid import nn
from lucid.nn.utils import GradientClipping, clip_grad_norm
from tests.optim.support import noisy_parameters, with_grad
from tests.support import assert_close

POLICIES = [
    GradientClipping.by_value(0.5, -0.25, include="*"),
    GradientClipping.by_norm(0.1, math.inf, True, True, exclude=["a", "b*"]),
    GradientClipping.by_global_norm(1, 3, include=[]),
    GradientClipping.adaptive(0.1, 0.01),
]


@pytest.mark.parametrize(
    ("policy", "weights", "expected"),
    [
        (GradientClipping.by_norm(0.1), [6, 8], [0.06, -0.08]),
        (GradientClipping.by_norm(0.1, 1), [6, 8], [0.3 / 7, -0.4 / 7]),
        (GradientClipping.by_norm(2, math.inf), [6, 8], [1.5, -2]),
        (GradientClipping.by_norm(0.1, use_parameter_norm=True), [6, 8], [0.6, -0.8]),
        (GradientClipping.by_norm(0.1, 1, use_parameter_norm=True), [6, 8], [0.6, -0.8]),
        (GradientClipping.by_norm(0.1, use_parameter_norm=True), [0, 0], [0, 0]),
        (GradientClipping.by_value(1), [6, 8], [1, -1]),
        (GradientClipping.by_value(5, -2), [6, 8], [3, -2]),
        (GradientClipping.by_value(-1, -3), [6, 8], [-1, -3]),
        (GradientClipping.by_global_norm(1), [6, 8], [0.6, -0.8]),
        (GradientClipping.adaptive(0.2), [6, 8], [1.2, -1.6]),
    ],
    ids=str,
)
def test_worked_values_are_the_same_at_every_step(policy, weights, expected):
    for _ in range(3):
        parameter = with_grad([3, -4], weights=weights)
        assert policy([parameter]).clipped == ("0",)
        assert_close(parameter.grad, np.array(expected), 1e-6)


def test_by_norm_treats_each_tensor_on_its_own():
    pairs = {
        "large": with_grad([3, -4], weights=[6, 8]),
        "unused": nn.Parameter(np.ones(1)),
        "small": with_grad([0.375, 0.5], weights=[0, 0]),
    }
    report = GradientClipping.by_norm(1, compute_norm_ratio=True)(pairs.items())
    assert_close(pairs["large"].grad, np.array([0.6, -0.8]))
    assert pairs["small"].grad.tolist() == [0.375, 0.5]
    assert report.norms == {"large": 5, "small": 0.625}
    assert report.norm_ratios == {"large": 0.5, "small": math.inf}
    assert report.total_norm == pytest.approx(math.hypot(5, 0.625))
    assert str(report).splitlines() == [
        "parameter   norm  norm ratio  clipped",
        "large          5         0.5      yes",
        "small      0.625         inf       no",
        "total      5.039               1 of 2",
    ]


def test_by_norm_leaves_a_gradient_with_nan_alone():
    broken, large = with_grad([np.nan, 9]), with_grad([8])
    report = GradientClipping.by_norm(2)([broken, large])
    np.testing.assert_array_equal(np.hstack([broken.grad, large.grad]), [np.nan, 9, 2])
    assert math.isnan(report.total_norm)
    assert report.norm_ratios == {}


def test_by_value_reports_only_what_it_changed():
    report = GradientClipping.by_value(1)([with_grad([1, -1, 1]), with_grad([0, -1.5])])
    assert report.clipped == ("1",)
    assert report.norms["1"] == 1.5


def test_by_global_norm_is_clip_grad_norm():
    ours, theirs = (noisy_parameters([(4, 5), (5,)], "float64") for _ in range(2))
    assert GradientClipping.by_global_norm(0.3, 3)(ours).total_norm == (
        clip_grad_norm(theirs, 0.3, 3).data
    )
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(one.grad, other.grad)


def test_adaptive_goes_row_by_row():
    matrix = with_grad([[6, 8], [3, 4], [0.03, 0.04]], weights=[[3, 4], [0, 0], [6, 8]])
    calm, empty = with_grad([[1e-3], [1e-3]], weights=[[1], [1]]), with_grad(np.zeros((0, 2)))
    assert GradientClipping.adaptive()([calm, empty, matrix]).clipped == ("2",)
    np.testing.assert_allclose(matrix.grad, [[0.03, 0.04], [6e-6, 8e-6], [0.03, 0.04]], 1e-6)


def test_adaptive_follows_its_formula_for_any_rank(dtype):
    parameters = noisy_parameters([(), (9,), (6, 1), (5, 3, 2, 2)], dtype)
    expected = []
    for parameter in parameters:
        axes = tuple(range(int(parameter.ndim > 1), parameter.ndim))
        limit = 0.9 * np.maximum(np.sqrt(np.sum(parameter.data**2, axes, keepdims=True)), 0.2)
        norm = np.sqrt(np.sum(parameter.grad**2, axes, keepdims=True))
        expected.append(parameter.grad * np.minimum(1, limit / norm))
    GradientClipping.adaptive(0.9, 0.2)(parameters)
    for parameter, grad in zip(parameters, expected, strict=True):
        assert_close(parameter.grad, grad)


class TwoLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(1, 1), nn.Linear(1, 1)
        for parameter in self.parameters():
            parameter.grad = np.full_like(parameter.data, 8)


@pytest.mark.parametrize(
    ("selection", "covered"),
    [
        ({"include": "body.*"}, ["body.weight", "body.bias"]),
        ({"include": ["head.bias", "*.weight"]}, ["body.weight", "head.weight", "head.bias"]),
        ({"exclude": ["*.bias", "no such name"]}, ["body.weight", "head.weight"]),
        ({"include": ["head.weight", "head.bias"], "exclude": "head.bias"}, ["head.weight"]),
        ({"include": []}, []),
    ],
)
def test_include_and_exclude(selection, covered):
    model = TwoLayers()
    report = GradientClipping.by_global_norm(1, 1, **selection)(model)
    assert list(report.norms) == list(report.clipped) == covered
    assert report.total_norm == 8 * len(covered)
    for name, parameter in model.named_parameters():
        assert parameter.grad.item() == pytest.approx(1 / len(covered) if name in covered else 8)


def test_include_that_matches_nothing_is_refused_by_name():
    model = TwoLayers()
    with pytest.raises(ValueError, match=r"'haed\.\*'"):
        GradientClipping.by_value(1, include=["body.*", "haed.*"])(model)
    assert model.body.weight.grad == 8


def test_included_parameter_may_lack_a_gradient():
    model = TwoLayers()
    model.head.bias.grad = None
    assert GradientClipping.by_value(1, include="head.bias")(model).norms == {}


def test_patterns_need_names():
    with pytest.raises(ValueError, match="named_parameters"):
        GradientClipping.by_value(1, exclude="*.bias")(TwoLayers().parameters())


def test_name_with_brackets_matches_itself():
    report = GradientClipping.by_value(1, include="w[0]")([("w[0]", with_grad([2]))])
    assert report.clipped == ("w[0]",)


def test_tied_parameter_is_excluded_under_any_of_its_names():
    tied = with_grad([8])
    GradientClipping.by_value(1, exclude="head")([("embed", tied), ("head", tied)])
    assert tied.grad == 8


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.method)
def test_policy_is_an_immutable_value(policy):
    twins = [
        GradientClipping.from_dict(json.loads(json.dumps(policy.to_dict()))),
        pickle.loads(pickle.dumps(policy)),
        copy.deepcopy(policy),
        eval(repr(policy), {"GradientClipping": GradientClipping, "inf": math.inf}),
    ]
    assert {policy, *twins} == {policy}
    assert POLICIES.count(policy) == 1
    with pytest.raises(AttributeError, match="immutable"):
        policy.include = None
    with pytest.raises(AttributeError, match="immutable"):
        del policy.method


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: GradientClipping.by_value(-1), ValueError, "clip_max"),
        (lambda: GradientClipping.by_value(1, 2), ValueError, "clip_min"),
        (lambda: GradientClipping.by_value(1, math.nan), ValueError, "clip_min"),
        (lambda: GradientClipping.by_norm(0), ValueError, "threshold"),
        (lambda: GradientClipping.by_norm(1, "l2_norm"), TypeError, "norm_type"),
        (lambda: GradientClipping.by_norm(1, 2, "no"), TypeError, "use_parameter_norm"),
        (lambda: GradientClipping.by_global_norm(math.nan), ValueError, "max_norm"),
        (lambda: GradientClipping.adaptive(-0.1), ValueError, "clipping"),
        (lambda: GradientClipping.adaptive(eps=-1), ValueError, "eps"),
        (lambda: GradientClipping.adaptive(include=[3]), TypeError, "include"),
        (lambda: GradientClipping.adaptive(exclude=with_grad([1])), TypeError, "exclude"),
        (lambda: GradientClipping.from_dict({"method": "to_dict"}), ValueError, "method"),
        (lambda: GradientClipping.from_dict({"method": "adaptive", "x": 1}), TypeError, "'x'"),
        (lambda: GradientClipping("by_norm"), TypeError, "by_global_norm"),
    ],
)
def test_bad_settings_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
