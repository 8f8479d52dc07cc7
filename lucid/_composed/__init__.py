"""Compositions, and gradients written with tensors, filed as the ops are. See `table`."""

from lucid._composed import (
    activation,
    aliasing,
    arithmetic,
    attention,
    borders,
    class_losses,
    constants,
    conv,
    ctc,
    dropout,
    embedding,
    focal_loss,
    grid_sample,
    image_norm,
    images,
    indexing,
    interpolate,
    layer_norm,
    linalg,
    linear,
    matmul,
    pair_losses,
    pooling,
    recurrent,
    reductions,
    response_norm,
    roi,
    sequences,
    shapes,
    suppression,
    taps,
    unary,
)
from lucid._composed.table import compositions, gradients, primitives

__all__ = ["compositions", "gradients", "primitives"]
