"""AlexNet, in its single-tower form (Krizhevsky, 2014), and ZFNet (Zeiler and Fergus, 2014)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from lucid import nn
from lucid.models._blocks import ImageClassifier, dropout_layer
from lucid.models._legacy import State, own_tensors, renamed
from lucid.models._registry import register_model

__all__ = ["AlexNet", "ZFNet", "alexnet", "zfnet"]


class _FiveConvolutions(ImageClassifier):
    _pooled_size = 6
    # Channels, kernel size, stride and padding.
    _convolutions: ClassVar[Sequence[tuple[int, int, int, int]]]

    def __init__(
        self, num_classes: int = 1000, *, in_channels: int = 3, dropout_rate: float = 0.5
    ) -> None:
        super().__init__(in_channels, num_classes)
        first, second = (dropout_layer("dropout_rate", dropout_rate) for _ in range(2))
        self.features, channels = nn.Sequential(), in_channels
        for position, (width, size, stride, padding) in enumerate(self._convolutions):
            self.features.extend([nn.Conv2d(channels, width, size, stride, padding), nn.ReLU()])
            if position in (0, 1, 4):
                self.features.append(nn.MaxPool2d(3, 2))
            channels = width
        self.classifier = nn.Sequential(
            *(first, nn.Linear(channels * self._pooled_size**2, 4096), nn.ReLU()),
            *(second, nn.Linear(4096, 4096), nn.ReLU()),
            nn.Linear(4096, num_classes),
        )

    def _translate_state(self, state: State) -> State:
        return renamed(
            state, {r"conv\.": "features.", r"fc\.": "classifier."}, keep=own_tensors(self)
        )


class AlexNet(_FiveConvolutions):
    """Five convolutions and three linear layers."""

    _smallest_side = 63
    _convolutions = ((64, 11, 4, 2), (192, 5, 1, 2), (384, 3, 1, 1), (256, 3, 1, 1), (256, 3, 1, 1))


class ZFNet(_FiveConvolutions):
    """A wider AlexNet whose first filters are smaller and closer. It has no response norm."""

    _smallest_side = 57
    _convolutions = ((96, 7, 2, 1), (256, 5, 2, 2), (384, 3, 1, 1), (384, 3, 1, 1), (256, 3, 1, 1))


@register_model
def alexnet(num_classes: int = 1000, **kwargs: Any) -> AlexNet:
    """AlexNet, designed for images of 224 × 224."""
    return AlexNet(num_classes, **kwargs)


@register_model
def zfnet(num_classes: int = 1000, **kwargs: Any) -> ZFNet:
    """ZFNet, designed for images of 224 × 224."""
    return ZFNet(num_classes, **kwargs)
