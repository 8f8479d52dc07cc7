"""Swin's layers, on grids of tokens (N, H, W, C)."""

import math

import numpy as np

from lucid import nn
from lucid._base.arrays import Array
from lucid._base.checks import check_flag
from lucid._base.dtypes import default_float
from lucid._functions.creation import full, zeros
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor, wrap
from lucid.models._tokens import Block, Norm, SelfAttention, dense
from lucid.models._windows import (
    RelativeAttention,
    bias_of,
    from_windows,
    relative_index,
    to_windows,
)
from lucid.nn import functional as F

__all__ = ["CosineAttention", "PatchMerging", "PostNormBlock", "WindowAttention", "WindowBlock"]

_HIDDEN = -100.0  # The score added between cells that only the shift has brought together.
_LARGEST_LOG_SCALE = math.log(100)
_BIAS_WIDTH = 512
_BIAS_RANGE = 16


def _saved_index(window: int) -> Array:
    """The index as lucid-dl has it, with rows and columns exchanged against the authors'."""
    across, down = divmod(relative_index((window, window)), 2 * window - 1)
    return down * (2 * window - 1) + across


def _shift_mask(side: int, window: int, shift: int) -> Array:
    """(windows, L, L): hides the cells that came round the edge from those that did not."""
    wrapped = np.arange(side) >= side - shift
    regions = wrap((2 * wrapped[:, None] + wrapped).reshape(1, side, side, 1))
    cells = to_windows(regions, (window, window)).data[0]
    return np.where(cells == cells.swapaxes(1, 2), 0, _HIDDEN).astype(default_float())


def _padded(grid: Tensor, multiple: int) -> Tensor:
    missing = -grid.shape[1] % multiple
    return grid.pad(((0, 0), (0, missing), (0, missing), (0, 0))) if missing else grid


class WindowAttention(RelativeAttention):
    """The first version's attention. Its index is saved, since a table holds only with its own."""

    def __init__(
        self,
        width: int,
        heads: int,
        window: int,
        qkv_bias: bool,
        scale: float | None,
        attn_drop: float,
        drop: float,
    ) -> None:
        super().__init__(width, heads, (window, window), qkv_bias, scale, attn_drop, drop)
        self.register_buffer("relative_pos_index", _saved_index(window))


class CosineAttention(SelfAttention):
    """The second version's: scores are scaled cosines, and a small network makes the biases.

    The scale is learned, so `scale` has no effect.
    """

    q_bias: nn.Parameter | None
    v_bias: nn.Parameter | None
    rel_coords_table: Tensor
    rel_pos_index: Tensor

    def __init__(
        self,
        width: int,
        heads: int,
        window: int,
        qkv_bias: bool,
        scale: float | None,
        attn_drop: float,
        drop: float,
    ) -> None:
        # Queries and keys get a mean square of 1, and so a squared length of the head's width.
        super().__init__(width, heads, False, heads / width, attn_drop, drop)
        self.logit_scale = nn.Parameter(full((heads, 1, 1), math.log(10)))
        for name in "q_bias", "v_bias":
            has_bias = check_flag("qkv_bias", qkv_bias)
            self.register_parameter(name, nn.Parameter(zeros(width)) if has_bias else None)
        steps = np.arange(1 - window, window) * 8 / max(1, window - 1)
        steps = np.sign(steps) * np.log2(1 + abs(steps)) / np.log2(8)
        table = np.stack(np.meshgrid(steps, steps), -1)[None]
        self.register_buffer("rel_coords_table", table.astype(default_float()))
        self.register_buffer("rel_pos_index", _saved_index(window))
        self.cpb_mlp = nn.Sequential(
            dense(2, _BIAS_WIDTH), nn.ReLU(), dense(_BIAS_WIDTH, heads, bias=False)
        )

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        qkv = self.qkv(tokens)
        if self.q_bias is not None and self.v_bias is not None:
            qkv = qkv + concatenate([self.q_bias.pad((0, len(self.q_bias))), self.v_bias])
        q, k, v = self._parts(qkv, 3)
        q, k = (F.rms_norm(x, x.shape[-1], eps=1e-24) for x in (q, k))
        q = q * self.logit_scale.clip(None, _LARGEST_LOG_SCALE).exp()
        table = self.cpb_mlp(self.rel_coords_table).reshape(-1, self.num_heads)
        own = bias_of(_BIAS_RANGE * F.sigmoid(table), self.rel_pos_index)
        out = self._attend(q, k, v, own if bias is None else own + bias)
        return self.proj_drop(self.proj(out))


class WindowBlock(Block):
    """A block whose attention stays within windows, which are moved by `shift` cells each way."""

    attn_mask: Tensor | None

    def __init__(
        self,
        width: int,
        attn: nn.Module,
        mlp: nn.Module,
        norm: Norm,
        drop_path: float,
        side: int,
        window: int,
        shift: int,
    ) -> None:
        super().__init__(width, attn, mlp, norm, drop_path)
        self.window_size, self.shift_size = window, shift
        mask = _shift_mask(side + -side % window, window, shift) if shift else None
        self.register_buffer("attn_mask", mask)

    def _within_windows(self, grid: Tensor) -> Tensor:
        side, shift, window = grid.shape[1], self.shift_size, (self.window_size,) * 2
        grid = _padded(grid, self.window_size)
        if shift:
            grid = grid.roll((-shift, -shift), (1, 2))
        mask = None if self.attn_mask is None else self.attn_mask.unsqueeze(1)
        windows = self.attn(to_windows(grid, window), mask)
        grid = from_windows(windows, window, (grid.shape[1], grid.shape[2]))
        if shift:
            grid = grid.roll((shift, shift), (1, 2))
        return grid if grid.shape[1] == side else grid[:, :side, :side]

    def forward(self, tokens: Tensor, *grid: int) -> Tensor:
        tokens = tokens + self.drop_path(self._within_windows(self.norm1(tokens)))
        return tokens + self.drop_path(self.mlp(self.norm2(tokens)))

    def extra_repr(self) -> str:
        return f"window_size={self.window_size}, shift_size={self.shift_size}"


class PostNormBlock(WindowBlock):
    """The second version's block, whose norms end the branches."""

    def forward(self, tokens: Tensor, *grid: int) -> Tensor:
        tokens = tokens + self.drop_path(self.norm1(self._within_windows(tokens)))
        return tokens + self.drop_path(self.norm2(self.mlp(tokens)))


class PatchMerging(nn.Module):
    """Makes one token of twice the width from each two by two, taken column by column."""

    def __init__(self, width: int, norm: Norm) -> None:
        super().__init__()
        self.reduction = dense(4 * width, 2 * width, bias=False)
        self.norm = norm(4 * width)

    def forward(self, grid: Tensor) -> Tensor:
        grid = _padded(grid, 2)
        half, width = grid.shape[1] // 2, grid.shape[3]
        squares = grid.reshape(-1, half, 2, half, 2, width).transpose((0, 1, 3, 4, 2, 5))
        return self.reduction(self.norm(squares.reshape(-1, half, half, 4 * width)))
