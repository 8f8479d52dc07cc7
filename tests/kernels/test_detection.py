import numpy as np
import pytest

from lucid import _kernels
from lucid._ops.focal_loss import focal_loss
from lucid._tensor import apply, wrap
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count


def focal_terms(logits, classes, alpha, gamma):
    present = classes[:, None] == np.arange(logits.shape[1])
    chance = 1 / (1 + np.exp(-logits.astype("float64")))
    right = np.where(present, chance, 1 - chance)
    weights = np.where(present, alpha, 1 - alpha) * (classes >= -1)[:, None]
    return -weights * (1 - right) ** gamma * np.log(right)


@pytest.mark.parametrize("cols", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 90])
@pytest.mark.parametrize(("alpha", "gamma"), [(0.25, 1.5), (0.5, 0)])
def test_focal_loss_and_its_slopes(isa, dtype, cols, alpha, gamma):
    logits = 6 * noise(cols, 1100 // (1 + cols // 16), cols, dtype=dtype)
    classes = np.arange(len(logits)) % (cols + 2) - 2
    losses, slopes = on_each_thread_count(
        lambda: _kernels.focal_loss(logits, classes, alpha, gamma, True)
    )
    assert losses.dtype == slopes.dtype == dtype
    assert_close(losses, focal_terms(logits, classes, alpha, gamma).sum(1))
    above, below = (
        focal_terms(logits.astype("float64") + step, classes, alpha, gamma)
        for step in (1e-5, -1e-5)
    )
    assert_close(slopes, (above - below) / 2e-5, 1e-5)
    alone, nothing = _kernels.focal_loss(logits, classes, alpha, gamma, False)
    assert nothing is None
    assert_close(alone, losses)


def test_focal_loss_of_huge_logits_and_nan(isa, dtype):
    logits = np.array([[1e30, -1e30], [-1e30, 1e30], [np.nan, 0], [np.nan, 0]], dtype)
    losses, slopes = _kernels.focal_loss(logits, np.array([0, 0, 1, -2]), 0.25, 2, True)
    np.testing.assert_allclose(losses, [0, 1e30, np.nan, 0], 1e-6)
    np.testing.assert_allclose(slopes[[0, 1, 3]], [[0, 0], [-0.25, 0.75], [0, 0]], 1e-6)


def test_focal_rule_gradient():
    logits, classes = leaf(3 * noise(1, 2, 4, 3)), np.array([[0, -1, 2, -2], [1, 1, -1, 0]])
    check_gradients(lambda: apply(focal_loss, logits, wrap(classes), alpha=0.3, gamma=1.5), logits)


def test_bindings_take_any_layout():
    logits, classes = noise(2, 5, 3), np.array([0, 2, -1, 1, -2])
    odd = np.asfortranarray(logits.astype(">f8"))
    losses, _ = _kernels.focal_loss(odd, classes.astype("int8"), 0.25, 2, False)
    assert_close(losses, focal_terms(logits, classes, 0.25, 2).sum(1))
    assert _kernels.focal_loss(logits[:0], classes[:0], 0.25, 2, True)[1].shape == (0, 3)
    boxes = np.array([[5, 5, 6, 6], [0, 0, 4, 5], [0, 0, 4, 4]], ">f4")[::-1]
    assert _kernels.suppress_boxes(boxes, np.zeros(6, "int16")[::2], 0.5, 3).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("logits", "classes", "message"),
    [
        (np.zeros((2, 3), int), np.zeros(2, int), "logits must be float32 or float64"),
        (np.zeros(3), np.zeros(3, int), "logits must be a matrix"),
        (np.zeros((2, 0)), np.zeros(2, int), "logits must be a matrix"),
        (np.zeros((2, 3)), np.zeros(3, int), "classes must have shape"),
        (np.zeros((2, 3)), np.zeros(2), "classes must be convertible"),
        (np.zeros((2, 3)), np.array([0, 3]), "classes must be below 3"),
    ],
)
def test_focal_binding_refuses(logits, classes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        _kernels.focal_loss(logits, classes, 0.25, 2, True)


@pytest.mark.parametrize(
    ("boxes", "groups", "limit", "message"),
    [
        (np.zeros((2, 3)), np.zeros(2, int), 2, "boxes must have shape"),
        (np.zeros((2, 4)), np.zeros(3, int), 2, "boxes must have shape"),
        (np.zeros((2, 4)), np.zeros((2, 1), int), 2, "groups must have shape"),
        (np.zeros((2, 4), complex), np.zeros(2, int), 2, "boxes must be convertible"),
        (np.zeros((2, 4)), np.zeros(2, int), -1, "limit must be from 0 to 2"),
        (np.zeros((2, 4)), np.zeros(2, int), 3, "limit must be from 0 to 2"),
    ],
)
def test_suppression_binding_refuses(boxes, groups, limit, message):
    with pytest.raises((TypeError, ValueError), match=message):
        _kernels.suppress_boxes(boxes, groups, 0.5, limit)
