"""YOLOv2 (Redmon and Farhadi, 2017)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.checks import check_flag, check_int
from lucid._base.dtypes import default_float
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._detection import checks
from lucid.models._detection.suppression import DetectionDict
from lucid.models._legacy import State, has_key, refuse, shape_of
from lucid.models._registry import register_model
from lucid.models._yolo import grid as grids
from lucid.models._yolo.layers import alternating, leaky, output_conv, tiny_layers, unit
from lucid.nn import functional as F
from lucid.nn._fusion import run_in_turn
from lucid.nn._inference import inference

__all__ = ["YOLO_V2", "yolo_v2", "yolo_v2_tiny"]

# The authors' for Pascal VOC, as widths and heights in cells.
_ANCHORS = (
    (1.3221, 1.73145),
    (3.19275, 4.00944),
    (5.05587, 8.09892),
    (9.47112, 4.84053),
    (11.2364, 10.0071),
)
_IGNORED_IOU = 0.6


def _darknet_19() -> nn.Sequential:
    """Its 18 convolutions before the classifier, and the first of the three that detection adds."""
    layers = [*unit(3, 32, 3), nn.MaxPool2d(2, 2), *unit(32, 64, 3)]
    for narrow, more in (64, 2), (128, 2), (256, 4), (512, 4):
        layers += [nn.MaxPool2d(2, 2), *unit(narrow, 2 * narrow, 3)]
        layers += alternating(2 * narrow, narrow, more)
    return nn.Sequential(*layers, *unit(1024, 1024, 3))


def _head_unit(inputs: int, outputs: int, kernel_size: int) -> nn.Sequential:
    """As `unit`, with the bias that lucid-dl's files have."""
    conv = nn.Conv2d(inputs, outputs, kernel_size, padding=kernel_size // 2)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), leaky())


def _channels_after(layers: Sequence[nn.Module]) -> int:
    convs = [each for layer in layers for each in layer.modules() if isinstance(each, nn.Conv2d)]
    if not convs:
        raise ValueError("darknet must have a Conv2d by its route_layer, to tell its channels")
    return convs[-1].out_channels


def _before_last_stride(layers: Sequence[nn.Module]) -> int:
    for index in reversed(range(1, len(layers))):
        if any(np.max(getattr(each, "stride", 1) or 2) > 1 for each in layers[index].modules()):
            return index - 1
    raise ValueError("darknet must have a layer with a stride for the passthrough, got none")


class YOLO_V2(nn.Module):
    """YOLOv2 (Redmon and Farhadi, 2017). It takes any size whose sides are multiples of 32.

    `anchors` are `num_anchors` pairs (width, height) in cells. `darknet` is a `Sequential`, by
    default Darknet-19. The passthrough brings the result of its layer `route_layer`, by default
    the last at twice the final resolution, to the head, which has `head_channels`.
    """

    anchors: Tensor

    def __init__(
        self,
        num_classes: int,
        num_anchors: int = 5,
        anchors: ArrayLike | None = None,
        lambda_coord: float = 5.0,
        lambda_noobj: float = 0.5,
        darknet: nn.Sequential | None = None,
        route_layer: int | None = None,
        image_size: int = 416,
        use_passthrough: bool = True,
        head_channels: int = 1024,
    ) -> None:
        super().__init__()
        self.num_classes = check_int("num_classes", num_classes, 1)
        self.num_anchors = check_int("num_anchors", num_anchors, 1)
        given = _ANCHORS if anchors is None else anchors
        sizes = checks.check_positive("anchors", given, (self.num_anchors, 2))
        self.register_buffer("anchors", sizes.astype(default_float()))
        self.lambda_coord = checks.check_weight("lambda_coord", lambda_coord)
        self.lambda_noobj = checks.check_weight("lambda_noobj", lambda_noobj)
        self.image_size = check_int("image_size", image_size, 1)
        self.use_passthrough = check_flag("use_passthrough", use_passthrough)
        width = check_int("head_channels", head_channels, 1)
        if not isinstance(darknet, nn.Sequential | None):
            raise TypeError(f"darknet must be a Sequential, got {type(darknet).__name__}")
        self.darknet = _darknet_19() if darknet is None else darknet
        layers, passed = list(self.darknet), 0
        self.route_layer = None
        if self.use_passthrough:
            route = _before_last_stride(layers) if route_layer is None else route_layer
            route = check_int("route_layer", route, -len(layers), len(layers) - 1) % len(layers)
            self.route_layer, passed = route, max(1, width // 16)
            self.passthrough_conv = _head_unit(_channels_after(layers[: route + 1]), passed, 1)
        self.head_conv1 = _head_unit(_channels_after(layers), width, 3)
        self.head_conv2 = _head_unit(width + 4 * passed, width, 3)
        self.detector = output_conv(width, self.num_anchors, 5 + self.num_classes)

    def _translate_state(self, state: State) -> State:
        short = has_key(state, r"darknet\.41\.") and not has_key(state, r"darknet\.44\.")
        narrow = shape_of(state, "head_conv1.0.weight") == (1024, 512, 3, 3)
        if short and narrow and len(self.darknet) > 44:
            refuse(self, "its Darknet-19 lacks the last stage")
        return state

    def forward(self, x: Tensor) -> Tensor:
        """Return (N, num_anchors * (5 + num_classes), H / 32, W / 32).

        Each anchor has the raw x, y, width, height and confidence, and then the classes' logits.
        """
        images = checks.check_images(self, "x", x)
        if self.route_layer is None:
            return self.detector(self.head_conv2(self.head_conv1(self.darknet(images))))
        layers = list(self.darknet)
        fine = run_in_turn(layers[: self.route_layer + 1], images)
        coarse = self.head_conv1(run_in_turn(layers[self.route_layer + 1 :], fine))
        rows, cols = coarse.shape[2:]
        if fine.shape[2:] != (2 * rows, 2 * cols):
            raise ValueError(
                f"YOLO_V2: x must have sides that are multiples of darknet's stride, and "
                f"route_layer a map twice the size of the last; got shape {images.shape}, and "
                f"maps of {fine.shape[2:]} and {(rows, cols)}"
            )
        fine = self.passthrough_conv(fine)
        blocks = fine.reshape(-1, fine.shape[1], rows, 2, cols, 2).transpose((0, 1, 3, 5, 2, 4))
        stacked = blocks.reshape(-1, 4 * fine.shape[1], rows, cols)
        return self.detector(self.head_conv2(concatenate([stacked, coarse], 1)))

    def _grid(self, images: Tensor) -> grids.Grid:
        maps = self(images)
        stride = np.divide(images.shape[:1:-1], maps.shape[:1:-1])
        return grids.Grid(maps, np.asarray(self.anchors) * stride, stride)

    def get_loss(self, x: Tensor, target: ArrayLike | Sequence[checks.Target]) -> Tensor:
        """Run the model, and return the loss per image.

        `target` is (N, H, W, num_anchors, 5 + num_classes), of x and y within the cell, width and
        height in cells, object? and a one-hot class. Or it has a dict of "boxes" (M, 4) in pixels
        and "labels" for each image.
        """
        images = checks.check_images(self, "x", x)
        with grids.buffers_kept_on_error(self):
            grid = self._grid(images)
            if grids.holds_dicts(target):
                truths = checks.check_targets(target, len(images), range(self.num_classes))
                (goals,) = grids.assign(truths, [grid], self.num_classes)
            else:
                goals = grid.read("target", target, log_sizes=False)
        own = grid.values[goals.places]
        _, background = grid.roles(goals, [goals], _IGNORED_IOU)
        present = (own[:, 4].sigmoid() - grids.like(grid.overlap_at(goals), own)).square().sum()
        absent = (grid.values[..., 4].sigmoid().square() * grids.like(background, own)).sum()
        classes = -(F.log_softmax(own[:, 5:]) * grids.like(goals.classes, own)).sum()
        total = self.lambda_coord * grid.squared_box_error(goals) + self.lambda_noobj * absent
        return (total + present + classes) / max(1, len(images))

    def predict(
        self, x: Tensor, conf_thresh: float = 0.5, iou_thresh: float = 0.5
    ) -> list[list[DetectionDict]]:
        """Return each image's detections, best first. The model runs in eval mode."""
        images = checks.check_images(self, "x", x)
        thresholds = grids.check_thresholds(conf_thresh, "iou_thresh", iou_thresh)
        with inference(self):
            boxes, values = grids.side_by_side([self._grid(images)])
        scores = values[..., 4:5].sigmoid() * F.softmax(values[..., 5:])
        return grids.detections(boxes, scores, images.shape[2:], thresholds)


@register_model
def yolo_v2(num_classes: int = 20, **kwargs: Any) -> YOLO_V2:
    """YOLOv2 on Darknet-19, designed for images of 416 × 416."""
    return YOLO_V2(num_classes, **kwargs)


@register_model
def yolo_v2_tiny(num_classes: int = 20, **kwargs: Any) -> YOLO_V2:
    """YOLOv2 with nine convolutions and no passthrough, designed for images of 416 × 416."""
    tiny: dict[str, Any] = {"darknet": nn.Sequential(*tiny_layers()), "use_passthrough": False}
    return YOLO_V2(num_classes, **{**tiny, **kwargs})
