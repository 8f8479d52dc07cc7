"""CrossViT (Chen et al., 2021): ViTs for several patch sizes, which exchange class tokens."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from lucid import nn
from lucid._base.axes import is_fixed_at
from lucid._base.checks import check_choice, check_flag, check_int
from lucid._functions.joining import concatenate, stack
from lucid._tensor import Tensor
from lucid.models._blocks import check_counts, check_scale, drop_path_rates
from lucid.models._registry import register_model
from lucid.models._settings import check_heads, check_rate, listed, per_stage
from lucid.models._tokens import (
    FINE_LAYER_NORM,
    MLP,
    Attention,
    Block,
    Norm,
    PatchEmbedding,
    SelfAttention,
    TokenClassifier,
    dense,
    learned,
    with_class_token,
)
from lucid.nn import functional as F

__all__ = [
    "CrossViT",
    "crossvit_9",
    "crossvit_9_dagger",
    "crossvit_15",
    "crossvit_15_dagger",
    "crossvit_18",
    "crossvit_18_dagger",
    "crossvit_base",
    "crossvit_small",
    "crossvit_tiny",
]

# The width of the branch with small patches, which the other doubles; the heads; the other's blocks
# in each of three stages; and the ratio of the MLPs.
_VARIANTS = {
    "tiny": (96, 3, 4, 4),
    "small": (192, 6, 4, 4),
    "base": (384, 12, 4, 4),
    "9": (128, 4, 3, 3),
    "15": (192, 6, 5, 3),
    "18": (224, 7, 6, 3),
}
# For each patch size, the kernels, strides and paddings of three convolutions that cover it.
_STEMS = {12: ((7, 4, 3), (3, 3, 0), (3, 1, 1)), 16: ((7, 4, 3), (3, 2, 1), (3, 2, 1))}


def _stem(channels: int, width: int, patch: int, side: int) -> tuple[nn.Module, int]:
    """Three convolutions that embed patches, and the side of the grid that they make."""
    layers: list[nn.Module] = []
    windows = _STEMS[check_choice("patch_size, with multi_conv,", patch, _STEMS)]
    for share, (kernel, stride, padding) in zip((4, 2, 1), windows, strict=True):
        outputs = max(1, width // share)
        layers += nn.Conv2d(channels, outputs, kernel, stride, padding), nn.ReLU()
        channels, side = outputs, (side + 2 * padding - kernel) // stride + 1
    return nn.Sequential(*layers[:-1]), side


class _ClassAttention(Attention):
    """Attention from the first token alone."""

    def __init__(
        self,
        width: int,
        heads: int,
        qkv_bias: bool,
        scale: float | None,
        attn_drop: float,
        drop: float,
    ) -> None:
        super().__init__(heads, scale, attn_drop, drop)
        self.wq, self.wk, self.wv = (dense(width, width, qkv_bias) for _ in range(3))
        self.proj = dense(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        q, k, v = self.wq(tokens[:, :1]), self.wk(tokens), self.wv(tokens)
        return self.proj_drop(self.proj(self._attend(*map(self._heads, (q, k, v)))))


class _Fusion(nn.Module):
    """Updates a class token from the patches of another branch."""

    def __init__(self, norm: nn.Module, attn: nn.Module, drop_path: float) -> None:
        super().__init__()
        self.norm1, self.attn, self.drop_path = norm, attn, nn.DropPath(drop_path)

    def forward(self, token: Tensor, patches: Tensor) -> Tensor:
        return token + self.drop_path(self.attn(self.norm1(concatenate([token, patches], 1))))


class _Stage(nn.Module):
    """Runs each branch's blocks. Each class token then visits the next branch and comes back."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks, self.projs, self.fusion, self.revert_projs = (
            nn.ModuleList() for _ in range(4)
        )

    def forward(self, branches: Sequence[Tensor]) -> list[Tensor]:
        branches = [blocks(tokens) for blocks, tokens in zip(self.blocks, branches, strict=True)]
        fused = []
        for at, (tokens, fusion) in enumerate(zip(branches, self.fusion, strict=True)):
            token, patches = (
                self.projs[at](tokens[:, :1]),
                branches[(at + 1) % len(branches)][:, 1:],
            )
            for layer in fusion if isinstance(fusion, nn.ModuleList) else [fusion]:
                token = layer(token, patches)
            fused.append(concatenate([self.revert_projs[at](token), tokens[:, 1:]], 1))
        return fused


