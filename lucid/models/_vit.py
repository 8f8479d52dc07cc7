"""The Vision Transformer (Dosovitskiy et al., 2021), and DeiT's two smaller sizes of it."""

from typing import Any

from lucid import nn
from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor
from lucid.models._blocks import ImageClassifier
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.models._tokens import as_tokens, with_class_token
from lucid.nn._parameter import new_parameter

__all__ = ["ViT", "vit_base", "vit_huge", "vit_large", "vit_small", "vit_tiny"]

_SETTINGS = ("embedding_dim", "depth", "num_heads", "mlp_dim")
_VARIANTS = {
    "tiny": (192, 12, 3, 768),
    "small": (384, 12, 6, 1536),
    "base": (768, 12, 12, 3072),
    "large": (1024, 24, 16, 4096),
    "huge": (1280, 32, 16, 5120),
}


class ViT(ImageClassifier):
    """Classifies (N, in_channels, image_size, image_size) with a pre-norm Transformer encoder.

    Each patch becomes a token, and the logits are read from a class token put before them. That
    token and the position embedding start normal with std 0.02. `dropout_rate` acts on the
    embeddings and after each block's dense layers, but not on the attention weights. The default
    `layer_norm_eps` is that of the published weights.
    """

    def __init__(
        self,
        image_size: int = 224,
        patch_size: int = 16,
        in_channels: int = 3,
        num_classes: int = 1000,
        embedding_dim: int = 768,
        depth: int = 12,
        num_heads: int = 12,
        mlp_dim: int = 3072,
        dropout_rate: float = 0.1,
        *,
        layer_norm_eps: float = 1e-12,
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.image_size = check_int("image_size", image_size, 1)
        self.patch_size = check_int("patch_size", patch_size, 1)
        self.embedding_dim = width = check_int("embedding_dim", embedding_dim, 1)
        if self.image_size % self.patch_size:
            raise ValueError(f"patch_size must divide image_size ({image_size}), got {patch_size}")
        if width % check_int("num_heads", num_heads, 1):
            raise ValueError(f"num_heads must divide embedding_dim ({width}), got {num_heads}")
        hidden = check_int("mlp_dim", mlp_dim, 1)
        rate = check_number("dropout_rate", dropout_rate, 0, 1)
        eps = check_number("layer_norm_eps", layer_norm_eps, 0)

        self.patch_emb = nn.Conv2d(in_channels, width, patch_size, patch_size)
        self.cls_token = new_parameter(1, 1, width)
        self.pos_emb = new_parameter(1, 1 + (self.image_size // self.patch_size) ** 2, width)
        self.dropout = nn.Dropout(rate)
        self.layers = nn.Sequential()
        for _ in range(check_int("depth", depth, 1)):
            layer = nn.TransformerEncoderLayer(
                width, num_heads, hidden, rate, "gelu", eps, norm_first=True
            )
            layer.self_attn.dropout = 0.0
            self.layers.append(layer)
        self.norm = nn.LayerNorm(width, eps)
        self.head = nn.Linear(width, num_classes)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.normal(self.cls_token, std=0.02)
        nn.init.normal(self.pos_emb, std=0.02)

    def forward(self, input_: Tensor) -> Tensor:
        patches = as_tokens(self.patch_emb(self._images(input_, self.image_size)))
        tokens = self.layers(self.dropout(with_class_token(self.cls_token, patches) + self.pos_emb))
        return self.head(self.norm(tokens[:, 0]))

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"transformer_encoder\."):
            refuse(self, "its norms follow each residual sum, and its heads are cut across tokens")
        return state


def _vit(
    variant: str, image_size: int, patch_size: int, num_classes: int, options: dict[str, Any]
) -> ViT:
    settings = dict(zip(_SETTINGS, _VARIANTS[variant], strict=True), **options)
    return ViT(image_size, patch_size, num_classes=num_classes, **settings)


@register_model
def vit_tiny(
    image_size: int = 224, patch_size: int = 16, num_classes: int = 1000, **kwargs: Any
) -> ViT:
    """ViT-Tiny: 12 layers of width 192."""
    return _vit("tiny", image_size, patch_size, num_classes, kwargs)


@register_model
def vit_small(
    image_size: int = 224, patch_size: int = 16, num_classes: int = 1000, **kwargs: Any
) -> ViT:
    """ViT-Small: 12 layers of width 384."""
    return _vit("small", image_size, patch_size, num_classes, kwargs)


@register_model
def vit_base(
    image_size: int = 224, patch_size: int = 16, num_classes: int = 1000, **kwargs: Any
) -> ViT:
    """ViT-Base: 12 layers of width 768. `lucid.weights.ViT_Base_Weights` has weights for it."""
    return _vit("base", image_size, patch_size, num_classes, kwargs)


@register_model
def vit_large(
    image_size: int = 224, patch_size: int = 16, num_classes: int = 1000, **kwargs: Any
) -> ViT:
    """ViT-Large: 24 layers of width 1024."""
    return _vit("large", image_size, patch_size, num_classes, kwargs)


@register_model
def vit_huge(
    image_size: int = 224, patch_size: int = 16, num_classes: int = 1000, **kwargs: Any
) -> ViT:
    """ViT-Huge: 32 layers of width 1280."""
    return _vit("huge", image_size, patch_size, num_classes, kwargs)
