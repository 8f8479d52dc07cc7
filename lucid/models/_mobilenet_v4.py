"""MobileNetV4 (Qin et al., 2024)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from lucid import nn
from lucid._base.checks import check_choice, check_flag, check_int
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ConvNorm,
    Residual,
    StackedClassifier,
    check_count,
    check_counts,
    check_list,
    check_rows,
    check_scale,
    conv_without_bias,
    he_init,
    rounded_width,
)
from lucid.models._legacy import State, has_key, refuse
from lucid.models._registry import register_model
from lucid.nn import functional as F
from lucid.nn._parameter import new_parameter

__all__ = [
    "MobileNet_V4",
    "mobilenet_v4_conv_large",
    "mobilenet_v4_conv_medium",
    "mobilenet_v4_conv_small",
    "mobilenet_v4_hybrid_large",
    "mobilenet_v4_hybrid_medium",
]

_Activation = Callable[[], nn.Module]

_STAGES = ("conv0", "layer1", "layer2", "layer3", "layer4", "layer5")
_WIDTHS = {"in": check_count, "out": check_count}
_KERNEL = partial(check_int, minimum=0)
_COLUMNS: dict[str, dict[str, Callable[..., Any]]] = {
    "convbn": {**_WIDTHS, "kernel": check_count, "stride": check_count},
    "fused_ib": {**_WIDTHS, "stride": check_count, "expansion": check_scale, "act": check_flag},
    "uib": {
        **_WIDTHS,
        **{"first kernel": _KERNEL, "middle kernel": _KERNEL, "stride in middle": check_flag},
        **{"stride": check_count, "expansion": check_scale},
    },
}


class LayerScale(nn.Module):
    """Multiplies each channel by a weight that starts near zero."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gamma = new_parameter(channels, 1, 1)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant(self.gamma, 1e-5)

    def forward(self, input_: Tensor) -> Tensor:
        return input_ * self.gamma


