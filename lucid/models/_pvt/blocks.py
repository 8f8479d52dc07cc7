"""The layers of the Pyramid Vision Transformers, on tokens (N, L, C) and their grid's sides."""

from lucid import nn
from lucid._base.checks import check_flag
from lucid._tensor import Tensor
from lucid.models._tokens import MLP, Attention, dense, on_patches
from lucid.nn import functional as F

__all__ = ["ConvMLP", "ReducedAttention"]

_POOLED_SIDE = 7


class ReducedAttention(Attention):
    """Attention to a grid that is `reduction` times coarser, or if `pooled` has 7 × 7 cells."""

    def __init__(
        self,
        width: int,
        heads: int,
        reduction: int,
        qkv_bias: bool,
        scale: float | None,
        attn_drop: float,
        drop: float,
        *,
        projected: bool,
        pooled: bool,
    ) -> None:
        super().__init__(heads, scale, attn_drop, drop)
        self.pooled = pooled
        self.q = dense(width, width, check_flag("qkv_bias", qkv_bias))
        self.kv = dense(width, 2 * width, qkv_bias)
        self.proj = dense(width, width) if projected else nn.Identity()
        self.sr = None
        if pooled or reduction > 1:
            kernel = 1 if pooled else reduction
            self.sr = nn.Conv2d(width, width, kernel, kernel)
            self.norm = nn.LayerNorm(width)

    def _context(self, tokens: Tensor, rows: int, columns: int) -> Tensor:
        if (conv := self.sr) is None:
            return tokens
        if not self.pooled:
            return self.norm(on_patches(conv, tokens, rows, columns))
        coarse = on_patches(
            lambda maps: conv(F.adaptive_avg_pool2d(maps, _POOLED_SIDE)), tokens, rows, columns
        )
        return F.gelu(self.norm(coarse))

    def forward(self, tokens: Tensor, rows: int, columns: int) -> Tensor:
        k, v = self._parts(self.kv(self._context(tokens, rows, columns)), 2)
        return self.proj_drop(self.proj(self._attend(self._heads(self.q(tokens)), k, v)))


class ConvMLP(MLP):
    """An MLP with a depthwise convolution before its activation, and perhaps a ReLU before that."""

    def __init__(self, width: int, ratio: float, dropout: float, rectified: bool) -> None:
        super().__init__(width, ratio, dropout)
        self.rectified, hidden = rectified, self.fc1.out_features
        self.dwconv = nn.Sequential({"dwconv": nn.Conv2d(hidden, hidden, 3, 1, 1, groups=hidden)})

    def _mixed(self, hidden: Tensor, *grid: int) -> Tensor:
        return on_patches(self.dwconv, F.relu(hidden) if self.rectified else hidden, *grid)
