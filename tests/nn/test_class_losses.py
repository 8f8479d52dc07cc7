import numpy as np
import pytest

from lucid import nn
from lucid.nn import functional as F
from tests.layer_support import EDGE_SIZES, assert_all_close, passes, seed_for, softmax, tensor
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count

REDUCTIONS = ["mean", "sum", "none", None]


def labels(classes, *shape):
    return np.random.default_rng(5).integers(classes, size=shape)


@pytest.mark.parametrize(("smoothing", "weighted"), [(0, False), (0.2, False), (0.2, True)])
def test_cross_entropy_follows_the_formula(isa, dtype, smoothing, weighted):
    for classes in EDGE_SIZES[1:]:
        rows = 301 if classes == 33 else 5
        logits, target = 5 * noise(0, rows, classes, dtype=dtype), labels(classes, rows)
        weight = noise(1, classes, dtype=dtype) + 2 if weighted else None
        loss = nn.CrossEntropyLoss(weight, None, ignore_index=-7, label_smoothing=smoothing)
        factors = (1 - smoothing) * np.eye(classes)[target] + smoothing / classes
        factors *= 1 if weight is None else weight
        factors[3], target[3] = 0, -7
        ours = on_each_thread_count(lambda: passes(lambda x: loss(x, target), logits))  # noqa: B023
        p = softmax(logits.astype(float))
        slopes = p * factors.sum(1, keepdims=True) - factors
        assert_all_close(ours, [-(factors * np.log(p)).sum(1), slopes * seed_for(ours[0])[:, None]])


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 4, 3, 2)])
def test_gradients(shape, reduction):
    x, weight = leaf(noise(0, *shape)), noise(1, 4) + 2
    target = labels(4, *(shape[:1] + shape[2:] if shape[1:] else ()))
    soft = leaf(np.abs(noise(2, *shape)))
    check_gradients(lambda: F.cross_entropy(x, target, weight, reduction, 0, 1, 0.1), x)
    check_gradients(lambda: F.nll_loss(x, target, weight, reduction, 1), x)
    check_gradients(lambda: F.cross_entropy(x, soft, weight, reduction, 0, None, 0.1), x, soft)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_three_forms_agree(reduction):
    x, target = noise(0, 3, 5, 2), labels(5, 3, 2)
    expected = passes(lambda x: F.cross_entropy(x, target, reduction=reduction), x)
    one_hot, nll = F.one_hot(target, 5).transpose((0, 2, 1)), nn.NLLLoss(reduction=reduction)
    assert_all_close(passes(lambda x: F.cross_entropy(x, one_hot, None, reduction), x), expected)
    assert_all_close(passes(lambda x: nll(F.log_softmax(x, 1), target), x), expected)


def test_mean_divides_by_the_weights_of_the_labels():
    target, weight = np.array([1]), tensor([1, 3])
    assert_close(F.cross_entropy(tensor([[0, 0]]), target, weight), np.log(2))
    assert_close(F.nll_loss(tensor([[-1, -2]]), target, weight), 2.0)


def test_probability_targets():
    assert_close(F.cross_entropy(tensor([[0, 0], [0, 0]]), tensor([[0.5, 0.5], [1, 0]])), np.log(2))


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("ignored", [-100, 1, 255])
def test_ignored_rows_reach_neither_loss_nor_gradient(loss, ignored):
    x = np.float32([[-1, -2], [np.nan, np.inf]])
    out, grad = passes(lambda x: loss(x, np.array([0, ignored]), ignore_index=ignored), x)
    alone, alone_grad = passes(lambda x: loss(x, np.array([0])), x[:1])
    assert_all_close([out, grad], [alone, [alone_grad[0], [0, 0]]])


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("rows", [0, 2])
def test_mean_of_nothing_is_nan_with_a_zero_gradient(loss, rows):
    x, target = np.ones((rows, 3)), np.full(rows, -1)
    out, grad = passes(lambda x: loss(x, target, ignore_index=-1), x)
    assert np.isnan(out)
    assert not grad.any()
    assert loss(x, target, reduction="sum", ignore_index=-1).item() == 0


def test_extreme_logits(isa):
    x = leaf(np.float32([[1e30, 1e30, -np.inf], [0, -1000, 0]]))
    out = F.cross_entropy(x, np.array([0, 1]), reduction=None)
    out.backward()
    np.testing.assert_allclose(out.data, [np.log(2), 1000 + np.log(2)], 1e-6)
    assert_close(x.grad, [[-0.5, 0.5, 0], [0.5, -1, 0.5]])
    assert_close(F.cross_entropy(x[0], tensor([0.5, 0.5, 0])), np.log(2))


def test_mean_of_many_rows_is_accurate():
    rows = 500_000
    assert_close(F.cross_entropy(np.zeros((rows, 3), "f"), np.zeros(rows, int)), np.log(3), 1e-6)


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("label_dtype", ["uint8", "int32", "float32"])
def test_result_has_the_dtype_of_the_scores(loss, label_dtype):
    target, weight = tensor([1, 0], label_dtype), np.array([1.0, 2.0])
    for dtype in "float16", "float32":
        out, grad = passes(lambda x: loss(x, target, weight), noise(0, 2, 2, dtype=dtype))
        assert out.dtype == grad.dtype == dtype
        assert_close(out, loss(noise(0, 2, 2), np.array([1, 0]), weight))


def test_weight_is_a_buffer():
    assert list(nn.CrossEntropyLoss(tensor([1, 2])).state_dict()) == ["weight"]
    assert not list(nn.NLLLoss(tensor([1, 2])).parameters())
    assert not nn.CrossEntropyLoss().state_dict()


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        ([0, 3], {}, IndexError, r"labels from 0 to 2 for input_ of shape \(2, 3\), got 3"),
        ([0, -1], {}, IndexError, "got -1"),
        ([0, -100], {}, IndexError, "got -100 .ignore_index is None"),
        ([0, -1], {"ignore_index": -100}, IndexError, "got -1"),
        ([0, 0.5], {}, ValueError, "whole numbers"),
        ([[0], [1]], {}, ValueError, r"labels of shape \(2,\) .* got \(2, 1\)"),
        ([0, 1], {"weight": np.ones(2)}, ValueError, r"weight must have shape \(3,\)"),
    ],
)
def test_bad_labels_name_the_loss(loss, target, options, error, message):
    with pytest.raises(error, match=f"{loss.__name__}: .*{message}"):
        loss(np.zeros((2, 3)), np.array(target), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.CrossEntropyLoss(reduction="avg"), "reduction must be one of"),
        (lambda: nn.CrossEntropyLoss(label_smoothing=2), "label_smoothing must be in"),
        (lambda: nn.NLLLoss(ignore_index=2**70), "ignore_index must be at most"),
        (lambda: F.cross_entropy(np.zeros(()), np.zeros(())), "input_ must have shape"),
        (lambda: F.cross_entropy(np.eye(2), np.eye(2), ignore_index=0), "holds probabilities"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
