"""The training loss: focal for the classes (Lin et al., 2017), and Huber's for the boxes."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._ops.focal_loss import focal_loss
from lucid._tensor import Tensor, apply, beside
from lucid.models._detection.boxes import encode
from lucid.models._detection.checks import Objects
from lucid.models._detection.matching import match
from lucid.nn import functional as F

__all__ = ["detection_loss", "split_table"]

_HUBER_DELTA = 0.1
_BACKGROUND_IOU, _OBJECT_IOU = 0.4, 0.5
_PADDING = -1  # The class of a row that only fills a table up.


def split_table(rows: Array) -> tuple[Array, Array]:
    """The boxes and labels in rows of (left, top, right, bottom, class)."""
    rows = rows[rows[:, 4] != _PADDING]
    return rows[:, :4], rows[:, 4]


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
        row[:] = match(boxes, anchors, _BACKGROUND_IOU, _OBJECT_IOU)
        found = np.flatnonzero(row >= 0)
        wanted.append(encode(boxes[row[found]], anchors[found]))
        row[found] = labels[row[found]]
    goals = beside(np.concatenate(wanted, dtype=offsets.data.dtype), offsets)
    count = max(1, len(goals))
    box_loss = F.huber_loss(offsets[np.nonzero(classes >= 0)], goals, _HUBER_DELTA, "sum")
    class_loss = apply(focal_loss, logits, beside(classes, logits), alpha=alpha, gamma=gamma)
    return class_loss / count, box_loss / (4 * count)
