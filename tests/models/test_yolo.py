import numpy as np
import pytest

import lucid
from lucid import models
from lucid.models._yolo.layers import SameSizePool
from lucid.models._yolo.v4 import PyramidPooling
from lucid.nn import functional as F
from tests.models import detectors
from tests.support import assert_close, check_gradients, leaf, noise

IMAGES = lucid.tensor(noise(0, 2, 3, 32, 48, dtype="float32"))
SQUARES = IMAGES[..., :32]
# Its centre is (22, 13) and its size (16, 10).
BOX = [14, 8, 30, 18]
TARGETS = [{"boxes": [], "labels": []}, {"boxes": [BOX], "labels": [1]}]
BUILDS = [detectors.yolo_v1, detectors.yolo_v2, detectors.yolo_v3, detectors.yolo_v4]


def logit(chance):
    return np.log(np.divide(chance, np.subtract(1, chance)))


def as_maps(cells):
    return cells.reshape(2, *cells.shape[1:3], -1).transpose((0, 3, 1, 2))


def empty_cells(stride, anchors, values):
    cells = np.zeros((2, 32 // stride, 48 // stride, anchors, values))
    cells[..., 4] = -40
    return cells


def assert_finds_the_box(model, images, score=1):
    nothing, (found,) = model.predict(images)
    assert (nothing, found["class_id"]) == ([], 1)
    assert [*found["box"], found["score"]] == pytest.approx([*BOX, score], abs=1e-4)


def test_v1_loss_and_prediction():
    model, target = detectors.yolo_v1(), np.zeros((2, 4, 4, 12))
    target[1, 1, 2] = 0.75, 0.625, 0.5, 10 / 32, 1, 0, 0, 0, 0, 0, 0, 1
    cells = leaf(np.concatenate([target[..., 5:10], target[..., :5], target[..., 10:]], 3))
    model.forward = lambda x: cells.reshape(2, -1)
    assert model.get_loss(SQUARES, target).item() == pytest.approx(0, abs=1e-9)
    assert_finds_the_box(model, SQUARES)
    # Half as wide, so an IoU of a half; a false alarm beside it and one elsewhere; unsure classes.
    cells.data[1, 1, 2, [7, 4, 10]] = 0.25, 0.2, 0.3
    cells.data[0, 0, 0, 9] = 0.4
    expected = (5 * (0.5**0.5 - 0.5) ** 2 + 0.5**2 + 0.5 * (0.2**2 + 0.4**2) + 0.3**2) / 2
    for form in target, TARGETS:
        assert model.get_loss(SQUARES, form).item() == pytest.approx(expected, rel=1e-4)


def test_v2_loss_and_prediction():
    model, target, cells = (
        detectors.yolo_v2(),
        np.zeros((2, 4, 6, 2, 7)),
        leaf(empty_cells(8, 2, 7)),
    )
    target[1, 1, 2, 1] = 0.75, 0.625, 2, 1.25, 1, 0, 1
    cells.data[1, 1, 2, 1] = *logit([0.75, 0.625]), 0, np.log(1.25 / 1.5), 40, 0, 40
    model.forward = lambda x: as_maps(cells)
    assert model.get_loss(IMAGES, target).item() == pytest.approx(0, abs=1e-9)
    assert_finds_the_box(model, IMAGES)
    # The cell's other anchor has the box too, and is let off. One in the other image is not.
    cells.data[1, 1, 2, 0, :5] = *cells.data[1, 1, 2, 1, :2], np.log(2), np.log(1.25 / 1.5), 0
    cells.data[0, 1, 2, 0] = cells.data[1, 1, 2, 0]
    cells.data[1, 1, 2, 1, [2, 6]] = -np.log(2), 0
    expected = (5 * np.log(2) ** 2 + 0.5**2 + 0.5 * 0.5**2 + np.log(2)) / 2
    for form in target, TARGETS:
        assert model.get_loss(IMAGES, form).item() == pytest.approx(expected, rel=1e-5)


def test_v3_loss_and_prediction():
    model, cells = detectors.yolo_v3(), [leaf(empty_cells(stride, 3, 7)) for stride in (16, 8, 4)]
    target = [np.zeros(each.shape) for each in cells]
    target[1][1, 1, 2, 2] = 0.75, 0.625, 0, 0, 1, 0, 1
    cells[1].data[1, 1, 2, 2] = *logit([0.75, 0.625]), 0, 0, 40, -40, 40
    model.forward = lambda x: [as_maps(each) for each in cells]
    assert model.get_loss(IMAGES, target).item() == pytest.approx(0, abs=1e-9)
    assert_finds_the_box(model, IMAGES)
    # An anchor of another scale that overlaps the box is let off, and a far one is not.
    cells[2].data[1, [3, 7], [5, 0], 2, 4] = 0
    cells[1].data[1, 1, 2, 2, [0, 3, 4, 5]] = 0, 0.3, 0, 0
    for form in target, TARGETS:
        expected = (0.25**2 + 0.3**2 + 3 * np.log(2)) / 2
        assert model.get_loss(IMAGES, form).item() == pytest.approx(expected, rel=1e-5)


def test_v4_loss_and_prediction():
    model = detectors.yolo_v4(pos_iou_thr=1, obj_balance=(4, 2, 1), iou_branch_weight=3)
    cells = [leaf(empty_cells(stride, 3, 8)) for stride in (4, 8, 16)]
    cells[1].data[1, 1, 2, 2] = *logit(np.add([0.75, 0.625], 0.05) / 1.1), 0, 0, 40, 40, -40, 40
    model.forward = lambda x: [as_maps(each) for each in cells]
    tables = [np.zeros((0, 5)), [[1, 22, 13, 16, 10]]]
    assert model.get_loss(IMAGES, tables).item() == pytest.approx(0, abs=1e-5)
    cells[1].data[1, 1, 2, 2, 5] = 0
    assert_finds_the_box(model, IMAGES, 0.5**0.5)
    cells[1].data[1, 1, 2, 2, 2:5] = -np.log(2), -np.log(2), 0
    cells[0].data[0, 0, 0, 0, 4] = 0
    for form in tables, TARGETS:
        expected = (0.75 + (2 + 4 + 3) * np.log(2)) / 2
        assert model.get_loss(IMAGES, form).item() == pytest.approx(expected, rel=1e-5)


def test_v4_gives_an_object_to_every_anchor_like_it():
    model, cells = (
        detectors.yolo_v4(pos_iou_thr=0.6),
        [leaf(empty_cells(s, 3, 8)) for s in (4, 8, 16)],
    )
    model.forward = lambda x: [as_maps(each) for each in cells]
    model.get_loss(IMAGES, TARGETS).backward()
    pulled = [np.argwhere(each.grad[..., 4] < -0.1).tolist() for each in cells]
    assert pulled == [[], [[1, 1, 2, 0], [1, 1, 2, 2]], [[1, 0, 1, 0]]]


def test_v3_loss_gradients():
    model, cells = detectors.yolo_v3(), [leaf(noise(side, 2, 21, 1, side)) for side in (2, 1, 1)]
    model.forward = lambda x: cells
    check_gradients(lambda: model.get_loss(IMAGES, TARGETS), cells[1])


def test_poolings():
    maps = lucid.tensor(noise(1, 1, 2, 15, 16))
    expected = lucid.concatenate([F.max_pool2d(maps, k, 1, k // 2) for k in (13, 9, 5, 1)], 1)
    assert_close(PyramidPooling()(maps), expected, 0)
    assert_close(
        SameSizePool()(maps), F.max_pool2d(F.pad(maps, (0, 1, 0, 1), "replicate"), 2, 1), 0
    )


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("yolo_v2", [(125, 2, 3)]),
        ("yolo_v2_tiny", [(125, 2, 3)]),
        ("yolo_v3", [(255, 2, 3), (255, 4, 6), (255, 8, 12)]),
        ("yolo_v3_tiny", [(255, 2, 3), (255, 4, 6)]),
        ("yolo_v4", [(258, 8, 12), (258, 4, 6), (258, 2, 3)]),
    ],
)
def test_factories_have_the_published_strides(undrawn, name, shapes):
    outputs = models.utils.get_model(name).eval()(lucid.zeros(0, 3, 64, 96))
    assert [x.shape[1:] for x in (outputs if len(shapes) > 1 else [outputs])] == shapes


@pytest.mark.parametrize("build", BUILDS)
def test_images_without_objects_and_no_images(build):
    model = build()
    loss = model.get_loss(SQUARES, TARGETS[:1] * 2)
    loss.backward()
    assert loss.shape == () and loss.dtype == lucid.Float32 and loss.item() > 0
    assert all(np.isfinite(each.grad).all() for each in model.parameters())
    assert model.predict(SQUARES) == [[], []] and model.predict(SQUARES[:0]) == []
    with pytest.raises(FloatingPointError, match="gave NaN"):
        model.predict(SQUARES * np.nan)


@pytest.mark.parametrize(
    ("version", "target", "message"),
    [
        (1, np.zeros((2, 4, 4, 7)), r"target must have shape \(2, 4, 4, 12\)"),
        (1, np.full((2, 4, 4, 12), 0.5), "must be 1 for an object and else 0, got 0.5"),
        (2, np.zeros((2, 13, 13, 2, 7)), r"target must have shape \(2, 4, 4, 2, 7\)"),
        (2, np.eye(7)[np.full((2, 4, 4, 2), 4)], "target's sizes must hold positive numbers"),
        (3, [np.zeros((2, 2, 2, 3, 7))], "target must be a list of 3 tensors"),
        (3, [{"boxes": [BOX], "labels": [2]}] * 2, "must be from 0 to 1, got 2"),
        (4, [[[0, 5, 5, -2, 2]]] * 2, r"the boxes of targets\[0\] must hold finite rows"),
    ],
)
def test_bad_targets_change_nothing(version, target, message):
    model = BUILDS[version - 1]()
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        model.get_loss(SQUARES, target)
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: detectors.yolo_v1()(IMAGES), "gives 4 × 4 cells, .* which gives 4 × 6"),
        (lambda: detectors.yolo_v2()(IMAGES[..., :36]), "sides that are multiples"),
        (lambda: models.YOLO_V1(3, 7, 2, 2, conv_config=["P"]), "conv_config must hold"),
        (lambda: models.YOLO_V2(2, 3), r"anchors must have shape \(3, 2\), got \(5, 2\)"),
        (
            lambda: models.YOLO_V3(2, None, 32, detectors.Stages(3), [8] * 3)(IMAGES),
            "darknet must give maps of",
        ),
        (lambda: models.YOLO_V4(2, in_channels=(8, 8)), "in_channels must list the channels of 3"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
