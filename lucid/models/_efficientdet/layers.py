"""The bidirectional feature pyramid (BiFPN), and the heads that read it."""

import math
from collections.abc import Sequence

import numpy as np

from lucid import nn
from lucid._base.dtypes import default_float
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._blocks import ConvNorm, conv_without_bias
from lucid.models._efficientdet.anchors import ANCHORS_PER_CELL, STRIDES
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm

__all__ = ["BiFPN", "Head"]

_LEVELS = len(STRIDES)
_FUSION_EPS = 1e-4


def _halved(maps: Tensor) -> Tensor:
    return F.max_pool2d(maps, 3, 2, 1)


class Fusion(nn.Module):
    """A node of the pyramid: it blends maps of one shape, and filters the blend.

    If `weighted`, the shares are learned, and kept positive with a sum of about one.
    """

    def __init__(self, inputs: int, width: int, weighted: bool) -> None:
        super().__init__()
        self.shares = nn.Parameter(np.ones(inputs, default_float())) if weighted else None
        self.depthwise = conv_without_bias(width, width, 3, groups=width)
        self.pointwise = ConvNorm(width, width)

    def forward(self, *maps: Tensor) -> Tensor:
        if self.shares is not None:
            shares = F.relu(self.shares)
            shares = shares / (shares.sum() + _FUSION_EPS)
            maps = tuple(each * shares[index] for index, each in enumerate(maps))
        return self.pointwise(self.depthwise(F.silu(sum(maps[1:], maps[0]))))


class BiFPNLayer(nn.Module):
    """A pass from the coarsest map to the finest, and one back."""

    def __init__(self, width: int, weighted: bool) -> None:
        super().__init__()
        self.down = nn.ModuleList([Fusion(2, width, weighted) for _ in range(_LEVELS - 1)])
        self.up = nn.ModuleList([Fusion(n, width, weighted) for n in [3] * (_LEVELS - 2) + [2]])

    def forward(self, maps: Sequence[Tensor], shortcuts: Sequence[Tensor]) -> list[Tensor]:
        """Maps come finest first. `shortcuts` join the way back at all but the outer levels."""
        out = list(maps)
        for level, node in zip(reversed(range(_LEVELS - 1)), self.down, strict=True):
            coarser = F.interpolate(out[level + 1], out[level].shape[2:], "nearest")
            out[level] = node(out[level], coarser)
        for level, node in enumerate(self.up, 1):
            out[level] = node(*shortcuts[level - 1 : level], out[level], _halved(out[level - 1]))
        return out


class BiFPN(nn.Module):
    """Turns a backbone's three maps, with these `channels`, into five of `width` channels."""

    def __init__(self, channels: Sequence[int], width: int, depth: int, weighted: bool) -> None:
        super().__init__()
        self.laterals = nn.ModuleList([ConvNorm(each, width) for each in channels])
        self.shortcuts = nn.ModuleList([ConvNorm(each, width) for each in channels[1:]])
        self.coarse = ConvNorm(channels[-1], width)
        self.layers = nn.ModuleList([BiFPNLayer(width, weighted) for _ in range(depth)])

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        p6 = _halved(self.coarse(features[-1]))
        maps = [project(x) for project, x in zip(self.laterals, features, strict=True)]
        shortcuts = [project(x) for project, x in zip(self.shortcuts, features[1:], strict=True)]
        maps, shortcuts = [*maps, p6, _halved(p6)], [*shortcuts, p6]
        for layer in self.layers:
            maps = layer(maps, shortcuts)
            shortcuts = maps[1:-1]
        return maps


class HeadLayer(nn.Module):
    """A separable convolution that all levels share, with a batch norm for each."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = conv_without_bias(width, width, 3, groups=width)
        self.pointwise = conv_without_bias(width, width)
        self.norms = nn.ModuleList([nn.BatchNorm2d(width) for _ in range(_LEVELS)])

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [
            F.silu(conv_norm(self.pointwise, norm, self.depthwise(each), relu=False))
            for each, norm in zip(maps, self.norms, strict=True)
        ]


class Head(nn.Module):
    """Maps the pyramid to (N, anchors, outputs). Every output starts near `initial`."""

    def __init__(self, width: int, depth: int, outputs: int, initial: float) -> None:
        super().__init__()
        self.outputs = outputs
        self.layers = nn.Sequential(*[HeadLayer(width) for _ in range(depth)])
        self.depthwise = conv_without_bias(width, width, 3, groups=width)
        self.pointwise = nn.Conv2d(width, ANCHORS_PER_CELL * outputs, 1)
        assert self.pointwise.bias is not None
        nn.init.constant(self.pointwise.bias, initial)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        levels = []
        for each in self.layers(maps):
            cells = self.pointwise(self.depthwise(each)).transpose((0, 2, 3, 1))
            anchors = math.prod(cells.shape[1:3]) * ANCHORS_PER_CELL
            levels.append(cells.reshape(len(cells), anchors, self.outputs))
        return concatenate(levels, 1)
