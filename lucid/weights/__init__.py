"""Published weights for `lucid.models`, and loading them or a local file into a model."""

from lucid.weights._apply import apply
from lucid.weights._catalog import (
    ResNet_18_Weights,
    ResNet_50_Weights,
    ViT_Base_Weights,
    Weights,
    list_available,
)

__all__ = [
    "ResNet_18_Weights",
    "ResNet_50_Weights",
    "ViT_Base_Weights",
    "Weights",
    "apply",
    "list_available",
]
