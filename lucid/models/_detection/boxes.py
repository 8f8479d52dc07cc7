"""The geometry of boxes, which lie along the last axis.

Matching and prediction call it on arrays, and losses on tensors, through which gradients flow.
"""

import math
from types import ModuleType
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

import lucid
from lucid._base.arrays import Array
from lucid._base.checks import check_choice
from lucid._tensor import Tensor, beside
from lucid.models._detection.checks import check_boxes, check_rows

__all__ = [
    "MAX_LOG_RATIO",
    "box_convert",
    "box_iou",
    "centres_and_sizes",
    "clipped",
    "complete_iou",
    "corners",
    "decode",
    "encode",
    "generalized_iou",
    "has_area",
    "overlaps",
    "paired_iou",
    "widened",
]

_V = TypeVar("_V", Array, Tensor)
_Format = Literal["xyxy", "xywh", "cxcywh"]

# A box is at most this much longer than its anchor, so that a wild offset cannot overflow.
MAX_LOG_RATIO = math.log(1000 / 16)


def _library(values: Array | Tensor) -> ModuleType:
    return lucid if isinstance(values, Tensor) else np


def _ratio(part: _V, whole: _V) -> _V:
    """The quotient, or zero where both are zero."""
    return part / (whole + (whole <= 0))


def centres_and_sizes(boxes: _V) -> tuple[_V, _V]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def corners(centres: _V, sizes: _V) -> _V:
    return _library(centres).concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def widened(boxes: _V, amount: float) -> _V:
    """With `amount` added to right and bottom: 1 turns a box of last pixels into one of edges."""
    if not amount:
        return boxes
    if isinstance(boxes, Tensor):
        return boxes + beside(np.array([0, 0, amount, amount], boxes.data.dtype), boxes)
    return boxes + np.array([0, 0, amount, amount], np.asarray(boxes).dtype)


def clipped(boxes: _V, height: float, width: float) -> _V:
    """The boxes with every x in [0, width] and every y in [0, height]."""
    limits = (width, height, width, height)
    sides = [boxes[..., side].clip(0, limit) for side, limit in enumerate(limits)]
    return _library(boxes).stack(sides, -1)


def has_area(boxes: Array) -> Array:
    return (boxes[..., 0] < boxes[..., 2]) & (boxes[..., 1] < boxes[..., 3])


def _shared_and_union(first: _V, second: _V) -> tuple[_V, _V]:
    library = _library(first)
    left, top, right, bottom = (first[..., side] for side in range(4))
    lefts, tops, rights, bottoms = (second[..., side] for side in range(4))
    width = library.maximum(library.minimum(right, rights) - library.maximum(left, lefts), 0)
    height = library.maximum(library.minimum(bottom, bottoms) - library.maximum(top, tops), 0)
    shared = width * height
    return shared, (right - left) * (bottom - top) + (rights - lefts) * (bottoms - tops) - shared


def _enclosing_size(first: _V, second: _V) -> _V:
    library = _library(first)
    far = library.maximum(first[..., 2:], second[..., 2:])
    return far - library.minimum(first[..., :2], second[..., :2])


def paired_iou(first: _V, second: _V) -> _V:
    """The intersection over union of boxes that broadcast against each other."""
    return _ratio(*_shared_and_union(first, second))


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over union (M, K) of boxes (M, 4) with boxes (K, 4)."""
    return paired_iou(first[:, None], np.asfortranarray(second))


def generalized_iou(first: _V, second: _V) -> _V:
    """`paired_iou`, less the share of the box around both that neither covers (GIoU)."""
    shared, union = _shared_and_union(first, second)
    size = _enclosing_size(first, second)
    around = size[..., 0] * size[..., 1]
    return _ratio(shared, union) - _ratio(around - union, around)


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """`paired_iou`, less the centres' distance and the shapes' difference (CIoU)."""
    iou = paired_iou(first, second)
    (centre, size), (other_centre, other_size) = map(centres_and_sizes, (first, second))
    diagonal = _enclosing_size(first, second).square().sum(-1)
    distance = _ratio((centre - other_centre).square().sum(-1), diagonal)
    angle, other_angle = (_ratio(x[..., 0], x[..., 1]).arctan() for x in (size, other_size))
    skew = (angle - other_angle).square() * (4 / math.pi**2)
    return iou - distance - _ratio(skew, 1 - iou + skew).detach() * skew


def encode(boxes: _V, anchors: _V) -> _V:
    """Each box as offsets from its anchor: the centre's shift in anchor sizes, then log ratios."""
    library = _library(boxes)
    centres, sizes = centres_and_sizes(boxes)
    origins, units = centres_and_sizes(anchors)
    return library.concatenate([(centres - origins) / units, library.log(sizes / units)], -1)


def decode(
    offsets: _V, anchors: _V, least_size: float = 0.0, max_log_ratio: float = MAX_LOG_RATIO
) -> _V:
    """The inverse of `encode`."""
    library = _library(offsets)
    origins, units = centres_and_sizes(anchors)
    sizes = library.exp(library.minimum(offsets[..., 2:], max_log_ratio)) * units
    return corners(origins + offsets[..., :2] * units, library.maximum(sizes, least_size))


def box_iou(boxes1: ArrayLike, boxes2: ArrayLike) -> Tensor:
    """Return the intersection over union (M, K) of boxes (M, 4) with boxes (K, 4).

    A box is (left, top, right, bottom). One without area overlaps nothing. No gradient flows.
    """
    first, second = check_rows("boxes1", boxes1), check_rows("boxes2", boxes2)
    check_boxes("boxes1", first)
    check_boxes("boxes2", second)
    return paired_iou(first.detach()[:, None], second.detach())


def box_convert(boxes: ArrayLike, source: _Format, target: _Format) -> Tensor:
    """Return boxes (M, 4) in another format. Gradients flow.

    "xyxy" is (left, top, right, bottom), "xywh" is (left, top, width, height), and "cxcywh" has
    the centre and then the size.
    """
    for name, value in ("source", source), ("target", target):
        check_choice(name, value, ("xyxy", "xywh", "cxcywh"))
    rows = check_rows("boxes", boxes)
    if source == target:
        return rows.clone()
    first, second = rows[:, :2], rows[:, 2:]
    size = second - first if source == "xyxy" else second
    low = first - size / 2 if source == "cxcywh" else first
    first = low + size / 2 if target == "cxcywh" else low
    return lucid.concatenate([first, low + size if target == "xyxy" else size], 1)
