"""The Pyramid Vision Transformer (Wang et al., 2021) and its second version (Wang et al., 2022)."""

from typing import Any

from lucid.models._pvt.model import PVT, PVT_V2
from lucid.models._registry import register_model
from lucid.models._tokens import FINE_LAYER_NORM

__all__ = [
    "PVT",
    "PVT_V2",
    "pvt_huge",
    "pvt_large",
    "pvt_medium",
    "pvt_small",
    "pvt_tiny",
    "pvt_v2_b0",
    "pvt_v2_b1",
    "pvt_v2_b2",
    "pvt_v2_b2_li",
    "pvt_v2_b3",
    "pvt_v2_b4",
    "pvt_v2_b5",
]

_USUAL: dict[str, Any] = {
    "embed_dims": (64, 128, 320, 512),
    "num_heads": (1, 2, 5, 8),
    "mlp_ratios": (8, 8, 4, 4),
    "qkv_bias": True,
    "norm_layer": FINE_LAYER_NORM,
}
_VARIANTS: dict[str, dict[str, Any]] = {
    "tiny": {"depths": (2, 2, 2, 2)},
    "small": {"depths": (3, 4, 6, 3)},
    "medium": {"depths": (3, 4, 18, 3)},
    "large": {"depths": (3, 4, 27, 3)},
    "huge": {
        "depths": (3, 10, 60, 3),
        "embed_dims": (128, 256, 512, 768),
        "num_heads": (2, 4, 8, 12),
        "drop_path_rate": 0.02,
    },
    "b0": {"depths": (2, 2, 2, 2), "embed_dims": (32, 64, 160, 256)},
    "b1": {"depths": (2, 2, 2, 2)},
    "b2": {"depths": (3, 4, 6, 3)},
    "b2_li": {"depths": (3, 4, 6, 3), "linear": True},
    "b3": {"depths": (3, 4, 18, 3)},
    "b4": {"depths": (3, 8, 27, 3)},
    "b5": {"depths": (3, 6, 40, 3)},
}


def _pvt(variant: str, size: int, classes: int, options: dict[str, Any]) -> PVT:
    settings: dict[str, Any] = {"patch_size": 4, **_USUAL, **_VARIANTS[variant], **options}
    return PVT(size, classes, **settings)


def _pvt_v2(
    variant: str, size: int, classes: int, channels: int, options: dict[str, Any]
) -> PVT_V2:
    settings = _USUAL | _VARIANTS[variant] | options
    return PVT_V2(size, in_channels=channels, num_classes=classes, **settings)


@register_model
def pvt_tiny(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> PVT:
    """PVT-Tiny: 8 blocks."""
    return _pvt("tiny", img_size, num_classes, kwargs)


@register_model
def pvt_small(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> PVT:
    """PVT-Small: 16 blocks."""
    return _pvt("small", img_size, num_classes, kwargs)


@register_model
def pvt_medium(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> PVT:
    """PVT-Medium: 28 blocks."""
    return _pvt("medium", img_size, num_classes, kwargs)


@register_model
def pvt_large(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> PVT:
    """PVT-Large as in lucid-dl: 37 blocks, with 4 in the second stage for the paper's 8."""
    return _pvt("large", img_size, num_classes, kwargs)


@register_model
def pvt_huge(img_size: int = 224, num_classes: int = 1000, **kwargs: Any) -> PVT:
    """A PVT larger than any in the paper: 76 blocks, up to width 768."""
    return _pvt("huge", img_size, num_classes, kwargs)


@register_model
def pvt_v2_b0(
    img_size: int = 224, num_classes: int = 1000, in_channels: int = 3, **kwargs: Any
) -> PVT_V2:
    """PVTv2-B0: 8 blocks, up to width 256."""
    return _pvt_v2("b0", img_size, num_classes, in_channels, kwargs)


@register_model
def pvt_v2_b1(
    img_size: int = 224, num_classes: int = 1000, in_channels: int = 3, **kwargs: Any
) -> PVT_V2:
    """PVTv2-B1: 8 blocks, up to width 512."""
    return _pvt_v2("b1", img_size, num_classes, in_channels, kwargs)


@register_model
def pvt_v2_b2(
    img_size: int = 224, num_classes: int = 1000, in_channels: int = 3, **kwargs: Any
) -> PVT_V2:
    """PVTv2-B2: 16 blocks."""
    return _pvt_v2("b2", img_size, num_classes, in_channels, kwargs)


@register_model
def pvt_v2_b2_li(
    img_size: int = 224, num_classes: int = 1000, in_channels: int = 3, **kwargs: Any
) -> PVT_V2:
    """PVTv2-B2-Linear: 16 blocks whose attention reads 7 × 7 cells."""
    return _pvt_v2("b2_li", img_size, num_classes, in_channels, kwargs)


@register_model
def pvt_v2_b3(
    img_size: int = 224, num_classes: int = 1000, in_channels: int = 3, **kwargs: Any
) -> PVT_V2:
    """PVTv2-B3: 28 blocks."""
    return _pvt_v2("b3", img_size, num_classes, in_channels, kwargs)


@register_model
def pvt_v2_b4(
    img_size: int = 224, num_classes: int = 1000, in_channels: int = 3, **kwargs: Any
) -> PVT_V2:
    """PVTv2-B4: 41 blocks."""
    return _pvt_v2("b4", img_size, num_classes, in_channels, kwargs)


@register_model
def pvt_v2_b5(
    img_size: int = 224, num_classes: int = 1000, in_channels: int = 3, **kwargs: Any
) -> PVT_V2:
    """PVTv2-B5 as in lucid-dl: 52 blocks, with MLP ratios 8, 8, 4, 4 for the paper's 4."""
    return _pvt_v2("b5", img_size, num_classes, in_channels, kwargs)
