"""VGG (Simonyan and Zisserman, 2015)."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._base.checks import check_number
from lucid.models._blocks import ImageClassifier, he_init
from lucid.models._registry import register_model

__all__ = ["vggnet_11", "vggnet_13", "vggnet_16", "vggnet_19"]

_WIDTHS = (64, 128, 256, 512, 512)
# The convolutions in each stage, by the number of layers with weights.
_DEPTHS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class VGG(ImageClassifier):
    """Five stages of 3 × 3 convolutions, each ending in a max pool, and three linear layers."""

    _pooled_size = 7
    _smallest_side = 32

    def __init__(
        self,
        depths: Sequence[int],
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        dropout_rate: float = 0.5,
    ) -> None:
        super().__init__(in_channels, num_classes)
        rate = check_number("dropout_rate", dropout_rate, 0, 1)
        self.features, channels = nn.Sequential(), in_channels
        for width, depth in zip(_WIDTHS, depths, strict=True):
            for _ in range(depth):
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.classifier = nn.Sequential(
            *(nn.Linear(channels * self._pooled_size**2, 4096), nn.ReLU(), nn.Dropout(rate)),
            *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(rate)),
            nn.Linear(4096, num_classes),
        )
        he_init(self, "fan_out")


@register_model
def vggnet_11(num_classes: int = 1000, **kwargs: Any) -> VGG:
    """VGG-11, the paper's configuration A."""
    return VGG(_DEPTHS[11], num_classes, **kwargs)


@register_model
def vggnet_13(num_classes: int = 1000, **kwargs: Any) -> VGG:
    """VGG-13, the paper's configuration B."""
    return VGG(_DEPTHS[13], num_classes, **kwargs)


@register_model
def vggnet_16(num_classes: int = 1000, **kwargs: Any) -> VGG:
    """VGG-16, the paper's configuration D."""
    return VGG(_DEPTHS[16], num_classes, **kwargs)


@register_model
def vggnet_19(num_classes: int = 1000, **kwargs: Any) -> VGG:
    """VGG-19, the paper's configuration E."""
    return VGG(_DEPTHS[19], num_classes, **kwargs)
