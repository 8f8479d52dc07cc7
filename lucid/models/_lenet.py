"""LeNet (LeCun et al., 1998), with dense connections and a linear output, as it is used today."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import ImageClassifier, check_count, check_counts
from lucid.models._legacy import Renames, State, own_tensors, renamed
from lucid.models._registry import register_model

__all__ = ["LeNet", "lenet_1", "lenet_4", "lenet_5"]


class LeNet(ImageClassifier):
    """5 × 5 convolutions, each followed by tanh and a 2 × 2 average, and then linear layers.

    `conv_layers` has an `{"out_channels": c}` for each convolution. `clf_layers` lists the widths
    of the linear layers, the last being the number of classes. The first reads `clf_in_features`
    values; if those make square maps, maps of any other size are averaged to fit.
    """

    _pooled_size = 5
    _smallest_side = 16

    def __init__(
        self,
        conv_layers: Sequence[Mapping[str, int]],
        clf_layers: Sequence[int],
        clf_in_features: int,
        _base_activation: Callable[[], nn.Module] = nn.Tanh,
        *,
        in_channels: int = 1,
    ) -> None:
        *hidden, num_classes = check_counts("clf_layers", clf_layers)
        super().__init__(in_channels, num_classes)
        try:
            widths = [layer["out_channels"] for layer in conv_layers]
        except (TypeError, KeyError):
            raise TypeError(
                f'conv_layers must be a list of {{"out_channels": c}}, got {conv_layers!r}'
            ) from None
        self.features, channels = nn.Sequential(), in_channels
        for width in check_counts("conv_layers", widths):
            self.features.extend(
                [nn.Conv2d(channels, width, 5), _base_activation(), nn.AvgPool2d(2)]
            )
            channels = width
        self._smallest_side = 5 * 2 ** len(widths) - 4
        size = check_count("clf_in_features", clf_in_features)
        side = math.isqrt(size // channels)
        self._pooled_size = side if channels * side**2 == size else 0
        layers: list[nn.Module] = []
        for width in hidden:
            layers += [nn.Linear(size, width), _base_activation()]
            size = width
        self.classifier = nn.Sequential(*layers, nn.Linear(size, num_classes))

    def _pooled(self, maps: Tensor) -> Tensor:
        if self._pooled_size:
            return super()._pooled(maps)
        return maps.reshape(-1, math.prod(maps.shape[1:]))

    def _translate_state(self, state: State) -> State:
        return renamed(state, _LEGACY_KEYS, keep=own_tensors(self))


_LEGACY_KEYS: Renames = {
    r"conv(\d+)\.0\.": lambda match: f"features.{3 * (int(match[1]) - 1)}.",
    r"fc(\d+)\.": lambda match: f"classifier.{2 * (int(match[1]) - 1)}.",
}


def _lenet(
    widths: Sequence[int], side: int, hidden: Sequence[int], num_classes: int = 10, **kwargs: Any
) -> LeNet:
    convs = [{"out_channels": width} for width in widths]
    linears = [*hidden, check_count("num_classes", num_classes)]
    return LeNet(convs, linears, widths[-1] * side**2, **kwargs)


@register_model
def lenet_1(**kwargs: Any) -> LeNet:
    """LeNet-1, designed for 10 classes and one channel of 28 × 28."""
    return _lenet((4, 12), 4, (), **kwargs)


@register_model
def lenet_4(**kwargs: Any) -> LeNet:
    """LeNet-4, designed for 10 classes and one channel of 28 × 28."""
    return _lenet((4, 12), 4, (84,), **kwargs)


@register_model
def lenet_5(**kwargs: Any) -> LeNet:
    """LeNet-5, designed for 10 classes and one channel of 32 × 32."""
    return _lenet((6, 16), 5, (120, 84), **kwargs)
