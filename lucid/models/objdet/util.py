"""Tools for detectors, in lucid-dl's conventions.

A box is (x1, y1, x2, y2) with both ends included, so its width is `x2 - x1 + 1`.
`lucid.models.box_iou`, `nms` and `roi_align` take a box's edges instead, and add no 1.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lucid import nn
from lucid._base.checks import check_int, check_number
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor, as_tensor, beside
from lucid.models._detection import boxes as geometry
from lucid.models._detection import checks, regions, suppression
from lucid.models._detection.backbones import FPN
from lucid.models._detection.selective_search import SelectiveSearch, felzenszwalb_segmentation
from lucid.models._detection.suppression import DetectionDict

__all__ = [
    "FPN",
    "DetectionDict",
    "MultiScaleROIAlign",
    "ROIAlign",
    "SelectiveSearch",
    "apply_deltas",
    "bbox_to_delta",
    "clip_boxes",
    "felzenszwalb_segmentation",
    "iou",
    "nms",
]

_PYRAMID_MAPS = 4
# The exponential of this, times any image's side, is still a float32.
_MAX_LOG_RATIO = 50.0


def _edges(name: str, value: ArrayLike, add_one: float = 1.0) -> Tensor:
    rows = checks.check_rows(name, value)
    checks.check_boxes(name, rows, add_one)
    return geometry.widened(rows, add_one)


def _check_pairs(**rows: Tensor) -> None:
    first, second = map(len, rows.values())
    if first != second and 1 not in (first, second):
        raise ValueError(f"{' and '.join(rows)} must be equally many, got {first} and {second}")


def iou(boxes_a: ArrayLike, boxes_b: ArrayLike) -> Tensor:
    """Return the intersection over union (M, K) of boxes (M, 4) with boxes (K, 4)."""
    return geometry.paired_iou(_edges("boxes_a", boxes_a)[:, None], _edges("boxes_b", boxes_b))


def nms(boxes: ArrayLike, scores: ArrayLike, iou_thresh: float = 0.3) -> Tensor:
    """Return the indices of the boxes that stay, best first.

    Going down the scores, a box is dropped if its `iou` with a kept one is above `iou_thresh`.
    """
    threshold = check_number("iou_thresh", iou_thresh, 0, 1)
    return suppression.nms(_edges("boxes", boxes), scores, threshold)


def bbox_to_delta(src: ArrayLike, target: ArrayLike, add_one: float = 1.0) -> Tensor:
    """Return (M, 4): each centre's shift in sizes of `src`, and then the logs of the size ratios.

    `add_one` is what a width has beyond `x2 - x1`.
    """
    add_one = checks.check_weight("add_one", add_one)
    pair = {"src": _edges("src", src, add_one), "target": _edges("target", target, add_one)}
    _check_pairs(**pair)
    for name, boxes in pair.items():
        if not (solid := geometry.has_area(boxes.data)).all():
            raise ValueError(
                f"{name} must hold boxes with an area, got none in row {solid.argmin()}"
            )
    return geometry.encode(pair["target"], pair["src"])


def apply_deltas(boxes: ArrayLike, deltas: ArrayLike, add_one: float = 1.0) -> Tensor:
    """Return the boxes moved by `deltas`: the inverse of `bbox_to_delta`.

    No size falls below `add_one`.
    """
    add_one = checks.check_weight("add_one", add_one)
    sources, offsets = _edges("boxes", boxes, add_one), checks.check_rows("deltas", deltas)
    _check_pairs(boxes=sources, deltas=offsets)
    return geometry.widened(geometry.decode(offsets, sources, add_one, _MAX_LOG_RATIO), -add_one)


def clip_boxes(boxes: ArrayLike, image_shape: Sequence[int]) -> Tensor:
    """Return the boxes with every x in [0, W - 1] and y in [0, H - 1], for an image of (H, W)."""
    height, width = checks.check_size("image_shape", image_shape)
    given = as_tensor("boxes", boxes)
    rows = geometry.clipped(checks.check_rows("boxes", given), height - 1, width - 1)
    return rows.astype(given.data.dtype)


def _corner_to_corner(rois: Tensor, maps: Tensor, size: tuple[int, int]) -> Tensor:
    """The boxes on `maps` whose first and last bins are centred on the corners of `rois`."""
    boxes = regions.scaled(rois, maps.shape[2] - 1, maps.shape[3] - 1) + 0.5
    half_bin = np.array([0.5 / max(1, bins - 1) for bins in size[::-1]], boxes.data.dtype)
    margin = (boxes[:, 2:] - boxes[:, :2]) * beside(half_bin, boxes)
    return concatenate([boxes[:, :2] - margin, boxes[:, 2:] + margin], 1)


def _check_rois(rois: ArrayLike, roi_idx: ArrayLike, maps: Tensor) -> tuple[Tensor, Tensor]:
    boxes = checks.check_fractions("rois", rois)
    return boxes, regions.check_owners("roi_idx", roi_idx, len(boxes.data), len(maps.data))


class ROIAlign(nn.Module):
    """Samples each region of interest bilinearly at `output_size` points, from corner to corner."""

    def __init__(self, output_size: int | tuple[int, int]) -> None:
        super().__init__()
        self.output_size = checks.check_size("output_size", output_size)

    def forward(self, images: Tensor, rois: ArrayLike, roi_idx: ArrayLike) -> Tensor:
        """Return (R, C, *output_size) for `rois` (R, 4) on the images that `roi_idx` (R,) names.

        `rois` are fractions, where 0 is the first pixel and 1 the last. They get no gradient.
        """
        images = checks.check_images(self, "images", images)
        boxes, owners = _check_rois(rois, roi_idx, images)
        boxes = _corner_to_corner(boxes, images, self.output_size)
        return regions.roi_align(images, boxes, owners, self.output_size, samples=1)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class MultiScaleROIAlign(nn.Module):
    """`ROIAlign` on the one of a pyramid's four maps that suits each region's size.

    A region as large as a square of `canocical_scale` pixels reads map `canonical_level`, counted
    from 0. One of twice the side reads the next (Lin et al., 2017).
    """

    def __init__(
        self,
        output_size: int | tuple[int, int],
        canonical_level: int = 2,
        canocical_scale: float = 224,
    ) -> None:
        super().__init__()
        self.output_size = checks.check_size("output_size", output_size)
        self.canonical_level = check_int("canonical_level", canonical_level)
        self.canocical_scale = check_number(
            "canocical_scale", canocical_scale, 0, open_low=True, open_high=True
        )

    def forward(
        self,
        features: Sequence[Tensor],
        rois: ArrayLike,
        roi_idx: ArrayLike,
        image_shape: tuple[int, int] | None = None,
    ) -> Tensor:
        """`features` come finest first. `image_shape`, (H, W), defaults to 4 times the first's."""
        maps = regions.check_pyramid(self, "features", features, _PYRAMID_MAPS)
        boxes, owners = _check_rois(rois, roi_idx, maps[0])
        implied = [regions.FINEST_STRIDE * side for side in maps[0].shape[2:]]
        sides = checks.check_size("image_shape", implied if image_shape is None else image_shape)
        canon = self.canonical_level, self.canocical_scale
        levels = regions.pyramid_levels(regions.scaled(boxes, *sides).numpy(), len(maps), *canon)
        on_maps = [_corner_to_corner(boxes, each, self.output_size) for each in maps]
        return regions.pyramid_align(maps, on_maps, owners, levels, self.output_size, 1)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"
