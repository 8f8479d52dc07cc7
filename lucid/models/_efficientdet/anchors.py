"""The anchors of an image (Lin et al., 2017)."""

import functools

import numpy as np

from lucid._base.arrays import Array
from lucid.models._detection.anchors import anchor_sizes, tiled_anchors

__all__ = ["ANCHORS_PER_CELL", "STRIDES", "anchor_boxes"]

STRIDES = (8, 16, 32, 64, 128)

_SCALES = (1, 2 ** (1 / 3), 2 ** (2 / 3))
_ASPECTS = (1, 2, 0.5)
ANCHORS_PER_CELL = len(_SCALES) * len(_ASPECTS)


@functools.lru_cache(maxsize=4)
def anchor_boxes(height: int, width: int, anchor_scale: float) -> Array:
    """Read-only float32 boxes (A, 4), ordered by stride, row, column, scale and aspect."""
    sizes = anchor_sizes(_SCALES, _ASPECTS) * anchor_scale
    levels = [
        tiled_anchors(sizes * stride, -(-height // stride), -(-width // stride), stride)
        for stride in STRIDES
    ]
    anchors = np.concatenate(levels, dtype=np.float32)
    anchors.flags.writeable = False
    return anchors
