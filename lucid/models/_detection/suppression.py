"""Non-maximum suppression, and the forms in which detectors report what survives."""

from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor, wrap
from lucid.models._detection.boxes import has_area
from lucid.models._detection.checks import check_boxes, check_labels, check_one_per_box

__all__ = ["DetectionDict", "Found", "best_above", "nms", "survivors"]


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


def survivors(
    boxes: Array,
    scores: Array,
    labels: Array,
    threshold: float,
    *,
    limit: int | None = None,
    per_label: int | None = None,
    by_distance: bool = False,
) -> Array:
    """`nms` on checked arrays, with at most `per_label` of a label. `by_distance` is DIoU-NMS."""
    order = np.argsort(-scores.astype(np.float64), kind="stable")
    boxes, labels = boxes[order], labels[order]
    most = min(each for each in (len(order), limit, per_label) if each is not None)
    if per_label is None and most < len(order):
        return order[_kernels.suppress_boxes(boxes, labels, threshold, most, by_distance)]
    # Without a limit to stop at, each label goes alone, and meets no other's survivors.
    grouped = np.argsort(labels, kind="stable")
    kept = []
    for group in np.split(grouped, np.flatnonzero(np.diff(labels[grouped])) + 1):
        options = threshold, min(most, len(group)), by_distance
        kept.append(group[_kernels.suppress_boxes(boxes[group], labels[group], *options)])
    return order[np.sort(np.concatenate(kept))[:limit]]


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
    corners = check_boxes("boxes", boxes)
    count = len(corners)
    merits = check_one_per_box("scores", scores, count)
    if np.isnan(merits).any():
        raise ValueError(f"scores must be numbers, got NaN at index {np.isnan(merits).argmax()}")
    groups = np.zeros(count, np.int64) if labels is None else check_labels("labels", labels, count)
    threshold = check_number("iou_threshold", iou_threshold, 0, 1)
    limit = count if limit is None else min(count, check_int("limit", limit, 0))
    return wrap(survivors(corners, merits, groups, threshold, limit=limit))
