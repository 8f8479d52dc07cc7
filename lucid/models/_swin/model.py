"""Swin's two classes."""

from collections import OrderedDict
from collections.abc import Sequence

from lucid import nn
from lucid._base.checks import check_flag, check_int
from lucid._tensor import Tensor
from lucid.models._blocks import check_count, check_counts, check_scale, drop_path_rates
from lucid.models._legacy import State, refuse, shape_of
from lucid.models._settings import check_heads, check_rate, per_stage
from lucid.models._swin.blocks import (
    CosineAttention,
    PatchMerging,
    PostNormBlock,
    WindowAttention,
    WindowBlock,
)
from lucid.models._swin.published import from_published
from lucid.models._tokens import MLP, Norm, PatchEmbedding, TokenClassifier, learned

__all__ = ["SwinTransformer", "SwinTransformer_V2"]


class SwinTransformer(TokenClassifier):
    """Classifies (N, in_channels, img_size, img_size) with attention in shifted windows.

    Each stage after the first halves the grid and doubles the width. Every second block shifts its
    windows by half their size. A grid that the windows do not tile is padded with zeros.
    """

    _attention: type[WindowAttention | CosineAttention] = WindowAttention
    _block: type[WindowBlock] = WindowBlock

    def __init__(
        self,
        img_size: int = 224,
        patch_size: int = 4,
        in_channels: int = 3,
        num_classes: int = 1000,
        embed_dim: int = 96,
        depths: Sequence[int] = (2, 2, 6, 2),
        num_heads: Sequence[int] = (3, 6, 12, 24),
        windows_size: int = 7,
        mlp_ratio: float = 4.0,
        qkv_bias: bool = True,
        qk_scale: float | None = None,
        drop_rate: float = 0.0,
        attn_drop_rate: float = 0.0,
        drop_path_rate: float = 0.1,
        norm_layer: Norm = nn.LayerNorm,
        abs_pos_emb: bool = False,
        patch_norm: bool = True,
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.img_size = check_int("img_size", img_size, check_count("patch_size", patch_size))
        self.embed_dim = width = check_count("embed_dim", embed_dim)
        depths = check_counts("depths", depths)
        num_heads = per_stage("num_heads", num_heads, check_count, len(depths))
        for stage, heads in enumerate(num_heads):
            check_heads(f"num_heads[{stage}]", heads, width << stage)
        check_count("windows_size", windows_size)
        ratio, drop = check_scale("mlp_ratio", mlp_ratio), check_rate("drop_rate", drop_rate)
        options = qkv_bias, qk_scale, check_rate("attn_drop_rate", attn_drop_rate), drop
        rates = iter(drop_path_rates(drop_path_rate, sum(depths)))

        side = self.img_size // patch_size
        self.absolute_pos_emb = (
            learned(1, side * side, width) if check_flag("abs_pos_emb", abs_pos_emb) else None
        )
        self.patch_embed = PatchEmbedding(
            nn.Conv2d(in_channels, width, patch_size, patch_size),
            norm_layer(width) if check_flag("patch_norm", patch_norm) else None,
        )
        self.pos_drop = nn.Dropout(drop)
        self.layers = nn.Sequential()
        for stage, (depth, heads) in enumerate(zip(depths, num_heads, strict=True), 1):
            window, blocks = min(windows_size, side), nn.Sequential()
            for index in range(depth):
                attn = self._attention(width, heads, window, *options)
                shift = window // 2 if index % 2 and side > window else 0
                mlp, layout = MLP(width, ratio, drop), (side, window, shift)
                blocks.append(self._block(width, attn, mlp, norm_layer, next(rates), *layout))
            parts: OrderedDict[str, nn.Module] = OrderedDict(blocks=blocks)
            if stage < len(depths):
                parts["downsample"] = PatchMerging(width, norm_layer)
                side, width = (side + 1) // 2, 2 * width
            self.layers.append(nn.Sequential(parts))
        self.num_features = width
        self.norm = norm_layer(width)
        self.head = self._new_head(width)

    def forward(self, input_: Tensor) -> Tensor:
        tokens, rows, columns = self.patch_embed(self._images(input_, self.img_size))
        if self.absolute_pos_emb is not None:
            tokens = tokens + self.absolute_pos_emb
        grid = self.layers(self.pos_drop(tokens).reshape(-1, rows, columns, self.embed_dim))
        return self.head(self.norm(grid).mean((1, 2)))

    def _translate_state(self, state: State) -> State:
        return from_published(state, self)


class SwinTransformer_V2(SwinTransformer):
    """Swin with norms that end the branches, cosine attention and biases from a small network.

    As in lucid-dl, the window is 7 by default and patches merge as in the first version.
    """

    _attention = CosineAttention
    _block = PostNormBlock

    def _translate_state(self, state: State) -> State:
        first = "layers.0.blocks.0.attn."
        scales, weights = (
            shape_of(state, first + "logit_scale"),
            shape_of(state, first + "qkv.weight"),
        )
        if scales and weights and scales[0] and weights[-1] % scales[0]:
            refuse(self, f"its {scales[0]} heads do not divide its {weights[-1]} channels")
        return state
