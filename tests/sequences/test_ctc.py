import itertools

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count


def loss_by_recursion(log_probs, labels, blank=0):
    """In probabilities, which lets a complex step through."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    may_skip = states[2:] != states[:-2]
    alpha, log_scale = np.eye(1, len(states), dtype=log_probs.dtype)[0], 0
    for frame in log_probs:
        reached = alpha.copy()
        reached[1:] += alpha[:-1]
        reached[2:] += alpha[:-2] * may_skip
        alpha = reached * np.exp(frame[states])
        log_scale += np.log(alpha.sum())
        alpha /= alpha.sum()
    return -log_scale - np.log(alpha[-2:].sum())


@pytest.mark.parametrize("labels", [[], [0], [2, 2], [0, 2, 0]], ids=str)
def test_loss_sums_over_every_alignment(labels):
    log_probs = noise(0, 5, 3)
    total = sum(
        np.exp(log_probs[range(5), path].sum())
        for path in itertools.product(range(3), repeat=5)
        if [symbol for symbol, _ in itertools.groupby(path) if symbol != 1] == labels
    )
    loss = F.ctc_loss(log_probs, np.int64(labels), 5, len(labels), blank=1, reduction=None)
    assert_close(loss, -np.log(total))


def test_lengths_around_each_vector_edge(isa, dtype):
    target_lengths = [0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24]
    input_lengths = [min(2 * n + 9, 60) for n in target_lengths]
    values, direction = noise(0, 60, 12, 6, dtype=dtype) * 2 - 2, noise(1, 60, 12, 6)
    targets = np.random.default_rng(0).integers(1, 6, (12, 24))

    def compute():
        x = leaf(values)
        losses = F.ctc_loss(x, targets, input_lengths, target_lengths, reduction="none")
        losses.backward()
        return losses, x.grad

    losses, gradient = on_each_thread_count(compute)
    stepped = values.astype(float) + 1e-30j * direction
    expected = np.array(
        [
            loss_by_recursion(stepped[:steps, b], targets[b, :count])
            for b, (steps, count) in enumerate(zip(input_lengths, target_lengths, strict=True))
        ]
    )
    assert_close(losses, expected.real)
    assert_close((gradient * direction).sum((0, 2)).astype(dtype), expected.imag * 1e30)


def test_long_float32_sequence_stays_precise():
    values, targets = noise(0, 3000, 1, 20) * 4 - 5, np.arange(300)[None] % 19 + 1
    single, double = leaf(np.float32(values)), leaf(np.float32(values).astype(float))
    for x in (single, double):
        F.ctc_loss(x, targets, [3000], [300]).backward()
    assert_close(single.grad, double.grad, tolerance=1e-3)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_gradients(reduction):
    x, loss = leaf(noise(0, 5, 4, 3)), nn.CTCLoss(2, reduction, zero_infinity=True)
    check_gradients(lambda: loss(x, np.int32([0, 0, 1, 1, 1, 0]), [5, 2, 2, 3], [3, 0, 2, 1]), x)


def test_impossible_target_spoils_only_its_own_sequence():
    x = leaf(noise(0, 3, 2, 3))
    x.data[2, 0] = np.nan  # Beyond the sequence's length.
    losses = F.ctc_loss(x, np.array([[1, 1], [1, 2]]), [2, 3], [2, 2], reduction=None)
    losses.backward()
    assert losses.data[0] == np.inf
    assert np.isfinite(losses.data[1])
    np.testing.assert_array_equal(np.isnan(x.grad).all(2), [[1, 0], [1, 0], [0, 0]])


def test_impossible_symbols_and_empty_input(isa):
    with np.errstate(divide="ignore"):
        x = leaf(np.log(np.eye(3)[[1, 0, 2]])[:, None])
    loss = F.ctc_loss(x, np.array([1, 2]), [3], [2], reduction="sum")
    loss.backward()
    assert loss.item() == 0
    assert_close(x.grad, -np.exp(x.data))
    nothing = F.ctc_loss(lucid.ones(0, 2, 3), np.array([1]), [0, 0], [0, 1], reduction=None)
    assert nothing.tolist() == [0, np.inf]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"targets": np.array([[1, 3], [1, 1]])}, "labels from 0 to 2 .* got 3 in sequence 0"),
        ({"targets": np.array([[1, 2], [0, 1]])}, "other than the blank 0, got 0 in sequence 1"),
        ({"targets": np.array([1, 2])}, "add up to the 2 labels of targets, got 3"),
        ({"targets": np.ones((3, 2))}, r"targets must have shape \(2, labels\)"),
        ({"input_lengths": [5, 4]}, "input_lengths must be from 0 to the padded length 4, got 5"),
        ({"target_lengths": [3, 1]}, "target_lengths must be from 0 to the padded length 2"),
        ({"input_lengths": [4]}, "each of the 2 sequences, got 1"),
        ({"blank": 3}, "blank must be at most 2"),
        ({"reduction": "max"}, "reduction must be one of"),
        ({"log_probs": lucid.ones(3)}, "log_probs must have shape"),
    ],
)
def test_bad_arguments(change, message):
    good = {"log_probs": lucid.ones(4, 2, 3), "targets": np.array([[1, 2], [1, -7]])}
    with pytest.raises(ValueError, match=message):
        F.ctc_loss(**{**good, "input_lengths": [4, 4], "target_lengths": [2, 1], **change})


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_float16_is_kept(reduction):
    scores = noise(0, 4, 2, 3).astype(np.float16)
    half, exact = (lucid.tensor(x, requires_grad=True) for x in (scores, scores.astype(float)))
    losses = [
        F.ctc_loss(x, np.int64([1, 2, 1]), [4, 3], [2, 1], 0, reduction) for x in (half, exact)
    ]
    for loss in losses:
        loss.backward()
    assert losses[0].data.dtype == half.grad.dtype == np.float16
    np.testing.assert_allclose(losses[0].data, losses[1].data, 2e-3)
    np.testing.assert_allclose(half.grad, exact.grad, atol=2e-3)
