"""The region proposal network of Faster R-CNN."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lucid import nn
from lucid._base.arrays import Array
from lucid._functions.joining import concatenate
from lucid._ops.suppression import survivors
from lucid._tensor import Tensor, beside
from lucid.models._detection.anchors import tiled_anchors
from lucid.models._detection.boxes import clipped, decode, encode
from lucid.models._detection.checks import Objects, refuse_nan
from lucid.models._detection.matching import balanced_sample, match
from lucid.models._detection.suppression import Found, best_above
from lucid.models._rcnn.heads import box_loss, joined
from lucid.nn import functional as F

__all__ = ["AnchorScores", "Level", "ProposalNetwork"]

# The paper's settings, and the bend of the box loss in its authors' code.
_BACKGROUND_IOU, _OBJECT_IOU, _SUPPRESSING_IOU = 0.3, 0.7, 0.7
_ANCHORS_PER_IMAGE, _OBJECT_SHARE = 256, 0.5
_BETA = 1 / 9
_LEAST_SIDE = 1.0


class Level(NamedTuple):
    """A map, the pixels between its cells, and the (width, height) of each cell's anchors."""

    maps: Tensor
    stride: float
    sizes: Array


class AnchorScores(NamedTuple):
    """The `logits` (N, A) of an object at the `anchors` (A, 4), and the `offsets` (N, A, 4) to it.

    `levels` (A,) tells which map each anchor lies on.
    """

    logits: Tensor
    offsets: Tensor
    anchors: Array
    levels: Array

    def proposals(self, size: Sequence[int], candidates: int, limit: int) -> list[Array]:
        """Each image's best `limit` boxes, after suppression among each level's `candidates`."""
        refuse_nan(*(outputs := (self.logits.numpy(), self.offsets.numpy())))
        on_levels = [np.flatnonzero(self.levels == level) for level in range(self.levels[-1] + 1)]
        results = []
        for logits, offsets in zip(*outputs, strict=True):
            best = [own[best_above(logits[own], -math.inf, candidates)] for own in on_levels]
            rows = np.concatenate(best)
            boxes = clipped(decode(offsets[rows], self.anchors[rows]), *size)
            found = Found(boxes, logits[rows], self.levels[rows])
            found = found.at(np.flatnonzero((boxes[:, 2:] - boxes[:, :2] >= _LEAST_SIDE).all(1)))
            results.append(found.boxes[survivors(*found, _SUPPRESSING_IOU, limit=limit)])
        return results

    def losses(self, truths: Sequence[Objects]) -> tuple[Tensor, Tensor]:
        """The cross entropy and the box loss, per anchor of a random sample."""
        sampled, present, wanted = [], [], []
        for boxes, _ in truths:
            matches = match(boxes, self.anchors, _BACKGROUND_IOU, _OBJECT_IOU)
            rows = balanced_sample(matches, _ANCHORS_PER_IMAGE, _OBJECT_SHARE)
            found = rows[matches[rows] >= 0]
            sampled.append(rows)
            present.append(matches[rows] >= 0)
            wanted.append(encode(boxes[matches[found]], self.anchors[found]))
        rows, images = joined(sampled, self.levels)
        has_object, _ = joined(present, np.empty(0, bool))
        logits, count = self.logits[images, rows], max(1, len(rows))
        truth = beside(has_object.astype(logits.data.dtype), logits)
        class_loss = F.binary_cross_entropy_with_logits(logits, truth, reduction="sum")
        offsets = self.offsets[images[has_object], rows[has_object]]
        return class_loss / count, box_loss(offsets, joined(wanted, self.anchors)[0], _BETA) / count


class ProposalNetwork(nn.Module):
    """A small network that slides over every level, and judges each cell's `anchors`."""

    def __init__(self, channels: int, anchors: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.cls_logits = nn.Conv2d(channels, anchors, 1)
        self.bbox_pred = nn.Conv2d(channels, 4 * anchors, 1)
        for layer in self.conv, self.cls_logits, self.bbox_pred:
            assert layer.bias is not None
            nn.init.normal(layer.weight, 0.0, 0.01)
            nn.init.constant(layer.bias, 0.0)

    def forward(self, levels: Sequence[Level]) -> AnchorScores:
        logits, offsets, anchors = [], [], []
        for maps, stride, sizes in levels:
            anchors.append(tiled_anchors(sizes, maps.shape[2], maps.shape[3], stride))
            hidden, count = F.relu(self.conv(maps)), len(anchors[-1])
            logits.append(self.cls_logits(hidden).transpose((0, 2, 3, 1)).reshape(-1, count))
            offsets.append(self.bbox_pred(hidden).transpose((0, 2, 3, 1)).reshape(-1, count, 4))
        boxes = joined(anchors, np.empty((0, 4), np.float32))
        return AnchorScores(concatenate(logits, 1), concatenate(offsets, 1), *boxes)
