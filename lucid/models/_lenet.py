"""LeNet-5 (LeCun et al., 1998), with dense connections and a linear output, as it is used today."""

from typing import Any

from lucid import nn
from lucid.models._blocks import ImageClassifier
from lucid.models._registry import register_model

__all__ = ["lenet_5"]


class LeNet(ImageClassifier):
    """Two convolutions and three linear layers, with tanh between them."""

    _pooled_size = 5
    _smallest_side = 16

    def __init__(self, num_classes: int = 10, *, in_channels: int = 1) -> None:
        super().__init__(in_channels, num_classes)
        self.features = nn.Sequential(
            *(nn.Conv2d(in_channels, 6, 5), nn.Tanh(), nn.AvgPool2d(2)),
            *(nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2)),
        )
        self.classifier = nn.Sequential(
            *(nn.Linear(16 * self._pooled_size**2, 120), nn.Tanh()),
            *(nn.Linear(120, 84), nn.Tanh()),
            nn.Linear(84, num_classes),
        )


@register_model
def lenet_5(**kwargs: Any) -> LeNet:
    """LeNet-5, designed for 10 classes and one channel of 32 × 32."""
    return LeNet(**kwargs)
