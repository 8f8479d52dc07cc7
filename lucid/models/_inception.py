"""Inception v1 and v3 (Szegedy et al., 2015 and 2016) as lucid-dl builds them, and the published v4
(2017). `_branches` explains the descriptions.
"""

from functools import partial
from typing import Any

from lucid import nn
from lucid._base.checks import check_flag
from lucid._tensor import Tensor
from lucid.models._blocks import GlobalPool, StackedClassifier, dropout_layer, he_init
from lucid.models._branches import AVG, HALVE, MAX, Builder, Conv, Description, Valid, across
from lucid.models._legacy import Renames, State, has_key, refuse, renamed
from lucid.models._registry import register_model

__all__ = ["Inception", "inception_v1", "inception_v3", "inception_v4"]


class Inception(StackedClassifier):
    """The base class of the Inception networks. `use_aux` asks for their auxiliary heads."""

    def __init__(
        self, num_classes: int, use_aux: bool | None = True, *, in_channels: int = 3
    ) -> None:
        super().__init__(in_channels, num_classes)
        self.use_aux = use_aux is not None and check_flag("use_aux", use_aux)

    def _stack_head(self, channels: int, dropout: nn.Module) -> None:
        self._stack(avgpool=GlobalPool(), dropout=dropout, fc=nn.Linear(channels, self.num_classes))
        he_init(self)

    def _auxiliary(self, channels: int, side: int) -> nn.Module | None:
        if not self.use_aux:
            return None
        layers = {
            "avgpool": nn.AdaptiveAvgPool2d(side),
            "conv": nn.ConvBNReLU2d(channels, 128, 1),
            "flatten": nn.Flatten(),
            "fc1": nn.Linear(128 * side**2, 1024),
            "relu": nn.ReLU(),
            "dropout": nn.Dropout(0.7),
            "fc2": nn.Linear(1024, self.num_classes),
        }
        return nn.Sequential(layers)

    def _with_heads(self, input_: Tensor, **heads: nn.Module | None) -> list[Any]:
        """The logits, then those of each head, which reads the layer that it is named after."""
        maps, extra = self._images(input_), dict.fromkeys(heads)
        for name in self._order:
            maps = getattr(self, name)(maps)
            if self.training and (head := heads.get(name)) is not None:
                extra[name] = head(maps)
        return [maps, *extra.values()]


def _v1(one: int, pre3: int, three: int, pre5: int, five: int, pooled: int) -> Description:
    return [
        Conv(one),
        (Conv(pre3), Conv(three, 3)),
        (Conv(pre5), Conv(five, 5)),
        (MAX, Conv(pooled)),
    ]