class CrossViT(TokenClassifier):
    """Classifies images of any size with a branch for each patch size, and averages their logits.

    Each branch sees the input resized bilinearly to its `img_size`. An entry of `depth` describes a
    stage: the blocks of each branch, and then the rounds of cross-attention, where 0 counts as 1.
    `multi_conv` embeds patches of 12 or 16 pixels with three convolutions. Without classes, the
    result holds the branches' class tokens side by side.
    """

    def __init__(
        self,
        img_size: int | Sequence[int] = (224, 224),
        patch_size: Sequence[int] = (12, 16),
        in_channels: int = 3,
        num_classes: int = 1000,
        embed_dim: Sequence[int] = (192, 384),
        depth: Sequence[Sequence[int]] = ((1, 3, 1), (1, 3, 1), (1, 3, 1)),
        num_heads: Sequence[int] = (6, 12),
        mlp_ratio: Sequence[float] = (2.0, 2.0, 4.0),
        qkv_bias: bool = False,
        qk_scale: float | None = None,
        drop_rate: float = 0.0,
        attn_drop_rate: float = 0.0,
        drop_path_rate: float = 0.0,
        norm_layer: Norm = nn.LayerNorm,
        multi_conv: bool = False,
    ) -> None:
        super().__init__(in_channels, num_classes)
        patches = check_counts("patch_size", patch_size)
        count = len(patches)
        sizes = img_size if isinstance(img_size, Sequence) else [img_size] * count
        self.img_size = check_counts("img_size", sizes, count)
        widths = check_counts("embed_dim", embed_dim, count)
        heads = check_counts("num_heads", num_heads, count)
        for at in range(count):
            check_heads(f"num_heads[{at}]", heads[at], widths[at])
            check_int(f"img_size[{at}]", sizes[at], patches[at])
        ratios = per_stage("mlp_ratio", mlp_ratio, check_scale, count)
        check_stage = partial(listed, check=partial(check_int, minimum=0), count=count + 1)
        stages = listed("depth", depth, check_stage)
        drop = check_rate("drop_rate", drop_rate)
        attn_drop = check_rate("attn_drop_rate", attn_drop_rate)
        options = check_flag("qkv_bias", qkv_bias), qk_scale, attn_drop, drop

        self.pos_embed, self.cls_token = nn.ParameterList(), nn.ParameterList()
        self.patch_embed = nn.ModuleList()
        for size, patch, width in zip(self.img_size, patches, widths, strict=True):
            if check_flag("multi_conv", multi_conv):
                proj, side = _stem(in_channels, width, patch, size)
            else:
                proj, side = nn.Conv2d(in_channels, width, patch, patch), size // patch
            self.patch_embed.append(PatchEmbedding(proj))
            self.pos_embed.append(learned(1, 1 + side * side, width))
            self.cls_token.append(learned(1, 1, width))
        self.pos_drop = nn.Dropout(drop)

        def bridge(source: int, target: int) -> nn.Module:
            return nn.Sequential(norm_layer(source), nn.GELU(), dense(source, target))

        self.blocks = nn.Sequential()
        lengths = [max(1, *stage[:-1]) for stage in stages]
        all_rates = iter(drop_path_rates(drop_path_rate, sum(lengths)))
        for (*depths, rounds), length in zip(stages, lengths, strict=True):
            stage, rates = _Stage(), [next(all_rates) for _ in range(length)]
            for at, width in enumerate(widths):
                stage.blocks.append(blocks := nn.Sequential())
                for rate in rates[: depths[at]]:
                    attn, mlp = (
                        SelfAttention(width, heads[at], *options),
                        MLP(width, ratios[at], drop),
                    )
                    blocks.append(Block(width, attn, mlp, norm_layer, rate))
                other, its_heads = widths[(at + 1) % count], heads[(at + 1) % count]
                fusions = [
                    _Fusion(
                        norm_layer(other), _ClassAttention(other, its_heads, *options), rates[-1]
                    )
                    for _ in range(max(1, rounds))
                ]
                stage.projs.append(bridge(width, other))
                stage.fusion.append(nn.ModuleList(fusions) if rounds else fusions[0])
                stage.revert_projs.append(bridge(other, width))
            self.blocks.append(stage)
        self.norm = nn.ModuleList(map(norm_layer, widths))
        self.head = nn.ModuleList(map(self._new_head, widths))

    def _embedded(self, images: Tensor, at: int) -> Tensor:
        if not is_fixed_at(images.shape[2:], side := self.img_size[at]):
            images = F.interpolate(images, (side, side))
        tokens = with_class_token(self.cls_token[at], self.patch_embed[at](images)[0])
        return self.pos_drop(tokens + self.pos_embed[at])

    def forward(self, input_: Tensor) -> Tensor:
        images = self._images(input_)
        branches = self.blocks([self._embedded(images, at) for at in range(len(self.head))])
        outputs = [
            head(norm(tokens[:, 0]))
            for tokens, norm, head in zip(branches, self.norm, self.head, strict=True)
        ]
        return stack(outputs).mean(0) if self.num_classes else concatenate(outputs, 1)


def _crossvit(variant: str, num_classes: int, options: dict[str, Any]) -> CrossViT:
    width, heads, blocks, ratio = _VARIANTS[variant.removesuffix("_dagger")]
    settings: dict[str, Any] = {
        "img_size": (240, 224),
        "embed_dim": (width, 2 * width),
        "depth": [(1, blocks, 0)] * 3,
        "num_heads": (heads, heads),
        "mlp_ratio": (ratio, ratio),
        "qkv_bias": True,
        "norm_layer": FINE_LAYER_NORM,
        "multi_conv": variant.endswith("_dagger"),
    }
    return CrossViT(num_classes=num_classes, **settings | options)


@register_model
def crossvit_tiny(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-Ti: branches of widths 96 and 192."""
    return _crossvit("tiny", num_classes, kwargs)


@register_model
def crossvit_small(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-S: branches of widths 192 and 384."""
    return _crossvit("small", num_classes, kwargs)


@register_model
def crossvit_base(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-B: branches of widths 384 and 768."""
    return _crossvit("base", num_classes, kwargs)


@register_model
def crossvit_9(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-9: branches of widths 128 and 256."""
    return _crossvit("9", num_classes, kwargs)


@register_model
def crossvit_15(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-15: branches of widths 192 and 384."""
    return _crossvit("15", num_classes, kwargs)


@register_model
def crossvit_18(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-18: branches of widths 224 and 448."""
    return _crossvit("18", num_classes, kwargs)


@register_model
def crossvit_9_dagger(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-9†, which embeds its patches with three convolutions."""
    return _crossvit("9_dagger", num_classes, kwargs)


@register_model
def crossvit_15_dagger(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-15†, which embeds its patches with three convolutions."""
    return _crossvit("15_dagger", num_classes, kwargs)


@register_model
def crossvit_18_dagger(num_classes: int = 1000, **kwargs: Any) -> CrossViT:
    """CrossViT-18†, which embeds its patches with three convolutions."""
    return _crossvit("18_dagger", num_classes, kwargs)
