"""ConvNeXt (Liu et al., 2022)."""

from collections.abc import Sequence
from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import ImageClassifier, drop_path_rates
from lucid.models._registry import register_model
from lucid.nn._parameter import new_parameter

__all__ = ["convnext_base", "convnext_large", "convnext_tiny"]

_EPS = 1e-6
# The first stage's channels, the blocks in each stage, and the paper's drop-path rate.
_VARIANTS = {
    "tiny": (96, (3, 3, 9, 3), 0.1),
    "base": (128, (3, 3, 27, 3), 0.5),
    "large": (192, (3, 3, 27, 3), 0.5),
}

# Convolutions keep their maps channels-last in memory, so moving to these orders copies nothing.
_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


class Transpose(nn.Module):
    """Puts the axes in a fixed order."""

    def __init__(self, axes: tuple[int, ...]) -> None:
        super().__init__()
        self.axes = axes

    def forward(self, input_: Tensor) -> Tensor:
        return input_.transpose(self.axes)

    def extra_repr(self) -> str:
        return str(self.axes)


class ChannelNorm(nn.LayerNorm):
    """Layer normalisation of each pixel of (N, C, H, W)."""

    def forward(self, input_: Tensor) -> Tensor:
        return super().forward(input_.transpose(_CHANNELS_LAST)).transpose(_CHANNELS_FIRST)


class ConvNeXtBlock(nn.Module):
    """A 7 × 7 filter for each channel and an MLP for each pixel, on a scaled residual branch."""

    def __init__(self, width: int, drop_path_rate: float) -> None:
        super().__init__()
        self.layer_scale = new_parameter(width, 1, 1)
        self.block = nn.Sequential(
            nn.Conv2d(width, width, 7, padding=3, groups=width),
            Transpose(_CHANNELS_LAST),
            nn.LayerNorm(width, _EPS),
            *(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)),
            Transpose(_CHANNELS_FIRST),
        )
        self.drop_path = nn.DropPath(drop_path_rate)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant(self.layer_scale, 1e-6)

    def forward(self, input_: Tensor) -> Tensor:
        return input_ + self.drop_path(self.block(input_) * self.layer_scale)


class ConvNeXt(ImageClassifier):
    """Four stages, each twice as wide as the one before and at half its resolution."""

    _smallest_side = 32

    def __init__(
        self,
        width: int,
        depths: Sequence[int],
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        drop_path_rate: float = 0.0,
    ) -> None:
        super().__init__(in_channels, num_classes)
        rates = iter(drop_path_rates(drop_path_rate, sum(depths)))
        stem = nn.Sequential(nn.Conv2d(in_channels, width, 4, 4), ChannelNorm(width, _EPS))
        self.features = nn.Sequential(stem)
        for stage, depth in enumerate(depths):
            if stage:
                halve = nn.Sequential(ChannelNorm(width, _EPS), nn.Conv2d(width, 2 * width, 2, 2))
                self.features.append(halve)
                width *= 2
            blocks = [ConvNeXtBlock(width, next(rates)) for _ in range(depth)]
            self.features.append(nn.Sequential(*blocks))
        # The identity keeps the keys of torchvision, which flattens in that place.
        self.classifier = nn.Sequential(
            nn.LayerNorm(width, _EPS), nn.Identity(), nn.Linear(width, num_classes)
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
                nn.init.normal(module.weight, std=0.02)
                nn.init.constant(module.bias, 0)


def _convnext(variant: str, num_classes: int, options: dict[str, Any]) -> ConvNeXt:
    width, depths, drop_path_rate = _VARIANTS[variant]
    return ConvNeXt(width, depths, num_classes, **{"drop_path_rate": drop_path_rate, **options})


@register_model
def convnext_tiny(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-T."""
    return _convnext("tiny", num_classes, kwargs)


@register_model
def convnext_base(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-B."""
    return _convnext("base", num_classes, kwargs)


@register_model
def convnext_large(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-L."""
    return _convnext("large", num_classes, kwargs)
