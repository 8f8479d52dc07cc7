import pickle
import runpy
import sys

import numpy as np
import pytest

import lucid
from lucid import models
from lucid.models._detection.boxes import encode
from lucid.models._detection.matching import match
from lucid.models._efficientdet.detections import detections
from lucid.models._efficientdet.layers import BiFPN, Fusion, Head
from lucid.models._efficientdet.loss import detection_loss
from tests.support import ROOT, assert_close, check_gradients, leaf, noise

MILLIONS = [3.9, 6.6, 8.1, 12.0, 20.7, 33.7, 51.9, 51.9]
IMAGES = noise(0, 2, 3, 40, 70, dtype="float32")
OBJECTS = {"boxes": [[2, 3, 36, 33], [40, 5, 68, 39]], "labels": [2, 0]}
NOTHING = {"boxes": [], "labels": []}


@pytest.fixture(scope="module")
def model():
    return models.efficientdet_d0(3)


@pytest.mark.parametrize("level", range(8))
def test_parameter_count_is_the_published_one(weightless, level):
    detector = models.utils.get_model(f"efficientdet_d{level}", 90)
    assert detector.parameter_size / 1e6 == pytest.approx(MILLIONS[level], rel=0.01)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 33, 130), (0, 32, 32)])
def test_an_output_for_each_anchor_at_any_size(model, shape):
    count, *size = shape
    logits, offsets = model.eval()(lucid.zeros(count, 3, *size))
    anchors = len(model.anchors(*size))
    assert (logits.shape, offsets.shape) == ((count, anchors, 3), (count, anchors, 4))
    assert logits.sigmoid().data == pytest.approx(0.01, rel=0.2)