class MultiQueryAttention(nn.Module):
    """Attention between pixels, in which all heads share keys and values taken at `stride`."""

    def __init__(self, channels: int, heads: int, head_width: int, stride: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, head_width
        self.query = conv_without_bias(channels, heads * head_width)
        self.key, self.value = (
            nn.Sequential(
                *(ConvNorm(channels, channels, 3, stride, channels) if stride > 1 else ()),
                conv_without_bias(channels, head_width),
            )
            for _ in range(2)
        )
        self.output = conv_without_bias(heads * head_width, channels)

    def _tokens(self, maps: Tensor, per_pixel: int = 1) -> Tensor:
        count = maps.shape[2] * maps.shape[3] * per_pixel
        return maps.transpose((0, 2, 3, 1)).reshape(-1, count, self.head_width)

    def forward(self, input_: Tensor) -> Tensor:
        # With shared keys and values, a pixel's heads are simply more queries.
        queries = self._tokens(self.query(input_), self.heads)
        keys, values = self._tokens(self.key(input_)), self._tokens(self.value(input_))
        mixed = F.scaled_dot_product_attention(queries, keys, values)
        maps = mixed.reshape(-1, *input_.shape[2:], self.heads * self.head_width)
        return self.output(maps.transpose((0, 3, 1, 2)))


def _fused(row: Sequence[Any], activation: _Activation) -> list[nn.Module]:
    inputs, outputs, stride, expansion, activates = row
    wide = rounded_width(inputs * expansion)
    return [
        ConvNorm(inputs, wide, 3, stride, activation=activation),
        ConvNorm(wide, outputs, activation=activation if activates else None),
    ]


def _universal(row: Sequence[Any], activation: _Activation) -> Iterator[nn.Module]:
    inputs, outputs, first, middle, strides_in_middle, stride, expansion = row
    if stride > 1 and not (first or middle):
        raise ValueError(f"cfg: a uib with a stride needs a first or middle kernel, got {row}")
    late = middle and (strides_in_middle or not first)
    wide = rounded_width(inputs * expansion)
    if first:
        yield ConvNorm(inputs, inputs, first, 1 if late else stride, inputs)
    yield ConvNorm(inputs, wide, activation=activation)
    if middle:
        yield ConvNorm(wide, wide, middle, stride if late else 1, wide, activation=activation)
    yield ConvNorm(wide, outputs)


def _checked_stage(name: str, stage: Any) -> list[tuple[str, list[Any], list[int] | None]]:
    """Each block's kind, its row and its attention's."""
    if not isinstance(stage, Mapping) or not {"block_name", "block_specs"} <= stage.keys():
        raise ValueError(
            f'{name} must be a dict with "block_name" and "block_specs", got {stage!r}'
        )
    kind = check_choice(f"{name}: block_name", stage["block_name"], _COLUMNS)
    specs = check_list(f"{name}: block_specs", stage["block_specs"], "rows")
    count = check_int(f"{name}: num_blocks", stage.get("num_blocks", len(specs)), 1, len(specs))
    rows = [check_list(f"{name}[{i}]", row, "values") for i, row in enumerate(specs[:count])]
    extras = [row.pop() if kind == "uib" and len(row) == 8 else None for row in rows]
    attentions = [extra and check_counts(f"{name}: attention", extra, 3) for extra in extras]
    checked = check_rows(name, rows, _COLUMNS[kind])
    return [(kind, row, each) for row, each in zip(checked, attentions, strict=True)]


class MobileNet_V4(StackedClassifier):
    """Universal inverted bottlenecks, perhaps with attention. The last block follows the pooling.

    `cfg` maps "conv0" and "layer1" to "layer5" to dicts of "block_name", "num_blocks" and
    "block_specs". The rows of the last depend on the name:

    - "convbn": (in, out, kernel, stride)
    - "fused_ib": (in, out, stride, expansion, activation at the end?)
    - "uib": (in, out, first kernel or 0, middle kernel or 0, stride in middle?, stride, expansion),
      and optionally (heads, head width, stride of the keys) for an attention block after it
    """

    def __init__(
        self,
        cfg: Mapping[str, Mapping[str, Any]],
        num_classes: int = 1000,
        *,
        in_channels: int | None = None,
        activation: _Activation = nn.ReLU,
    ) -> None:
        if not isinstance(cfg, Mapping) or not set(_STAGES) <= cfg.keys():
            raise ValueError(
                f"cfg must be a dict with the keys {', '.join(_STAGES)}, got {cfg!r:.80}"
            )
        stages = {name: _checked_stage(f'cfg["{name}"]', cfg[name]) for name in _STAGES}
        first_row = stages["conv0"][0][1]
        super().__init__(first_row[0] if in_channels is None else in_channels, num_classes)
        first_row[0] = channels = self.in_channels
        is_hybrid = any(attention for stage in stages.values() for *_, attention in stage)
        for name, stage in stages.items():
            blocks: list[nn.Module] = []
            for kind, row, attention in stage:
                if row[0] != channels:
                    raise ValueError(
                        f'cfg["{name}"]: a row must take {channels} channels, got {row}'
                    )
                channels = row[1]
                blocks.append(_block(kind, row, activation, is_hybrid))
                if attention:
                    mixer = MultiQueryAttention(channels, *attention)
                    blocks.append(Residual(nn.BatchNorm2d(channels), mixer, LayerScale(channels)))
            if name == _STAGES[-1]:
                blocks.insert(max(1, len(blocks) - 1), nn.AdaptiveAvgPool2d(1))
            self._stack(**{name: nn.Sequential(*blocks)})
        self._stack(flatten=nn.Flatten(), fc=nn.Linear(channels, num_classes))
        he_init(self)

    def _translate_state(self, state: State) -> State:
        if has_key(state, r"conv0\.convbn_0\."):
            refuse(self, "its universal bottlenecks have no shortcuts")
        return state


def _block(kind: str, row: list[Any], activation: _Activation, is_hybrid: bool) -> nn.Module:
    if kind == "convbn":
        return ConvNorm(*row, activation=activation)
    if kind == "fused_ib":
        layers, stride = _fused(row, activation), row[2]
    else:
        scale = [LayerScale(row[1])] if is_hybrid else []
        layers, stride = [*_universal(row, activation), *scale], row[5]
    return (Residual if (row[0], stride) == (row[1], 1) else nn.Sequential)(*layers)


def _stage(kind: str, *rows: Sequence[Any]) -> dict[str, Any]:
    return {"block_name": kind, "block_specs": rows}


def _uibs(inputs: int, width: int, blocks: str, attention: Sequence[int] = ()) -> dict[str, Any]:
    """A stage that halves the maps. A block is three digits: its two kernels and its expansion.

    An "a" after those adds attention.
    """
    rows = []
    for position, block in enumerate(blocks.split()):
        first, middle, expansion = map(int, block[:3])
        entry = (width, 1) if position else (inputs, 2)
        row = (entry[0], width, first, middle, True, entry[1], expansion)
        rows.append((*row, attention) if block.endswith("a") else row)
    return _stage("uib", *rows)


def _cfg(stem: int, *stages: dict[str, Any]) -> dict[str, Any]:
    last = stages[-1]["block_specs"][-1][1]
    head = _stage("convbn", (last, 960, 1, 1), (960, 1280, 1, 1))
    return dict(zip(_STAGES, (_stage("convbn", (3, stem, 3, 2)), *stages, head), strict=True))


_MEDIUM_START = (_stage("fused_ib", (32, 48, 2, 4, False)), _uibs(48, 80, "354 332"))
_LARGE_START = (_stage("fused_ib", (24, 48, 2, 4, False)), _uibs(48, 96, "354 334"))
_VARIANTS = {
    "conv_small": _cfg(
        32,
        _stage("convbn", (32, 32, 3, 2), (32, 32, 1, 1)),
        _stage("convbn", (32, 96, 3, 2), (96, 64, 1, 1)),
        _uibs(64, 96, "553 032 032 032 032 304"),
        _uibs(96, 128, "336 554 054 053 034 034"),
    ),
    "conv_medium": _cfg(
        32,
        *_MEDIUM_START,
        _uibs(80, 160, "356 334 334 354 334 304 002 304"),
        _uibs(160, 256, "556 554 354 354 004 304 352 554 004 004 502"),
    ),
    "conv_large": _cfg(
        24,
        *_LARGE_START,
        _uibs(96, 192, "354 334 334 334 354 534 534 534 534 534 304"),
        _uibs(192, 512, "554 554 554 554 504 534 504 504 534 554 504 504 504"),
    ),
    "hybrid_medium": _cfg(
        32,
        *_MEDIUM_START,
        _uibs(80, 160, "356 002 334 354a 334a 304a 334a 304", (4, 64, 2)),
        _uibs(160, 256, "556 554 354 354 002 352 002 004a 304a 554a 504a 504", (4, 64, 1)),
    ),
    "hybrid_large": _cfg(
        24,
        *_LARGE_START,
        _uibs(96, 192, "354 334 334 334 354 534 534a 534a 534a 534a 304", (8, 48, 2)),
        _uibs(192, 512, "554 554 554 554 504 534 504 504 534 554a 504a 504a 504a 504", (8, 64, 1)),
    ),
}


@register_model
def mobilenet_v4_conv_small(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V4:
    """MobileNetV4-Conv-Small."""
    return MobileNet_V4(_VARIANTS["conv_small"], num_classes, **kwargs)


@register_model
def mobilenet_v4_conv_medium(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V4:
    """MobileNetV4-Conv-Medium."""
    return MobileNet_V4(_VARIANTS["conv_medium"], num_classes, **kwargs)


@register_model
def mobilenet_v4_conv_large(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V4:
    """MobileNetV4-Conv-Large."""
    return MobileNet_V4(_VARIANTS["conv_large"], num_classes, **kwargs)


@register_model
def mobilenet_v4_hybrid_medium(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V4:
    """MobileNetV4-Hybrid-Medium, with multi-query attention."""
    return MobileNet_V4(_VARIANTS["hybrid_medium"], num_classes, **kwargs)


@register_model
def mobilenet_v4_hybrid_large(num_classes: int = 1000, **kwargs: Any) -> MobileNet_V4:
    """MobileNetV4-Hybrid-Large, with multi-query attention and GELU."""
    return MobileNet_V4(_VARIANTS["hybrid_large"], num_classes, **{"activation": nn.GELU, **kwargs})
