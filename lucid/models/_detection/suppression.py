"""Non-maximum suppression, and the forms in which detectors report what survives."""

import sys
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._ops import suppression as rules
from lucid._tensor import Tensor, apply, as_tensor, wrap
from lucid.models._detection.boxes import has_area
from lucid.models._detection.checks import check_boxes, check_labels, check_one_per_box, check_rows

__all__ = ["DetectionDict", "Found", "best_above", "nms"]


class DetectionDict(TypedDict):
    """One detection. `box` is (left, top, right, bottom) in pixels."""

    box: list[float]
    score: float
    class_id: int


def best_above(scores: Array, threshold: float, most: int) -> Array:
    """The rising indices of the scores above the threshold, or of the `most` best of those."""
    indices = np.flatnonzero(scores > threshold)
    if len(indices) > most:
        indices = np.sort(indices[np.argpartition(scores.ravel()[indices], -most)[-most:]])
    return indices


class Found(NamedTuple):
    """The candidates or the detections in one image."""

    boxes: Array
    scores: Array
    labels: Array

    def at(self, index: Array) -> "Found":
        return Found(self.boxes[index], self.scores[index], self.labels[index])

    def visible(self) -> "Found":
        return self.at(has_area(self.boxes))

    def as_tensors(self) -> dict[str, Tensor]:
        return {key: wrap(array) for key, array in self._asdict().items()}

    def as_list(self) -> list[DetectionDict]:
        rows = zip(*[array.tolist() for array in self], strict=True)
        return [{"box": box, "score": score, "class_id": label} for box, score, label in rows]


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    labels: ArrayLike | None = None,
    limit: int | None = None,
) -> Tensor:
    """Return the indices of the boxes (M, 4) that survive non-maximum suppression, best first.

    Going down the scores, a box is dropped if its `box_iou` with one already kept is above
    `iou_threshold`. Of equal scores the earlier comes first. With `labels`, only boxes of the same
    label compete. At most `limit` are kept.
    """
    corners = check_rows("boxes", boxes)
    count, merits = len(check_boxes("boxes", corners)), as_tensor("scores", scores)
    if (missing := np.isnan(check_one_per_box("scores", merits, count))).any():
        raise ValueError(f"scores must be numbers, got NaN at index {missing.argmax()}")
    groups = None if labels is None else as_tensor("labels", labels)
    if groups is not None:
        check_labels("labels", groups, count)
    threshold = check_number("iou_threshold", iou_threshold, 0, 1)
    limit = None if limit is None else min(sys.maxsize, check_int("limit", limit, 0))
    return apply(rules.nms, corners, merits, groups, threshold=threshold, limit=limit)