def test_outputs_lie_in_the_order_of_the_anchors(model):
    head = Head(1, 0, 2, 0.0)
    head.depthwise.weight.data[:] = np.pad([[1]], 1)
    head.pointwise.weight.data[:] = np.tile([1, 0], 9).reshape(18, 1, 1, 1)
    head.pointwise.bias.data[1::2] = np.arange(9)
    maps = []
    for stride in 8, 16, 32, 64, 128:
        y, x = (np.indices((-(-40 // stride), -(-70 // stride))) + 0.5) * stride
        maps.append(lucid.tensor(x + 100 * y, dtype=lucid.Float32)[None, None])
    places, kinds = head(maps).data[0].T
    anchors = model.anchors(40, 70).data
    assert_close(places, (anchors[:, :2] + anchors[:, 2:]) @ [0.5, 50])
    assert_close(kinds, np.arange(len(anchors)) % 9)


def test_fusion_normalizes_its_positive_shares():
    weighted, plain = Fusion(3, 2, True).eval(), Fusion(1, 2, False).eval()
    plain.depthwise, plain.pointwise = weighted.depthwise, weighted.pointwise
    weighted.shares.data[:] = 3, -1, 1
    a, b, c = (lucid.Tensor(each) for each in noise(1, 3, 1, 2, 4, 4, dtype="float32"))
    assert_close(weighted(a, b, c), plain((3 * a + c) / 4.0001), 1e-5)
    assert_close(plain(a, b), plain(a + b))


def test_pyramid_gradients():
    pyramid = BiFPN((1, 1, 1), 1, 2, True).to(lucid.Float64).eval()
    features = [leaf(noise(side, 1, 1, side, 2)) for side in (5, 3, 2)]
    shares = pyramid.layers[0].up[0].shares
    check_gradients(lambda: pyramid(features), *features, shares, tolerance=1e-7)


def test_training_pass_reaches_every_parameter():
    detector = models.efficientdet_d0(3, in_channels=1, drop_path_rate=0.0)
    # An object for each level's anchors, since each level has norms of its own.
    targets = [{"boxes": detector.anchors(130, 20)[::9], "labels": [1] * 79}, NOTHING]
    loss = detector.get_loss(noise(1, 2, 1, 130, 20, dtype="float32"), targets)
    assert (loss.shape, loss.dtype) == ((), lucid.Float32)
    loss.backward()
    for key, parameter in detector.named_parameters():
        assert parameter.grad.shape == parameter.shape, key
        assert np.isfinite(parameter.grad).all() and parameter.grad.any(), key


def test_loss_follows_its_formula(model):
    logits, offsets = (out.data.astype("float64") for out in model.eval()(IMAGES))
    anchors = model.anchors(40, 70).data
    boxes, labels = np.array(OBJECTS["boxes"], float), np.array(OBJECTS["labels"])
    matches = match(boxes, anchors, 0.4, 0.5)
    found = np.flatnonzero(matches >= 0)
    present = np.zeros(logits.shape, bool)
    present[1, found, labels[matches[found]]] = True
    right = 1 / (1 + np.exp(np.where(present, -logits, logits)))
    focal = -np.where(present, 0.4, 0.6) * (1 - right) ** 2 * np.log(right)
    focal[1, matches == -2] = 0
    errors = abs(offsets[1, found] - encode(boxes[matches[found]], anchors[found]))
    huber = np.where(errors < 0.1, errors**2 / 2, 0.1 * (errors - 0.05))
    loss = model.get_loss(IMAGES, [NOTHING, OBJECTS], alpha=0.4, gamma=2, box_weight=20)
    assert loss.item() == pytest.approx(focal.sum() / len(found) + 20 * huber.mean(), rel=1e-5)


def test_lucid_dls_tables_give_the_same_loss(model):
    table = np.c_[OBJECTS["boxes"], OBJECTS["labels"]].astype("float32")
    expected = model.eval().get_loss(IMAGES, [OBJECTS, NOTHING])
    assert_close(model.get_loss(IMAGES, [lucid.tensor(table), lucid.zeros(0, 5)]), expected, 0)
    padded = lucid.tensor(np.stack([table, np.full_like(table, -1)]))
    assert_close(model.get_loss(IMAGES, padded), expected, 0)


def test_compound_coef_is_the_level(weightless):
    assert models.EfficientDet(compound_coef=2, num_anchors=9, num_classes=3).image_size == 768


def test_loss_gradients():
    anchors = np.array([[0.0, 0, 10, 10], [0, 0, 10, 20], [0, 0, 10, 27], [30, 30, 40, 40]])
    targets = [(np.array([[0.0, 0, 10, 12]]), np.array([1])), (anchors[3:], np.array([0]))]
    logits, offsets = leaf(noise(1, 2, 4, 2)), leaf(noise(2, 2, 4, 4) / 4)
    check_gradients(
        lambda: detection_loss(logits, offsets, anchors, targets, 0.25, 1.5), logits, offsets
    )


def test_pictures_without_objects_train_too(model):
    model.zero_grad()
    loss = model.eval().get_loss(IMAGES, [NOTHING, NOTHING])
    loss.backward()
    assert 0 < loss.item() < 1
    assert (model.class_head.pointwise.bias.grad > 0).all()


def test_detections_are_decoded_clipped_and_suppressed_by_class():
    anchors = np.array([[0.0, 0, 10, 10], [0, 0, 10, 11], [20, 5, 30, 15], [0, 0, 10, 10]])
    offsets = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [0.5, 0, 0, np.log(2)], [9, 9, 0, 0]])
    logits = np.array([[3.0, -1], [2, 1], [-5, 4], [9, 9]])
    found = detections(logits, offsets, anchors, (18, 32), 0.5, 0.5, 100)
    assert_close(found["boxes"], [[25, 0, 32, 18], [0, 0, 10, 10], [0, 0, 10, 11]])
    assert_close(found["scores"], 1 / (1 + np.exp([-4.0, -3, -1])))
    assert found["labels"].tolist() == [1, 0, 1]


def test_the_best_of_many_candidates_are_kept():
    logits = noise(3, 6000, 1)
    anchors = np.arange(6000.0)[:, None] * [1, 0, 1, 0] + [0, 0, 1, 1]
    found = detections(logits, np.zeros((6000, 4)), anchors, (1, 6000), 0, 0.5, 5)
    assert found["boxes"].data[:, 0].tolist() == np.argsort(-logits[:, 0])[:5].tolist()


def test_nan_does_not_pass_for_an_empty_picture(model):
    with pytest.raises(FloatingPointError, match="gave NaN"):
        model.predict(lucid.full((1, 3, 32, 32), np.nan))


def test_predict_leaves_the_model_as_it_was(model):
    model.train().backbone.eval()
    before = pickle.dumps([buffer.data for buffer in model.buffers()])
    first, _ = model.predict(IMAGES, score_threshold=0, max_detections=7)
    assert [each.shape for each in first.values()] == [(7, 4), (7,), (7,)]
    assert not any(each.requires_grad for each in first.values())
    assert model.training and model.bifpn.coarse.training and not model.backbone.features.training
    assert before == pickle.dumps([buffer.data for buffer in model.buffers()])
    assert [each.shape for each in model.predict(IMAGES)[1].values()] == [(0, 4), (0,), (0,)]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (OBJECTS, "targets must be a list of dicts, got dict"),
        ([OBJECTS], r"one dict per image \(2\), got 1"),
        ([OBJECTS, np.zeros((1, 5))], r"targets\[1\] must be a dict"),
        ([np.zeros((1, 4))] * 2, r"targets\[0\] must have shape \(M, 5\)"),
        ([[[0, 0, 5, 5, 3]], []], r"the classes of targets\[0\] must be from 0 to 2"),
        ([{"boxes": []}, NOTHING], r"targets\[0\] must have the keys"),
        ([{**OBJECTS, "labels": [0, 3]}, NOTHING], "must be from 0 to 2, got 3"),
        ([{**OBJECTS, "labels": [-1, 0]}, NOTHING], "must be from 0 to 2, got -1"),
        ([{**OBJECTS, "labels": [0]}, NOTHING], r"\['labels'\] must have shape \(2,\)"),
        ([{"boxes": [[1, 1, 1, 5]], "labels": [0]}, NOTHING], "must each have an area"),
        ([{"boxes": [[9, 9, 5, 5]], "labels": [0]}, NOTHING], "left <= right"),
    ],
)
def test_bad_targets_change_nothing(model, targets, message):
    means = model.train().bifpn.coarse[1].running_mean
    before = means.data.copy()
    with pytest.raises((TypeError, ValueError), match=message):
        model.get_loss(IMAGES, targets)
    assert_close(means, before, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(IMAGES[0]), r"images must have shape \(N, 3, H, W\)"),
        (lambda model: model(IMAGES[:, :, :0]), r"images must have shape \(N, 3, H, W\)"),
        (lambda model: model.predict(IMAGES, score_threshold=2), "score_threshold must be in"),
        (lambda model: model.predict(IMAGES, max_detections=-1), "max_detections must be at"),
        (lambda model: model.get_loss(IMAGES, [NOTHING] * 2, gamma=-1), "gamma must be in"),
        (lambda model: model.train()(IMAGES[:1]), "in training mode, images must"),
        (lambda model: models.EfficientDet(8), "level must be at most 7"),
        (lambda model: models.EfficientDet(1, compound_coef=2), "are one setting, got 1 and 2"),
        (lambda model: models.EfficientDet(num_anchors=3), "num_anchors must be 9"),
        (lambda model: models.efficientdet_d0(0), "num_classes must be at least 1"),
        (lambda model: models.efficientdet_d0(anchor_scale=0), "anchor_scale must be in"),
    ],
)
def test_bad_arguments(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


def test_the_example_runs_and_counts_each_shape_once(tmp_path, capsys):
    example = runpy.run_path(str(ROOT / "examples/detect_shapes.py"))
    weights = str(tmp_path / "shapes.safetensors")
    example["main"].__globals__.update(SETTLING_BATCHES=2, SETTLING_BATCH_SIZE=2)
    example["main"](["--steps", "1", "--pictures", "2", "--save", weights])
    example["main"](["--steps", "0", "--pictures", "2", "--weights", weights])
    assert capsys.readouterr().out.count("IoU 0.50: precision") == 2
    truth = {key: np.array(value) for key, value in OBJECTS.items()}
    found = {"boxes": lucid.tensor(truth["boxes"][[0, 0, 1]]), "labels": lucid.tensor([2, 2, 1])}
    assert example["count_hits"](found, truth, 0.5) == 1


@pytest.mark.parametrize("option", ["--save=weights.pt", "--plot=shapes.png"])
def test_the_example_refuses_before_training_what_would_fail_after_it(option, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    main = runpy.run_path(str(ROOT / "examples/detect_shapes.py"))["main"]
    with pytest.raises(SystemExit):
        main([option, "--steps=0", "--pictures=1"])
    assert f"error: {option[:6]}" in capsys.readouterr().err
