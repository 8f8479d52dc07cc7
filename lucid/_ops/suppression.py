"""Non-maximum suppression of boxes (left, top, right, bottom)."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.record import without_gradient

__all__ = ["nms", "survivors"]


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
    """The indices of the best `limit` boxes that stay, with at most `per_label` of a label.

    csrc/generic/suppress.h defines the rest.
    """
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


@without_gradient
def nms(
    boxes: Array, scores: Array, labels: Array | None, *, threshold: float, limit: int | None
) -> Array:
    groups = np.zeros(len(boxes), np.int64) if labels is None else labels.astype(np.int64)
    return survivors(boxes, scores, groups, threshold, limit=limit)
