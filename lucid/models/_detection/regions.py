"""Regions of interest (RoIs): the part of a map under a box, brought to a fixed size."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._functions.joining import concatenate
from lucid._ops import roi as rules
from lucid._tensor import Tensor, apply, as_tensor, beside
from lucid.models._detection.checks import (
    check_boxes,
    check_images,
    check_labels,
    check_rows,
    check_size,
)

__all__ = [
    "FINEST_STRIDE",
    "check_owners",
    "check_pyramid",
    "pyramid_align",
    "pyramid_levels",
    "roi_align",
    "roi_pool",
    "scaled",
]

FINEST_STRIDE = 4  # Of a feature pyramid's first map (Lin et al., 2017).
_MAX_SAMPLES = 16


def check_owners(name: str, value: ArrayLike, count: int, images: int) -> Tensor:
    """Return `value` as an integer tensor, if it names one of the images for each box."""
    owners = as_tensor(name, value)
    check_labels(name, owners, count, range(images))
    return owners if owners.data.dtype == np.int64 else owners.astype(np.int64)


def check_pyramid(model: object, name: str, value: object, count: int) -> list[Tensor]:
    """Return `value` as a list, if it has `count` maps."""
    if not isinstance(value, Sequence) or len(value) != count:
        came = len(value) if isinstance(value, Sequence) else f"a {type(value).__name__}"
        raise ValueError(
            f"{type(model).__name__}: {name} must be a list of {count} maps, finest first, "
            f"got {came}"
        )
    return [check_images(model, f"{name}[{index}]", each) for index, each in enumerate(value)]


def scaled(boxes: Tensor, height: float, width: float) -> Tensor:
    """Boxes with every x times `width` and every y times `height`."""
    return boxes * beside(np.array([width, height] * 2, boxes.data.dtype), boxes)


def _operands(
    name: str, maps: Tensor, boxes: ArrayLike, image_indices: ArrayLike, spatial_scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    maps, rows = check_images(name, "input_", maps), check_rows("boxes", boxes).detach()
    count = len(check_boxes("boxes", rows))
    owners = check_owners("image_indices", image_indices, count, len(maps.data))
    scale = check_number("spatial_scale", spatial_scale, 0, open_low=True, open_high=True)
    return maps, beside(rows if scale == 1 else rows * scale, maps), owners


def roi_align(
    input_: Tensor,
    boxes: ArrayLike,
    image_indices: ArrayLike,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    samples: int = 2,
) -> Tensor:
    """Return the regions (R, C, *output_size) of maps (N, C, H, W), by RoIAlign (He et al., 2017).

    Box r, times `spatial_scale`, lies on map `image_indices[r]`, whose pixel i spans i to i + 1.
    Each bin is the mean of `samples` × `samples` bilinear samples, at most 16 × 16. A sample more
    than half a pixel outside the map is zero. No gradient flows to the boxes.
    """
    operands = _operands("roi_align", input_, boxes, image_indices, spatial_scale)
    size = check_size("output_size", output_size)
    samples = check_int("samples", samples, 1, _MAX_SAMPLES)
    return apply(rules.roi_align, *operands, size=size, samples=samples)


def roi_pool(
    input_: Tensor,
    boxes: ArrayLike,
    image_indices: ArrayLike,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
) -> Tensor:
    """Return the regions (R, C, *output_size) of maps (N, C, H, W), by RoI pooling (Girshick).

    That is `adaptive_max_pool2d` of the pixels that a box touches, or of the nearest one if it
    touches none. The arguments are those of `roi_align`.
    """
    operands = _operands("roi_pool", input_, boxes, image_indices, spatial_scale)
    return apply(rules.roi_pool, *operands, size=check_size("output_size", output_size))


def pyramid_levels(boxes: Array, count: int, level: int = 2, side: float = 224) -> Array:
    """Which of `count` maps suits each box: `level` for a square of `side`, one more if doubled."""
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1, np.float64))
    # The margin keeps a side that is right but for rounding from falling a level.
    return np.floor(level + np.log2(sides / side + 1e-6)).clip(0, count - 1).astype(np.int64)


def pyramid_align(
    maps: Sequence[Tensor],
    boxes: Sequence[Tensor],
    owners: Tensor,
    levels: Array,
    size: tuple[int, int],
    samples: int,
) -> Tensor:
    """`roi_align` of each region on the map of its level. `boxes` has them all, for every map."""
    chosen = [np.flatnonzero(levels == level) for level in range(len(maps))]
    parts = [
        roi_align(each, own[rows], owners[rows], size, samples=samples)
        for each, own, rows in zip(maps, boxes, chosen, strict=True)
    ]
    return concatenate(parts)[np.argsort(np.concatenate(chosen))]
