"""Faster R-CNN (Ren et al., 2015), and its form on a feature pyramid (Lin et al., 2017)."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_int
from lucid._tensor import Tensor
from lucid.models._detection import checks, regions
from lucid.models._detection.anchors import anchor_sizes as sizes_of
from lucid.models._detection.backbones import FPN, ResNetTrunk
from lucid.models._detection.boxes import clipped, has_area
from lucid.models._detection.matching import match
from lucid.models._legacy import State, has_key, refuse
from lucid.models._rcnn.heads import OBJECT_IOU, RegionDetector, sample_examples
from lucid.models._rcnn.proposals import AnchorScores, Level, ProposalNetwork
from lucid.models._registry import register_model
from lucid.models._resnet import resnet_50, resnet_101
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["FasterRCNN", "faster_rcnn_resnet_50_fpn", "faster_rcnn_resnet_101_fpn"]

_PYRAMID_MAPS = 4
_CELLS_PER_ANCHOR = 8  # On a pyramid, an anchor's side is about this many strides.
_SAMPLES = 2

_Features = Tensor | Sequence[Tensor]


class _Budget(NamedTuple):
    """The candidates of a level and the proposals of an image, and the regions that it learns."""

    training: tuple[int, int]
    testing: tuple[int, int]
    examples: int


_BUDGETS = {
    False: _Budget((12_000, 2000), (6000, 300), 128),
    True: _Budget((2000, 2000), (1000, 1000), 512),
}


class FasterRCNN(RegionDetector):
    """Faster R-CNN (Ren et al., 2015): Fast R-CNN with proposals from a network on the same map.

    `backbone` gives one map of `feat_channels`, whose cells are `anchor_stride` pixels apart. Each
    cell has an anchor for every side in `anchor_sizes` and height over width in `aspect_ratios`.

    With `use_fpn` it gives four maps instead, each half the size of the last. A fifth is sampled
    from the fourth, and each of up to five `anchor_sizes` lies on a level of its own.

    Class 0 of the `num_classes` is the background. Boxes are (left, top, right, bottom).
    """

    def __init__(
        self,
        backbone: nn.Module,
        feat_channels: int,
        num_classes: int,
        *,
        use_fpn: bool = False,
        anchor_sizes: Sequence[float] = (128, 256, 512),
        aspect_ratios: Sequence[float] = (0.5, 1.0, 2.0),
        anchor_stride: int = 16,
        pool_size: tuple[int, int] = (7, 7),
        hidden_dim: int = 4096,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.backbone = check_module("backbone", backbone)
        self.use_fpn = check_flag("use_fpn", use_fpn)
        sides = checks.check_positive("anchor_sizes", anchor_sizes, (None,))
        ratios = checks.check_positive("aspect_ratios", aspect_ratios, (None,))
        if self.use_fpn and len(sides) > _PYRAMID_MAPS + 1:
            raise ValueError(
                f"anchor_sizes must be at most {_PYRAMID_MAPS + 1} with use_fpn, one for each "
                f"level, got {len(sides)}"
            )
        self.anchor_sizes, self.aspect_ratios = tuple(sorted(sides.tolist())), (*ratios.tolist(),)
        self.anchor_stride = check_int("anchor_stride", anchor_stride, 1)
        self._build_head(feat_channels, num_classes, pool_size, hidden_dim, dropout)
        per_cell = len(ratios) * (1 if self.use_fpn else len(sides))
        self.rpn = ProposalNetwork(self.feat_channels, per_cell)

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"rpn\.anchor_generator\."):
            refuse(self, "its proposal network was trained on other anchors, on one level only")
        return state

    def _maps(self, feats: _Features) -> list[Tensor]:
        if not self.use_fpn:
            return [self._check_map(feats)]
        maps = regions.check_pyramid(self, "the backbone's result", feats, _PYRAMID_MAPS)
        sides = np.array([self._check_map(each).shape[2:] for each in maps])
        if (abs(sides[:-1] / 2 - sides[1:]) > 1).any():
            raise ValueError(
                f"FasterRCNN: each of the backbone's maps must be half as large as the one before, "
                f"got {', '.join(str(each.shape) for each in maps)}"
            )
        return maps

    def _anchor_scores(self, feats: _Features, images: Tensor) -> AnchorScores:
        maps, aspects = self._maps(feats), [1 / ratio for ratio in self.aspect_ratios]
        seen = max(images.shape[2:]) / max(maps[0].shape[2:])
        stride = 2.0 ** round(math.log2(seen))
        if not self.use_fpn:
            # Anchors at a stride that the map cannot have would lie beside what their cells see.
            stride = self.anchor_stride if 2 / 3 < seen / self.anchor_stride < 3 / 2 else stride
            return self.rpn([Level(maps[0], stride, sizes_of(self.anchor_sizes, aspects))])
        maps.append(maps[-1][:, :, ::2, ::2])
        first = round(math.log2(self.anchor_sizes[0] / (_CELLS_PER_ANCHOR * stride)))
        first = min(max(first, 0), len(maps) - len(self.anchor_sizes))
        levels = [
            Level(maps[level], stride * 2**level, sizes_of([side], aspects))
            for level, side in enumerate(self.anchor_sizes, first)
        ]
        return self.rpn(levels)

    def _proposals(self, scores: AnchorScores, images: Tensor) -> list[Array]:
        budget = _BUDGETS[self.use_fpn]
        counts = budget.training if self.training else budget.testing
        return scores.proposals(images.shape[2:], *counts)

    def _proposed(self, feats: _Features, images: Tensor) -> tuple[Tensor, Tensor]:
        return self._fractions(self._proposals(self._anchor_scores(feats, images), images), images)

    def propose(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `rois` (R, 4) and `roi_idx` (R,) that `forward` proposes in eval mode."""
        images = checks.check_images(self, "images", images)
        with inference(self):
            return self._proposed(self.backbone(images), images)

    def forward(
        self,
        images: Tensor,
        rois: ArrayLike | None = None,
        roi_idx: ArrayLike | None = None,
        *,
        return_feats: bool = False,
    ) -> tuple[Any, ...]:
        """Return logits (R, num_classes) and deltas (R, 4 * num_classes), and the maps if asked.

        `rois` (R, 4) are fractions of the width and height of the images that `roi_idx` (R,) names.
        """
        images = checks.check_images(self, "images", images)
        given = self._check_rois(rois, roi_idx, images)
        feats = self.backbone(images)
        chosen = given or self._proposed(feats, images)
        return self.roi_forward(feats, *chosen, return_feats=return_feats)

    def roi_forward(
        self, feats: _Features, rois: ArrayLike, roi_idx: ArrayLike, *, return_feats: bool = False
    ) -> tuple[Any, ...]:
        """Return what `forward` does, from the backbone's result."""
        maps = self._maps(feats)
        given = self._check_rois(checks.check_rows("rois", rois), roi_idx, maps[0])
        assert given is not None
        boxes, owners = regions.scaled(given[0], *maps[0].shape[2:]), given[1]
        if self.use_fpn:
            levels = regions.pyramid_levels(boxes.numpy() * regions.FINEST_STRIDE, len(maps))
            on_maps = [boxes / 2**level for level in range(len(maps))]
            pooled = regions.pyramid_align(maps, on_maps, owners, levels, self.pool_size, _SAMPLES)
        else:
            pooled = regions.roi_align(maps[0], boxes, owners, self.pool_size, samples=_SAMPLES)
        return (*self._head(pooled), feats) if return_feats else self._head(pooled)

    def get_loss(self, images: Tensor, targets: Sequence[checks.Target]) -> dict[str, Tensor]:
        """Run the model, and return its four losses and their sum, "total_loss", in a dict.

        `targets` has a dict of "boxes" (M, 4) in pixels and "labels" (M,), from 1 up, for each
        image. The other keys are "rpn_cls_loss", "rpn_reg_loss", "roi_cls_loss" and "roi_reg_loss".
        """
        images = checks.check_images(self, "images", images)
        truths = checks.check_targets(targets, len(images), range(1, self.num_classes))
        feats = self.backbone(images)
        scores, examples = self._anchor_scores(feats, images), []
        for objects, proposed in zip(truths, self._proposals(scores, images), strict=True):
            boxes = np.concatenate([proposed, clipped(objects.boxes, *images.shape[2:])])
            boxes = boxes[has_area(boxes)]
            matches = match(objects.boxes, boxes, OBJECT_IOU, OBJECT_IOU, claim=False)
            examples.append(
                sample_examples(boxes, matches, objects, _BUDGETS[self.use_fpn].examples)
            )
        rois, owners, labels, offsets = self._batch(examples, images)
        logits, deltas = self.roi_forward(feats, rois, owners)
        parts = (*scores.losses(truths), *self._losses(logits, deltas, labels, offsets))
        names = "rpn_cls_loss", "rpn_reg_loss", "roi_cls_loss", "roi_reg_loss"
        return {**dict(zip(names, parts, strict=True)), "total_loss": sum(parts[1:], parts[0])}

    def predict(
        self,
        images: Tensor,
        *,
        score_thresh: float = 0.05,
        nms_thresh: float = 0.5,
        top_k: int = 100,
    ) -> list[dict[str, Tensor]]:
        """Return a dict of "boxes" (M, 4) in pixels, "scores" (M,) and "labels" (M,) per image.

        They come best first, at most `top_k` of a class. The model runs in eval mode, without
        gradients.
        """
        images = checks.check_images(self, "images", images)
        limits = self._check_limits(score_thresh, nms_thresh, top_k)
        with inference(self):
            feats = self.backbone(images)
            chosen = self._proposed(feats, images)
            return self._detections(images, chosen, self.roi_forward(feats, *chosen), limits)


