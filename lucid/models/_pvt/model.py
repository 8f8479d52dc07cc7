"""The two Pyramid Vision Transformers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lucid import nn
from lucid._base.axes import is_fixed_at
from lucid._base.checks import check_flag, check_int
from lucid._tensor import Tensor
from lucid.models._blocks import check_count, check_counts, check_scale, drop_path_rates
from lucid.models._pvt.blocks import ConvMLP, ReducedAttention
from lucid.models._settings import check_heads, check_rate, per_stage
from lucid.models._tokens import (
    MLP,
    Block,
    Norm,
    PatchEmbedding,
    TokenClassifier,
    as_maps,
    learned,
    on_patches,
    with_class_token,
)
from lucid.nn import functional as F

__all__ = ["PVT", "PVT_V2"]


class _Stage(NamedTuple):
    width: int
    heads: int
    mlp_ratio: float
    reduction: int
    drop_paths: list[float]


def _check_reduction(name: str, value: float) -> int:
    if not check_scale(name, value).is_integer():
        raise ValueError(f"{name} must be a whole number, got {value!r}")
    return int(value)


def _stages(
    embed_dims: Sequence[int],
    num_heads: Sequence[int],
    mlp_ratios: Sequence[float],
    depths: Sequence[int],
    sr_ratios: Sequence[float],
    drop_path_rate: float,
    count: int | None = None,
) -> list[_Stage]:
    """The first `count` stages, or by default one for each width."""
    count = count or len(check_counts("embed_dims", embed_dims))
    widths = per_stage("embed_dims", embed_dims, check_count, count)
    heads = per_stage("num_heads", num_heads, check_count, count)
    ratios = per_stage("mlp_ratios", mlp_ratios, check_scale, count)
    depths = per_stage("depths", depths, check_count, count)
    reductions = per_stage("sr_ratios", sr_ratios, _check_reduction, count)
    rates = iter(drop_path_rates(drop_path_rate, sum(depths)))
    return [
        _Stage(
            widths[at],
            check_heads(f"num_heads[{at}]", heads[at], widths[at]),
            ratios[at],
            reductions[at],
            [next(rates) for _ in range(depths[at])],
        )
        for at in range(count)
    ]


class PVT(TokenClassifier):
    """Classifies images with stages whose attention reads a coarser copy of their grid.

    The first stage's patches have `patch_size` pixels each way, and each later one halves the grid.
    Position embeddings are learned for `img_size` and resized for other inputs. As in lucid-dl,
    attention has no output projection.
    """

    def __init__(
        self,
        img_size: int = 224,
        num_classes: int = 1000,
        patch_size: int = 16,
        in_channels: int = 3,
        embed_dims: Sequence[int] = (64, 128, 256, 512),
        num_heads: Sequence[int] = (1, 2, 4, 8),
        mlp_ratios: Sequence[float] = (4.0, 4.0, 4.0, 4.0),
        qkv_bias: bool = False,
        qk_scale: float | None = None,
        drop_rate: float = 0.0,
        attn_drop_rate: float = 0.0,
        drop_path_rate: float = 0.0,
        norm_layer: Norm = nn.LayerNorm,
        depths: Sequence[int] = (3, 4, 6, 3),
        sr_ratios: Sequence[float] = (8, 4, 2, 1),
    ) -> None:
        super().__init__(in_channels, num_classes)
        stages = _stages(embed_dims, num_heads, mlp_ratios, depths, sr_ratios, drop_path_rate)
        drop = check_rate("drop_rate", drop_rate)
        options = qkv_bias, qk_scale, check_rate("attn_drop_rate", attn_drop_rate), drop
        self.num_stages, patch = len(stages), check_count("patch_size", patch_size)
        self._smallest_side = max(stage.reduction * patch << at for at, stage in enumerate(stages))
        self.img_size = side = check_int("img_size", img_size, self._smallest_side)

        channels = in_channels
        for number, (width, heads, ratio, reduction, rates) in enumerate(stages, 1):
            side //= patch
            positions = learned(1, side * side + (number == len(stages)), width)
            self.register_parameter(f"pos_emb{number}", positions)
            conv = nn.Conv2d(channels, width, patch, patch)
            self.add_module(f"patch_emb{number}", PatchEmbedding(conv, nn.LayerNorm(width)))
            blocks = nn.ModuleList()
            for rate in rates:
                attn = ReducedAttention(
                    width, heads, reduction, *options, projected=False, pooled=False
                )
                blocks.append(Block(width, attn, MLP(width, ratio, drop), norm_layer, rate))
            self.add_module(f"block{number}", blocks)
            channels, patch = width, 2
        self.cls_token = learned(1, 1, channels)
        self.pos_drop = nn.Dropout(drop)
        self.norm = norm_layer(channels)
        self.head = self._new_head(channels)

    def _positions(self, number: int, rows: int, columns: int) -> Tensor:
        table: Tensor = getattr(self, f"pos_emb{number}")
        side = math.isqrt(table.shape[1] - (number == self.num_stages))
        if is_fixed_at((rows, columns), side):
            return table
        return on_patches(lambda maps: F.interpolate(maps, (rows, columns)), table, side, side)

    def forward(self, input_: Tensor) -> Tensor:
        maps = self._images(input_)
        for number in range(1, self.num_stages + 1):
            tokens, rows, columns = getattr(self, f"patch_emb{number}")(maps)
            if number == self.num_stages:
                tokens = with_class_token(self.cls_token, tokens)
            tokens = self.pos_drop(tokens + self._positions(number, rows, columns))
            for block in getattr(self, f"block{number}"):
                tokens = block(tokens, rows, columns)
            if number < self.num_stages:
                maps = as_maps(tokens, rows, columns)
        return self.head(self.norm(tokens[:, 0]))


class PVT_V2(TokenClassifier):
    """`PVT` with overlapping patches, and convolutions in its MLPs in place of position embeddings.

    It takes images of any size, whatever `img_size` is. `patch_size` is the first stage's kernel,
    whose stride is 4. With `linear`, attention reads a grid pooled to 7 × 7.
    """

    def __init__(
        self,
        img_size: int = 224,
        patch_size: int = 7,
        in_channels: int = 3,
        num_classes: int = 1000,
        embed_dims: Sequence[int] = (64, 128, 256, 512),
        num_heads: Sequence[int] = (1, 2, 4, 8),
        mlp_ratios: Sequence[float] = (4, 4, 4, 4),
        qkv_bias: bool = False,
        qk_scale: float | None = None,
        drop_rate: float = 0.0,
        attn_drop_rate: float = 0.0,
        drop_path_rate: float = 0.0,
        norm_layer: Norm = nn.LayerNorm,
        depths: Sequence[int] = (3, 4, 6, 3),
        sr_ratios: Sequence[float] = (8, 4, 2, 1),
        num_stages: int = 4,
        linear: bool = False,
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.img_size = check_count("img_size", img_size)
        self.num_stages = check_count("num_stages", num_stages)
        stages = _stages(
            embed_dims, num_heads, mlp_ratios, depths, sr_ratios, drop_path_rate, self.num_stages
        )
        drop = check_rate("drop_rate", drop_rate)
        options = qkv_bias, qk_scale, check_rate("attn_drop_rate", attn_drop_rate), drop
        channels, kernel, stride = in_channels, check_count("patch_size", patch_size), 4
        if not check_flag("linear", linear):
            spans = [(stage.reduction - 1) * stride << at for at, stage in enumerate(stages)]
            self._smallest_side = max(1, max(spans) + kernel % 2)

        for number, (width, heads, ratio, reduction, rates) in enumerate(stages, 1):
            conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2)
            self.add_module(f"patch_embed{number}", PatchEmbedding(conv, nn.LayerNorm(width)))
            blocks = nn.ModuleList()
            for rate in rates:
                attn = ReducedAttention(
                    width, heads, reduction, *options, projected=True, pooled=linear
                )
                mlp = ConvMLP(width, ratio, drop, linear)
                blocks.append(Block(width, attn, mlp, norm_layer, rate))
            self.add_module(f"block{number}", blocks)
            self.add_module(f"norm{number}", norm_layer(width))
            channels, kernel, stride = width, 3, 2
        self.head = self._new_head(channels)

    def forward(self, input_: Tensor) -> Tensor:
        maps = self._images(input_)
        for number in range(1, self.num_stages + 1):
            tokens, rows, columns = getattr(self, f"patch_embed{number}")(maps)
            for block in getattr(self, f"block{number}"):
                tokens = block(tokens, rows, columns)
            maps = as_maps(getattr(self, f"norm{number}")(tokens), rows, columns)
        return self.head(self._pooled(maps))
