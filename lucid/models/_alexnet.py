"""AlexNet, in its single-tower form (Krizhevsky, 2014)."""

from typing import Any

from lucid import nn
from lucid._base.checks import check_number
from lucid.models._blocks import ImageClassifier
from lucid.models._registry import register_model

__all__ = ["alexnet"]


class AlexNet(ImageClassifier):
    """Five convolutions and three linear layers."""

    _pooled_size = 6
    _smallest_side = 63

    def __init__(
        self, num_classes: int = 1000, *, in_channels: int = 3, dropout_rate: float = 0.5
    ) -> None:
        super().__init__(in_channels, num_classes)
        rate = check_number("dropout_rate", dropout_rate, 0, 1)
        self.features = nn.Sequential(
            *(nn.Conv2d(in_channels, 64, 11, 4, 2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(64, 192, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(192, 384, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(384, 256, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(256, 256, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2)),
        )
        self.classifier = nn.Sequential(
            *(nn.Dropout(rate), nn.Linear(256 * self._pooled_size**2, 4096), nn.ReLU()),
            *(nn.Dropout(rate), nn.Linear(4096, 4096), nn.ReLU()),
            nn.Linear(4096, num_classes),
        )


@register_model
def alexnet(num_classes: int = 1000, **kwargs: Any) -> AlexNet:
    """AlexNet, designed for images of 224 × 224."""
    return AlexNet(num_classes, **kwargs)
