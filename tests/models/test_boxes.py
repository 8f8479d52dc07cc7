import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import models
from lucid._ops.suppression import survivors
from lucid.models._detection.boxes import complete_iou, decode, encode, generalized_iou
from lucid.models._detection.matching import (
    BACKGROUND,
    IGNORED,
    balanced_sample,
    cheapest_assignment,
    match,
)
from lucid.models._efficientdet.anchors import anchor_boxes
from tests.support import assert_close, check_gradients, leaf, noise

BOX = [0, 0, 4, 4]


def grid_boxes(rng, count):
    """Small whole numbers, so that ties, twins and boxes without area all occur."""
    return np.sort(rng.integers(0, 7, (count, 2, 2)), 1).reshape(count, 4)


def counted_iou(first, second):
    a, b = (
        {(x, y) for x in range(left, right) for y in range(top, bottom)}
        for left, top, right, bottom in (first, second)
    )
    return len(a & b) / max(1, len(a | b))


@given(st.integers(0, 99), st.integers(0, 6), st.integers(0, 6))
def test_iou_counts_pixels(seed, rows, cols):
    rng = np.random.default_rng(seed)
    first, second = grid_boxes(rng, rows), grid_boxes(rng, cols)
    expected = np.reshape([counted_iou(a, b) for a in first for b in second], (rows, cols))
    assert_close(models.box_iou(first, second), expected, 1e-6)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_areas_do_not_overflow_narrow_dtypes(dtype):
    boxes = np.array([[0, 0, 250, 250], [0, 0, 250, 125], [252, 252, 255, 255]], dtype)
    assert models.box_iou(boxes[:1], boxes).tolist() == [[1, 0.5, 0]]


@given(st.integers(0, 99), st.integers(0, 40), st.sampled_from([0, 0.25, 0.5, 1]), st.booleans())
def test_nms_is_greedy(seed, count, threshold, by_label):
    rng = np.random.default_rng(seed)
    boxes, scores = grid_boxes(rng, count), rng.integers(0, 9, count).astype("uint8")
    labels = rng.integers(0, 3, count) if by_label else None
    kept = []
    for i in sorted(range(count), key=lambda i: -int(scores[i])):
        rivals = [k for k in kept if labels is None or labels[k] == labels[i]]
        if all(counted_iou(boxes[k], boxes[i]) <= threshold for k in rivals):
            kept.append(i)
    for limit in None, 0, 3, 10**30:
        found = models.nms(boxes, scores, threshold, labels=labels, limit=limit)
        assert (found.tolist(), found.data.dtype) == (kept[:limit], np.int64)


