"""What the R-CNNs do with a region's features: score it, refine its box, and learn both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._ops.suppression import survivors
from lucid._tensor import Tensor, beside, wrap
from lucid.models._detection import checks
from lucid.models._detection.boxes import clipped, decode, encode, has_area, widened
from lucid.models._detection.checks import Objects
from lucid.models._detection.matching import balanced_sample
from lucid.models._detection.regions import check_owners
from lucid.models._detection.suppression import Found
from lucid.nn import functional as F

__all__ = [
    "OBJECT_IOU",
    "Examples",
    "RegionDetector",
    "box_loss",
    "class_detections",
    "joined",
    "output_layers",
    "region_losses",
    "sample_examples",
]

OBJECT_IOU = 0.5
_OBJECT_SHARE = 0.25


class Examples(NamedTuple):
    """Regions to learn from, with their classes and their offsets to their objects."""

    boxes: Array
    labels: Array
    offsets: Array


def sample_examples(boxes: Array, matches: Array, objects: Objects, count: int) -> Examples:
    """Up to `count` of the matched regions, of which a quarter at most have objects."""
    chosen = balanced_sample(matches, count, _OBJECT_SHARE)
    boxes, matches = boxes[chosen], matches[chosen]
    labels, offsets = np.zeros(len(chosen), np.int64), np.zeros_like(boxes)
    found = matches >= 0
    labels[found] = objects.labels[matches[found]]
    offsets[found] = encode(objects.boxes[matches[found]], boxes[found])
    return Examples(boxes, labels, offsets)


def joined(per_image: Sequence[Array], like: Array) -> tuple[Array, Array]:
    """All images' rows as one array, in the dtype and row shape of `like`, and each row's image."""
    owners = np.repeat(np.arange(len(per_image)), np.array([*map(len, per_image)], np.int64))
    return np.concatenate([like[:0], *per_image], dtype=like.dtype), owners


def output_layers(features: int, num_classes: int) -> tuple[nn.Linear, nn.Linear]:
    """The layers that give each class a logit and four offsets, which all start near zero."""
    layers = nn.Linear(features, num_classes), nn.Linear(features, 4 * num_classes)
    for layer, std in zip(layers, (0.01, 0.001), strict=True):
        assert layer.bias is not None
        nn.init.normal(layer.weight, 0.0, std)
        nn.init.constant(layer.bias, 0.0)
    return layers


def box_loss(offsets: Tensor, wanted: Array, beta: float = 1.0) -> Tensor:
    return F.smooth_l1_loss(
        offsets, beside(wanted.astype(offsets.data.dtype), offsets), "sum", beta
    )


def region_losses(
    logits: Tensor, deltas: Tensor, labels: Array, wanted: Array, refined: Array
) -> tuple[Tensor, Tensor]:
    """Per region: the cross entropy, and the box loss of the `refined` ones at their own class."""
    rows, count = np.flatnonzero(refined), max(1, len(labels))
    own = deltas.reshape(-1, logits.shape[1], 4)[rows, labels[rows]]
    class_loss = F.cross_entropy(logits, beside(labels, logits), reduction="sum")
    return class_loss / count, box_loss(own, wanted[rows]) / count


def class_detections(
    chances: Array,
    offsets: Array,
    boxes: Array,
    size: Sequence[int],
    add_one: float,
    thresholds: tuple[float, float],
    *,
    limit: int | None = None,
    per_class: int | None = None,
) -> dict[str, Tensor]:
    """The objects in an image of `size`, from regions' `chances` (R, C) and `offsets` (R, C, 4).

    `thresholds` are the score to exceed and the overlap that suppresses.
    """
    checks.refuse_nan(chances, offsets)
    rows, labels = np.nonzero(chances[:, 1:] > thresholds[0])
    labels = labels + 1
    moved = decode(offsets[rows, labels], widened(boxes[rows], add_one), add_one)
    found = Found(clipped(moved, *size), chances[rows, labels], labels).visible()
    found = found.at(survivors(*found, thresholds[1], limit=limit, per_label=per_class))
    # A box that the border has cut to less than a pixel still covers that pixel.
    inside = clipped(widened(found.boxes, -add_one), size[0] - add_one, size[1] - add_one)
    inside[:, 2:] = np.maximum(inside[:, 2:], inside[:, :2])
    return found._replace(boxes=inside).as_tensors()


class RegionDetector(nn.Module):
    """Fast R-CNN's head, over regions in fractions of the image. Class 0 is the background."""

    _add_one = 0.0  # What a box's width has beyond right - left.

    def _build_head(
        self,
        feat_channels: int,
        num_classes: int,
        pool_size: int | tuple[int, int],
        hidden_dim: int,
        dropout: float,
        means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
        stds: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    ) -> None:
        self.feat_channels = check_int("feat_channels", feat_channels, 1)
        self.num_classes = check_int("num_classes", num_classes, 2)
        self.pool_size = rows, cols = checks.check_size("pool_size", pool_size)
        hidden_dim = check_int("hidden_dim", hidden_dim, 1)
        self.bbox_reg_means = tuple(checks.check_numbers("bbox_reg_means", means, (4,)).tolist())
        self.bbox_reg_stds = tuple(checks.check_positive("bbox_reg_stds", stds, (4,)).tolist())
        self.dropout = nn.Dropout(check_number("dropout", dropout, 0, 1))
        self.fc1 = nn.Linear(self.feat_channels * rows * cols, hidden_dim)
        self.fc2 = nn.Linear(hidden_dim, hidden_dim)
        self.cls_score, self.bbox_pred = output_layers(hidden_dim, self.num_classes)

    def _check_map(self, maps: object) -> Tensor:
        return checks.check_images(self, "the backbone's result", maps, self.feat_channels)

    def _check_rois(
        self, rois: ArrayLike | None, roi_idx: ArrayLike | None, images: Tensor
    ) -> tuple[Tensor, Tensor] | None:
        if rois is None:
            if roi_idx is not None:
                raise ValueError("roi_idx must come with rois, got it alone")
            return None
        boxes, count = checks.check_fractions("rois", rois), len(images.data)
        if roi_idx is None:
            if count != 1:
                raise ValueError(f"roi_idx must say which of the {count} images each roi is in")
            roi_idx = np.zeros(len(boxes.data), np.int64)
        return boxes, check_owners("roi_idx", roi_idx, len(boxes.data), count)

    def _fractions(self, per_image: Sequence[Array], images: Tensor) -> tuple[Tensor, Tensor]:
        """`rois` and `roi_idx` for each image's boxes in pixels."""
        sides = np.array([images.shape[:1:-1] * 2], np.result_type(self.fc1.weight.data.dtype, "f"))
        boxes, owners = joined(per_image, sides)
        return wrap(boxes / sides), wrap(owners)

    def _pixels(self, rois: Tensor, images: Tensor) -> Array:
        return rois.numpy() * np.array(images.shape[:1:-1] * 2, rois.data.dtype)

    def _head(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        hidden = pooled.reshape(-1, self.fc1.in_features)
        for layer in self.fc1, self.fc2:
            hidden = self.dropout(F.relu(layer(hidden)))
        return self.cls_score(hidden), self.bbox_pred(hidden)

    def _batch(
        self, examples: Sequence[Examples], images: Tensor
    ) -> tuple[Tensor, Tensor, Array, Array]:
        """`rois`, `roi_idx`, the labels and the offsets of each image's examples."""
        boxes = [widened(each.boxes, -self._add_one) for each in examples]
        rois, owners = self._fractions(boxes, images)
        labels, _ = joined([each.labels for each in examples], owners.data)
        offsets, _ = joined([each.offsets for each in examples], rois.data)
        return rois, owners, labels, offsets

    def _losses(
        self, logits: Tensor, deltas: Tensor, labels: Array, offsets: Array
    ) -> tuple[Tensor, Tensor]:
        wanted = (offsets - self.bbox_reg_means) / self.bbox_reg_stds
        return region_losses(logits, deltas, labels, wanted, labels > 0)

    @staticmethod
    def _check_limits(score: float, overlap: float, top_k: int) -> tuple[float, float, int]:
        return (
            check_number("score_thresh", score, 0, 1),
            check_number("nms_thresh", overlap, 0, 1),
            check_int("top_k", top_k, 0),
        )

    def _detections(
        self,
        images: Tensor,
        regions: tuple[Tensor, Tensor],
        outputs: Sequence[Tensor],
        limits: tuple[float, float, int],
    ) -> list[dict[str, Tensor]]:
        chances, boxes = F.softmax(outputs[0]).numpy(), self._pixels(regions[0], images)
        means, stds = np.array([self.bbox_reg_means, self.bbox_reg_stds], chances.dtype)
        offsets = outputs[1].numpy().reshape(-1, self.num_classes, 4) * stds + means
        solid = has_area(widened(boxes, self._add_one))
        options = images.shape[2:], self._add_one, limits[:2]
        return [
            class_detections(chances[own], offsets[own], boxes[own], *options, per_class=limits[2])
            for own in ((regions[1].numpy() == image) & solid for image in range(len(images)))
        ]
