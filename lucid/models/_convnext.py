"""ConvNeXt (Liu et al., 2022) and ConvNeXt V2 (Woo et al., 2023)."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid import nn
from lucid._base.checks import check_number
from lucid._tensor import Tensor
from lucid.models._blocks import ImageClassifier, check_counts, drop_path_rates, normal_init
from lucid.models._legacy import Renames, State, has_key, own_tensors, refuse, renamed, shape_of
from lucid.models._registry import register_model
from lucid.nn._parameter import new_parameter

__all__ = [
    "ConvNeXt",
    "ConvNeXt_V2",
    "convnext_base",
    "convnext_large",
    "convnext_small",
    "convnext_tiny",
    "convnext_v2_atto",
    "convnext_v2_base",
    "convnext_v2_femto",
    "convnext_v2_huge",
    "convnext_v2_large",
    "convnext_v2_nano",
    "convnext_v2_pico",
    "convnext_v2_tiny",
    "convnext_xlarge",
]

_EPS = 1e-6
# The first stage's channels, and the blocks in each stage.
_SIZES = {
    "atto": (40, (2, 2, 6, 2)),
    "femto": (48, (2, 2, 6, 2)),
    "pico": (64, (2, 2, 6, 2)),
    "nano": (80, (2, 2, 8, 2)),
    "tiny": (96, (3, 3, 9, 3)),
    "small": (96, (3, 3, 27, 3)),
    "base": (128, (3, 3, 27, 3)),
    "large": (192, (3, 3, 27, 3)),
    "xlarge": (256, (3, 3, 27, 3)),
    "huge": (352, (3, 3, 27, 3)),
}
_V1_DROP_PATH = {"tiny": 0.1, "small": 0.4, "base": 0.5, "large": 0.5, "xlarge": 0.2}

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


class PixelResponseNorm(nn.GlobalResponseNorm):
    """Global response normalisation of (N, H, W, C)."""

    def forward(self, input_: Tensor) -> Tensor:
        return super().forward(input_.transpose(_CHANNELS_FIRST)).transpose(_CHANNELS_LAST)


class ConvNeXtBlock(nn.Module):
    """A 7 × 7 filter for each channel and an MLP for each pixel, on a residual branch.

    The branch is scaled, unless `scale` is 0. V2's MLP has a response norm.
    """

    _initial_scale = 1e-6

    def __init__(
        self, width: int, drop_path_rate: float, scale: float = 1e-6, response_norm: bool = False
    ) -> None:
        super().__init__()
        self._initial_scale = scale
        self.layer_scale = new_parameter(width, 1, 1) if scale else None
        self.block = nn.Sequential(
            nn.Conv2d(width, width, 7, padding=3, groups=width),
            Transpose(_CHANNELS_LAST),
            *(nn.LayerNorm(width, _EPS), nn.Linear(width, 4 * width), nn.GELU()),
            *([PixelResponseNorm(4 * width)] if response_norm else []),
            nn.Linear(4 * width, width),
            Transpose(_CHANNELS_FIRST),
        )
        self.drop_path = nn.DropPath(drop_path_rate)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.layer_scale is not None:
            nn.init.constant(self.layer_scale, self._initial_scale)

    def forward(self, input_: Tensor) -> Tensor:
        out = self.block(input_)
        return input_ + self.drop_path(out if self.layer_scale is None else out * self.layer_scale)


class _ConvNeXt(ImageClassifier):
    _smallest_side = 32
    _has_response_norm = False

    def __init__(
        self,
        num_classes: int,
        depths: Sequence[int],
        dims: Sequence[int],
        drop_path: float,
        scale: float,
        in_channels: int,
    ) -> None:
        super().__init__(in_channels, num_classes)
        depths = check_counts("depths", depths)
        dims = check_counts("dims", dims, len(depths))
        rates = iter(drop_path_rates(check_number("drop_path", drop_path, 0, 1), sum(depths)))
        self._smallest_side = 2 ** (len(depths) + 1)
        stem = nn.Sequential(nn.Conv2d(in_channels, dims[0], 4, 4), ChannelNorm(dims[0], _EPS))
        self.features = nn.Sequential(stem)
        for stage, (depth, width) in enumerate(zip(depths, dims, strict=True)):
            if stage:
                inputs = dims[stage - 1]
                halve = nn.Sequential(ChannelNorm(inputs, _EPS), nn.Conv2d(inputs, width, 2, 2))
                self.features.append(halve)
            blocks = [
                ConvNeXtBlock(width, next(rates), scale, self._has_response_norm)
                for _ in range(depth)
            ]
            self.features.append(nn.Sequential(*blocks))
        # The identity keeps the keys of torchvision, which flattens in that place.
        self.classifier = nn.Sequential(
            nn.LayerNorm(dims[-1], _EPS), nn.Identity(), nn.Linear(dims[-1], num_classes)
        )
        normal_init(self)

    def _translate_state(self, state: State) -> State:
        if not has_key(state, r"downsample_layers\."):
            return state
        own = own_tensors(self)
        if (shape_of(state, "downsample_layers.2.1.bias"), shape_of(own, "features.4.1.bias")) == (
            (364,),
            (384,),
        ):
            refuse(self, "its convnext_small has 364 channels in the third stage, not 384")
        places = {
            "dwconv": 0,
            "norm": 2,
            "pwconv1": 3,
            "grn": 5,
            "pwconv2": 5 + self._has_response_norm,
        }

        def in_block(match: re.Match[str]) -> str:
            stage, block, part = match.groups()
            name = "layer_scale" if part == "gamma" else f"block.{places[part]}"
            return f"features.{2 * int(stage) + 1}.{block}.{name}"

        renames: Renames = {
            r"downsample_layers\.(\d+)": lambda match: f"features.{2 * int(match[1])}",
            rf"stages\.(\d+)\.(\d+)\.(gamma|{'|'.join(places)})": in_block,
            r"norm\.": "classifier.0.",
            r"head\.": "classifier.2.",
        }
        return {
            key: np.reshape(value, (-1, 1, 1)) if str(key).endswith("layer_scale") else value
            for key, value in renamed(state, renames).items()
        }


class ConvNeXt(_ConvNeXt):
    """Stages of `depths` blocks and `dims` channels, each at half the resolution of the one before.

    The last block is skipped with probability `drop_path`, and earlier ones less often. The
    branches' scales start at `layer_scale_init`; with 0 there are none.
    """

    def __init__(
        self,
        num_classes: int = 1000,
        depths: Sequence[int] = [3, 3, 9, 3],
        dims: Sequence[int] = [96, 192, 384, 768],
        drop_path: float = 0.0,
        layer_scale_init: float = 1e-6,
        *,
        in_channels: int = 3,
    ) -> None:
        scale = check_number("layer_scale_init", layer_scale_init, 0, open_high=True)
        super().__init__(num_classes, depths, dims, drop_path, scale, in_channels)


class ConvNeXt_V2(_ConvNeXt):
    """A `ConvNeXt` whose blocks have an `nn.GlobalResponseNorm` in place of their scale."""

    _has_response_norm = True

    def __init__(
        self,
        num_classes: int = 1000,
        depths: Sequence[int] = [3, 3, 9, 3],
        dims: Sequence[int] = [96, 192, 384, 768],
        drop_path: float = 0.0,
        *,
        in_channels: int = 3,
    ) -> None:
        super().__init__(num_classes, depths, dims, drop_path, 0, in_channels)


def _options(size: str, drop_path_rate: float = 0.0, **given: Any) -> dict[str, Any]:
    width, depths = _SIZES[size]
    rate = check_number("drop_path_rate", drop_path_rate, 0, 1)
    return {"depths": depths, "dims": [width << i for i in range(4)], "drop_path": rate, **given}


def _convnext(size: str, num_classes: int, options: dict[str, Any]) -> ConvNeXt:
    options = {"drop_path_rate": _V1_DROP_PATH[size], **options}
    return ConvNeXt(num_classes, **_options(size, **options))


@register_model
def convnext_tiny(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-T."""
    return _convnext("tiny", num_classes, kwargs)


