import numpy as np
import pytest

import lucid
from lucid import models, nn
from lucid.models._detection.checks import Objects
from lucid.models._rcnn.proposals import AnchorScores
from lucid.models.objdet import util
from tests.models import detectors
from tests.models.detectors import ROIS, Fixed
from tests.support import assert_close, check_gradients, leaf, noise

IMAGES = lucid.tensor(noise(0, 2, 3, 32, 40, dtype="float32") / 2 + 0.5)
OBJECTS = {"boxes": [[2, 3, 16, 20], [20, 10, 38, 30]], "labels": [2, 1]}
NOTHING = {"boxes": [], "labels": []}
BUILDS = [
    detectors.rcnn,
    detectors.fast_rcnn,
    detectors.faster_rcnn,
    lambda: detectors.faster_rcnn(True),
]


def answering(model, logits, deltas):
    model.bbox_pred = Fixed(lucid.tensor(np.float32(deltas)))
    model.cls_score.forward = lambda features: lucid.tensor(np.float32(logits))
    return model


def test_rcnn_warps_the_normalised_pixels_of_each_box():
    options = {"image_means": (1, 2, 3), "pixel_scale": 10, "warper_output_size": (4, 6)}
    images = IMAGES * np.float32([200, 0.5])[:, None, None, None]
    scaled = images.data / np.maximum(images.data.max((1, 2, 3), keepdims=True), 1)
    expected = (scaled[:, :, 3:7, 2:8] - np.float32([0.1, 0.2, 0.3])[:, None, None]).reshape(2, -1)
    for box, settings in [
        ([2, 3, 7, 6], {}),
        ([2, 3, 8, 7], {"add_one": False}),
        ([3, 4, 6, 5], {"context": 1}),
    ]:
        model = models.RCNN(nn.Identity(), 72, 3, **options, **settings)
        assert_close(model(images, [[box], [box]], return_feats=True)[2], expected)


def test_rcnn_gives_the_same_in_pieces():
    model, boxes = detectors.rcnn().eval(), noise(1, 70, 4) * 4 + [5, 5, 20, 20]
    assert_close(model(IMAGES, [boxes, boxes])[0][70:], model(IMAGES[1:], [boxes])[0], 1e-5)


def test_rcnn_moves_a_box_by_its_class_and_drops_the_background():
    deltas = np.zeros((3, 12))
    deltas[0, 8:] = 0.5, 0, 0, np.log(8)
    model = answering(detectors.rcnn(score_thresh=0.5), [[0, 0, 5], [9, 0, 0], [0, 7, 0]], deltas)
    first, second = model.predict(IMAGES, rois=[[[0, 0, 9, 9], [0, 0, 5, 5]], [[4, 4, 8, 8]]])
    assert_close(first["boxes"], [[5, 0, 14, 31]])
    assert_close(second["boxes"], [[4, 4, 8, 8]])
    assert (first["labels"].tolist(), second["labels"].tolist()) == ([2], [1])


def test_fast_rcnn_predicts_the_box_whose_deltas_it_gives():
    wanted, roi = [[6, 4, 29, 25]], np.float32([[4, 8, 20, 24]])
    means, stds = np.array([0.1, 0, 0, 0.2]), np.array([0.1, 0.2, 0.3, 0.4])
    deltas = np.tile((util.bbox_to_delta(roi, wanted).data - means) / stds, 3)
    model = detectors.fast_rcnn(bbox_reg_means=means, bbox_reg_stds=stds)
    nothing, found = answering(model, [[0, 9, 0]], deltas).predict(
        IMAGES, roi / [40, 32, 40, 32], [1]
    )
    assert [each.shape for each in nothing.values()] == [(0, 4), (0,), (0,)]
    assert_close(found["boxes"], wanted, 1e-5)


def test_fast_rcnn_loss_follows_its_formula():
    model, labels = detectors.fast_rcnn(), np.array([0, 2, 1, 0])
    logits, deltas, wanted = leaf(noise(1, 4, 3)), leaf(noise(2, 4, 12)), noise(3, 4, 4) / 4
    wanted[0] = np.nan
    chances = np.exp(logits.data) / np.exp(logits.data).sum(1, keepdims=True)
    errors = abs(deltas.data.reshape(4, 3, 4)[[1, 2], [2, 1]] - wanted[1:3] / [0.1, 0.1, 0.2, 0.2])
    parts = (
        -np.log(chances[range(4), labels]).mean(),
        np.where(errors < 1, errors**2 / 2, errors - 0.5).sum() / 4,
    )
    assert_close(
        lucid.stack(model.get_loss(logits, deltas, labels, wanted)), [sum(parts), *parts], 1e-6
    )
    check_gradients(lambda: model.get_loss(logits, deltas, labels, wanted), logits, deltas)


def test_fast_rcnn_samples_objects_and_near_misses():
    proposals = [[3, 3, 16, 20], [2, 3, 8, 12], [30, 0, 39, 5]]
    model = detectors.fast_rcnn(proposal_generator=lambda image: proposals)
    rois, owners, labels, offsets = model.sample_rois(IMAGES, [OBJECTS, NOTHING])
    assert (labels.tolist(), owners.tolist()) == ([2, 2, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1])
    moved = util.apply_deltas(rois * np.array([40, 32, 40, 32]), offsets)
    assert_close(moved[:4], [OBJECTS["boxes"][i] for i in (0, 0, 1)] + [proposals[1]], 1e-5)


