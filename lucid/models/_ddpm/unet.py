"""The paper's U-Net, which predicts the noise in an image. Its keys are those of diffusers."""

import math
from collections.abc import Sequence

import numpy as np

from lucid import nn
from lucid._base.checks import check_int
from lucid._functions.joining import concatenate
from lucid._tensor import Tensor, beside, wrap
from lucid.models._blocks import check_count, check_counts
from lucid.models._generator_checks import check_images, check_shape
from lucid.models._legacy import State, renamed
from lucid.models._settings import check_rate
from lucid.models._tokens import as_maps, as_tokens
from lucid.nn import functional as F

__all__ = ["DiffusionUNet"]

_ATTENDED_SIDE = 16
_LONGEST_PERIOD = 10_000
# Later versions of diffusers have other names in attention.
_RENAMES = {
    rf"(.*attentions\.\d+\.){theirs}\.": rf"\1{ours}."
    for theirs, ours in {
        "to_q": "query",
        "to_k": "key",
        "to_v": "value",
        r"to_out\.0": "proj_attn",
    }.items()
}


def _conv(channels: int, width: int) -> nn.Conv2d:
    return nn.Conv2d(channels, width, 3, 1, 1)


def _norm(groups: int, width: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(groups, width), width, 1e-6)


class _Residual(nn.Module):
    def __init__(self, channels: int, width: int, times: int, groups: int, dropout: float) -> None:
        super().__init__()
        self.norm1, self.conv1 = _norm(groups, channels), _conv(channels, width)
        self.time_emb_proj = nn.Linear(times, width)
        self.norm2, self.conv2 = _norm(groups, width), _conv(width, width)
        self.dropout = nn.Dropout(dropout)
        self.conv_shortcut = nn.Identity() if channels == width else nn.Conv2d(channels, width, 1)

    def forward(self, maps: Tensor, time: Tensor) -> Tensor:
        branch = self.conv1(F.silu(self.norm1(maps))) + self.time_emb_proj(time).unsqueeze((2, 3))
        return self.conv_shortcut(maps) + self.conv2(self.dropout(F.silu(self.norm2(branch))))


class _Attention(nn.Module):
    """One head over all the cells, added to the input."""

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.group_norm = _norm(groups, width)
        self.query, self.key, self.value, self.proj_attn = (
            nn.Linear(width, width) for _ in range(4)
        )

    def forward(self, maps: Tensor) -> Tensor:
        tokens = as_tokens(self.group_norm(maps))
        out = F.scaled_dot_product_attention(
            self.query(tokens), self.key(tokens), self.value(tokens)
        )
        return maps + as_maps(self.proj_attn(out), maps.shape[2], maps.shape[3])


class _Halving(nn.Module):
    """A convolution with stride 2 that pads only below and to the right, as the authors' does."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, 2)

    def forward(self, maps: Tensor) -> Tensor:
        return self.conv(
            maps.pad([(0, 0), (0, 0), *[(0, 1 + side % 2) for side in maps.shape[2:]]])
        )


class _Level(nn.Module):
    """The residual blocks of one resolution, the attention after each, and a change of size."""

    def __init__(self) -> None:
        super().__init__()
        self.resnets, self.attentions = nn.ModuleList(), nn.ModuleList()
        self.downsamplers, self.upsamplers = nn.Sequential(), nn.Sequential()

    def step(self, index: int, maps: Tensor, time: Tensor) -> Tensor:
        maps = self.resnets[index](maps, time)
        return self.attentions[index](maps) if index < len(self.attentions) else maps


class DiffusionUNet(nn.Module):
    """Predicts the noise in images (N, channels, H, W) of any size at the steps `t` (N,).

    Each level has a width from `widths` and `depth` residual blocks, and halves the maps for the
    next. Attention acts at the bottom, and at the first level with at most 16 × 16 cells for
    `image_size`. Norms have as many groups, dividing `groups`, as their width allows. The defaults
    are the paper's for CIFAR-10.
    """

    def __init__(
        self,
        channels: int = 3,
        image_size: int = 32,
        widths: Sequence[int] = (128, 256, 256, 256),
        depth: int = 2,
        dropout: float = 0.1,
        groups: int = 32,
    ) -> None:
        super().__init__()
        self.channels = check_count("channels", channels)
        widths, depth = check_counts("widths", widths), check_count("depth", depth)
        self._periods = check_int("widths[0]", widths[0], 4) // 2
        options = 4 * widths[0], check_count("groups", groups), check_rate("dropout", dropout)
        attended = ((check_count("image_size", image_size) - 1) // _ATTENDED_SIDE).bit_length()

        def add_block(level: _Level, before: int, width: int, attends: bool) -> int:
            level.resnets.append(_Residual(before, width, *options))
            if attends:
                level.attentions.append(_Attention(width, groups))
            return width

        first, second = nn.Linear(2 * self._periods, options[0]), nn.Linear(options[0], options[0])
        self.time_embedding = nn.Sequential(
            {"linear_1": first, "act_1": nn.SiLU(), "linear_2": second, "act_2": nn.SiLU()}
        )
        self.conv_in = _conv(channels, widths[0])
        self.down_blocks, skips = nn.ModuleList(), [widths[0]]
        for at, width in enumerate(widths):
            self.down_blocks.append(level := _Level())
            for _ in range(depth):
                skips.append(add_block(level, skips[-1], width, at == attended))
            if at < len(widths) - 1:
                level.downsamplers.append(_Halving(width))
                skips.append(width)
        self.mid_block = _Level()
        for attends in True, False:
            before = add_block(self.mid_block, widths[-1], widths[-1], attends)
        self.up_blocks = nn.ModuleList()
        for at, width in reversed(list(enumerate(widths))):
            self.up_blocks.append(level := _Level())
            for _ in range(depth + 1):
                before = add_block(level, before + skips.pop(), width, at == attended)
            if at:
                level.upsamplers.append(nn.Sequential({"conv": _conv(width, width)}))
        self.conv_norm_out, self.conv_out = _norm(groups, before), _conv(before, channels)

    def _time(self, t: Tensor) -> Tensor:
        rates = np.geomspace(1, 1 / _LONGEST_PERIOD, self._periods)
        angles = t.to("cpu").astype(np.float64).unsqueeze(1) * wrap(rates)
        return self.time_embedding(beside(concatenate([angles.sin(), angles.cos()], 1), t))

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        x = check_images("DiffusionUNet", "x", x, self.channels)
        time = self._time(check_shape("DiffusionUNet", "t", t, (len(x),)))
        skips = [self.conv_in(x)]
        for level in self.down_blocks:
            for index in range(len(level.resnets)):
                skips.append(level.step(index, skips[-1], time))
            if level.downsamplers:
                skips.append(level.downsamplers(skips[-1]))
        maps = self.mid_block.step(1, self.mid_block.step(0, skips[-1], time), time)
        for level in self.up_blocks:
            for index in range(len(level.resnets)):
                maps = level.step(index, concatenate([maps, skips.pop()], 1), time)
            if level.upsamplers:
                maps = level.upsamplers(F.interpolate(maps, skips[-1].shape[2:], "nearest"))
        return self.conv_out(F.silu(self.conv_norm_out(maps)))

    def _translate_state(self, state: State) -> State:
        return renamed(state, _RENAMES)