@register_model
def convnext_small(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-S."""
    return _convnext("small", num_classes, kwargs)


@register_model
def convnext_base(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-B."""
    return _convnext("base", num_classes, kwargs)


@register_model
def convnext_large(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-L."""
    return _convnext("large", num_classes, kwargs)


@register_model
def convnext_xlarge(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt:
    """ConvNeXt-XL."""
    return _convnext("xlarge", num_classes, kwargs)


@register_model
def convnext_v2_atto(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Atto."""
    return ConvNeXt_V2(num_classes, **_options("atto", **kwargs))


@register_model
def convnext_v2_femto(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Femto."""
    return ConvNeXt_V2(num_classes, **_options("femto", **kwargs))


@register_model
def convnext_v2_pico(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Pico."""
    return ConvNeXt_V2(num_classes, **_options("pico", **kwargs))


@register_model
def convnext_v2_nano(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Nano."""
    return ConvNeXt_V2(num_classes, **_options("nano", **kwargs))


@register_model
def convnext_v2_tiny(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Tiny."""
    return ConvNeXt_V2(num_classes, **_options("tiny", **kwargs))


@register_model
def convnext_v2_base(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Base."""
    return ConvNeXt_V2(num_classes, **_options("base", **kwargs))


@register_model
def convnext_v2_large(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Large."""
    return ConvNeXt_V2(num_classes, **_options("large", **kwargs))


@register_model
def convnext_v2_huge(num_classes: int = 1000, **kwargs: Any) -> ConvNeXt_V2:
    """ConvNeXt V2 Huge."""
    return ConvNeXt_V2(num_classes, **_options("huge", **kwargs))
