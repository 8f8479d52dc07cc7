"""VGG (Simonyan and Zisserman, 2015)."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._base.checks import check_number
from lucid.models._blocks import ImageClassifier, check_count, check_list, he_init
from lucid.models._legacy import State, own_tensors, renamed
from lucid.models._registry import register_model

__all__ = ["VGGNet", "vggnet_11", "vggnet_13", "vggnet_16", "vggnet_19"]


class VGGNet(ImageClassifier):
    """3 × 3 convolutions and max pools, then three linear layers.

    `conv_config` lists the channels of each convolution, with "M" for a pool.
    """

    _pooled_size = 7
    _smallest_side = 32

    def __init__(
        self,
        conv_config: Sequence[int | str],
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        dropout_rate: float = 0.5,
    ) -> None:
        super().__init__(in_channels, num_classes)
        rate = check_number("dropout_rate", dropout_rate, 0, 1)
        self.features, channels, self._smallest_side = nn.Sequential(), in_channels, 1
        for position, item in enumerate(check_list("conv_config", conv_config, 'widths and "M"')):
            if item == "M":
                self.features.append(nn.MaxPool2d(2))
                self._smallest_side *= 2
            else:
                width = check_count(f'conv_config[{position}], if not "M",', item)
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()])
                channels = width
        self.classifier = nn.Sequential(
            *(nn.Linear(channels * self._pooled_size**2, 4096), nn.ReLU(), nn.Dropout(rate)),
            *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(rate)),
            nn.Linear(4096, num_classes),
        )
        he_init(self, "fan_out")

    def _translate_state(self, state: State) -> State:
        return renamed(
            state, {r"conv\.": "features.", r"fc\.": "classifier."}, keep=own_tensors(self)
        )


VGG = VGGNet  # The name in older pickles.


def _stages(*depths: int) -> list[int | str]:
    config: list[int | str] = []
    for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        config += [*[width] * depth, "M"]
    return config


@register_model
def vggnet_11(num_classes: int = 1000, **kwargs: Any) -> VGGNet:
    """VGG-11, the paper's configuration A."""
    return VGGNet(_stages(1, 1, 2, 2, 2), num_classes, **kwargs)


@register_model
def vggnet_13(num_classes: int = 1000, **kwargs: Any) -> VGGNet:
    """VGG-13, the paper's configuration B."""
    return VGGNet(_stages(2, 2, 2, 2, 2), num_classes, **kwargs)


@register_model
def vggnet_16(num_classes: int = 1000, **kwargs: Any) -> VGGNet:
    """VGG-16, the paper's configuration D."""
    return VGGNet(_stages(2, 2, 3, 3, 3), num_classes, **kwargs)


@register_model
def vggnet_19(num_classes: int = 1000, **kwargs: Any) -> VGGNet:
    """VGG-19, the paper's configuration E."""
    return VGGNet(_stages(2, 2, 4, 4, 4), num_classes, **kwargs)