class InceptionV1(Inception):
    """GoogLeNet with batch norms. It returns `(logits, aux2, aux1)`."""

    def __init__(
        self, num_classes: int = 1000, use_aux: bool = True, *, in_channels: int = 3
    ) -> None:
        super().__init__(num_classes, use_aux, in_channels=in_channels)
        build, halve = Builder(in_channels, bias=True), partial(nn.MaxPool2d, 3, 2, 1)
        middle = (
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
        )
        self._stack(
            conv1=build(Conv(64, 7, 2)),
            maxpool1=halve(),
            conv2=build((Conv(64), Conv(192, 3))),
            maxpool2=halve(),
            incep_3=build((_v1(64, 96, 128, 16, 32, 32), _v1(128, 128, 192, 32, 96, 64))),
            maxpool3=halve(),
            incep_4a=build(_v1(192, 96, 208, 16, 48, 64)),
            incep_4bcd=build(tuple(_v1(*widths) for widths in middle)),
            incep_4e=build(_v1(256, 160, 320, 32, 128, 128)),
            maxpool4=halve(),
            incep_5=build((_v1(256, 160, 320, 32, 128, 128), _v1(384, 192, 384, 48, 128, 128))),
        )
        self.aux1, self.aux2 = self._auxiliary(512, 4), self._auxiliary(528, 4)
        self._stack_head(build.channels, nn.Dropout(0.4))

    def forward(self, input_: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:  # type: ignore[override]
        logits, aux2, aux1 = self._with_heads(input_, incep_4bcd=self.aux2, incep_4a=self.aux1)
        return logits, aux2, aux1


def _v3_middle(inner: int) -> Description:
    long = (Conv(inner), *across(7, inner, inner, inner, 192))
    return [long, (Conv(inner), *across(7, inner, 192)), (MAX, Conv(192)), Conv(192)]


_V3_FIRST: Description = [
    (Conv(64), Conv(96, 3), Conv(96, 3)),
    (Conv(48), Conv(64, 3)),
    (MAX, Conv(64)),
    Conv(64),
]
_V3_LAST: Description = [
    ((Conv(448), Conv(384, 3)), list[Description](across(3, 384, 384))),
    (Conv(384), list[Description](across(3, 384, 384))),
    (MAX, Conv(192)),
    Conv(320),
]
_V3_LEGACY_KEYS: Renames = {
    r"(incep_5\.\d\.branch\d)_stem": r"\1.0",
    r"(incep_5\.\d\.branch\d)_left": r"\1.1.branch1",
    r"(incep_5\.\d\.branch\d)_right": r"\1.1.branch2",
}


class InceptionV3(Inception):
    """Inception with factorised convolutions. It returns `(logits, aux)`."""

    _smallest_side = 67

    def __init__(
        self,
        num_classes: int = 1000,
        use_aux: bool = True,
        dropout_prob: float = 0.5,
        *,
        in_channels: int = 3,
    ) -> None:
        super().__init__(num_classes, use_aux, in_channels=in_channels)
        dropout, stem = (
            dropout_layer("dropout_prob", dropout_prob),
            Builder(in_channels, bias=False),
        )
        self._stack(
            conv1=stem((Valid(32, 2), Valid(32), Conv(64, 3))),
            maxpool=HALVE(),
            conv2=stem((Conv(80), Valid(192, 2), Conv(288, 3))),
        )
        build = Builder(stem.channels, bias=True)
        long: Description = (Conv(192), *across(7, 192, 192), Valid(192, 2))
        self._stack(
            incep_3=build((_V3_FIRST,) * 3),
            incep_red1=build([(Conv(64), Conv(96, 3), Valid(96, 2)), Valid(384, 2), HALVE]),
            incep_4=build(tuple(map(_v3_middle, (128, 160, 160, 160, 192)))),
            incep_red2=build([long, (Conv(192), Valid(320, 2)), HALVE]),
        )
        self.aux = self._auxiliary(768, 5)
        self._stack(incep_5=build((_V3_LAST,) * 2))
        self._stack_head(build.channels, dropout)

    def forward(self, input_: Tensor) -> tuple[Tensor, Tensor | None]:  # type: ignore[override]
        logits, aux = self._with_heads(input_, incep_4=self.aux)
        return logits, logits if self.aux is None else aux

    def _translate_state(self, state: State) -> State:
        return renamed(state, _V3_LEGACY_KEYS)


_V4_STEM: Description = (
    Valid(32, 2),
    Valid(32),
    Conv(64, 3),
    [HALVE, Valid(96, 2)],
    [(Conv(64), Valid(96)), (Conv(64), *across(7, 64, 64), Valid(96))],
    [Valid(192, 2), HALVE],
)
_V4_A: Description = [
    Conv(96),
    (Conv(64), Conv(96, 3)),
    (Conv(64), Conv(96, 3), Conv(96, 3)),
    (AVG, Conv(96)),
]
_V4_B: Description = [
    Conv(384),
    (Conv(192), *across(7, 224, 256)),
    (Conv(192), Conv(192, (7, 1)), *across(7, 224, 224, 256)),
    (AVG, Conv(128)),
]
_V4_C: Description = [
    Conv(256),
    (Conv(384), list[Description](across(3, 256, 256))),
    (Conv(384), Conv(448, (3, 1)), Conv(512, (1, 3)), list[Description](across(3, 256, 256))),
    (AVG, Conv(256)),
]


class InceptionV4(Inception):
    """A deeper and more uniform Inception, without auxiliary heads. It returns the logits."""

    _smallest_side = 75

    def __init__(
        self, num_classes: int = 1000, *, in_channels: int = 3, dropout_rate: float = 0.2
    ) -> None:
        super().__init__(num_classes, False, in_channels=in_channels)
        dropout = dropout_layer("dropout_rate", dropout_rate)
        build = Builder(in_channels, bias=False, eps=1e-3)
        long: Description = (Conv(256), *across(7, 256, 320), Valid(320, 2))
        self._stack(
            stem=build(_V4_STEM),
            incep_a=build((_V4_A,) * 4),
            incep_red1=build([Valid(384, 2), (Conv(192), Conv(224, 3), Valid(256, 2)), HALVE]),
            incep_b=build((_V4_B,) * 7),
            incep_red2=build([(Conv(192), Valid(192, 2)), long, HALVE]),
            incep_c=build((_V4_C,) * 3),
        )
        self._stack_head(build.channels, dropout)

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"conv\.0\.branch1_conv\."):
            refuse(self, "its stem runs one branch twice and never the other")
        return state


@register_model
def inception_v1(num_classes: int = 1000, use_aux: bool = True, **kwargs: Any) -> InceptionV1:
    """Inception v1, designed for 224 × 224. It returns `(logits, aux2, aux1)`.

    `aux1` is the earlier head. Both are None in eval mode, and without `use_aux`.
    """
    return InceptionV1(num_classes, use_aux, **kwargs)


@register_model
def inception_v3(
    num_classes: int = 1000, use_aux: bool = True, dropout_prob: float = 0.5, **kwargs: Any
) -> InceptionV3:
    """Inception v3, designed for 299 × 299. It returns `(logits, aux)`.

    `aux` is None in eval mode. Without `use_aux` it is always the logits again.
    """
    return InceptionV3(num_classes, use_aux, dropout_prob, **kwargs)


@register_model
def inception_v4(num_classes: int = 1000, **kwargs: Any) -> InceptionV4:
    """Inception v4, designed for 299 × 299."""
    return InceptionV4(num_classes, **kwargs)
