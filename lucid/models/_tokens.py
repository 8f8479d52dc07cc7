"""The parts that the vision transformers share.

Tokens have their channels last. Images do too in memory, so passing between the two copies nothing.
"""

from collections.abc import Callable
from functools import partial

from lucid import nn
from lucid._base.checks import check_flag, check_int, check_number
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._blocks import ImageClassifier
from lucid.nn import functional as F
from lucid.nn._parameter import new_parameter

__all__ = [
    "FINE_LAYER_NORM",
    "MLP",
    "Activation",
    "Attention",
    "Block",
    "Norm",
    "PatchEmbedding",
    "SelfAttention",
    "TokenClassifier",
    "as_maps",
    "as_tokens",
    "channels_first",
    "channels_last",
    "dense",
    "learned",
    "on_patches",
    "with_class_token",
]

Activation = Callable[[], nn.Module]
Norm = Callable[[int], nn.Module]

FINE_LAYER_NORM: Norm = partial(nn.LayerNorm, eps=1e-6)

_INITIAL_STD = 0.02


def learned(*shape: int, std: float = _INITIAL_STD) -> nn.Parameter:
    """A class token, or a table of positions or biases, drawn from a narrow normal distribution."""
    parameter = new_parameter(*shape)
    nn.init.normal(parameter, std=std)
    return parameter


def dense(in_features: int, out_features: int, bias: bool = True) -> nn.Linear:
    """A linear layer that starts as these papers' do: with narrow normal weights and no bias."""
    with nn.init._undrawn():
        layer = nn.Linear(in_features, out_features, bias)
    nn.init.normal(layer.weight, std=_INITIAL_STD)
    if layer.bias is not None:
        nn.init.constant(layer.bias, 0)
    return layer


def channels_last(maps: Tensor) -> Tensor:
    """(N, C, H, W) as (N, H, W, C)."""
    return maps.transpose((0, 2, 3, 1))


def channels_first(grid: Tensor) -> Tensor:
    """(N, H, W, C) as (N, C, H, W)."""
    return grid.transpose((0, 3, 1, 2))


def as_tokens(maps: Tensor) -> Tensor:
    """(N, C, H, W) as (N, H * W, C)."""
    _, width, rows, columns = maps.shape
    return channels_last(maps).reshape(-1, rows * columns, width)


def as_maps(tokens: Tensor, rows: int, columns: int) -> Tensor:
    """(N, rows * columns, C) as (N, C, rows, columns)."""
    return channels_first(tokens.reshape(-1, rows, columns, tokens.shape[-1]))


def with_class_token(token: Tensor, tokens: Tensor) -> Tensor:
    """Put `token` (1, 1, C) before each sample's tokens, without reading the size of the batch."""
    first = token.pad(((0, 0), (0, tokens.shape[1]), (0, 0)))
    return tokens.pad(((0, 0), (1, 0), (0, 0))) + first


def on_patches(
    layer: Callable[[Tensor], Tensor], tokens: Tensor, rows: int, columns: int
) -> Tensor:
    """Apply a layer for images to the tokens of a grid. A class token before them passes by."""
    if not (extra := tokens.shape[1] - rows * columns):
        return as_tokens(layer(as_maps(tokens, rows, columns)))
    return concatenate([tokens[:, :extra], on_patches(layer, tokens[:, extra:], rows, columns)], 1)


class PatchEmbedding(nn.Module):
    """Turns images into tokens (N, rows * columns, C), and returns them with those two sizes."""

    def __init__(self, proj: nn.Module, norm: nn.Module | None = None) -> None:
        super().__init__()
        self.proj = proj
        self.norm = nn.Identity() if norm is None else norm

    def forward(self, input_: Tensor) -> tuple[Tensor, int, int]:
        maps = self.proj(input_)
        return self.norm(as_tokens(maps)), maps.shape[2], maps.shape[3]


