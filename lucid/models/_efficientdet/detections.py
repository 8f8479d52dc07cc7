"""From the network's outputs for one image to its list of objects."""

import math

import numpy as np

from lucid._base.arrays import Array
from lucid._ops.suppression import survivors
from lucid._tensor import Tensor
from lucid.models._detection.boxes import clipped, decode
from lucid.models._detection.checks import refuse_nan
from lucid.models._detection.suppression import Found, best_above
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
    refuse_nan(logits, offsets)
    pairs = best_above(logits, logit(score_threshold), max(_CANDIDATES, limit))
    rows, labels = np.divmod(pairs, logits.shape[1])
    boxes = clipped(decode(offsets[rows], anchors[rows]), *size)
    found = Found(boxes, logits[rows, labels], labels).visible()
    best = found.at(survivors(*found, iou_threshold, limit=limit)).as_tensors()
    return {**best, "scores": F.sigmoid(best["scores"])}
