"""Attention within the windows of a grid (N, H, W, C), with a bias for each relative position."""

import numpy as np

from lucid._base.arrays import Array
from lucid._tensor import Tensor
from lucid.models._tokens import SelfAttention, learned
from lucid.nn import functional as F

__all__ = [
    "RelativeAttention",
    "Sides",
    "bias_of",
    "from_windows",
    "offsets",
    "relative_index",
    "to_windows",
]

Sides = tuple[int, int]


def offsets(window: Sides) -> Array:
    """(2, L, L): by how many rows and columns each of a window's cells lies after each other."""
    cells = np.indices(window, np.int64).reshape(2, -1)
    return cells[:, :, None] - cells[:, None, :]


def relative_index(window: Sides) -> Array:
    """(L, L): the row of a table of all offsets that each pair of a window's cells reads."""
    (down, across), (rows, columns) = offsets(window), window
    return (down + rows - 1) * (2 * columns - 1) + across + columns - 1


def bias_of(table: Tensor, index: Tensor) -> Tensor:
    """The biases (heads, L, L) at `index` (L, L) of a table (offsets, heads)."""
    # Flattening copies, and attention is faster with each row's biases side by side.
    return F.embedding(index, table).transpose((2, 0, 1)).ravel().reshape(-1, *index.shape)


def to_windows(grid: Tensor, window: Sides, dilated: bool = False) -> Tensor:
    """(N, H, W, C) as (N, windows, L, C). A `dilated` window is spread over the whole grid."""
    (_, height, width, channels), (rows, columns) = grid.shape, window
    down, across = height // rows, width // columns
    if dilated:
        cells = grid.reshape(-1, rows, down, columns, across, channels)
    else:
        cells = grid.reshape(-1, down, rows, across, columns, channels)
    cells = cells.transpose((0, 2, 4, 1, 3, 5) if dilated else (0, 1, 3, 2, 4, 5))
    return cells.reshape(-1, down * across, rows * columns, channels)


def from_windows(windows: Tensor, window: Sides, sides: Sides, dilated: bool = False) -> Tensor:
    """The grid with these `sides` that `to_windows` cut up."""
    (rows, columns), channels = window, windows.shape[-1]
    cells = windows.reshape(-1, sides[0] // rows, sides[1] // columns, rows, columns, channels)
    cells = cells.transpose((0, 3, 1, 4, 2, 5) if dilated else (0, 1, 3, 2, 4, 5))
    return cells.reshape(-1, *sides, channels)


class RelativeAttention(SelfAttention):
    """Attention among a window's cells (..., L, C), with a learned bias for each offset.

    `bias` is added to the scores too.
    """

    relative_pos_index: Tensor

    def __init__(
        self,
        width: int,
        heads: int,
        window: Sides,
        qkv_bias: bool = True,
        scale: float | None = None,
        attn_drop: float = 0.0,
        drop: float = 0.0,
        in_width: int | None = None,
    ) -> None:
        super().__init__(width, heads, qkv_bias, scale, attn_drop, drop, in_width)
        rows, columns = window
        self.relative_position_bias_table = learned((2 * rows - 1) * (2 * columns - 1), heads)
        self.register_buffer("relative_pos_index", relative_index(window), persistent=False)

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        own = bias_of(self.relative_position_bias_table, self.relative_pos_index)
        return super().forward(tokens, own if bias is None else own + bias)
