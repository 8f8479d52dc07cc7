import numpy as np
import pytest

import lucid
from lucid import models
from lucid._capture.recorder import CaptureError
from lucid._capture.running import capture, replay
from lucid.models.objdet import util
from lucid.nn import functional as F
from tests.models import detectors
from tests.support import assert_close, check_gradients, leaf, noise

LEFT, RIGHT = [[0, 0, 9, 9]], [[5, 0, 14, 9]]
MAPS = lucid.tensor(noise(0, 2, 3, 6, 8))


def test_boxes_include_both_ends():
    assert_close(util.iou(LEFT, RIGHT + LEFT + [[9, 9, 9, 9]]), [[1 / 3, 1, 0.01]])
    assert util.nms(LEFT + RIGHT, [0.1, 0.2]).tolist() == [1]
    assert util.nms(LEFT + RIGHT, [0.1, 0.2], 0.34).tolist() == [1, 0]
    assert_close(util.bbox_to_delta(LEFT, RIGHT), [[0.5, 0, 0, 0]])
    assert_close(util.bbox_to_delta(LEFT, RIGHT, 0), [[5 / 9, 0, 0, 0]])
    clipped = util.clip_boxes([[-3, -1, 50, 50]], (10, 20))
    assert (clipped.tolist(), clipped.data.dtype.kind) == ([[0, 0, 19, 9]], "i")


@pytest.mark.parametrize("add_one", [0.0, 1.0])
def test_apply_deltas_undoes_bbox_to_delta(add_one):
    src, target = (leaf(noise(seed, 5, 4) + [0, 0, 3, 3]) for seed in (1, 2))
    deltas = util.bbox_to_delta(src, target, add_one)
    assert_close(util.apply_deltas(src, deltas, add_one), target)
    check_gradients(lambda: util.bbox_to_delta(src, target, add_one), src, target)
    check_gradients(
        lambda: [util.apply_deltas(src, target, add_one), util.iou(src, target)], src, target
    )


def test_deltas_reach_from_one_pixel_to_far_and_stay_finite():
    assert_close(util.apply_deltas(LEFT, [[0, 0, -99, -99]]), [[4.5] * 4])
    far = [[0, 0, 4999, 4999]]
    assert_close(util.apply_deltas(LEFT, util.bbox_to_delta(LEFT, far)), far)
    assert np.isfinite(util.apply_deltas(LEFT, [[0, 0, 1e6, 1e6]]).data).all()


def test_roi_align_of_whole_pixels_is_a_crop_or_its_mean():
    assert_close(
        models.roi_align(MAPS, [[2, 1, 7, 4]], [1], (3, 5), samples=1), MAPS[1:, :, 1:4, 2:7]
    )
    assert_close(
        models.roi_align(MAPS, [[0, 0, 32, 24]], [0], (3, 4), 0.25), F.avg_pool2d(MAPS[:1], 2)
    )


def test_roi_pool_is_adaptive_pooling_of_the_touched_pixels():
    pooled = models.roi_pool(MAPS, [[3, 1, 13, 9.5]], [1], (2, 4), 0.5)
    assert_close(pooled, F.adaptive_max_pool2d(MAPS[1:, :, 0:5, 1:7], (2, 4)), 0)


@pytest.mark.parametrize("function", [models.roi_align, models.roi_pool])
def test_region_gradients_dtypes_and_no_regions(function):
    maps, boxes = leaf(noise(1, 2, 2, 4, 5)), leaf([[0.3, 0.2, 4.1, 3.3], [1.2, 1.1, 3.0, 5.0]])
    check_gradients(lambda: function(maps, boxes, [1, 1], 2), maps)
    assert not function(MAPS, boxes, [1, 1], 2).requires_grad
    assert function(MAPS.half(), boxes, [0, 1], 2).dtype == lucid.Float16
    maps.zero_grad()
    nothing = function(maps, [], [], 2)
    nothing.sum().backward()
    assert nothing.shape == (0, 2, 2, 2) and not maps.grad.any()


def test_roialign_samples_from_corner_to_corner():
    assert_close(util.ROIAlign((6, 8))(MAPS, np.array([[0.0, 0, 1, 1]]), [1]), MAPS[1:])
    y, x = np.indices((5, 11))
    ramp = lucid.tensor(x + 100.0 * y)[None, None]
    found = util.ROIAlign((2, 3))(ramp, np.array([[0.2, 0.25, 0.7, 1], [0.5] * 4]), [0, 0])
    assert_close(found[:, 0], [[[102, 104.5, 107], [402, 404.5, 407]], [[205] * 3] * 2])


def test_each_region_reads_the_level_for_its_size():
    maps = [lucid.full((1, 1, 128 >> level, 128 >> level), float(level)) for level in range(4)]
    sides = np.array([448, 10, 224, 223, 112, 512, 0])
    rois, owners = sides[:, None] * np.array([0, 0, 1, 1]) / 512, [0] * len(sides)
    found = util.MultiScaleROIAlign(1)(maps, rois, owners)
    assert_close(found.ravel(), [3, 0, 2, 1, 1, 3, 0])
    found = util.MultiScaleROIAlign(1, 1, 112)(maps, rois, owners, (256, 256))
    assert_close(found.ravel(), [2, 0, 1, 0, 0, 2, 0])


