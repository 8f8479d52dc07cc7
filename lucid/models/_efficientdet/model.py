"""The detector, and its eight sizes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor, wrap
from lucid.models._detection.checks import Target, check_images, check_targets
from lucid.models._efficientdet.anchors import ANCHORS_PER_CELL, STRIDES, anchor_boxes
from lucid.models._efficientdet.detections import detections, logit
from lucid.models._efficientdet.layers import BiFPN, Head
from lucid.models._efficientdet.loss import detection_loss, split_table
from lucid.models._efficientnet import EfficientNetBackbone
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.nn._inference import inference

__all__ = [
    "EfficientDet",
    "efficientdet_d0",
    "efficientdet_d1",
    "efficientdet_d2",
    "efficientdet_d3",
    "efficientdet_d4",
    "efficientdet_d5",
    "efficientdet_d6",
    "efficientdet_d7",
]

# Nearly all anchors are background, so training starts from this chance of an object.
_PRIOR = 0.01


class _Scale(NamedTuple):
    image_size: int
    backbone: int
    width: int
    pyramid_depth: int
    head_depth: int
    weighted_fusion: bool = True
    anchor_scale: float = 4.0


_SCALES = (
    _Scale(512, 0, 64, 3, 3),
    _Scale(640, 1, 88, 4, 3),
    _Scale(768, 2, 112, 5, 3),
    _Scale(896, 3, 160, 6, 4),
    _Scale(1024, 4, 224, 7, 4),
    _Scale(1280, 5, 288, 7, 4),
    _Scale(1280, 6, 384, 8, 5, False),
    _Scale(1536, 6, 384, 8, 5, False, 5.0),
)


class EfficientDet(nn.Module):
    """The object detector EfficientDet D`level` (Tan, Pang and Le, 2020).

    It takes images of any size; `image_size` is the side that it was designed for. The smallest
    anchors are `8 * anchor_scale` pixels across. Boxes are (left, top, right, bottom) in pixels,
    and labels run from 0 to `num_classes - 1`, with none for the background.

    `compound_coef` is lucid-dl's name for `level`, and its `num_anchors` can only be 9.
    """

    def __init__(
        self,
        level: int = 0,
        num_classes: int = 80,
        *,
        in_channels: int = 3,
        anchor_scale: float | None = None,
        drop_path_rate: float = 0.2,
        compound_coef: int | None = None,
        num_anchors: int = ANCHORS_PER_CELL,
    ) -> None:
        super().__init__()
        if compound_coef is not None:
            if level not in (0, compound_coef):
                raise ValueError(
                    f"level and compound_coef are one setting, got {level!r} and {compound_coef!r}"
                )
            level = check_int("compound_coef", compound_coef, 0, len(_SCALES) - 1)
        if check_int("num_anchors", num_anchors) != ANCHORS_PER_CELL:
            raise ValueError(
                f"num_anchors must be {ANCHORS_PER_CELL}, 3 sizes in 3 shapes, got {num_anchors}"
            )
        scale = _SCALES[check_int("level", level, 0, len(_SCALES) - 1)]
        self.num_classes = check_int("num_classes", num_classes, 1)
        self.in_channels = check_int("in_channels", in_channels, 1)
        self.image_size = scale.image_size
        if anchor_scale is None:
            anchor_scale = scale.anchor_scale
        self.anchor_scale = check_number(
            "anchor_scale", anchor_scale, 0, open_low=True, open_high=True
        )
        self.backbone = EfficientNetBackbone(scale.backbone, self.in_channels, drop_path_rate)
        self.bifpn = BiFPN(
            self.backbone.channels, scale.width, scale.pyramid_depth, scale.weighted_fusion
        )
        self.class_head = Head(scale.width, scale.head_depth, self.num_classes, logit(_PRIOR))
        self.box_head = Head(scale.width, scale.head_depth, 4, 0.0)

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"regressor\.header\."):
            refuse(self, "its widths, depths and backbone taps are not the paper's")
        return state

    def _images(self, images: Tensor) -> Tensor:
        return check_images(self, "images", images, self.in_channels)

    @property
    def _has_batch_statistics(self) -> bool:
        return any(
            isinstance(each, nn.BatchNorm2d) and each.training for each in self.box_head.modules()
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return class logits (N, A, num_classes) and box offsets (N, A, 4) for the A `anchors`."""
        images = self._images(images)
        if len(images) == 1 and max(images.shape[2:]) <= STRIDES[-1] and self._has_batch_statistics:
            raise ValueError(
                "EfficientDet: in training mode, images must be several or have a side above "
                f"{STRIDES[-1]} for the coarsest level's batch norms, got shape {images.shape}"
            )
        maps = self.bifpn(self.backbone(images))
        return self.class_head(maps), self.box_head(maps)

    def anchors(self, height: int, width: int) -> Tensor:
        """Return the anchor boxes (A, 4) of an image, in the order of the model's outputs."""
        size = check_int("height", height, 1), check_int("width", width, 1)
        return wrap(anchor_boxes(*size, self.anchor_scale).copy())

    def get_loss(
        self,
        images: Tensor,
        targets: Sequence[Target] | Sequence[ArrayLike],
        *,
        alpha: float = 0.25,
        gamma: float = 1.5,
        box_weight: float = 50.0,
    ) -> Tensor:
        """Run the model, and return the focal loss plus `box_weight` times the box loss.

        `targets` has a dict for each image, with "boxes" (M, 4) and "labels" (M,); M may be zero.
        Or it has tables (M, 5) of a box and a class, in which rows of class -1 are passed over.
        `alpha` is the weight of objects against background, and `gamma` mutes the easy anchors.
        """
        images = self._images(images)
        objects = check_targets(targets, len(images), range(self.num_classes), split_table)
        focus = check_number("alpha", alpha, 0, 1), check_number("gamma", gamma, 0, open_high=True)
        box_weight = check_number("box_weight", box_weight, 0, open_high=True)
        logits, offsets = self(images)
        anchors = anchor_boxes(*images.shape[2:], self.anchor_scale)
        class_loss, box_loss = detection_loss(logits, offsets, anchors, objects, *focus)
        return class_loss + box_weight * box_loss

    def predict(
        self,
        images: Tensor,
        *,
        score_threshold: float = 0.3,
        iou_threshold: float = 0.5,
        max_detections: int = 100,
    ) -> list[dict[str, Tensor]]:
        """Return a dict of "boxes" (M, 4), "scores" (M,) and "labels" (M,) for each image.

        These are the objects that score above `score_threshold` and survive `nms` within their
        class, best first and clipped to the image. The model runs in eval mode, without gradients.
        """
        images = self._images(images)
        options = (
            check_number("score_threshold", score_threshold, 0, 1),
            check_number("iou_threshold", iou_threshold, 0, 1),
            check_int("max_detections", max_detections, 0),
        )
        with inference(self):
            logits, offsets = self(images)
        size = images.shape[2:]
        anchors = anchor_boxes(*size, self.anchor_scale)
        return [
            detections(own_logits, own_offsets, anchors, size, *options)
            for own_logits, own_offsets in zip(np.asarray(logits), np.asarray(offsets), strict=True)
        ]


@register_model
def efficientdet_d0(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D0, designed for images of 512 × 512."""
    return EfficientDet(0, num_classes, **kwargs)


@register_model
def efficientdet_d1(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D1, designed for images of 640 × 640."""
    return EfficientDet(1, num_classes, **kwargs)


@register_model
def efficientdet_d2(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D2, designed for images of 768 × 768."""
    return EfficientDet(2, num_classes, **kwargs)


@register_model
def efficientdet_d3(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D3, designed for images of 896 × 896."""
    return EfficientDet(3, num_classes, **kwargs)


@register_model
def efficientdet_d4(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D4, designed for images of 1024 × 1024."""
    return EfficientDet(4, num_classes, **kwargs)


@register_model
def efficientdet_d5(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D5, designed for images of 1280 × 1280."""
    return EfficientDet(5, num_classes, **kwargs)


@register_model
def efficientdet_d6(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D6, designed for images of 1280 × 1280."""
    return EfficientDet(6, num_classes, **kwargs)


@register_model
def efficientdet_d7(num_classes: int = 80, **kwargs: Any) -> EfficientDet:
    """EfficientDet-D7, designed for images of 1536 × 1536."""
    return EfficientDet(7, num_classes, **kwargs)
