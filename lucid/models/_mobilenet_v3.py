"""MobileNetV3 (Howard et al., 2019), with lucid-dl's gates, whose widths are not rounded."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lucid import nn
from lucid._base.checks import check_flag, check_int
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ConvNorm,
    GlobalPool,
    Residual,
    StackedClassifier,
    check_count,
    check_rows,
    dropout_layer,
    he_init,
)
from lucid.models._legacy import State, own_tensors, shape_of
from lucid.models._registry import register_model
from lucid.nn import functional as F

__all__ = ["MobileNet_V3", "mobilenet_v3_large", "mobilenet_v3_small"]

_COLUMNS: dict[str, Callable[..., object]] = {
    "kernel": check_count,
    "expanded channels": check_count,
    "out channels": check_count,
    "gate": check_flag,
    "hard swish": check_flag,
    "stride": check_count,
    "gate reduction": partial(check_int, minimum=0),
}
_SMALL = (
    (3, 16, 16, True, False, 2, 2),
    (3, 72, 24, False, False, 2, 4),
    (3, 88, 24, False, False, 1, 4),
    (5, 96, 40, True, True, 2, 4),
    *[(5, 240, 40, True, True, 1, 4)] * 2,
    (5, 120, 48, True, True, 1, 4),
    (5, 144, 48, True, True, 1, 4),
    (5, 288, 96, True, True, 2, 4),
    *[(5, 576, 96, True, True, 1, 4)] * 2,
)
_LARGE = (
    (3, 16, 16, False, False, 1, 4),
    (3, 64, 24, False, False, 2, 4),
    (3, 72, 24, False, False, 1, 4),
    (5, 72, 40, True, False, 2, 4),
    *[(5, 120, 40, True, False, 1, 4)] * 2,
    (3, 240, 80, False, True, 2, 4),
    (3, 200, 80, False, True, 1, 4),
    *[(3, 184, 80, False, True, 1, 4)] * 2,
    (3, 480, 112, True, True, 1, 4),
    (3, 672, 112, True, True, 1, 4),
    (5, 672, 160, True, True, 2, 4),
    *[(5, 960, 160, True, True, 1, 4)] * 2,
)
_FIRST_GATE = "bottlenecks.0.residual.1"


class HardGate(nn.SEModule):
    """Squeeze and excitation with a hard sigmoid."""

    def forward(self, input_: Tensor) -> Tensor:
        means = F.adaptive_avg_pool2d(input_, 1).reshape(-1, self.in_channels)
        gates = F.hardsigmoid(self.fc2(F.relu(self.fc1(means))))
        return input_ * gates.reshape(-1, self.in_channels, 1, 1)


def _bottleneck(inputs: int, row: Sequence[int]) -> nn.Module:
    kernel, wide, outputs, gated, hard_swish, stride, reduction = row
    norm = partial(nn.BatchNorm2d, momentum=0.01)
    unit = partial(ConvNorm, norm=norm, activation=nn.HardSwish if hard_swish else nn.ReLU)
    layers = [
        *([unit(inputs, wide)] if wide != inputs else []),
        unit(wide, wide, kernel, stride, wide),
        *([HardGate(wide, reduction)] if gated else []),
        ConvNorm(wide, outputs, norm=norm),
    ]
    kind = Residual if (inputs, stride) == (outputs, 1) else nn.Sequential
    return nn.Sequential({"residual": kind(*layers)})


class MobileNet_V3(StackedClassifier):
    """Inverted residual blocks with gates and hard swish, then a hidden layer of `last_channels`.

    A row of `bottleneck_cfg` is (kernel, expanded channels, out channels, gate?, hard swish?,
    stride, gate reduction).
    """

    def __init__(
        self,
        bottleneck_cfg: Sequence[Sequence[int]],
        last_channels: int,
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        dropout_rate: float = 0.2,
    ) -> None:
        super().__init__(in_channels, num_classes)
        rows = check_rows("bottleneck_cfg", bottleneck_cfg, _COLUMNS)
        hidden = check_count("last_channels", last_channels)
        dropout = dropout_layer("dropout_rate", dropout_rate)
        *inputs, channels = [16, *(row[2] for row in rows)]
        wide = rows[-1][1]
        self._stack(
            conv_first=ConvNorm(in_channels, 16, 3, 2, activation=nn.HardSwish),
            bottlenecks=nn.Sequential(*map(_bottleneck, inputs, rows)),
            conv_last=ConvNorm(channels, wide, activation=nn.HardSwish),
            avgpool=GlobalPool(),
            fc1=nn.Sequential(nn.Linear(wide, hidden), nn.HardSwish()),
            fc2=nn.Sequential(dropout, nn.Linear(hidden, num_classes)),
        )
        he_init(self)

    def _translate_state(self, state: State) -> State:
        # By its stated size, lucid-dl's published small model has 4 hidden units in the first gate,
        # where the factory has 8. Units of zeros change nothing.
        paddings: dict[str, tuple[tuple[int, int], ...]] = {
            "fc1.weight": ((0, 4), (0, 0)),
            "fc1.bias": ((0, 4),),
            "fc2.weight": ((0, 0), (0, 4)),
        }
        keys = [f"{_FIRST_GATE}.{name}" for name in paddings]
        if [shape_of(state, key) for key in keys] == [(4, 16), (4,), (16, 4)] and (
            shape_of(own_tensors(self), keys[0]) == (8, 16)
        ):
            pairs = zip(keys, paddings.values(), strict=True)
            return state | {key: np.pad(state[key], padding) for key, padding in pairs}
        return state


@register_model
def mobilenet_v3_small(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V3:
    """MobileNetV3-Small, designed for images of 224 × 224."""
    return MobileNet_V3(_SMALL, 1024, num_classes, **kwargs)


@register_model
def mobilenet_v3_large(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V3:
    """MobileNetV3-Large, designed for images of 224 × 224."""
    return MobileNet_V3(_LARGE, 1280, num_classes, **kwargs)
