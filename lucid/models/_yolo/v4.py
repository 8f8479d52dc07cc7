"""YOLOv4 (Bochkovskiy, Wang and Liao, 2020)."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._base.dtypes import default_float
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._detection import checks
from lucid.models._detection.boxes import complete_iou, corners
from lucid.models._detection.suppression import DetectionDict
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.models._yolo import grid as grids
from lucid.models._yolo import layers
from lucid.models._yolo.layers import alternating, unit
from lucid.nn import functional as F
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["YOLO_V4", "yolo_v4"]

# The authors' settings for COCO, finest map first.
_ANCHORS = (
    ((12, 16), (19, 36), (40, 28)),
    ((36, 75), (76, 55), (72, 146)),
    ((142, 110), (192, 243), (459, 401)),
)
_SPREADS = (1.2, 1.1, 1.05)

_mish_unit = functools.partial(unit, activation=nn.Mish)


class CrossStage(nn.Module):
    """Halves the map, and joins one part that goes through residual blocks to one that does not."""

    def __init__(self, width: int, blocks: int, part: int) -> None:
        super().__init__()
        self.down = _mish_unit(width // 2, width, 3, 2)
        self.bypass = _mish_unit(width, part)
        residuals = [layers.Residual(part, width // 2, nn.Mish) for _ in range(blocks)]
        self.blocks = nn.Sequential(_mish_unit(width, part), *residuals, _mish_unit(part, part))
        self.merge = _mish_unit(2 * part, width)

    def forward(self, input_: Tensor) -> Tensor:
        maps = self.down(input_)
        return self.merge(concatenate([self.blocks(maps), self.bypass(maps)], 1))


class CSPDarknet53(nn.Module):
    """Gives the maps at strides 8, 16 and 32."""

    channels = (256, 512, 1024)

    def __init__(self) -> None:
        super().__init__()
        first, *others = layers.STAGES
        stages = [CrossStage(*first, first[0]), *[CrossStage(*x, x[0] // 2) for x in others]]
        self.fine = nn.Sequential(_mish_unit(3, 32, 3), *stages[:3])
        self.middle, self.coarse = stages[3:]

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.fine(images)
        middle = self.middle(fine)
        return [fine, middle, self.coarse(middle)]


class PyramidPooling(nn.Module):
    """Joins a map to its maxima over 13, 9 and 5 pixels squared."""

    def forward(self, input_: Tensor) -> Tensor:
        maps = [input_]
        for _ in range(3):
            maps.insert(0, F.max_pool2d(maps[0], 5, 1, 2))
        return concatenate(maps, 1)


class PathAggregation(nn.Module):
    """A pass from the coarsest map to the finest and one back, which give maps of `widths`."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()

        def mixer(width: int) -> nn.Module:
            return nn.Sequential(*alternating(2 * width, width, 5))

        top, pairs = widths[2], [(widths[0], widths[1]), (widths[1], widths[2])]
        self.top = nn.Sequential(
            *alternating(channels[2], top, 3), PyramidPooling(), *alternating(4 * top, top, 3)
        )
        self.laterals = nn.ModuleList([unit(channels[level], widths[level]) for level in (0, 1)])
        self.narrow = nn.ModuleList([unit(coarse, fine) for fine, coarse in pairs])
        self.to_fine = nn.ModuleList([mixer(fine) for fine, _ in pairs])
        self.halve = nn.ModuleList([unit(fine, coarse, 3, 2) for fine, coarse in pairs])
        self.to_coarse = nn.ModuleList([mixer(coarse) for _, coarse in pairs])

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = [self.laterals[0](features[0]), self.laterals[1](features[1]), self.top(features[2])]
        for level in 1, 0:
            both = layers.enlarged_beside(self.narrow[level](maps[level + 1]), maps[level])
            maps[level] = self.to_fine[level](both)
        for level in 0, 1:
            both = concatenate([self.halve[level](maps[level]), maps[level + 1]], 1)
            maps[level + 1] = self.to_coarse[level](both)
        return maps


def _split_table(rows: Array) -> tuple[Array, Array]:
    return corners(rows[:, 1:3], rows[:, 3:]), rows[:, 0]


