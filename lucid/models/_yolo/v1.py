"""YOLO (Redmon et al., 2016)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_int
from lucid._tensor import Tensor
from lucid.models._detection import checks
from lucid.models._detection.boxes import centres_and_sizes, corners, paired_iou
from lucid.models._detection.suppression import DetectionDict
from lucid.models._registry import register_model
from lucid.models._yolo.grid import check_cells, check_thresholds, detections, holds_dicts, like
from lucid.models._yolo.layers import leaky
from lucid.nn._inference import inference

__all__ = ["YOLO_V1", "yolo_v1", "yolo_v1_tiny"]

_Conv = tuple[int, int, int, int]
_Config = Sequence[str | _Conv | Sequence[_Conv | int]]

# fmt: off
_FULL: _Config = (
    (64, 7, 2, 3), "M",
    (192, 3, 1, 1), "M",
    (128, 1, 1, 0), (256, 3, 1, 1), (256, 1, 1, 0), (512, 3, 1, 1), "M",
    [(256, 1, 1, 0), (512, 3, 1, 1), 4], (512, 1, 1, 0), (1024, 3, 1, 1), "M",
    [(512, 1, 1, 0), (1024, 3, 1, 1), 2], (1024, 3, 1, 1), (1024, 3, 2, 1),
    [(1024, 3, 1, 1), 2],
)
_TINY: _Config = (
    (16, 3, 1, 1), "M", (32, 3, 1, 1), "M", (64, 3, 1, 1), "M", (128, 3, 1, 1), "M",
    (256, 3, 1, 1), "M", (512, 3, 1, 1), "M", [(1024, 3, 1, 1), 3],
)
# fmt: on
# x, y, width, height and confidence. Sizes start away from zero, where their roots are steep.
_FIRST_GUESS = (0.5, 0.5, 0.25, 0.25, 0.0)


def _conv_settings(item: object) -> _Conv:
    if isinstance(item, str) or not isinstance(item, Sequence) or len(item) != 4:
        raise ValueError(
            'conv_config must hold (out, kernel, stride, padding), "M" or [conv, conv, repeats], '
            f"got {item!r}"
        )
    outputs, kernel, stride = (check_int("a size in conv_config", each, 1) for each in item[:3])
    return outputs, kernel, stride, check_int("a padding in conv_config", item[3], 0)


def _steps(config: _Config) -> Iterator[_Conv | None]:
    """The settings of each convolution, or None for a pooling."""
    for item in config:
        if item == "M":
            yield None
        elif isinstance(item, list | tuple) and item and isinstance(item[0], list | tuple):
            repeats = check_int("the repeats in conv_config", item[-1], 0)
            yield from [_conv_settings(each) for each in item[:-1]] * repeats
        else:
            yield _conv_settings(item)


def _root(sizes: Tensor) -> Tensor:
    """The square root, continued to the negative sizes that a linear output can give."""
    return sizes / (sizes.abs() + 1e-6).sqrt()


class YOLO_V1(nn.Module):
    """YOLO (Redmon et al., 2016), for images that its convolutions reduce to `split_size` squared.

    Each cell predicts `num_boxes` times (x, y, width, height, confidence), and then a chance for
    each class. x and y are fractions of the cell, and the size is in fractions of the image.
    `conv_config` holds convolutions (out, kernel, stride, padding), "M" for a pooling, and lists
    [conv, conv, repeats]. By default it is the paper's, for 448 × 448 pixels and 7 × 7 cells.
    """

    def __init__(
        self,
        in_channels: int,
        split_size: int,
        num_boxes: int,
        num_classes: int,
        lambda_coord: float = 5.0,
        lambda_noobj: float = 0.5,
        conv_config: _Config | None = None,
        hidden_dim: int = 4096,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.in_channels = channels = check_int("in_channels", in_channels, 1)
        self.split_size = check_int("split_size", split_size, 1)
        self.num_boxes = check_int("num_boxes", num_boxes, 1)
        self.num_classes = check_int("num_classes", num_classes, 1)
        self.lambda_coord = checks.check_weight("lambda_coord", lambda_coord)
        self.lambda_noobj = checks.check_weight("lambda_noobj", lambda_noobj)
        hidden_dim, dropping = check_int("hidden_dim", hidden_dim, 1), nn.Dropout(dropout)
        self._steps = list(_steps(_FULL if conv_config is None else conv_config))
        self.darknet = nn.Sequential()
        for step in self._steps:
            if step is None:
                self.darknet.append(nn.MaxPool2d(2, 2))
                continue
            block = nn.Sequential()
            block.add_module("conv", nn.Conv2d(channels, *step, bias=False))
            block.add_module("bn", nn.BatchNorm2d(channels := step[0]))
            block.add_module("act", leaky())
            self.darknet.append(block)
        cells = self.split_size**2
        guess = _FIRST_GUESS * self.num_boxes + (0.0,) * self.num_classes
        self._cell_shape = self.split_size, self.split_size, len(guess)
        hidden, last = (
            nn.Linear(channels * cells, hidden_dim),
            nn.Linear(hidden_dim, cells * len(guess)),
        )
        assert last.bias is not None
        nn.init.normal(last.weight, 0.0, 0.1 / hidden_dim**0.5)
        last.bias.data[:] = guess * cells
        self.fcs = nn.Sequential(hidden, nn.Sequential(leaky(), dropping), last)

    def _images(self, x: Tensor) -> Tensor:
        images = checks.check_images(self, "x", x, self.in_channels)
        sides = np.array(images.shape[2:])
        for step in self._steps:
            _, kernel, stride, padding = step or (0, 2, 2, 0)
            sides = np.maximum((sides + 2 * padding - kernel) // stride + 1, 0)
        if (sides != self.split_size).any():
            raise ValueError(
                f"YOLO_V1: x must have a size that gives {self.split_size} × {self.split_size} "
                f"cells, got shape {images.shape}, which gives {sides[0]} × {sides[1]}"
            )
        return images

    def forward(self, x: Tensor) -> Tensor:
        """Return (N, split_size * split_size * (5 * num_boxes + num_classes)), cell by cell."""
        maps = self.darknet(self._images(x))
        return self.fcs(maps.reshape(-1, maps.shape[1] * self.split_size**2))

    def _cells_for(self, truths: Sequence[checks.Objects], size: Sequence[int]) -> Array:
        """The target tensor. Of the objects centred in one cell, the first is kept."""
        cells = np.zeros((len(truths), *self._cell_shape))
        for own, (boxes, labels) in zip(cells, truths, strict=True):
            centres, sizes = centres_and_sizes(boxes / (*size[::-1], *size[::-1]))
            centres = centres * self.split_size
            places = centres.clip(0, self.split_size - 1).astype(int)
            rows = np.zeros((len(boxes), own.shape[2]))
            rows[:, :4], rows[:, 4] = np.hstack([centres - places, sizes]), 1
            rows[np.arange(len(rows)), 5 * self.num_boxes + labels] = 1
            places, firsts = np.unique(places, axis=0, return_index=True)
            own[places[:, 1], places[:, 0]] = rows[firsts]
        return cells

    def get_loss(self, x: Tensor, target: ArrayLike | Sequence[checks.Target]) -> Tensor:
        """Run the model, and return the paper's sum of squared errors, per image.

        `target` is (N, S, S, 5 * num_boxes + num_classes), with (x, y, width, height, object?)
        first and a one-hot class last. Or it has a dict of "boxes" (M, 4) and "labels" per image.
        """
        images = self._images(x)
        if holds_dicts(target):
            truths = checks.check_targets(target, len(images), range(self.num_classes))
            target = self._cells_for(truths, images.shape[2:])
        cells = check_cells("target", target, (len(images), *self._cell_shape))
        places, split = np.nonzero(cells[..., 4]), 5 * self.num_boxes
        wanted = cells[places]
        checks.check_positive("target's sizes", wanted[:, 2:4], (len(wanted), 2))

        out = self(images).reshape(-1, *self._cell_shape)
        own = out[places]
        guesses = own[:, :split].reshape(-1, self.num_boxes, 5)
        guessed, true = (
            corners(each[..., :2] / self.split_size, abs(each[..., 2:4]))
            for each in (guesses.numpy(), wanted[:, None])
        )
        iou = paired_iou(guessed, true)
        # Where no box of the cell overlaps its object, the nearest is responsible for it.
        merit = np.where(iou.any(1, keepdims=True), iou, -np.square(guessed - true).sum(2))
        responsible = np.arange(len(wanted)), merit.argmax(1)
        best, truth = guesses[responsible], like(wanted, out)
        coordinates = (best[:, :2] - truth[:, :2]).square().sum()
        coordinates = coordinates + (_root(best[:, 2:4]) - _root(truth[:, 2:4])).square().sum()
        present = (best[:, 4] - like(iou[responsible], out)).square().sum()
        idle = np.ones((*cells.shape[:3], self.num_boxes))
        idle[(*places, responsible[1])] = 0
        absent = (out[..., 4:split:5].square() * like(idle, out)).sum()
        classes = (own[:, split:] - truth[:, split:]).square().sum()
        total = self.lambda_coord * coordinates + present + self.lambda_noobj * absent + classes
        return total / max(1, len(images))

    def predict(
        self, x: Tensor, conf_thresh: float = 0.2, iou_thresh: float = 0.5
    ) -> list[list[DetectionDict]]:
        """Return each image's detections, best first. The model runs in eval mode.

        A score is a box's confidence times its cell's chance of the class, each within [0, 1].
        """
        images = self._images(x)
        thresholds = check_thresholds(conf_thresh, "iou_thresh", iou_thresh)
        side, split, size = self.split_size, 5 * self.num_boxes, images.shape[2:]
        with inference(self):
            out = self(images).reshape(-1, side * side, self._cell_shape[2])
        guesses = out[..., :split].reshape(-1, side * side, self.num_boxes, 5)
        scores = guesses[..., 4:].clip(0, 1) * out[:, :, None, split:].clip(0, 1)
        cells = np.indices((side, side))[::-1].reshape(2, -1, 1).transpose(1, 2, 0)
        places = np.asarray(guesses.data)
        boxes = corners((places[..., :2] + cells) / side, abs(places[..., 2:4]))
        count = side * side * self.num_boxes
        boxes = boxes.reshape(-1, count, 4) * (size[::-1] * 2)
        return detections(boxes, scores.reshape(-1, count, self.num_classes), size, thresholds)


def _built(config: _Config, num_classes: int, **kwargs: Any) -> YOLO_V1:
    paper: dict[str, Any] = {"in_channels": 3, "split_size": 7, "num_boxes": 2}
    return YOLO_V1(num_classes=num_classes, **{**paper, "conv_config": config, **kwargs})


@register_model
def yolo_v1(num_classes: int = 20, **kwargs: Any) -> YOLO_V1:
    """YOLO with 24 convolutions, for images of 448 × 448."""
    return _built(_FULL, num_classes, **kwargs)


@register_model
def yolo_v1_tiny(num_classes: int = 20, **kwargs: Any) -> YOLO_V1:
    """Fast YOLO, with 9 convolutions, for images of 448 × 448."""
    return _built(_TINY, num_classes, **kwargs)
