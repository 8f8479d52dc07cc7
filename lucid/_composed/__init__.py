"""Compositions, and gradients written with tensors, filed as the ops are. See `table`."""

from lucid._composed import (
    activation,
    aliasing,
    arithmetic,
    attention,
    class_losses,
    constants,
    ctc,
    dropout,
    embedding,
    focal_loss,
    indexing,
    layer_norm,
    linalg,
    linear,
    matmul,
    pair_losses,
    reductions,
    roi,
    shapes,
    suppression,
    unary,
)
from lucid._composed.table import compositions, gradients, primitives

__all__ = ["compositions", "gradients", "primitives"]
