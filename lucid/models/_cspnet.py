"""Cross stage partial networks (Wang et al., 2020), as lucid-dl builds them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, overload

from lucid import nn
from lucid._base.checks import check_choice, check_flag, check_int, check_number
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._blocks import (
    ImageClassifier,
    check_count,
    check_rows,
    conv_without_bias,
    dropout_layer,
    he_init,
)
from lucid.models._registry import register_model
from lucid.nn._fusion import conv_norm, is_stock

__all__ = ["CSPNet", "csp_darknet_53", "csp_resnet_50", "csp_resnext_50_32x4d"]

_Norm = Callable[[int], nn.Module]
_Activation = Callable[[], nn.Module]
_Builder = str | Callable[[int, int], nn.Module]

_POOLS = {"avg": nn.AdaptiveAvgPool2d, "max": nn.AdaptiveMaxPool2d}


def _unit(
    norm: _Norm,
    act: _Activation,
    inputs: int,
    outputs: int,
    size: int = 1,
    stride: int = 1,
    groups: int = 1,
) -> nn.Module:
    conv = conv_without_bias(inputs, outputs, size, stride, groups)
    return nn.Sequential({"conv": conv, "norm": norm(outputs), "act": act()})


class CSPBottleneck(nn.Module):
    """ResNet's bottleneck, or with `groups` ResNeXt's, on a map whose shape stays."""

    def __init__(self, width: int, norm: _Norm, act: _Activation, groups: int = 1) -> None:
        super().__init__()
        inner = max(1, width // 4) if groups == 1 else max(1, width // 2 // groups) * groups
        self.conv1 = _unit(norm, act, width, inner)
        self.conv2 = _unit(norm, act, inner, inner, 3, groups=groups)
        self.conv3 = conv_without_bias(inner, width)
        self.norm3 = norm(width)
        self.act = act()

    def forward(self, input_: Tensor) -> Tensor:
        relu = is_stock(self.act, nn.ReLU)
        out = conv_norm(self.conv3, self.norm3, self.conv2(self.conv1(input_)), input_, relu=relu)
        return out if relu else self.act(out)


class DarknetBlock(nn.Module):
    """A 1 × 1 and a 3 × 3 convolution beside a shortcut. It has leaky ReLUs whatever `act` is."""

    def __init__(self, width: int, norm: _Norm, act: _Activation) -> None:
        super().__init__()
        leaky = partial(nn.LeakyReLU, 0.1)
        self.conv1 = _unit(norm, leaky, width, width)
        self.conv2 = _unit(norm, leaky, width, width, 3)
        self.act = leaky()

    def forward(self, input_: Tensor) -> Tensor:
        return self.act(self.conv2(self.conv1(input_)) + input_)


# Each block, and the number that its width is a multiple of.
_BLOCKS: dict[str, tuple[Callable[[int, _Norm, _Activation], nn.Module], int]] = {
    "resnet": (CSPBottleneck, 4),
    "resnext": (partial(CSPBottleneck, groups=32), 4),
    "darknet": (DarknetBlock, 1),
}


def _check_builder(name: str, builder: _Builder) -> _Builder:
    return builder if callable(builder) else check_choice(name, builder, _BLOCKS)


_COLUMNS: dict[str, Callable[..., Any]] = {
    "width": partial(check_int, minimum=2),
    "blocks": check_count,
    "builder": _check_builder,
    "downsample": check_flag,
}


class CSPStage(nn.Module):
    """Sends one part of its channels through blocks, and the other past them."""

    def __init__(
        self,
        inputs: int,
        row: Sequence[Any],
        kernel_size: int,
        split_ratio: float,
        norm: _Norm,
        act: _Activation,
    ) -> None:
        super().__init__()
        width, depth, builder, halves = row
        multiple = 1 if callable(builder) else _BLOCKS[builder][1]
        inner = (width - round(width * split_ratio)) // multiple * multiple
        if not 0 < inner < width:
            raise ValueError(
                f"split_ratio must leave channels in both parts of {width}, got {split_ratio}"
            )
        self.pre = _unit(norm, act, inputs, width, kernel_size, 2 if halves else 1)
        self.part1_proj = _unit(norm, act, width, width - inner)
        self.part2_proj = _unit(norm, act, width, inner)
        if callable(builder):
            self.block_stack = builder(inner, depth)
        else:
            block = _BLOCKS[builder][0]
            self.block_stack = nn.Sequential(*(block(inner, norm, act) for _ in range(depth)))
        self.merge = _unit(norm, act, width, width)

    def forward(self, input_: Tensor) -> Tensor:
        maps = self.pre(input_)
        parts = [self.part1_proj(maps), self.block_stack(self.part2_proj(maps))]
        return self.merge(concatenate(parts, 1))


class CSPNet(ImageClassifier):
    """A stem, and stages in which `split_ratio` of the channels pass the blocks by.

    A row of `stage_defs` is (width, blocks, builder, downsample?). The builder is "resnet",
    "resnext", "darknet", or a function of (channels, blocks) whose module keeps the map's shape.
    Each stage begins with a convolution of `pre_kernel_size`. A 1 × 1 convolution to
    `feature_channels`, if given, precedes the `global_pool`, which is "avg" or "max".
    """

    def __init__(
        self,
        in_channels: int = 3,
        stem_channels: int = 64,
        stage_defs: Sequence[tuple[int, int, _Builder, bool]] | None = None,
        num_classes: int = 1000,
        norm: _Norm = nn.BatchNorm2d,
        act: _Activation = nn.ReLU,
        split_ratio: float = 0.5,
        global_pool: str = "avg",
        dropout: float = 0.0,
        feature_channels: int | None = None,
        pre_kernel_size: int = 1,
    ) -> None:
        super().__init__(in_channels, num_classes)
        rows = check_rows("stage_defs", stage_defs, _COLUMNS) if stage_defs else []
        ratio = check_number("split_ratio", split_ratio, 0, 1, open_low=True, open_high=True)
        pool, last_dropout = (
            _POOLS[check_choice("global_pool", global_pool, _POOLS)],
            dropout_layer("dropout", dropout),
        )
        width = check_count("stem_channels", stem_channels)
        kernel_size = check_count("pre_kernel_size", pre_kernel_size)
        self.stem = nn.Sequential(
            _unit(norm, act, in_channels, width, 3, 2), _unit(norm, act, width, width, 3)
        )
        self.stages = nn.ModuleList()
        for row in rows:
            self.stages.append(CSPStage(width, row, kernel_size, ratio, norm, act))
            width = row[0]
        last = (
            width if feature_channels is None else check_count("feature_channels", feature_channels)
        )
        self.pre_head = nn.Identity() if last == width else _unit(norm, act, width, last)
        self.head_pool = pool(1)
        self.head = nn.Sequential(nn.Flatten(), last_dropout, nn.Linear(last, num_classes))
        he_init(self)

    @overload
    def forward_features(self, x: Tensor, return_stage_out: Literal[False] = False) -> Tensor: ...
    @overload
    def forward_features(self, x: Tensor, return_stage_out: Literal[True]) -> list[Tensor]: ...
    def forward_features(self, x: Tensor, return_stage_out: bool = False) -> Tensor | list[Tensor]:
        """Return the last stage's map, or with `return_stage_out` a list of each stage's."""
        maps, outputs = self.stem(self._images(x)), []
        for stage in self.stages:
            maps = stage(maps)
            if return_stage_out:
                outputs.append(maps)
        return outputs if return_stage_out else maps

    def forward(self, input_: Tensor) -> Tensor:
        return self.head(self.head_pool(self.pre_head(self.forward_features(input_))))


def _csp_resnet(builder: str, **options: Any) -> CSPNet:
    rows = [(256 << i, depth, builder, i > 0) for i, depth in enumerate((3, 4, 6, 3))]
    return CSPNet(**{"stage_defs": rows, "feature_channels": 1024, **options})


def _csp_darknet(**options: Any) -> CSPNet:
    rows = [(64 << i, depth, "darknet", True) for i, depth in enumerate((1, 2, 8, 8, 4))]
    return CSPNet(**{"stage_defs": rows, "pre_kernel_size": 3, **options})


@register_model
def csp_resnet_50(
    num_classes: int = 1000, split_ratio: float = 0.5, stem_channels: int = 64, **kwargs: Any
) -> CSPNet:
    """CSPResNet-50."""
    return _csp_resnet(
        "resnet",
        num_classes=num_classes,
        split_ratio=split_ratio,
        stem_channels=stem_channels,
        **kwargs,
    )


@register_model
def csp_resnext_50_32x4d(
    num_classes: int = 1000, split_ratio: float = 0.5, stem_channels: int = 64, **kwargs: Any
) -> CSPNet:
    """CSPResNeXt-50, whose bottlenecks have 32 groups."""
    return _csp_resnet(
        "resnext",
        num_classes=num_classes,
        split_ratio=split_ratio,
        stem_channels=stem_channels,
        **kwargs,
    )


@register_model
def csp_darknet_53(
    num_classes: int = 1000, split_ratio: float = 0.5, stem_channels: int = 32, **kwargs: Any
) -> CSPNet:
    """CSPDarknet-53."""
    return _csp_darknet(
        num_classes=num_classes, split_ratio=split_ratio, stem_channels=stem_channels, **kwargs
    )
