"""The anchors of an image, and which object each should find (Lin et al., 2017)."""

import functools

import numpy as np

from lucid._base.arrays import Array
from lucid.models._efficientdet.boxes import overlaps

__all__ = ["ANCHORS_PER_CELL", "BACKGROUND", "IGNORED", "STRIDES", "anchor_boxes", "match"]

STRIDES = (8, 16, 32, 64, 128)
BACKGROUND, IGNORED = -1, -2  # As the focal loss reads them.

_SCALES = (1, 2 ** (1 / 3), 2 ** (2 / 3))
_ASPECTS = (1, 2, 0.5)  # Width over height.
ANCHORS_PER_CELL = len(_SCALES) * len(_ASPECTS)

_OBJECT_IOU, _BACKGROUND_IOU = 0.5, 0.4


@functools.lru_cache(maxsize=4)
def anchor_boxes(height: int, width: int, anchor_scale: float) -> Array:
    """Read-only float32 boxes (A, 4), ordered by stride, row, column, scale and aspect."""
    sizes = np.array([(s * a**0.5, s / a**0.5) for s in _SCALES for a in _ASPECTS]) * anchor_scale
    around_centre = np.hstack([-sizes, sizes]) / 2
    levels = []
    for stride in STRIDES:
        y, x = np.indices((-(-height // stride), -(-width // stride))) + 0.5
        centres = np.stack([x, y, x, y], -1).reshape(-1, 1, 4)
        levels.append(((centres + around_centre) * stride).reshape(-1, 4))
    anchors = np.concatenate(levels, dtype=np.float32)
    anchors.flags.writeable = False
    return anchors


def match(boxes: Array, anchors: Array) -> Array:
    """For each anchor, the index of the box that it should find, or BACKGROUND or IGNORED."""
    if not len(boxes):
        return np.full(len(anchors), BACKGROUND)
    iou = overlaps(boxes, anchors)
    best = iou.max(0)
    matches = np.where(best < _BACKGROUND_IOU, BACKGROUND, IGNORED)
    close = np.flatnonzero(best >= _OBJECT_IOU)
    matches[close] = iou[:, close].argmax(0)
    # Each box also claims its best unclaimed anchor, or a small or thin one would never be learned.
    for index, row in enumerate(iou):
        anchor = row.argmax()
        if row[anchor] > 0:
            matches[anchor] = index
            iou[:, anchor] = 0
    return matches
