"""The training loss: focal for the classes (Lin et al., 2017), and Huber's for the boxes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._ops.focal_loss import focal_loss
from lucid._tensor import Tensor, apply, wrap
from lucid.models._efficientdet.anchors import match
from lucid.models._efficientdet.boxes import check_boxes, check_labels, encode
from lucid.nn import functional as F

__all__ = ["check_targets", "detection_loss"]

_HUBER_DELTA = 0.1

Objects = tuple[Array, Array]  # The boxes and the labels in one image.


def _check_target(name: str, target: Any, num_classes: int) -> Objects:
    if not isinstance(target, Mapping):
        raise TypeError(
            f"{name} must be a dict of 'boxes' and 'labels', got {type(target).__name__}"
        )
    if "boxes" not in target or "labels" not in target:
        raise ValueError(f"{name} must have the keys 'boxes' and 'labels', got {list(target)}")
    boxes = check_boxes(f"{name}['boxes']", target["boxes"])
    if (flat := (boxes[:, :2] == boxes[:, 2:]).any(1)).any():
        raise ValueError(f"{name}['boxes'] must each have an area, got {boxes[flat][0].tolist()}")
    labels = check_labels(f"{name}['labels']", target["labels"], len(boxes))
    if (unknown := (labels < 0) | (labels >= num_classes)).any():
        raise ValueError(
            f"{name}['labels'] must be from 0 to {num_classes - 1}, got {labels[unknown][0]}"
        )
    return boxes, labels


def check_targets(targets: Any, images: int, num_classes: int) -> list[Objects]:
    """Return the boxes and labels of each image, as arrays."""
    if not isinstance(targets, Sequence):
        raise TypeError(f"targets must be a list of dicts, got {type(targets).__name__}")
    if len(targets) != images:
        raise ValueError(f"targets must have one dict per image ({images}), got {len(targets)}")
    return [_check_target(f"targets[{i}]", each, num_classes) for i, each in enumerate(targets)]


def detection_loss(
    logits: Tensor,
    offsets: Tensor,
    anchors: Array,
    targets: Sequence[Objects],
    alpha: float,
    gamma: float,
) -> tuple[Tensor, Tensor]:
    """The focal loss and the box loss, each per anchor that has an object to find."""
    classes = np.empty(logits.shape[:2], np.int64)
    wanted = [np.empty((0, 4))]
    for row, (boxes, labels) in zip(classes, targets, strict=True):
        row[:] = match(boxes, anchors)
        found = np.flatnonzero(row >= 0)
        wanted.append(encode(boxes[row[found]], anchors[found]))
        row[found] = labels[row[found]]
    goals = wrap(np.concatenate(wanted, dtype=offsets.data.dtype))
    count = max(1, len(goals))
    box_loss = F.huber_loss(offsets[np.nonzero(classes >= 0)], goals, _HUBER_DELTA, "sum")
    class_loss = apply(focal_loss, logits, classes=classes, alpha=alpha, gamma=gamma)
    return class_loss / count, box_loss / (4 * count)