def test_fpn_adds_the_coarser_sums():
    fpn = util.FPN([1, 2, 3], 4)
    maps = [
        lucid.tensor(noise(c, 1, c, side, side, dtype="f")) for c, side in ((1, 7), (2, 4), (3, 2))
    ]
    total = None
    for level, out in reversed(list(enumerate(fpn(maps)))):
        lateral = fpn.lateral_convs[level](maps[level])
        total = lateral + (0 if total is None else F.interpolate(total, out.shape[2:], "nearest"))
        assert_close(out, fpn.output_convs[level](total))


def slow_segmentation(image, k, min_size, connectivity):
    pixels = list(np.ndindex(image.shape[1:]))
    edges = sorted(
        (np.linalg.norm(image[:, *a] - image[:, *b]), a, b)
        for a in pixels
        for b in pixels
        if a < b and np.square(np.subtract(a, b)).sum() <= connectivity // 4
    )
    labels = np.arange(len(pixels)).reshape(image.shape[1:])
    inner = np.zeros(len(pixels))
    for by_size in False, True:
        for weight, a, b in edges:
            pair = sorted([labels[a], labels[b]])
            sizes = np.array([(labels == each).sum() for each in pair])
            joins = sizes.min() < min_size if by_size else weight <= min(inner[pair] + k / sizes)
            if pair[0] != pair[1] and joins:
                labels[labels == pair[1]], inner[pair[0]] = pair[0], weight
    return np.unique(labels, return_inverse=True)[1].reshape(labels.shape)


@pytest.mark.parametrize("options", [(0.6, 1, 4), (0.6, 1, 8), (0.3, 4, 8), (0, 0, 4)])
def test_segmentation_follows_the_paper(options):
    image = noise(4, 2, 7, 9)
    expected = slow_segmentation(image, *options)
    assert expected.max() > 2
    assert util.felzenszwalb_segmentation(image, *options).tolist() == expected.tolist()


def test_selective_search_proposes_the_parts_and_their_union():
    image = noise(0, 3, 60, 80) * 4 + 30
    image[0, 10:40, 10:30], image[0, 10:40, 30:50], image[2, 42:58, 55:78] = 250, 190, 220
    boxes = util.SelectiveSearch()(image)
    assert boxes.data.dtype.kind == "i" and boxes[0].tolist() == [0, 0, 79, 59]
    wanted = [[10, 10, 29, 39], [30, 10, 49, 39], [10, 10, 49, 39], [55, 42, 77, 57]]
    assert (util.iou(wanted, boxes).data.max(1) > 0.75).all()
    assert np.triu(util.iou(boxes, boxes).data, 1).max() <= 0.8 + 1e-6
    assert util.SelectiveSearch(max_boxes=3)(image).tolist() == boxes[:3].tolist()
    assert util.SelectiveSearch()(np.zeros((3, 1, 1))).tolist() == [[0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: util.iou([[9, 0, 5, 5]], LEFT), "boxes_a must hold finite rows"),
        (lambda: util.nms(LEFT, [1], 30), "iou_thresh must be in"),
        (lambda: util.bbox_to_delta(LEFT * 2, RIGHT * 3), "equally many, got 2 and 3"),
        (lambda: util.bbox_to_delta([[1, 1, 1, 5]], LEFT, 0), "src must hold boxes with an area"),
        (lambda: util.clip_boxes(LEFT, (3, 8, 8)), r"image_shape must be an integer or \(height"),
        (lambda: util.ROIAlign(2)(MAPS, LEFT, [0]), "rois must hold fractions .* not pixels"),
        (lambda: util.ROIAlign(2)(MAPS, [[0, 0, 1, 1]], [2]), "roi_idx must be from 0 to 1, got 2"),
        (
            lambda: util.MultiScaleROIAlign(2)([MAPS], [], []),
            "a list of 4 maps, finest first, got 1",
        ),
        (lambda: util.FPN([3, 3])(MAPS), "a list of 2 maps, finest first, got a Tensor"),
        (lambda: util.SelectiveSearch()(np.zeros((9, 9, 3))), "channels first"),
        (lambda: util.SelectiveSearch(connectivity=6), "connectivity must be one of 4, 8"),
        (lambda: util.felzenszwalb_segmentation([[[np.nan]]]), "image must hold finite numbers"),
        (lambda: models.roi_align(MAPS, LEFT, [0], 2, samples=17), "samples must be at most 16"),
        (lambda: models.roi_pool(MAPS[0], LEFT, [0], 2), r"input_ must have shape \(N, C, H, W\)"),
        (lambda: models.roi_pool(MAPS, [[0, 0, np.nan, 1]], [0], 2), "boxes must hold finite rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", ["detr", "yolo_v1", "yolo_v2", "yolo_v3", "yolo_v4"])
def test_a_forward_pass_is_captured_for_any_batch(name):
    model = getattr(detectors, name)().eval()
    one, three = ([lucid.tensor(noise(n, n, 3, 32, 32, dtype="float32"))] for n in (1, 3))

    def last(images):
        out = model(images)
        return [out] if isinstance(out, lucid.Tensor) else out[-1] if name == "detr" else out

    (found, *_), (expected, *_) = replay(capture(last, one), three), last(*three)
    assert_close(found, expected)


@pytest.mark.parametrize("name", ["rcnn", "fast_rcnn", "faster_rcnn"])
def test_proposals_do_not_become_constants_of_a_capture(name):
    with pytest.raises(CaptureError, match="reads the values"):
        capture(getattr(detectors, name)().eval(), [lucid.ones(1, 3, 16, 16)])
