"""Inception-ResNet (Szegedy et al., 2017): v1 as lucid-dl builds it, and v2 as its authors released
it. `_branches` explains the descriptions.
"""

from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.models._blocks import GlobalPool, StackedClassifier, dropout_layer, he_init
from lucid.models._branches import AVG, HALVE, Branches, Builder, Conv, Description, Valid, across
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.nn import functional as F

__all__ = ["InceptionResNet", "inception_resnet_v1", "inception_resnet_v2"]


class ResidualBranches(Branches):
    """Projects its branches back to the input's width, and adds `scale` times that to the input."""

    def __init__(
        self, build: Builder, branches: list[Description], scale: float = 1.0, relu: bool = True
    ) -> None:
        width = build.channels
        super().__init__(build.side_by_side(branches))
        self.conv_linear = nn.Conv2d(build.channels, width, 1)
        self.scale, self.relu, build.channels = scale, relu, width

    def forward(self, input_: Tensor) -> Tensor:
        out = self.conv_linear(super().forward(input_))
        total = input_ + (out if self.scale == 1 else out * self.scale)
        return F.relu(total) if self.relu else total


class InceptionResNet(StackedClassifier):
    """The base class of the Inception networks with shortcuts."""

    _smallest_side = 75

    def __init__(self, num_classes: int, *, in_channels: int = 3) -> None:
        super().__init__(in_channels, num_classes)

    def _stack_all(self, stem: nn.Module, body: list[nn.Module], width: int, rate: float) -> None:
        self._stack(
            stem=stem,
            conv=nn.Sequential(*body),
            avgpool=GlobalPool(),
            dropout=dropout_layer("dropout_rate", rate),
            fc=nn.Linear(width, self.num_classes),
        )
        # The projections keep their narrow default, or each sum would double the variance.
        for module in self.modules():
            if isinstance(module, nn.ConvBNReLU2d):
                he_init(module)


_STEM: tuple[Description, ...] = (Valid(32, 2), Valid(32), Conv(64, 3), HALVE, Conv(80), Valid(192))


def _first(middle: int, last: int) -> list[Description]:
    return [Conv(32), (Conv(32), Conv(32, 3)), (Conv(32), Conv(middle, 3), Conv(last, 3))]


def _last_reduction(middle: int, last: int) -> list[Description]:
    return [
        (Conv(256), Valid(384, 2)),
        (Conv(256), Valid(middle, 2)),
        (Conv(256), Conv(middle, 3), Valid(last, 2)),
    ]


class InceptionResNetV1(InceptionResNet):
    """5, 10 and 5 residual blocks, whose branches are not scaled."""

    def __init__(
        self, num_classes: int = 1000, *, in_channels: int = 3, dropout_rate: float = 0.8
    ) -> None:
        super().__init__(num_classes, in_channels=in_channels)
        build = Builder(in_channels, bias=True)
        stem = nn.Sequential({"conv": build((*_STEM, Valid(256, 2)))})
        second: list[Description] = [Conv(128), (Conv(128), *across(7, 128, 128))]
        third: list[Description] = [Conv(192), (Conv(192), *across(3, 192, 192))]
        body = [
            *(ResidualBranches(build, _first(32, 32)) for _ in range(5)),
            build([HALVE, Valid(384, 2), (Conv(192), Conv(192, 3), Valid(256, 2))]),
            *(ResidualBranches(build, second) for _ in range(10)),
            build([HALVE, *_last_reduction(256, 256)]),
            *(ResidualBranches(build, third) for _ in range(5)),
        ]
        self._stack_all(stem, body, build.channels, dropout_rate)


class InceptionResNetV2(InceptionResNet):
    """10, 20 and 10 residual blocks, whose branches are scaled down."""

    def __init__(
        self, num_classes: int = 1000, *, in_channels: int = 3, dropout_rate: float = 0.2
    ) -> None:
        super().__init__(num_classes, in_channels=in_channels)
        build = Builder(in_channels, bias=False, eps=1e-3)
        long = (Conv(64), Conv(96, 3), Conv(96, 3))
        stem = build((*_STEM, HALVE, [Conv(96), (Conv(48), Conv(64, 5)), long, (AVG, Conv(64))]))
        second: list[Description] = [Conv(192), (Conv(128), *across(7, 160, 192))]
        third: list[Description] = [Conv(192), (Conv(192), *across(3, 224, 256))]
        body = [
            *(ResidualBranches(build, _first(48, 64), 0.17) for _ in range(10)),
            build([Valid(384, 2), (Conv(256), Conv(256, 3), Valid(384, 2)), HALVE]),
            *(ResidualBranches(build, second, 0.1) for _ in range(20)),
            build([*_last_reduction(288, 320), HALVE]),
            *(ResidualBranches(build, third, 0.2) for _ in range(9)),
            ResidualBranches(build, third, relu=False),
            build(Conv(1536)),
        ]
        self._stack_all(stem, body, build.channels, dropout_rate)

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"stem\.branch1_conv\."):
            refuse(self, "it has half the blocks, and its stem runs one branch twice")
        return state


@register_model
def inception_resnet_v1(num_classes: int = 1000, **kwargs: Any) -> InceptionResNetV1:
    """Inception-ResNet v1, designed for 299 × 299."""
    return InceptionResNetV1(num_classes, **kwargs)


@register_model
def inception_resnet_v2(num_classes: int = 1000, **kwargs: Any) -> InceptionResNetV2:
    """Inception-ResNet v2, designed for 299 × 299."""
    return InceptionResNetV2(num_classes, **kwargs)
