"""InceptionNeXt (Yu et al., 2024), with lucid-dl's share of a quarter for each convolved branch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lucid import nn
from lucid._base.checks import check_int, check_number
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor
from lucid.models._blocks import (
    GlobalPool,
    StackedClassifier,
    check_counts,
    check_list,
    check_scale,
    drop_path_rates,
    normal_init,
)
from lucid.models._registry import register_model
from lucid.nn._parameter import new_parameter

__all__ = [
    "InceptionNeXt",
    "inception_next_atto",
    "inception_next_base",
    "inception_next_small",
    "inception_next_tiny",
]

_Mixer = Callable[[int], nn.Module] | type[nn.Identity]


def _mixer_for(mixer: Callable[..., nn.Module], width: int) -> nn.Module:
    return mixer() if mixer is nn.Identity else mixer(width)


# The first stage's channels, the blocks in each stage, and the length of the band kernels.
_VARIANTS = {
    "atto": (40, (2, 2, 6, 2), 9),
    "tiny": (96, (3, 3, 9, 3), 11),
    "small": (96, (3, 3, 27, 3), 11),
    "base": (128, (3, 3, 27, 3), 11),
}


class InceptionMixer(nn.Module):
    """Leaves a quarter of the channels, and filters the others with a square, a row or a column."""

    def __init__(self, width: int, band: int) -> None:
        super().__init__()
        share = check_int("dims", width, 4) // 4
        self.sizes = (width - 3 * share, share, share, share)
        depthwise = partial(nn.Conv2d, share, share, groups=share)
        self.dwconv_hw = depthwise(3, padding=1)
        self.dwconv_w = depthwise((1, band), padding=(0, band // 2))
        self.dwconv_h = depthwise((band, 1), padding=(band // 2, 0))

    def forward(self, input_: Tensor) -> Tensor:
        same, square, row, column = input_.split(self.sizes, 1)
        parts = [same, self.dwconv_hw(square), self.dwconv_w(row), self.dwconv_h(column)]
        return concatenate(parts, 1)


class InceptionNeXtBlock(nn.Module):
    """A mixer of pixels, a batch norm and an MLP for each pixel, on a scaled residual branch."""

    def __init__(self, width: int, mixer: _Mixer, hidden: int, scale: float, rate: float) -> None:
        super().__init__()
        self._initial_scale = scale
        self.gamma = new_parameter(width) if scale else None
        self.token_mixer = _mixer_for(mixer, width)
        self.norm = nn.BatchNorm2d(width)
        self.mlp = nn.Sequential(
            {
                "fc1": nn.Conv2d(width, hidden, 1),
                "act": nn.GELU(),
                "fc2": nn.Conv2d(hidden, width, 1),
            }
        )
        self.drop_path = nn.DropPath(rate)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.gamma is not None:
            nn.init.constant(self.gamma, self._initial_scale)

    def forward(self, input_: Tensor) -> Tensor:
        out = self.mlp(self.norm(self.token_mixer(input_)))
        scaled = out if self.gamma is None else out * self.gamma.reshape(-1, 1, 1)
        return input_ + self.drop_path(scaled)


def mlp_head(width: int, num_classes: int, drop: float = 0.0) -> nn.Module:
    layers = {
        "avgpool": GlobalPool(),
        "fc1": nn.Linear(width, 3 * width),
        "act": nn.GELU(),
        "norm": nn.LayerNorm(3 * width),
        "drop": nn.Dropout(drop),
        "fc2": nn.Linear(3 * width, num_classes),
    }
    return nn.Sequential(layers)


def _for_each_stage(name: str, value: Any, stages: int) -> list[Any]:
    is_list = isinstance(value, list | tuple)
    return (
        check_list(name, value, "entries, one for each stage", stages)
        if is_list
        else [value] * stages
    )


class InceptionNeXt(StackedClassifier):
    """Stages of `depths` blocks and `dims` channels, each at half the resolution of the one before.

    `token_mixers` and `mlp_ratios` are one value, or one for each stage. A mixer is made by
    `mixer(width)`, and the head, which reads the last map, by `head_fn(width, num_classes,
    drop=drop_rate)`. The branches' scales start at `ls_init_value`; with 0 there are none.
    """

    def __init__(
        self,
        num_classes: int = 1000,
        depths: Sequence[int] = [3, 3, 9, 3],
        dims: Sequence[int] = [96, 192, 384, 768],
        token_mixers: _Mixer | Sequence[_Mixer] = nn.Identity,
        mlp_ratios: float | Sequence[float] = [4, 4, 4, 3],
        head_fn: Callable[..., nn.Module] = mlp_head,
        drop_rate: float = 0.0,
        drop_path_rate: float = 0.0,
        ls_init_value: float = 1e-6,
        *,
        in_channels: int = 3,
    ) -> None:
        super().__init__(in_channels, num_classes)
        depths = check_counts("depths", depths)
        dims = check_counts("dims", dims, len(depths))
        mixers = _for_each_stage("token_mixers", token_mixers, len(depths))
        if not all(map(callable, mixers)) or any(isinstance(x, nn.Module) for x in mixers):
            raise TypeError(f"token_mixers must be classes of modules, got {token_mixers!r}")
        ratios = _for_each_stage("mlp_ratios", mlp_ratios, len(depths))
        drop = check_number("drop_rate", drop_rate, 0, 1)
        rates = iter(drop_path_rates(drop_path_rate, sum(depths)))
        scale = check_number("ls_init_value", ls_init_value, 0, open_high=True)
        self._smallest_side = 2 ** (len(depths) + 1)
        stem = nn.Sequential(nn.Conv2d(in_channels, dims[0], 4, 4), nn.BatchNorm2d(dims[0]))
        stages = nn.Sequential()
        for i, (depth, width) in enumerate(zip(depths, dims, strict=True)):
            halve = [nn.BatchNorm2d(dims[i - 1]), nn.Conv2d(dims[i - 1], width, 2, 2)] if i else []
            hidden = max(1, int(width * check_scale("mlp_ratios", ratios[i])))
            blocks = [
                InceptionNeXtBlock(width, mixers[i], hidden, scale, next(rates))
                for _ in range(depth)
            ]
            parts = {"downsample": nn.Sequential(*halve), "blocks": nn.Sequential(*blocks)}
            stages.append(nn.Sequential(parts))
        self._stack(stem=stem, stages=stages, head=head_fn(dims[-1], num_classes, drop=drop))
        normal_init(self)


def _inception_next(variant: str, num_classes: int, options: dict[str, Any]) -> InceptionNeXt:
    width, depths, band = _VARIANTS[variant]
    dims, mixer = [width << i for i in range(4)], partial(InceptionMixer, band=band)
    return InceptionNeXt(
        num_classes, **{"depths": depths, "dims": dims, "token_mixers": mixer, **options}
    )


@register_model
def inception_next_atto(num_classes: int = 1000, **kwargs: Any) -> InceptionNeXt:
    """InceptionNeXt-A."""
    return _inception_next("atto", num_classes, kwargs)


@register_model
def inception_next_tiny(num_classes: int = 1000, **kwargs: Any) -> InceptionNeXt:
    """InceptionNeXt-T."""
    return _inception_next("tiny", num_classes, kwargs)


@register_model
def inception_next_small(num_classes: int = 1000, **kwargs: Any) -> InceptionNeXt:
    """InceptionNeXt-S."""
    return _inception_next("small", num_classes, kwargs)


@register_model
def inception_next_base(num_classes: int = 1000, **kwargs: Any) -> InceptionNeXt:
    """InceptionNeXt-B."""
    return _inception_next("base", num_classes, kwargs)