class YOLO_V4(nn.Module):
    """YOLOv4 (Bochkovskiy, Wang and Liao, 2020), which here also predicts each box's IoU.

    `backbone`, by default CSPDarknet-53, gives three maps of `backbone_out_channels`, finest first.
    Their `strides` are measured unless given, and `in_channels` are the widths of their heads.
    `anchors` has a list of (width, height) in pixels for each.

    An object is given to its best anchor and to all whose shapes overlap it by more than
    `pos_iou_thr`. Other boxes that overlap it by more than `ignore_iou_thr` learn nothing.
    `obj_balance` weighs each map's objectness loss, and `iou_branch_weight` the predicted IoU's. A
    score is `objectness ** (1 - iou_aware_alpha) * IoU ** iou_aware_alpha` times a class's chance.
    """

    anchors: Tensor

    def __init__(
        self,
        num_classes: int,
        anchors: ArrayLike | None = None,
        strides: Sequence[float] | None = None,
        backbone: nn.Module | None = None,
        backbone_out_channels: Sequence[int] | None = None,
        in_channels: Sequence[int] = (256, 512, 1024),
        pos_iou_thr: float = 0.25,
        ignore_iou_thr: float = 0.5,
        obj_balance: Sequence[float] = (4.0, 1.0, 0.4),
        cls_label_smoothing: float = 0.0,
        iou_aware_alpha: float = 0.5,
        iou_branch_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.num_classes = check_int("num_classes", num_classes, 1)
        sizes = checks.check_positive(
            "anchors", _ANCHORS if anchors is None else anchors, (3, None, 2)
        )
        self.register_buffer("anchors", sizes.astype(default_float()))
        self.strides = None
        if strides is not None:
            self.strides = tuple(checks.check_positive("strides", strides, (3,)).tolist())
        heads = layers.check_channels("in_channels", in_channels, 3)
        if backbone_out_channels is None:
            backbone_out_channels = CSPDarknet53.channels if backbone is None else heads
        self._channels = layers.check_channels("backbone_out_channels", backbone_out_channels, 3)
        self.pos_iou_thr = check_number("pos_iou_thr", pos_iou_thr, 0, 1)
        self.ignore_iou_thr = check_number("ignore_iou_thr", ignore_iou_thr, 0, 1)
        weights = checks.check_numbers("obj_balance", obj_balance, (3,)).tolist()
        self.obj_balance = tuple(checks.check_weight("obj_balance", each) for each in weights)
        self.cls_label_smoothing = check_number("cls_label_smoothing", cls_label_smoothing, 0, 1)
        self.iou_aware_alpha = check_number("iou_aware_alpha", iou_aware_alpha, 0, 1)
        self.iou_branch_weight = checks.check_weight("iou_branch_weight", iou_branch_weight)
        self.backbone = CSPDarknet53() if backbone is None else check_module("backbone", backbone)
        widths = [max(1, each // 2) for each in heads]
        self.neck = PathAggregation(self._channels, widths)
        self.heads = nn.ModuleList()
        for narrow, wide in zip(widths, heads, strict=True):
            output = layers.output_conv(wide, sizes.shape[1], 6 + self.num_classes)
            self.heads.append(nn.Sequential(*unit(narrow, wide, 3), output))

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"neck\.reduce_c5\."):
            refuse(self, "its backbone has an extra stride, and its neck is wider than the paper's")
        return state

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return maps (N, 3 * (6 + num_classes), H, W) at strides 8, 16 and 32.

        Each anchor has the raw x, y, width and height, and logits for an object, the box's IoU with
        it, and each class.
        """
        images = checks.check_images(self, "x", x)
        features = layers.check_maps(self, "backbone", self.backbone(images), self._channels)
        return [head(maps) for head, maps in zip(self.heads, self.neck(features), strict=True)]

    def _grids(self, images: Tensor) -> list[grids.Grid]:
        outputs = self(images)
        measured = [np.divide(images.shape[:1:-1], maps.shape[:1:-1]) for maps in outputs]
        settings = zip(
            outputs, np.asarray(self.anchors), self.strides or measured, _SPREADS, strict=True
        )
        return [grids.Grid(*each) for each in settings]

    def get_loss(self, x: Tensor, targets: Sequence[ArrayLike] | Sequence[checks.Target]) -> Tensor:
        """Run the model, and return the loss per image.

        `targets` has a table (M, 5) of (class, centre x, centre y, width, height) in pixels for
        each image, or a dict of "boxes" (M, 4) and "labels".
        """
        images = checks.check_images(self, "x", x)
        truths = checks.check_targets(targets, len(images), range(self.num_classes), _split_table)
        scales, smoothing = self._grids(images), self.cls_label_smoothing
        every = grids.assign(truths, scales, self.num_classes, self.pos_iou_thr)
        terms = []
        for grid, goals, balance in zip(scales, every, self.obj_balance, strict=True):
            present, absent = grid.roles(goals, every, self.ignore_iou_thr)
            own = grid.values[goals.places]
            terms += [
                (1 - complete_iou(grid.boxes_at(goals), grids.like(goals.boxes, own))).sum(),
                balance * grids.cross_entropy_sum(grid.values[..., 4], present, present | absent),
                self.iou_branch_weight * grids.cross_entropy_sum(own[:, 5], grid.overlap_at(goals)),
                grids.cross_entropy_sum(
                    own[:, 6:], goals.classes * (1 - smoothing) + smoothing / 2
                ),
            ]
        return sum(terms[1:], terms[0]) / max(1, len(images))

    def predict(
        self, x: Tensor, conf_thresh: float = 0.25, diou_thresh: float = 0.5
    ) -> list[list[DetectionDict]]:
        """Return each image's detections after DIoU suppression, best first, from eval mode."""
        images = checks.check_images(self, "x", x)
        thresholds = grids.check_thresholds(conf_thresh, "diou_thresh", diou_thresh)
        with inference(self):
            boxes, values = grids.side_by_side(self._grids(images))
        chances, alpha = values[..., 4:].sigmoid(), self.iou_aware_alpha
        scores = chances[..., :1] ** (1 - alpha) * chances[..., 1:2] ** alpha * chances[..., 2:]
        return grids.detections(boxes, scores, images.shape[2:], thresholds, by_distance=True)


@register_model
def yolo_v4(num_classes: int = 80, **kwargs: Any) -> YOLO_V4:
    """YOLOv4 on CSPDarknet-53, designed for images of 416 × 416 to 608 × 608."""
    return YOLO_V4(num_classes, **kwargs)
