"""Grids of anchors, from version 2 on: what their values mean, and what they should be."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_number
from lucid._functions.joining import concatenate
from lucid._ops.suppression import survivors
from lucid._tensor import Tensor, beside
from lucid.models._detection import checks
from lucid.models._detection.boxes import (
    MAX_LOG_RATIO,
    centres_and_sizes,
    clipped,
    corners,
    overlaps,
    paired_iou,
)
from lucid.models._detection.checks import Objects
from lucid.models._detection.suppression import DetectionDict, Found, best_above
from lucid.nn import functional as F

__all__ = [
    "Goals",
    "Grid",
    "assign",
    "buffers_kept_on_error",
    "check_cells",
    "check_thresholds",
    "cross_entropy_sum",
    "detections",
    "holds_dicts",
    "like",
    "side_by_side",
]

# Pairs of a box and a class that go on to suppression, in each image.
_CANDIDATES = 30_000


def like(array: Array, model: Tensor) -> Tensor:
    return beside(array.astype(model.data.dtype), model)


def cross_entropy_sum(logits: Tensor, chances: Array, counted: Array | None = None) -> Tensor:
    """The binary cross entropy, summed over all logits or the `counted` ones."""
    weight = None if counted is None else like(counted, logits)
    return F.binary_cross_entropy_with_logits(logits, like(chances, logits), weight, None, "sum")


class Goals(NamedTuple):
    """What P anchors of a grid should find: `boxes` (P, 4) in pixels, and `classes` (P, C).

    `places` has their images, rows, columns and anchors.
    """

    places: tuple[Array, ...]
    boxes: Array
    classes: Array


class Grid:
    """One of a model's output maps, as `values` (N, H, W, A, K) that start with x, y, w, h, object.

    `sizes` (A, 2) are the anchors' in pixels, and `stride` a cell's width and height. A centre can
    reach across `spread` cells.
    """

    def __init__(self, maps: Tensor, sizes: Array, stride: ArrayLike, spread: float = 1.0) -> None:
        _, channels, rows, cols = maps.shape
        shape = rows, cols, len(sizes), channels // len(sizes)
        self.values = maps.transpose((0, 2, 3, 1)).reshape(-1, *shape)
        self.sizes, self.stride, self.spread = sizes, np.broadcast_to(stride, 2), spread

    def _cells(self, places: Sequence[Array]) -> Array:
        return np.stack([places[2], places[1]], -1)

    def _decoded(self, values: Tensor, places: Sequence[Array]) -> Tensor:
        starts = like(self._cells(places) - (self.spread - 1) / 2, values)
        centres = (values[..., :2].sigmoid() * self.spread + starts) * like(self.stride, values)
        ratios = values[..., 2:4].minimum(MAX_LOG_RATIO).exp()
        return corners(centres, ratios * like(self.sizes[places[3]], values))

    def boxes_at(self, goals: Goals) -> Tensor:
        """The predicted boxes (P, 4) of the goals' anchors."""
        return self._decoded(self.values[goals.places], goals.places)

    def boxes(self) -> Array:
        """Every predicted box, (N, H * W * A, 4)."""
        places = np.indices((1, *self.values.shape[1:4]))
        boxes = self._decoded(self.values.detach(), list(places)).numpy()
        return boxes.reshape(-1, places[0].size, 4)

    def squared_box_error(self, goals: Goals) -> Tensor:
        """Summed over the centres' places in their cells and the logs of the sizes."""
        values = self.values[goals.places]
        centres, sizes = centres_and_sizes(goals.boxes)
        offsets = (centres / self.stride - self._cells(goals.places)).clip(0, 1)
        wanted = np.hstack([offsets, np.log(sizes / self.sizes[goals.places[3]])])
        predicted = concatenate([values[:, :2].sigmoid(), values[:, 2:4]], 1)
        return (predicted - like(wanted, values)).square().sum()

    def overlap_at(self, goals: Goals) -> Array:
        return paired_iou(self.boxes_at(goals).numpy(), goals.boxes)

    def roles(self, own: Goals, every: Sequence[Goals], ignored_iou: float) -> tuple[Array, Array]:
        """Masks (N, H, W, A) of the anchors with an object, and of those that learn background.

        The rest already overlap one of the goals of `every` grid by more than `ignored_iou`.
        """
        present = np.zeros(self.values.shape[:4], bool)
        present[own.places] = True
        absent = ~present
        owners = np.concatenate([goals.places[0] for goals in every])
        truths = np.concatenate([goals.boxes for goals in every])
        for image, boxes in enumerate(self.boxes()):
            best = overlaps(np.unique(truths[owners == image], axis=0), boxes).max(0, initial=0)
            absent[image] &= ~(best > ignored_iou).reshape(absent.shape[1:])
        return present, absent

    def read(self, name: str, target: object, *, log_sizes: bool) -> Goals:
        """The goals in a tensor shaped as `values`. Its sizes are in cells, or logs of ratios."""
        cells = check_cells(name, target, self.values.shape)
        places = np.nonzero(cells[..., 4])
        rows = cells[places].astype(np.float64)
        if log_sizes:
            sizes = np.exp(rows[:, 2:4].clip(-50, 50)) * self.sizes[places[3]]
        else:
            sizes = checks.check_positive(f"{name}'s sizes", rows[:, 2:4], (len(rows), 2))
            sizes = sizes * self.stride
        centres = (rows[:, :2] + self._cells(places)) * self.stride
        return Goals(places, corners(centres, sizes), rows[:, 5:])


