"""Anchors: boxes of fixed sizes around the centre of each cell of a map."""

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array

__all__ = ["anchor_sizes", "tiled_anchors"]


def anchor_sizes(sides: Sequence[float], aspects: Sequence[float]) -> Array:
    """The (width, height) with the area of each side's square, in each aspect (width / height)."""
    return np.array([(side * a**0.5, side / a**0.5) for side in sides for a in aspects])


def tiled_anchors(sizes: Array, rows: int, cols: int, stride: float) -> Array:
    """Boxes (rows * cols * len(sizes), 4), ordered by row, column and size."""
    y, x = (np.indices((rows, cols)) + 0.5) * stride
    centres = np.stack([x, y, x, y], -1).reshape(-1, 1, 4)
    return (centres + np.hstack([-sizes, sizes]) / 2).reshape(-1, 4)
