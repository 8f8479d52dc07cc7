"""A tiny detector of each family learns to find a red and a green rectangle."""

import math

import numpy as np
import pytest

import lucid
from lucid import models, nn, optim
from tests.models import detectors

SIDE = 32
# Squares of two sizes all over the image, for the detectors that are given their proposals.
WINDOWS = np.array(
    [
        (x, y, x + side, y + side)
        for side in (9, 13)
        for x in np.linspace(0, SIDE - 1 - side, 7)
        for y in np.linspace(0, SIDE - 1 - side, 7)
    ],
    np.float32,
)


def draw(rng, count):
    images, targets = rng.random((count, 3, SIDE, SIDE), np.float32) * 0.3, []
    for image in images:
        boxes, labels = [], []
        for label in rng.permutation(2)[: rng.integers(1, 3)]:
            size = rng.integers(9, 16, 2)
            box = np.r_[low := rng.integers(SIDE - size + 1), low + size]
            if not models.box_iou([box], boxes).data.any():
                image[label, box[1] : box[3], box[0] : box[2]] += 0.7
                boxes.append(box)
                labels.append(label)
        targets.append({"boxes": np.array(boxes), "labels": np.array(labels)})
    return lucid.tensor(images), targets


def for_rcnn(targets, last_pixel=0):
    ends = [0, 0, last_pixel, last_pixel]
    return [{"boxes": x["boxes"] - ends, "labels": x["labels"] + 1} for x in targets]


def of_rcnn(found, last_pixel=0):
    ends = [0, 0, last_pixel, last_pixel]
    return [list(zip(x["boxes"].data + ends, x["labels"].data - 1, strict=True)) for x in found]


def listed(found, least):
    return [[(x["box"], x["class_id"]) for x in each if x["score"] > least] for each in found]


def fast_loss(model, images, targets):
    *regions, labels, offsets = model.sample_rois(
        images, for_rcnn(targets, 1), rois_per_image=24, min_background_iou=0
    )
    return model.get_loss(*model(images, *regions), labels, offsets)[0]


def detr_loss(model, images, targets):
    boxes = [models.box_convert(x["boxes"] / SIDE, "xyxy", "cxcywh") for x in targets]
    pairs = zip(boxes, targets, strict=True)
    return model.get_loss(images, [{"box": box, "class_id": x["labels"]} for box, x in pairs])


def own_loss(model, images, targets):
    return model.get_loss(images, targets)


def yolo(build, steps, least=0.4):
    return build, steps, 8e-3, own_loss, lambda model, x: listed(model.predict(x, least, 0.3), 0)


def faster(use_fpn):
    return (
        lambda: detectors.faster_rcnn(use_fpn),
        *((700, 1.5e-3) if use_fpn else (300, 3e-3)),
        lambda model, x, targets: model.get_loss(x, for_rcnn(targets))["total_loss"],
        lambda model, x: of_rcnn(model.predict(x, score_thresh=0.5, nms_thresh=0.3)),
    )


# The model, its steps and learning rate, its loss, and the boxes and labels that it finds.
RECIPES = {
    "rcnn": (
        lambda: detectors.rcnn(score_thresh=0.5, context=2),
        200,
        8e-3,
        lambda model, x, targets: model.get_loss(
            x, for_rcnn(targets, 1), [WINDOWS] * len(x), rois_per_image=16
        )[0],
        lambda model, x: of_rcnn(model.predict(x, rois=[WINDOWS] * len(x)), 1),
    ),
    "fast_rcnn": (
        lambda: detectors.fast_rcnn(proposal_generator=lambda image: WINDOWS),
        250,
        3e-3,
        fast_loss,
        lambda model, x: of_rcnn(model.predict(x, score_thresh=0.5), 1),
    ),
    "faster_rcnn": faster(False),
    "faster_rcnn_fpn": faster(True),
    "yolo_v1": yolo(detectors.yolo_v1, 1200, 0.25),
    "yolo_v2": yolo(detectors.yolo_v2, 400),
    "yolo_v3": yolo(detectors.yolo_v3, 500),
    "yolo_v4": yolo(detectors.yolo_v4, 400, 0.55),
    "detr": (
        lambda: detectors.detr(eos_coef=0.5),
        2000,
        3e-3,
        detr_loss,
        lambda model, x: listed(model.predict(x), 0.6),
    ),
}
IN_CI = ("rcnn", "fast_rcnn", "yolo_v2")


def precision_and_recall(found, targets):
    hits = 0
    for guesses, target in zip(found, targets, strict=True):
        for box, label in zip(target["boxes"], target["labels"], strict=True):
            rivals = [guess for guess, kind in guesses if kind == label]
            hits += (models.box_iou([box], np.reshape(rivals, (-1, 4))).data >= 0.5).any()
    return hits / max(1, sum(map(len, found))), hits / sum(len(x["labels"]) for x in targets)


@pytest.mark.parametrize(
    "name",
    [name if name in IN_CI else pytest.param(name, marks=pytest.mark.slow) for name in RECIPES],
)
def test_learns_to_find_rectangles(name):
    build, steps, rate, loss, find = RECIPES[name]
    lucid.random.seed(0)
    model, rng = build(), np.random.default_rng(0)
    images, targets = draw(rng, 60)
    optimizer = optim.Adam(model.parameters(), lr=rate)
    schedule = optim.lr_scheduler.LambdaLR(
        lambda step: min(1, (step + 1) / 20) * (1 + math.cos(math.pi * step / steps)) / 2, optimizer
    )
    for _ in range(steps):
        optimizer.zero_grad()
        loss(model, *draw(rng, 8)).backward()
        nn.utils.clip_grad_norm(model.parameters(), 5.0)
        optimizer.step()
        schedule.step()
    precision, recall = precision_and_recall(find(model, images), targets)
    assert min(precision, recall) >= 0.8