def check_cells(name: str, target: object, shape: tuple[int, ...]) -> Array:
    """Return a target of `shape` as an array, if the fifth value of each cell is a flag."""
    cells = checks.check_numbers(name, target, shape)
    if (odd := (cells[..., 4] != 0) & (cells[..., 4] != 1)).any():
        raise ValueError(
            f"{name}[..., 4] must be 1 for an object and else 0, got {cells[..., 4][odd][0]}"
        )
    return cells


def holds_dicts(target: object) -> bool:
    return isinstance(target, Mapping) or (
        isinstance(target, Sequence) and (not target or isinstance(target[0], Mapping))
    )


@contextmanager
def buffers_kept_on_error(model: nn.Module) -> Iterator[None]:
    """For checks that need the backbone's result, by when its batch norms have seen the images."""
    before = [(each.data, each.data.copy()) for each in model.buffers()]
    try:
        yield
    except (TypeError, ValueError):
        for array, values in before:
            array[...] = values
        raise


def assign(
    truths: Sequence[Objects], grids: Sequence[Grid], num_classes: int, also_iou: float = 1.0
) -> list[Goals]:
    """Give each object to the anchor most like it in shape, in the cell of its centre.

    It also gets those whose shapes overlap its own by more than `also_iou`. Of two objects that
    want one anchor, the one for which it is the best wins, and then the one that fits it better.
    """
    owners = np.repeat(np.arange(len(truths)), np.array([len(x.labels) for x in truths], int))
    boxes = np.concatenate([np.empty((0, 4)), *[each.boxes for each in truths]])
    labels = np.concatenate([np.empty(0, int), *[each.labels for each in truths]])
    centres, sizes = centres_and_sizes(boxes)
    shapes = np.concatenate([grid.sizes for grid in grids])
    fit = overlaps(corners(0 * sizes, sizes), corners(0 * shapes, shapes))
    fit[np.arange(len(fit)), fit.argmax(1)] += 2
    result = []
    ends = np.cumsum([len(grid.sizes) for grid in grids])
    for grid, own in zip(grids, np.split(fit, ends[:-1], 1), strict=True):
        found, anchors = np.nonzero(own > also_iou)
        order = np.argsort(-own[found, anchors], kind="stable")
        found, anchors = found[order], anchors[order]
        last = np.array(grid.values.shape[2:0:-1]) - 1
        cols, rows = (centres[found] // grid.stride).clip(0, last).astype(int).T
        places = np.stack([owners[found], rows, cols, anchors])
        places, firsts = np.unique(places, axis=1, return_index=True)
        classes = labels[found[firsts], None] == np.arange(num_classes)
        result.append(Goals(tuple(places), boxes[found[firsts]], classes.astype(float)))
    return result


def check_thresholds(conf_thresh: float, name: str, overlap: float) -> tuple[float, float]:
    return check_number("conf_thresh", conf_thresh, 0, 1), check_number(name, overlap, 0, 1)


def side_by_side(grids: Sequence[Grid]) -> tuple[Array, Tensor]:
    """The boxes (N, T, 4) and the values (N, T, K) of all the grids' anchors."""
    boxes = [grid.boxes() for grid in grids]
    values = [
        grid.values.reshape(-1, own.shape[1], grid.values.shape[4])
        for grid, own in zip(grids, boxes, strict=True)
    ]
    return np.concatenate(boxes, 1), concatenate(values, 1)


def detections(
    boxes: Array,
    scores: Tensor,
    size: Sequence[int],
    thresholds: tuple[float, float],
    *,
    by_distance: bool = False,
) -> list[list[DetectionDict]]:
    """Each image's objects, from `boxes` (N, T, 4) and the `scores` (N, T, C) of their classes."""
    checks.refuse_nan(boxes, all_merits := scores.numpy())
    results = []
    for own, merits in zip(boxes, all_merits, strict=True):
        rows, labels = np.divmod(best_above(merits, thresholds[0], _CANDIDATES), merits.shape[1])
        found = Found(clipped(own[rows], *size), merits[rows, labels], labels).visible()
        kept = survivors(*found, thresholds[1], by_distance=by_distance)
        results.append(found.at(kept).as_list())
    return results
