"""Fast R-CNN (Girshick, 2015)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor, check_tensor, wrap
from lucid.models._detection import checks
from lucid.models._detection.boxes import clipped, overlaps, widened
from lucid.models._detection.matching import IGNORED, match
from lucid.models._detection.regions import roi_pool, scaled
from lucid.models._detection.selective_search import SelectiveSearch, proposals_for
from lucid.models._rcnn.heads import OBJECT_IOU, RegionDetector, sample_examples
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["FastRCNN"]


class FastRCNN(RegionDetector):
    """Fast R-CNN (Girshick, 2015), which pools each region from one map of the whole image.

    `backbone` gives that map, of `feat_channels`. Class 0 of the `num_classes` is the background.
    `proposal_generator` maps an image (C, H, W) to boxes in pixels, and is a `SelectiveSearch` by
    default. Boxes include their last pixel, as in `lucid.models.objdet.util`. The model's deltas
    are those of `bbox_to_delta`, less `bbox_reg_means` and over `bbox_reg_stds`.
    """

    _add_one = 1.0

    def __init__(
        self,
        backbone: nn.Module,
        feat_channels: int,
        num_classes: int,
        pool_size: tuple[int, int] = (7, 7),
        hidden_dim: int = 4096,
        bbox_reg_means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
        bbox_reg_stds: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
        dropout: float = 0.5,
        proposal_generator: Callable[[Tensor], ArrayLike] | None = None,
    ) -> None:
        super().__init__()
        self.backbone = check_module("backbone", backbone)
        if not (proposal_generator is None or callable(proposal_generator)):
            raise TypeError(f"proposal_generator must be callable, got {proposal_generator!r}")
        self.proposal_generator = proposal_generator
        scaling = bbox_reg_means, bbox_reg_stds
        self._build_head(feat_channels, num_classes, pool_size, hidden_dim, dropout, *scaling)

    def _proposals(self, image: Array) -> Array:
        if self.proposal_generator is None:
            return proposals_for(SelectiveSearch(), image)
        boxes = checks.check_boxes("proposals", self.proposal_generator(wrap(image)))
        return clipped(boxes, *image.shape[1:])

    def propose(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `rois` (R, 4) and `roi_idx` (R,) that `forward` uses by default."""
        images = checks.check_images(self, "images", images)
        return self._fractions([self._proposals(image) for image in images.numpy()], images)

    def forward(
        self,
        images: Tensor,
        rois: ArrayLike | None = None,
        roi_idx: ArrayLike | None = None,
        *,
        return_feats: bool = False,
    ) -> tuple[Tensor, ...]:
        """Return logits (R, num_classes) and deltas (R, 4 * num_classes), and the map if asked.

        `rois` (R, 4) are fractions of the width and height of the images that `roi_idx` (R,) names.
        """
        images = checks.check_images(self, "images", images)
        boxes, owners = self._check_rois(rois, roi_idx, images) or self.propose(images)
        maps = self._check_map(self.backbone(images))
        outputs = self._head(roi_pool(maps, scaled(boxes, *maps.shape[2:]), owners, self.pool_size))
        return (*outputs, maps) if return_feats else outputs

    def sample_rois(
        self,
        images: Tensor,
        targets: Sequence[checks.Target],
        rois: ArrayLike | None = None,
        roi_idx: ArrayLike | None = None,
        *,
        rois_per_image: int = 64,
        min_background_iou: float = 0.1,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Draw a training batch: `rois` and `roi_idx`, and `labels` and `reg_targets` for the loss.

        `targets` has a dict of "boxes" (M, 4) in pixels and "labels" (M,), from 1 up, for each
        image. Up to a quarter of the regions overlap an object by 0.5 or more. The others are
        background, and overlap one by at least `min_background_iou`, if the image has any.
        """
        images = checks.check_images(self, "images", images)
        truths = checks.check_targets(targets, len(images), range(1, self.num_classes))
        count = check_int("rois_per_image", rois_per_image, 1)
        least = check_number("min_background_iou", min_background_iou, 0, OBJECT_IOU)
        given, owners = self._check_rois(rois, roi_idx, images) or self.propose(images)
        proposals, examples = self._pixels(given, images), []
        for image, objects in enumerate(truths):
            inside = clipped(objects.boxes, *images.shape[2:])
            boxes = widened(np.concatenate([proposals[owners.numpy() == image], inside]), 1)
            objects = objects._replace(boxes=widened(objects.boxes, 1))
            matches = match(objects.boxes, boxes, OBJECT_IOU, OBJECT_IOU, claim=False)
            if len(objects.boxes):
                matches[overlaps(objects.boxes, boxes).max(0) < least] = IGNORED
            examples.append(sample_examples(boxes, matches, objects, count))
        chosen, owners, labels, offsets = self._batch(examples, images)
        return chosen, owners, wrap(labels), wrap(offsets)

    def get_loss(
        self, cls_logits: Tensor, bbox_deltas: Tensor, labels: ArrayLike, reg_targets: ArrayLike
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the total, class and box losses of `forward`'s outputs, each per region.

        `labels` (R,) are the regions' classes, and `reg_targets` (R, 4) their `bbox_to_delta` to
        their objects, which is not read for the background.
        """
        logits = check_tensor("cls_logits", cls_logits)
        deltas, classes = check_tensor("bbox_deltas", bbox_deltas), self.num_classes
        if logits.shape[1:] != (classes,) or deltas.shape != (len(logits), 4 * classes):
            raise ValueError(
                f"cls_logits and bbox_deltas must have shapes (R, {classes}) and "
                f"(R, {4 * classes}), got {logits.shape} and {deltas.shape}"
            )
        kinds = checks.check_labels("labels", labels, len(logits), range(classes))
        offsets = checks.check_rows("reg_targets", reg_targets).numpy()
        if len(offsets) == len(kinds):
            offsets = np.where(kinds[:, None] > 0, offsets, 0)
        checks.check_numbers("reg_targets", offsets, (len(kinds), 4))
        class_loss, box_loss = self._losses(logits, deltas, kinds, offsets)
        return class_loss + box_loss, class_loss, box_loss

    def predict(
        self,
        images: Tensor,
        rois: ArrayLike | None = None,
        roi_idx: ArrayLike | None = None,
        score_thresh: float = 0.05,
        nms_thresh: float = 0.3,
        top_k: int = 100,
    ) -> list[dict[str, Tensor]]:
        """Return a dict of "boxes" (M, 4) in pixels, "scores" (M,) and "labels" (M,) per image.

        They come best first, at most `top_k` of a class. The model runs in eval mode, without
        gradients.
        """
        images = checks.check_images(self, "images", images)
        limits = self._check_limits(score_thresh, nms_thresh, top_k)
        with inference(self):
            regions = self._check_rois(rois, roi_idx, images) or self.propose(images)
            return self._detections(images, regions, self(images, *regions), limits)