class MLP(nn.Module):
    """Two linear layers with `ratio` times the width between them, each followed by dropout."""

    def __init__(
        self, width: int, ratio: float, dropout: float = 0.0, activation: Activation = nn.GELU
    ) -> None:
        super().__init__()
        hidden = max(1, int(width * ratio))
        self.fc1 = dense(width, hidden)
        self.act = activation()
        self.fc2 = dense(hidden, width)
        self.drop = nn.Dropout(dropout)

    def _mixed(self, hidden: Tensor, *grid: int) -> Tensor:
        """What a subclass does before the activation."""
        return hidden

    def forward(self, tokens: Tensor, *grid: int) -> Tensor:
        hidden = self.act(self._mixed(self.fc1(tokens), *grid))
        return self.drop(self.fc2(self.drop(hidden)))


class Attention(nn.Module):
    """The middle of an attention layer. A subclass projects the tokens before and after it."""

    def __init__(
        self, heads: int, scale: float | None = None, attn_drop: float = 0.0, drop: float = 0.0
    ) -> None:
        super().__init__()
        self.num_heads = heads
        self.scale = None if scale is None else check_number("qk_scale", scale)
        self.attn_drop = attn_drop
        self.proj_drop = nn.Dropout(drop)

    def _heads(self, tokens: Tensor, parts: int = 1) -> Tensor:
        """(..., L, C) as (..., parts * heads, L, C / parts / heads)."""
        heads = parts * self.num_heads
        shape = -1, *tokens.shape[1:-1], heads, tokens.shape[-1] // heads
        return tokens.reshape(shape).swapaxes(-2, -3)

    def _parts(self, tokens: Tensor, parts: int) -> tuple[Tensor, ...]:
        """The heads of several projections that one layer has made."""
        return self._heads(tokens, parts).chunk(parts, -3)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
        """Return tokens (..., L, C) for heads (..., heads, L, C / heads)."""
        dropout = self.attn_drop if self.training else 0.0
        out = F.scaled_dot_product_attention(q, k, v, bias, dropout, scale=self.scale)
        *outer, heads, length, width = out.shape
        return out.swapaxes(-2, -3).reshape(-1, *outer[1:], length, heads * width)

    def extra_repr(self) -> str:
        return f"num_heads={self.num_heads}"


class SelfAttention(Attention):
    """Attention among the tokens (..., L, in_width), with `bias` added to the scores."""

    def __init__(
        self,
        width: int,
        heads: int,
        qkv_bias: bool = True,
        scale: float | None = None,
        attn_drop: float = 0.0,
        drop: float = 0.0,
        in_width: int | None = None,
    ) -> None:
        super().__init__(heads, scale, attn_drop, drop)
        self.qkv = dense(in_width or width, 3 * width, check_flag("qkv_bias", qkv_bias))
        self.proj = dense(width, width)

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        q, k, v = self._parts(self.qkv(tokens), 3)
        return self.proj_drop(self.proj(self._attend(q, k, v, bias)))


class Block(nn.Module):
    """Attention and an MLP, each after a norm and added to its input. Both are told the `grid`."""

    def __init__(
        self, width: int, attn: nn.Module, mlp: nn.Module, norm: Norm, drop_path: float
    ) -> None:
        super().__init__()
        self.norm1 = norm(width)
        self.attn = attn
        self.norm2 = norm(width)
        self.mlp = mlp
        self.drop_path = nn.DropPath(drop_path)

    def forward(self, tokens: Tensor, *grid: int) -> Tensor:
        tokens = tokens + self.drop_path(self.attn(self.norm1(tokens), *grid))
        return tokens + self.drop_path(self.mlp(self.norm2(tokens), *grid))


class TokenClassifier(ImageClassifier):
    """A classifier that gives its pooled features in place of logits if `num_classes` is 0."""

    def __init__(self, in_channels: int, num_classes: int) -> None:
        super().__init__(in_channels, 1)
        self.num_classes = check_int("num_classes", num_classes, 0)

    def _new_head(self, width: int) -> nn.Module:
        return dense(width, self.num_classes) if self.num_classes else nn.Identity()
