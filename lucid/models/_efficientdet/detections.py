"""From the network's outputs for one image to its list of objects."""

import math

import numpy as np

from lucid._base.arrays import Array
from lucid._tensor import Tensor, wrap
from lucid.models._efficientdet.boxes import decode, nms
from lucid.nn import functional as F

__all__ = ["detections", "logit"]

# Pairs of an anchor and a class that go on to suppression, unless more detections are asked for.
_CANDIDATES = 5000


def logit(chance: float) -> float:
    if chance in (0, 1):
        return math.inf if chance else -math.inf
    return math.log(chance / (1 - chance))


def detections(
    logits: Array,
    offsets: Array,
    anchors: Array,
    size: tuple[int, ...],
    score_threshold: float,
    iou_threshold: float,
    limit: int,
) -> dict[str, Tensor]:
    """The boxes, scores and labels, best first, in an image of `size` (height, width)."""
    flat, most = logits.ravel(), max(_CANDIDATES, limit)
    # A NaN fails every comparison, so it would pass for an image without objects.
    if np.isnan(flat.max()) or np.isnan(offsets.max()):
        raise FloatingPointError("the model gave NaN; check its weights and the images")
    pairs = np.flatnonzero(flat > logit(score_threshold))
    if len(pairs) > most:
        pairs = np.sort(pairs[np.argpartition(flat[pairs], -most)[-most:]])
    rows, labels = np.divmod(pairs, logits.shape[1])
    boxes = decode(offsets[rows], anchors[rows])
    np.clip(boxes, 0, size[::-1] * 2, out=boxes)
    visible = (boxes[:, :2] < boxes[:, 2:]).all(1)
    boxes, merits, labels = boxes[visible], flat[pairs[visible]], labels[visible]
    kept = nms(wrap(boxes), wrap(merits), iou_threshold, labels=wrap(labels), limit=limit).data
    scores = F.sigmoid(wrap(merits[kept]))
    return {"boxes": wrap(boxes[kept]), "scores": scores, "labels": wrap(labels[kept])}