def test_a_dropped_box_suppresses_nothing():
    chain = [[0, 0, 10, 1], [3, 0, 13, 1], [6, 0, 16, 1]]
    assert models.nms(chain, [0.9, 0.8, 0.7]).tolist() == [0, 2]
    assert models.nms([], []).tolist() == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": BOX}, r"boxes must have shape \(M, 4\), got \(4,\)"),
        ({"boxes": [[4, 0, 0, 4]]}, r"left <= right .* got \[4.0, 0.0, 0.0, 4.0\]"),
        ({"boxes": [[0, 0, np.inf, 4]]}, "boxes must hold finite rows"),
        ({"boxes": [[0j, 0, 1, 4]]}, "boxes must hold real numbers"),
        ({"scores": [1, 2]}, r"scores must have shape \(1,\)"),
        ({"scores": [np.nan]}, "scores must be numbers"),
        ({"labels": [0.5]}, "labels must hold integers"),
        ({"iou_threshold": 50}, r"iou_threshold must be in \[0, 1\]"),
        ({"limit": -1}, "limit must be at least 0"),
    ],
)
def test_nms_refuses(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        models.nms(**{"boxes": [BOX], "scores": [1.0], **change})


def test_offsets_are_shifts_and_log_ratios():
    anchors, boxes = np.array([[0.0, 0, 10, 20]]), np.array([[0.0, 0, 20, 10]])
    offsets = encode(boxes, anchors)
    assert_close(offsets, [[0.5, -0.25, np.log(2), -np.log(2)]])
    assert_close(decode(offsets, anchors), boxes)
    assert np.isfinite(decode(np.full((1, 4), 1e4), anchors)).all()


def test_anchors_cover_five_levels():
    assert anchor_boxes(512, 512, 4.0).shape == (49104, 4)
    anchors = anchor_boxes(9, 24, 4.0)
    assert len(anchors) == 9 * (2 * 3 + 1 * 2 + 1 + 1 + 1)
    centres, sizes = (anchors[:, :2] + anchors[:, 2:]) / 2, anchors[:, 2:] - anchors[:, :2]
    assert_close(centres[:36:9], [[4, 4], [12, 4], [20, 4], [4, 12]])
    assert_close(sizes[:9, 0] / sizes[:9, 1], [1, 2, 0.5] * 3)
    assert_close(np.sqrt(sizes[:9].prod(1)), 32 * 2 ** (np.arange(9) // 3 / 3))
    assert_close(anchors[-9], [-192, -192, 320, 320])


def test_matching_thresholds():
    anchors = np.array([[0.0, 0, width, 1] for width in (100, 50, 49, 40, 39)] + [[200, 0, 290, 1]])
    boxes = np.array([[200.0, 0, 300, 1], [0, 0, 100, 1]])
    assert match(boxes, anchors, 0.4, 0.5).tolist() == [1, 1, IGNORED, IGNORED, BACKGROUND, 0]
    assert match(boxes[:0], anchors, 0.4, 0.5).tolist() == [BACKGROUND] * 6


def test_each_small_box_gets_an_anchor_unless_it_is_outside():
    boxes = np.array([[10.0, 10, 12, 12], [10, 10, 12, 13], [900, 900, 910, 910]])
    matches = match(boxes, anchor_boxes(64, 64, 4.0), 0.4, 0.5)
    assert sorted(matches[matches != BACKGROUND]) == [0, 1]


def test_a_pickle_of_the_release_finds_nms():
    assert pickle.loads(b"clucid.models._efficientdet.boxes\nnms\n.") is models.nms


def test_conversion_between_all_formats():
    forms = {"xyxy": [[2, 4, 10, 7]], "xywh": [[2, 4, 8, 3]], "cxcywh": [[6, 5.5, 8, 3]]}
    for source, target in itertools.product(forms, forms):
        assert models.box_convert(forms[source], source, target).tolist() == forms[target]
    boxes = leaf(noise(0, 3, 4))
    check_gradients(lambda: models.box_convert(boxes, "cxcywh", "xyxy"), boxes)
    with pytest.raises(ValueError, match="target must be one of"):
        models.box_convert(boxes, "xyxy", "yxyx")


def test_generalized_and_complete_iou():
    first = leaf([[0.0, 0, 2, 2], [0, 0, 4, 2], [1, 1, 3, 2]])
    second = leaf([[3.0, 0, 5, 2], [1, 0, 3, 2], [1, 1, 3, 2]])
    assert_close(generalized_iou(first, second), [-0.2, 0.5, 1])
    skew = 4 / np.pi**2 * (np.arctan(2) - np.arctan(1)) ** 2
    assert_close(complete_iou(first, second), [-9 / 29, 0.5 - skew**2 / (0.5 + skew), 1])
    first, second = (leaf(noise(seed, 6, 4) + [0, 0, 2, 2]) for seed in (1, 2))
    check_gradients(lambda: generalized_iou(first, second), first, second)


def test_diou_spares_a_box_whose_centre_is_apart():
    boxes, labels = np.array([[0.0, 0, 10, 10], [3, 0, 13, 10]]), np.zeros(2, int)
    diou = 7 / 13 - 9 / (13**2 + 10**2)
    for threshold, kept in (diou - 1e-6, [0]), (diou + 1e-6, [0, 1]):
        assert survivors(boxes, -np.arange(2), labels, threshold, by_distance=True).tolist() == kept


def test_each_label_has_a_limit_of_its_own():
    boxes = np.arange(6.0)[:, None] * [1, 0, 1, 0] + [0, 0, 1, 1]
    kept = survivors(boxes, np.arange(6), np.array([0, 0, 1, 0, 1, 1]), 0.5, per_label=2)
    assert kept.tolist() == [5, 4, 3, 1]


@given(st.integers(0, 999), st.integers(0, 5), st.integers(0, 5), st.booleans())
def test_assignment_is_the_cheapest_of_all(seed, rows, cols, with_ties):
    costs = noise(seed, rows, cols) * 3
    costs = costs.round() if with_ties else costs
    first, second = cheapest_assignment(costs)
    assert len(set(first)) == len(set(second)) == len(first) == min(rows, cols)
    wide = costs if rows <= cols else costs.T
    orders = itertools.permutations(range(wide.shape[1]), len(wide))
    least = min(sum(wide[row, col] for row, col in enumerate(order)) for order in orders)
    assert costs[first, second].sum() == pytest.approx(least)


def test_a_sample_keeps_its_share_and_fills_up_with_background():
    matches = np.repeat([0, IGNORED, BACKGROUND], 20)
    assert matches[balanced_sample(matches, 8, 0.25)].tolist() == [0] * 2 + [BACKGROUND] * 6
    assert len(set(balanced_sample(matches[19:], 8, 0.25))) == 8
