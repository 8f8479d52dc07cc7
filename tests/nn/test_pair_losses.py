import numpy as np
import pytest

from lucid import nn
from lucid.nn import functional as F
from tests.layer_support import assert_all_close, laid_out, passes, tensor
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count


def huber(error, delta):
    return np.where(abs(error) < delta, error**2 / 2, delta * (abs(error) - delta / 2))


def bce(p, t, positive=1):
    return -positive * t * np.log(p) - (1 - t) * np.log1p(-p)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


TWO, THREE = np.array([2.0]), np.array([3.0])
FORMULAS = {
    "mse": (nn.MSELoss, {}, lambda x, t: (x - t) ** 2),
    "l1": (nn.L1Loss, {}, lambda x, t: abs(x - t)),
    "huber": (nn.HuberLoss, {"delta": 0.3}, lambda x, t: huber(x - t, 0.3)),
    "smooth l1": (nn.SmoothL1Loss, {"beta": 0.3}, lambda x, t: huber(x - t, 0.3) / 0.3),
    "sharp l1": (nn.SmoothL1Loss, {"beta": 0}, lambda x, t: abs(x - t)),
    "bce": (nn.BCELoss, {}, bce),
    "weighted bce": (nn.BCELoss, {"weight": TWO}, lambda x, t: 2 * bce(x, t)),
    "logits": (nn.BCEWithLogitsLoss, {}, lambda x, t: bce(sigmoid(x), t)),
    "weighted logits": (
        nn.BCEWithLogitsLoss,
        {"weight": TWO, "pos_weight": THREE},
        lambda x, t: 2 * bce(sigmoid(x), t, 3),
    ),
    "kl": (nn.KLDivLoss, {}, lambda x, t: t * (np.log(t) - x)),
    "kl of logs": (nn.KLDivLoss, {"log_target": True}, lambda x, t: np.exp(t) * (t - x)),
}
each_loss = pytest.mark.parametrize(("make", "options", "formula"), FORMULAS.values(), ids=FORMULAS)


def operands(make, *shape, dtype="float64"):
    x, target = (0.5 + 0.49 * noise(seed, *shape, dtype=dtype) for seed in (0, 1))
    return (x if make is nn.BCELoss else 2 * x - 1), target


@each_loss
def test_values_follow_the_formula(isa, dtype, make, options, formula):
    for size in 1, 7, 17, 1025:
        x, target = operands(make, size, dtype=dtype)
        expected = formula(x.astype(float), target.astype(float))
        for reduction, reduce in [("mean", np.mean), ("sum", np.sum), (None, np.copy)]:
            out = make(reduction=reduction, **options)(x, target)
            assert out.data.dtype == dtype
            assert_close(out, reduce(expected))


@each_loss
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_gradients(isa, make, options, formula, reduction):
    x, target = map(leaf, operands(make, 2, 3))
    check_gradients(lambda: make(reduction=reduction, **options)(x, target), x, target)


@each_loss
def test_threads_layout_and_precision_change_nothing(make, options, formula):
    x, target = operands(make, 30, 31, 32, dtype="float32")
    for loss in make(**options), make(reduction=None, **options):
        ours = on_each_thread_count(lambda: passes(loss, laid_out(x, (2, 0, 1)), target))  # noqa: B023
        assert_all_close(ours, passes(loss, x.astype(float), target.astype(float)))


@each_loss
def test_result_has_the_dtype_of_the_input(make, options, formula):
    x, target = operands(make, 4)
    for dtype in "float16", "float32":
        assert make(**options)(x.astype(dtype), target).data.dtype == dtype


@each_loss
def test_nan_spreads_and_empty_input_works(isa, make, options, formula):
    assert np.isnan(make(**options)(tensor([np.nan, 0.5]), tensor([0, 0.5])).item())
    assert make(reduction="sum", **options)(np.zeros(0), np.zeros(0)).item() == 0


def test_bce_is_bounded_and_still_points_the_right_way(isa):
    p, target = leaf(np.float32([0, 1, 0, 1])), tensor([1, 0, 0, 1])
    out = F.binary_cross_entropy(p, target, reduction=None)
    out.backward()
    assert_close(out, [16.118, 16.118, 0, 0])
    np.testing.assert_allclose(p.grad, [-1e7, 1e7, 1, -1], 1e-6)
    assert F.binary_cross_entropy(p, target, None, None, 0).data.tolist() == [100, 100, 0, 0]


def test_bce_with_logits_is_accurate_at_the_extremes(isa):
    x = leaf(np.float32([1e30, -1e30, np.inf, 30, -30]))
    out = F.binary_cross_entropy_with_logits(x, tensor([0, 1, 1, 1, 0]), reduction=None)
    out.backward()
    tiny = np.exp(-30)
    np.testing.assert_allclose(out.data, [1e30, 1e30, 0, tiny, tiny], 1e-6)
    np.testing.assert_allclose(x.grad, [1, -1, 0, -tiny, tiny], 1e-6)


def test_kl_divergence_with_impossible_classes_and_batch_mean():
    log_q = tensor([[0, -np.inf], [-np.log(2), -np.log(2)]])
    assert_close(F.kl_div(log_q, tensor([[1, 0], [1, 0]]), "batchmean"), np.log(2) / 2)
    assert F.kl_div(log_q, log_q, "sum", log_target=True).item() == 0


def test_l1_has_no_slope_at_zero():
    assert passes(F.l1_loss, np.ones(2), np.ones(2))[1].tolist() == [0, 0]


def test_target_broadcasts_and_a_likely_slip_warns():
    x, target = leaf(noise(0, 3, 2)), leaf(noise(1, 2))
    check_gradients(lambda: F.mse_loss(x, target), x, target)
    with pytest.warns(UserWarning, match=r"mse_loss: .* broadcast to \(3, 3\)"):
        assert F.mse_loss(np.ones((3, 1)), np.ones(3), None).shape == (3, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.mse_loss(x, np.ones(2)), r"mse_loss: target .* \(3,\), got \(2,\)"),
        (lambda x: F.binary_cross_entropy(x, x[:1]), r"target must have the shape of input_"),
        (lambda x: F.binary_cross_entropy(2 * x, x), "input_ must hold values from 0 to 1, got 2"),
        (lambda x: F.binary_cross_entropy(x, -x), "target must hold values from 0 to 1, got -1"),
        (lambda x: F.binary_cross_entropy(x, x, np.ones((2, 3))), "weight must broadcast"),
        (lambda x: nn.BCEWithLogitsLoss(pos_weight=x[:2])(x, x), "pos_weight must broadcast"),
        (lambda x: F.huber_loss(x, x, 0), "delta must be in"),
        (lambda x: F.smooth_l1_loss(x, x, beta=-1), "beta must be in"),
        (lambda x: nn.L1Loss("batchmean"), "reduction must be one of"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones(3))
