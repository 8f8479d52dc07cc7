"""Compositions, and gradients written with tensors, filed as the ops are. See `table`."""

from lucid._composed import (
    activation,
    aliasing,
    arithmetic,
    attention,
    constants,
    dropout,
    embedding,
    indexing,
    linalg,
    linear,
    matmul,
    reductions,
    roi,
    shapes,
    suppression,
    unary,
)
from lucid._composed.table import compositions, gradients, primitives

__all__ = ["compositions", "gradients", "primitives"]