def test_proposals_are_suppressed_within_each_level():
    anchors = np.array([[0.0, 0, 10, 10], [0, 0, 10, 11], [50, 50, 60, 60], [0, 0, 10, 30]])
    offsets = lucid.zeros(1, 4, 4)
    scores = AnchorScores(lucid.tensor([[1.0, 2, 9, 3]]), offsets, anchors, np.array([0, 0, 0, 1]))
    assert scores.proposals((12, 20), 9, 9)[0].tolist() == [[0, 0, 10, 12], [0, 0, 10, 11]]
    assert scores.proposals((12, 20), 1, 9)[0].tolist() == [[0, 0, 10, 12]]


def test_proposal_loss_follows_its_formula():
    anchors = np.array([[0.0, 0, 10, 10], [0, 0, 10, 20], [30, 30, 40, 40]])
    logits, offsets = leaf([[1.0, 2, 3]]), leaf(np.zeros((1, 3, 4)))
    truths = [Objects(np.array([[1.0, 0, 11, 10]]), np.array([1]))]
    scores = AnchorScores(logits, offsets, anchors, np.zeros(3, int))
    expected = np.log1p(np.exp([-1.0, 3])).mean(), 0.1**2 * 9 / 2 / 2
    assert_close(lucid.stack(scores.losses(truths)), expected)
    check_gradients(lambda: scores.losses(truths), logits, offsets)


def test_the_factory_lays_one_size_on_each_of_five_levels(undrawn):
    model = models.faster_rcnn_resnet_50_fpn()
    feats = [lucid.zeros(0, 256, 16 >> level, 16 >> level) for level in range(4)]
    _, _, anchors, levels = model._anchor_scores(feats, lucid.zeros(0, 3, 64, 64))
    assert np.bincount(levels).tolist() == [768, 192, 48, 12, 3]
    assert_close(np.sqrt((anchors[:, 2:] - anchors[:, :2]).prod(1)), 32 * 2**levels)
    assert_close((anchors[:, :2] + anchors[:, 2:])[levels == 3][::3, 0] / 2, [16, 48] * 2)


@pytest.mark.parametrize("use_fpn", [False, True])
def test_faster_rcnn_losses_reach_every_parameter(use_fpn):
    model = detectors.faster_rcnn(use_fpn)
    losses = model.get_loss(IMAGES, [OBJECTS, NOTHING])
    total = losses.pop("total_loss")
    assert list(losses) == ["rpn_cls_loss", "rpn_reg_loss", "roi_cls_loss", "roi_reg_loss"]
    assert_close(total, sum(losses.values()))
    total.backward()
    for key, parameter in model.named_parameters():
        assert np.isfinite(parameter.grad).all(), key
        assert parameter.grad.any() or "output_convs" in key, key
    assert np.isfinite(model.get_loss(IMAGES, [NOTHING] * 2)["total_loss"].item())
    *outputs, feats = model.eval()(IMAGES, return_feats=True)
    assert_close(model.roi_forward(feats, *model.propose(IMAGES))[1], outputs[1], 0)
    found = model.predict(IMAGES, score_thresh=0, top_k=3)[1]
    assert np.bincount(found["labels"].data).tolist() == [0, 3, 3]


@pytest.mark.parametrize("build", BUILDS)
def test_predict_proposes_by_itself_and_leaves_the_mode(build):
    model = build()
    for found in model.predict(IMAGES):
        boxes, scores, labels = (each.data for each in found.values())
        assert len(boxes) and boxes.dtype == scores.dtype == np.float32
        assert (np.diff(scores) <= 0).all() and set(labels) <= {1, 2}
        assert (boxes >= 0).all() and (boxes <= [40, 32, 40, 32]).all()
    assert model.training and model.predict(IMAGES[:0]) == []


def test_no_regions_give_no_rows():
    assert [x.shape for x in detectors.rcnn()(IMAGES, [[], []])] == [(0, 3), (0, 3, 4)]
    assert [x.shape for x in detectors.faster_rcnn(True)(IMAGES, [], [])] == [(0, 3), (0, 12)]
    assert detectors.rcnn().get_loss(IMAGES, [NOTHING] * 2, [[], []])[0].item() == 0


@pytest.mark.parametrize(
    ("build", "call", "message"),
    [
        (BUILDS[0], lambda m: m(IMAGES, [[]]), r"rois must have one tensor per image \(2\), got 1"),
        (BUILDS[0], lambda m: m(IMAGES[:, :1]), r"images must have shape \(N, 3, H, W\)"),
        (BUILDS[1], lambda m: m(IMAGES, ROIS[0]), "roi_idx must say which of the 2 images"),
        (BUILDS[1], lambda m: m(IMAGES, ROIS[0] * 32, ROIS[1]), "rois must hold fractions"),
        (BUILDS[1], lambda m: m.predict(IMAGES, *ROIS, top_k=-1), "top_k must be at least 0"),
        (BUILDS[2], lambda m: m(IMAGES, ROIS[0], [0, 1, 2]), "roi_idx must be from 0 to 1"),
        (
            BUILDS[2],
            lambda m: m.get_loss(IMAGES, [{**OBJECTS, "labels": [0, 1]}] * 2),
            "from 1 to 2, got 0",
        ),
    ],
)
def test_bad_input_changes_nothing(build, call, message):
    model = build()
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        call(model)
    np.testing.assert_equal(model.state_dict(), before)


def test_a_backbone_that_does_not_fit_is_named():
    with pytest.raises(ValueError, match=r"backbone must give feat_dim \(5\) features"):
        models.RCNN(nn.Identity(), 5, 2, warper_output_size=(2, 2))(IMAGES)
    with pytest.raises(ValueError, match=r"backbone's result must have shape \(N, 5, H, W\)"):
        models.FastRCNN(nn.Identity(), 5, 2, hidden_dim=2)(IMAGES, *ROIS)
    with pytest.raises(ValueError, match="backbone's result must be a list of 4 maps"):
        models.FasterRCNN(nn.Identity(), 3, 2, use_fpn=True, hidden_dim=2)(IMAGES)
