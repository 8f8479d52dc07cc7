"""EfficientNetV2 (Tan and Le, 2021)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lucid import nn
from lucid._base.checks import check_flag, check_int
from lucid.models._blocks import (
    ConvNorm,
    ImageClassifier,
    check_count,
    check_rows,
    drop_path_rates,
    dropout_layer,
    he_init,
    stage_strides,
)
from lucid.models._efficientnet import MBConv
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model

__all__ = [
    "EfficientNet_V2",
    "efficientnet_v2_l",
    "efficientnet_v2_m",
    "efficientnet_v2_s",
    "efficientnet_v2_xl",
]

_NORM = partial(nn.BatchNorm2d, eps=1e-3)
_COLUMNS: dict[str, Callable[..., Any]] = {
    "fused": check_flag,
    **dict.fromkeys(("out channels", "kernel", "stride", "expansion", "repeats"), check_count),
    "gate reduction": partial(check_int, minimum=0),
}
# Whether each stage is fused, its stride and its expansion.
_STAGES = (
    (True, 1, 1),
    (True, 2, 4),
    (True, 2, 4),
    (False, 2, 4),
    (False, 1, 6),
    (False, 2, 6),
    (False, 1, 6),
)
# The stages' channels and blocks, and the dropout rate.
_VARIANTS = {
    "s": ((24, 48, 64, 128, 160, 256), (2, 4, 4, 6, 9, 15), 0.2),
    "m": ((24, 48, 80, 160, 176, 304, 512), (3, 5, 5, 7, 14, 18, 5), 0.3),
    "l": ((32, 64, 96, 192, 224, 384, 640), (4, 7, 7, 10, 19, 25, 7), 0.4),
    "xl": ((32, 64, 96, 192, 256, 512, 640), (4, 8, 8, 16, 24, 32, 8), 0.4),
}


class EfficientNet_V2(ImageClassifier):
    """Stages of EfficientNet's blocks, the early ones fused, and a head of 1280 channels.

    A row of `block_cfg` is (fused?, out channels, kernel, stride, expansion, repeats, gate
    reduction or 0).
    """

    def __init__(
        self,
        block_cfg: Sequence[Sequence[int]],
        num_classes: int = 1000,
        dropout: float = 0.2,
        drop_path_rate: float = 0.2,
        *,
        in_channels: int = 3,
    ) -> None:
        super().__init__(in_channels, num_classes)
        rows, last_dropout = (
            check_rows("block_cfg", block_cfg, _COLUMNS),
            dropout_layer("dropout", dropout),
        )
        rates = iter(drop_path_rates(drop_path_rate, sum(row[5] for row in rows)))
        unit, channels = partial(ConvNorm, norm=_NORM, activation=nn.SiLU), rows[0][1]
        self.features = nn.Sequential(unit(in_channels, channels, 3, 2))
        for fused, width, kernel, first_stride, expansion, repeats, reduction in rows:
            stage = nn.Sequential()
            for stride in stage_strides(first_stride, repeats):
                sizes = channels, width, expansion, kernel, stride
                stage.append(MBConv(*sizes, next(rates), _NORM, reduction, fused))
                channels = width
            self.features.append(stage)
        self.features.append(unit(channels, 1280))
        self.classifier = nn.Sequential(last_dropout, nn.Linear(1280, num_classes))
        he_init(self)

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"stem\.0\.") and has_key(state, r"head\.0\."):
            refuse(self, "it has an extra stride in the first stage, and a head of another width")
        return state


def _efficientnet_v2(variant: str, num_classes: int, options: dict[str, Any]) -> EfficientNet_V2:
    widths, depths, dropout = _VARIANTS[variant]
    rows = [
        (fused, width, 3, stride, expansion, depth, 0 if fused else 4)
        for (fused, stride, expansion), width, depth in zip(_STAGES, widths, depths, strict=False)
    ]
    return EfficientNet_V2(rows, num_classes, **{"dropout": dropout, **options})


@register_model
def efficientnet_v2_s(num_classes: int = 1000, **kwargs: Any) -> EfficientNet_V2:
    """EfficientNetV2-S, designed for images of 384 × 384."""
    return _efficientnet_v2("s", num_classes, kwargs)


@register_model
def efficientnet_v2_m(num_classes: int = 1000, **kwargs: Any) -> EfficientNet_V2:
    """EfficientNetV2-M, designed for images of 480 × 480."""
    return _efficientnet_v2("m", num_classes, kwargs)


@register_model
def efficientnet_v2_l(num_classes: int = 1000, **kwargs: Any) -> EfficientNet_V2:
    """EfficientNetV2-L, designed for images of 480 × 480."""
    return _efficientnet_v2("l", num_classes, kwargs)


@register_model
def efficientnet_v2_xl(num_classes: int = 1000, **kwargs: Any) -> EfficientNet_V2:
    """EfficientNetV2-XL, designed for images of 512 × 512."""
    return _efficientnet_v2("xl", num_classes, kwargs)
