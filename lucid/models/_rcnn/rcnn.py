"""R-CNN (Girshick et al., 2014)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_int, check_number
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor, beside
from lucid.models._detection import checks
from lucid.models._detection.boxes import centres_and_sizes, corners, has_area, overlaps, widened
from lucid.models._detection.matching import match
from lucid.models._detection.regions import roi_align
from lucid.models._detection.selective_search import SelectiveSearch, proposals_for
from lucid.models._rcnn import heads
from lucid.nn import functional as F
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["RCNN"]

_REFINED_IOU = 0.6  # Only regions this close to an object learn to move towards it.
_CROPS_AT_ONCE = 64  # An image's 2,000 crops of 224 × 224 would take 1.2 GB.
_NO_BOXES = np.empty((0, 4), np.float64)


class RCNN(nn.Module):
    """R-CNN (Girshick et al., 2014), which runs `backbone` on a warped crop of each region.

    `backbone` maps crops (R, C, *warper_output_size) to `feat_dim` features. Class 0 of the
    `num_classes` is the background. An image is divided by its maximum, if that is above 1, and
    `image_means / pixel_scale` is subtracted. With `add_one`, a box includes its last pixel. Each
    crop has `context` pixels of the region's surroundings on every side; the paper has 16.
    """

    def __init__(
        self,
        backbone: nn.Module,
        feat_dim: int,
        num_classes: int,
        *,
        image_means: Sequence[float] = (0.485, 0.456, 0.406),
        pixel_scale: float = 1.0,
        warper_output_size: tuple[int, int] = (224, 224),
        nms_iou_thresh: float = 0.3,
        score_thresh: float = 0.0,
        add_one: bool = True,
        context: int = 0,
    ) -> None:
        super().__init__()
        self.backbone = check_module("backbone", backbone)
        self.feat_dim = check_int("feat_dim", feat_dim, 1)
        self.num_classes = check_int("num_classes", num_classes, 2)
        scale = check_number("pixel_scale", pixel_scale, 0, open_low=True, open_high=True)
        means = checks.check_numbers("image_means", image_means, (None,))
        self.image_means = tuple((means / scale).tolist())
        self.warper_output_size = size = checks.check_size("warper_output_size", warper_output_size)
        self.context = check_int("context", context, 0, (min(size) - 1) // 2)
        self.nms_iou_thresh = check_number("nms_iou_thresh", nms_iou_thresh, 0, 1)
        self.score_thresh = check_number("score_thresh", score_thresh, 0, 1)
        self.add_one = check_flag("add_one", add_one)
        self.selective_search = SelectiveSearch()
        self.cls_score, self.bbox_pred = heads.output_layers(self.feat_dim, self.num_classes)

    def _images(self, images: Tensor) -> Tensor:
        return checks.check_images(self, "images", images, len(self.image_means))

    def _regions(self, images: Tensor, rois: Sequence[ArrayLike] | None) -> list[Array]:
        if rois is None:
            found = [proposals_for(self.selective_search, image) for image in images.numpy()]
            return [widened(boxes, 1 - self.add_one) for boxes in found]
        named = checks.one_per_image("rois", rois, len(images.data), "tensor")
        return [
            checks.check_boxes(name, checks.check_rows(name, each).numpy())
            for name, each in named.items()
        ]

    def _features(self, images: Tensor, boxes: Array, owners: Array) -> Tensor:
        crops = roi_align(images, boxes, owners, self.warper_output_size, samples=1)
        features = self.backbone(crops)
        if not isinstance(features, Tensor) or features.size != len(boxes) * self.feat_dim:
            raise ValueError(
                f"RCNN: backbone must give feat_dim ({self.feat_dim}) features for each of "
                f"{len(boxes)} crops, got {getattr(features, 'shape', type(features).__name__)}"
            )
        return features.reshape(-1, self.feat_dim)

    def forward(
        self, images: Tensor, rois: Sequence[ArrayLike] | None = None, *, return_feats: bool = False
    ) -> tuple[Tensor, ...]:
        """Return logits (R, num_classes) and deltas (R, num_classes, 4), and the features if asked.

        `rois` has each image's boxes in pixels. By default `selective_search` proposes them.
        """
        images = self._images(images)
        boxes, owners = heads.joined(self._regions(images, rois), _NO_BOXES)
        centres, sizes = centres_and_sizes(widened(boxes, self.add_one))
        sides = np.array(self.warper_output_size[::-1])
        boxes = corners(centres, sizes * sides / (sides - 2 * self.context))
        images = images.astype(self.cls_score.weight.dtype)
        means = np.array(self.image_means, images.data.dtype)[:, None, None]
        images = images / images.max((1, 2, 3), keepdims=True).clip(1) - beside(means, images)
        # In training, the backbone's batch norms should see all crops together.
        step = max(1, len(boxes)) if self.training else _CROPS_AT_ONCE
        parts = [
            self._features(images, boxes[start : start + step], owners[start : start + step])
            for start in range(0, len(boxes), step)
        ]
        features = concatenate(parts) if parts else self.cls_score.weight[:0]
        deltas = self.bbox_pred(features).reshape(-1, self.num_classes, 4)
        return (self.cls_score(features), deltas, features)[: 3 if return_feats else 2]

    def get_loss(
        self,
        images: Tensor,
        targets: Sequence[checks.Target],
        rois: Sequence[ArrayLike] | None = None,
        *,
        rois_per_image: int = 128,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run the model on a sample of regions, and return the total, class and box losses.

        `targets` has a dict of "boxes" (M, 4) and "labels" (M,), from 1 up, for each image.
        """
        images = self._images(images)
        truths = checks.check_targets(targets, len(images), range(1, self.num_classes))
        count = check_int("rois_per_image", rois_per_image, 1)
        examples, refined = [], []
        for objects, proposed in zip(truths, self._regions(images, rois), strict=True):
            objects = objects._replace(boxes=widened(objects.boxes, self.add_one))
            boxes = np.concatenate([widened(proposed, self.add_one), objects.boxes])
            boxes = boxes[has_area(boxes)]
            matches = match(objects.boxes, boxes, heads.OBJECT_IOU, heads.OBJECT_IOU, claim=False)
            examples.append(heads.sample_examples(boxes, matches, objects, count))
            closest = overlaps(objects.boxes, examples[-1].boxes).max(0, initial=0)
            refined.append(closest > _REFINED_IOU)
        logits, deltas = self(images, [widened(each.boxes, -self.add_one) for each in examples])
        labels, _ = heads.joined([each.labels for each in examples], np.empty(0, np.int64))
        offsets, _ = heads.joined([each.offsets for each in examples], _NO_BOXES)
        moving, _ = heads.joined(refined, np.empty(0, bool))
        class_loss, box_loss = heads.region_losses(logits, deltas, labels, offsets, moving)
        return class_loss + box_loss, class_loss, box_loss

    def predict(
        self, images: Tensor, *, max_det_per_img: int = 100, rois: Sequence[ArrayLike] | None = None
    ) -> list[dict[str, Tensor]]:
        """Return a dict of "boxes" (M, 4), "scores" (M,) and "labels" (M,) for each image.

        They come best first. The model runs in eval mode, without gradients.
        """
        images = self._images(images)
        limit = check_int("max_det_per_img", max_det_per_img, 0)
        regions = self._regions(images, rois)
        with inference(self):
            logits, deltas = self(images, regions)
        chances, offsets = F.softmax(logits).numpy(), deltas.numpy()
        boxes, owners = heads.joined(regions, offsets[:, 0])
        options = images.shape[2:], float(self.add_one), (self.score_thresh, self.nms_iou_thresh)
        return [
            heads.class_detections(chances[own], offsets[own], boxes[own], *options, limit=limit)
            for own in (owners == image for image in range(len(images)))
        ]
