"""Boxes, each a row (left, top, right, bottom) in pixels."""

import math
from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._base.dtypes import compute_dtype
from lucid._tensor import Tensor, as_tensor, wrap

__all__ = ["box_iou", "check_boxes", "check_labels", "decode", "encode", "nms", "overlaps"]

# A box is at most this much longer than its anchor, so that a wild offset cannot overflow.
_MAX_LOG_RATIO = math.log(1000 / 16)


def _reals(name: str, value: Any) -> Array:
    array = as_tensor(name, value).data
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
    return array


def _one_per_box(name: str, array: Array, count: int) -> Array:
    if array.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), one per box, got {array.shape}")
    return array


def check_boxes(name: str, value: Any) -> Array:
    """Return `value` as a float array (M, 4), if it is finite and no box is inside out."""
    boxes = _reals(name, value)
    if boxes.shape != (0,) and boxes.shape[1:] != (4,):
        raise ValueError(f"{name} must have shape (M, 4), got {boxes.shape}")
    boxes = boxes.reshape(-1, 4).astype(compute_dtype(boxes.dtype), copy=False)
    valid = np.isfinite(boxes).all(1) & (boxes[:, :2] <= boxes[:, 2:]).all(1)
    if not valid.all():
        raise ValueError(
            f"{name} must hold finite rows (left, top, right, bottom) with left <= right and "
            f"top <= bottom, got {boxes[valid.argmin()].tolist()}"
        )
    return boxes


def check_labels(name: str, value: Any, count: int) -> Array:
    """Return `value` as an int64 array, if it has an integer for each of `count` boxes."""
    labels = _one_per_box(name, _reals(name, value), count)
    if count and labels.dtype.kind == "f":
        raise TypeError(f"{name} must hold integers, got {labels.dtype}")
    return labels.astype(np.int64, copy=False)


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over union (M, K) of boxes (M, 4) with boxes (K, 4)."""
    left, top, right, bottom = first.T[:, :, None]
    lefts, tops, rights, bottoms = np.ascontiguousarray(second.T)
    shared = np.maximum(np.minimum(right, rights) - np.maximum(left, lefts), 0)
    shared *= np.maximum(np.minimum(bottom, bottoms) - np.maximum(top, tops), 0)
    union = (right - left) * (bottom - top) + (rights - lefts) * (bottoms - tops) - shared
    return np.divide(shared, union, out=shared, where=union > 0)


def _centres_and_sizes(boxes: Array) -> tuple[Array, Array]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]


def encode(boxes: Array, anchors: Array) -> Array:
    """Each box as offsets from its anchor: the centre's shift in anchor sizes, then log ratios."""
    centres, sizes = _centres_and_sizes(boxes)
    origins, units = _centres_and_sizes(anchors)
    return np.hstack([(centres - origins) / units, np.log(sizes / units)])


def decode(offsets: Array, anchors: Array) -> Array:
    """The inverse of `encode`."""
    origins, units = _centres_and_sizes(anchors)
    centres = origins + offsets[:, :2] * units
    halves = np.exp(np.minimum(offsets[:, 2:], _MAX_LOG_RATIO)) * units / 2
    return np.hstack([centres - halves, centres + halves])


def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Return the intersection over union (M, K) of boxes (M, 4) with boxes (K, 4).

    A box is (left, top, right, bottom). One without area overlaps nothing. No gradient flows.
    """
    return wrap(overlaps(check_boxes("boxes1", boxes1), check_boxes("boxes2", boxes2)))


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float = 0.5,
    *,
    labels: Tensor | None = None,
    limit: int | None = None,
) -> Tensor:
    """Return the indices of the boxes (M, 4) that survive non-maximum suppression, best first.

    Going down the scores, a box is dropped if its `box_iou` with one already kept is above
    `iou_threshold`. Of equal scores the earlier comes first. With `labels`, only boxes of the same
    label compete. At most `limit` are kept.
    """
    corners = check_boxes("boxes", boxes)
    count = len(corners)
    merits = _one_per_box("scores", _reals("scores", scores), count).astype(np.float64)
    if np.isnan(merits).any():
        raise ValueError(f"scores must be numbers, got NaN at index {np.isnan(merits).argmax()}")
    groups = np.zeros(count, np.int64) if labels is None else check_labels("labels", labels, count)
    threshold = check_number("iou_threshold", iou_threshold, 0, 1)
    limit = count if limit is None else min(count, check_int("limit", limit, 0))
    order = np.argsort(-merits, kind="stable")
    return wrap(order[_kernels.suppress_boxes(corners[order], groups[order], threshold, limit)])
