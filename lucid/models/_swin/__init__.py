"""The Swin Transformer (Liu et al., 2021) and its second version (Liu et al., 2022)."""

from typing import Any, TypeVar

from lucid.models._registry import register_model
from lucid.models._swin.model import SwinTransformer, SwinTransformer_V2

__all__ = [
    "SwinTransformer",
    "SwinTransformer_V2",
    "swin_base",
    "swin_large",
    "swin_small",
    "swin_tiny",
    "swin_v2_base",
    "swin_v2_giant",
    "swin_v2_huge",
    "swin_v2_large",
    "swin_v2_small",
    "swin_v2_tiny",
]

_S = TypeVar("_S", bound=SwinTransformer)

_HEAD_WIDTH = 32
# The first stage's width, and each stage's blocks.
_VARIANTS = {
    "tiny": (96, (2, 2, 6, 2)),
    "small": (96, (2, 2, 18, 2)),
    "base": (128, (2, 2, 18, 2)),
    "large": (192, (2, 2, 18, 2)),
    "huge": (352, (2, 2, 18, 2)),
    "giant": (512, (2, 2, 42, 4)),
}


def _swin(kind: type[_S], variant: str, size: int, classes: int, options: dict[str, Any]) -> _S:
    width, depths = _VARIANTS[variant]
    heads = [width // _HEAD_WIDTH << stage for stage in range(len(depths))]
    settings = {"embed_dim": width, "depths": depths, "num_heads": heads, **options}
    return kind(size, num_classes=classes, **settings)


@register_model
def swin_tiny(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> SwinTransformer:
    """Swin-T: 12 blocks, from width 96. `lucid.weights.Swin_Tiny_Weights` has weights for it."""
    return _swin(SwinTransformer, "tiny", img_size, num_classes, kwargs)


@register_model
def swin_small(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> SwinTransformer:
    """Swin-S: 24 blocks, from width 96."""
    return _swin(SwinTransformer, "small", img_size, num_classes, kwargs)


@register_model
def swin_base(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> SwinTransformer:
    """Swin-B: 24 blocks, from width 128."""
    return _swin(SwinTransformer, "base", img_size, num_classes, kwargs)


@register_model
def swin_large(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> SwinTransformer:
    """Swin-L: 24 blocks, from width 192."""
    return _swin(SwinTransformer, "large", img_size, num_classes, kwargs)


@register_model
def swin_v2_tiny(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> SwinTransformer_V2:
    """SwinV2-T: 12 blocks, from width 96."""
    return _swin(SwinTransformer_V2, "tiny", img_size, num_classes, kwargs)


@register_model
def swin_v2_small(
    img_size: int = 224, num_classes: int = 1000, **kwargs: Any
) -> SwinTransformer_V2:
    """SwinV2-S: 24 blocks, from width 96."""
    return _swin(SwinTransformer_V2, "small", img_size, num_classes, kwargs)


@register_model
def swin_v2_base(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> SwinTransformer_V2:
    """SwinV2-B: 24 blocks, from width 128."""
    return _swin(SwinTransformer_V2, "base", img_size, num_classes, kwargs)


@register_model
def swin_v2_large(
    img_size: int = 224, num_classes: int = 1000, **kwargs: Any
) -> SwinTransformer_V2:
    """SwinV2-L: 24 blocks, from width 192."""
    return _swin(SwinTransformer_V2, "large", img_size, num_classes, kwargs)


@register_model
def swin_v2_huge(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> SwinTransformer_V2:
    """SwinV2-H: 24 blocks, from width 352."""
    return _swin(SwinTransformer_V2, "huge", img_size, num_classes, kwargs)


@register_model
def swin_v2_giant(
    img_size: int = 224, num_classes: int = 1000, **kwargs: Any
) -> SwinTransformer_V2:
    """SwinV2-G: 50 blocks, from width 512."""
    return _swin(SwinTransformer_V2, "giant", img_size, num_classes, kwargs)
