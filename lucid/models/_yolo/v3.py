"""YOLOv3 (Redmon and Farhadi, 2018)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.checks import check_int
from lucid._base.dtypes import default_float
from lucid._tensor import Tensor
from lucid.models._detection import checks
from lucid.models._detection.suppression import DetectionDict
from lucid.models._legacy import State, has_key, refuse, renamed
from lucid.models._registry import register_model
from lucid.models._yolo import grid as grids
from lucid.models._yolo import layers
from lucid.models._yolo.layers import alternating, leaky, unit
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["YOLO_V3", "yolo_v3", "yolo_v3_tiny"]

# The authors' for COCO, by the number of scales.
# fmt: off
_ANCHORS = {
    2: ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319)),
    3: ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119),
        (116, 90), (156, 198), (373, 326)),
}
# fmt: on
_PER_CELL = 3
_IGNORED_IOU = 0.5


class Darknet53(nn.Module):
    """Gives the maps at strides 8, 16 and 32."""

    channels = (256, 512, 1024)

    def __init__(self) -> None:
        super().__init__()
        self.layer1 = unit(3, 32, 3)
        for number, (width, blocks) in enumerate(layers.STAGES, 2):
            residuals = [layers.Residual(width, width // 2, leaky) for _ in range(blocks)]
            stage = nn.Sequential(*unit(width // 2, width, 3, 2), *residuals)
            self.add_module(f"layer{number}", stage)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for stage in self.children():
            maps = [*maps[-2:], stage(maps[-1])]
        return maps


class TinyDarknet(nn.Module):
    """Gives the maps at strides 16 and 32."""

    channels = (256, 1024)

    def __init__(self) -> None:
        super().__init__()
        *fine, pool, conv, norm, activation, last_pool = layers.tiny_layers()
        self.fine = nn.Sequential(*fine)
        self.coarse = nn.Sequential(pool, conv, norm, activation, last_pool, *unit(512, 1024, 3))

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.fine(images)
        return [fine, self.coarse(fine)]


class YOLO_V3(nn.Module):
    """YOLOv3 (Redmon and Farhadi, 2018). It takes any size, and is designed for `image_size`.

    `darknet`, by default Darknet-53, gives three maps of `darknet_out_channels_arr` channels,
    finest first. With two it gets the small heads of the tiny model. `anchors` are three pairs
    (width, height) in pixels for each map, smallest first.
    """

    anchors: Tensor

    def __init__(
        self,
        num_classes: int,
        anchors: ArrayLike | None = None,
        image_size: int = 416,
        darknet: nn.Module | None = None,
        darknet_out_channels_arr: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = check_int("num_classes", num_classes, 1)
        self.image_size = check_int("image_size", image_size, 1)
        listed = (
            Darknet53.channels if darknet_out_channels_arr is None else darknet_out_channels_arr
        )
        self._channels = layers.check_channels("darknet_out_channels_arr", listed, 2, 3)
        scales = len(self._channels)
        given = _ANCHORS[scales] if anchors is None else anchors
        sizes = checks.check_positive("anchors", given, (_PER_CELL * scales, 2))
        self.register_buffer("anchors", sizes.astype(default_float()))
        self.darknet = Darknet53() if darknet is None else check_module("darknet", darknet)
        routed = 0
        for number, channels in enumerate(reversed(self._channels), 1):
            if scales == 3:
                inner = narrow = max(2, channels // 2)
                before = alternating(routed + channels, narrow, 5)
            elif number == 1:
                inner = narrow = max(2, channels // 4)
                before = alternating(channels, narrow, 1)
            else:
                inner, narrow, before = routed + channels, routed, []
            output = layers.output_conv(2 * narrow, _PER_CELL, 5 + self.num_classes)
            self.add_module(f"head{number}_pre", nn.Sequential(*before))
            self.add_module(
                f"head{number}_post", nn.Sequential(*unit(inner, 2 * narrow, 3), output)
            )
            if number < scales:
                self.add_module(f"route{number}", unit(narrow, routed := narrow // 2))

    def _translate_state(self, state: State) -> State:
        if isinstance(self.darknet, TinyDarknet) and has_key(state, r"darknet\.layer_prev\."):
            refuse(self, "it has the full model's three heads, where the tiny one has two small")
        is_stock = isinstance(self.darknet, Darknet53)
        return renamed(state, {r"darknet\.fc\.": None}) if is_stock else state

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return a map (N, 3 * (5 + num_classes), H, W) for each scale, coarsest first.

        Each anchor has the raw x, y, width and height, and logits for an object and each class.
        """
        images = checks.check_images(self, "x", x)
        features = layers.check_maps(self, "darknet", self.darknet(images), self._channels)
        outputs, hidden = [], None
        for number, maps in enumerate(reversed(features), 1):
            if hidden is not None:
                maps = layers.enlarged_beside(
                    self.get_submodule(f"route{number - 1}")(hidden), maps
                )
            hidden = self.get_submodule(f"head{number}_pre")(maps)
            outputs.append(self.get_submodule(f"head{number}_post")(hidden))
        return tuple(outputs)

    def _grids(self, images: Tensor) -> list[grids.Grid]:
        anchors = np.asarray(self.anchors).reshape(-1, _PER_CELL, 2)[::-1]
        return [
            grids.Grid(maps, sizes, np.divide(images.shape[:1:-1], maps.shape[:1:-1]))
            for maps, sizes in zip(self(images), anchors, strict=True)
        ]

    def _goals(self, target: object, scales: list[grids.Grid]) -> list[grids.Goals]:
        if grids.holds_dicts(target):
            truths = checks.check_targets(target, len(scales[0].values), range(self.num_classes))
            return grids.assign(truths, scales, self.num_classes)
        if not isinstance(target, Sequence) or len(target) != len(scales):
            came = len(target) if isinstance(target, Sequence) else f"a {type(target).__name__}"
            raise ValueError(
                f"target must be a list of {len(scales)} tensors, or a dict per image, got {came}"
            )
        return [
            grid.read(f"target[{index}]", target[index], log_sizes=True)
            for index, grid in enumerate(scales)
        ]

    def get_loss(self, x: Tensor, target: Sequence[ArrayLike] | Sequence[checks.Target]) -> Tensor:
        """Run the model, and return the loss per image.

        `target` has a tensor (N, H, W, 3, 5 + num_classes) for each map, of x and y within the
        cell, the logs of width and height over the anchor's, object? and the classes. Or it has a
        dict of "boxes" (M, 4) in pixels and "labels" for each image.
        """
        images = checks.check_images(self, "x", x)
        with grids.buffers_kept_on_error(self):
            scales = self._grids(images)
            every = self._goals(target, scales)
        terms = []
        for grid, goals in zip(scales, every, strict=True):
            present, absent = grid.roles(goals, every, _IGNORED_IOU)
            terms += [
                grid.squared_box_error(goals),
                grids.cross_entropy_sum(grid.values[..., 4], present, present | absent),
                grids.cross_entropy_sum(grid.values[goals.places][:, 5:], goals.classes),
            ]
        return sum(terms[1:], terms[0]) / max(1, len(images))

    def predict(
        self, x: Tensor, conf_thresh: float = 0.5, iou_thresh: float = 0.5
    ) -> list[list[DetectionDict]]:
        """Return each image's detections, best first. The model runs in eval mode."""
        images = checks.check_images(self, "x", x)
        thresholds = grids.check_thresholds(conf_thresh, "iou_thresh", iou_thresh)
        with inference(self):
            boxes, values = grids.side_by_side(self._grids(images))
        chances = values[..., 4:].sigmoid()
        scores = chances[..., :1] * chances[..., 1:]
        return grids.detections(boxes, scores, images.shape[2:], thresholds)


@register_model
def yolo_v3(num_classes: int = 80, **kwargs: Any) -> YOLO_V3:
    """YOLOv3 on Darknet-53, designed for images of 416 × 416."""
    return YOLO_V3(num_classes, **kwargs)


@register_model
def yolo_v3_tiny(num_classes: int = 80, **kwargs: Any) -> YOLO_V3:
    """YOLOv3 with 13 convolutions, and maps at strides 32 and 16 only."""
    tiny: dict[str, Any] = {
        "darknet": TinyDarknet(),
        "darknet_out_channels_arr": TinyDarknet.channels,
    }
    return YOLO_V3(num_classes, **{**tiny, **kwargs})