class ResNetPyramid(nn.Module):
    """A ResNet's four maps, through a feature pyramid."""

    def __init__(self, resnet: nn.Module, frozen_norms: bool) -> None:
        super().__init__()
        self.body = ResNetTrunk(resnet, frozen_norms)
        self.fpn = FPN(self.body.channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.fpn(self.body(images))


def _on_resnet(
    resnet: Callable[..., nn.Module],
    num_classes: int,
    backbone_num_classes: int,
    *,
    backbone_weights: object = None,
    **kwargs: Any,
) -> FasterRCNN:
    classes = check_int("backbone_num_classes", backbone_num_classes, 1)
    backbone = ResNetPyramid(
        resnet(classes, weights=backbone_weights), backbone_weights is not None
    )
    paper = {"anchor_sizes": (32, 64, 128, 256, 512), "hidden_dim": 1024, "dropout": 0.0}
    options: dict[str, Any] = {"use_fpn": True, **paper, **kwargs}
    return FasterRCNN(backbone, backbone.fpn.out_channels, num_classes, **options)


@register_model
def faster_rcnn_resnet_50_fpn(
    num_classes: int = 21, backbone_num_classes: int = 1000, **kwargs: Any
) -> FasterRCNN:
    """Faster R-CNN on a feature pyramid over ResNet-50.

    The keyword `backbone_weights` takes the weights of a `resnet_50` with `backbone_num_classes`,
    whose batch norms are then frozen.
    """
    return _on_resnet(resnet_50, num_classes, backbone_num_classes, **kwargs)


@register_model
def faster_rcnn_resnet_101_fpn(
    num_classes: int = 21, backbone_num_classes: int = 1000, **kwargs: Any
) -> FasterRCNN:
    """As `faster_rcnn_resnet_50_fpn`, over ResNet-101."""
    return _on_resnet(resnet_101, num_classes, backbone_num_classes, **kwargs)
