"""The noise conditional score network (Song and Ermon, 2019), with lucid-dl's RefineNet."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from lucid import nn, random
from lucid._base.checks import check_choice, check_flag, check_int
from lucid._base.dtypes import default_float
from lucid._tensor import Tensor, beside, wrap
from lucid.models._blocks import check_count, check_counts, check_scale
from lucid.models._generator_checks import check_images, check_levels, check_shape, per_sample
from lucid.models._legacy import State, renamed
from lucid.models._settings import listed
from lucid.nn import functional as F
from lucid.nn._inference import inference

__all__ = ["NCSN"]

_STAGES = 4
_UNITS = 2  # In each residual block.
_POOLINGS, _POOL_SIZE = 4, 5


def _conv(channels: int, width: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, width, 3, 1, dilation, dilation)


class _ConditionalNorm(nn.Module):
    """An instance norm with a scale and a shift for each noise level, and then an ELU."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(levels, 2 * width)
        nn.init.normal(self.embed.weight[:, :width], 1, 0.02)
        nn.init.constant(self.embed.weight[:, width:], 0)

    def forward(self, maps: Tensor, labels: Tensor) -> Tensor:
        scale, shift = self.embed(labels).unsqueeze((2, 3)).chunk(2, 1)
        return F.elu(F.instance_norm(maps) * scale + shift)


class _Unit(nn.Module):
    def __init__(self, width: int, levels: int, dilation: int) -> None:
        super().__init__()
        self.norm1 = _ConditionalNorm(width, levels)
        self.conv1 = nn.Sequential({"conv": _conv(width, width, dilation)})
        self.norm2 = _ConditionalNorm(width, levels)
        self.conv2 = nn.Sequential({"conv": _conv(width, width, dilation)})

    def forward(self, maps: Tensor, labels: Tensor) -> Tensor:
        return maps + self.conv2(self.norm2(self.conv1(self.norm1(maps, labels)), labels))


class _Residuals(nn.Module):
    def __init__(self, width: int, levels: int, dilation: int = 1) -> None:
        super().__init__()
        self.units = nn.ModuleList(_Unit(width, levels, dilation) for _ in range(_UNITS))

    def forward(self, maps: Tensor, labels: Tensor) -> Tensor:
        for unit in self.units:
            maps = unit(maps, labels)
        return maps


class _Paths(nn.Module):
    """Several pairs of a norm and a convolution."""

    def __init__(self, width: int, levels: int, count: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(_ConditionalNorm(width, levels) for _ in range(count))
        self.convs = nn.ModuleList(_conv(width, width) for _ in range(count))


class _Fusion(_Paths):
    def forward(self, inputs: Sequence[Tensor], labels: Tensor) -> Tensor:
        paths = zip(self.norms, self.convs, inputs, strict=True)
        first, *others = (conv(norm(maps, labels)) for norm, conv, maps in paths)
        return sum(others, first)


class _ChainedPooling(_Paths):
    def forward(self, maps: Tensor, labels: Tensor) -> Tensor:
        path = maps
        for norm, conv in zip(self.norms, self.convs, strict=True):
            path = conv(F.max_pool2d(norm(path, labels), _POOL_SIZE, 1, _POOL_SIZE // 2))
            maps = maps + path
        return maps


class _Refinement(nn.Module):
    """A block of RefineNet (Lin et al., 2017), which merges its inputs and widens their context."""

    def __init__(self, width: int, levels: int, inputs: int) -> None:
        super().__init__()
        self.rcu_in = nn.ModuleList(_Residuals(width, levels) for _ in range(inputs))
        self.msf = _Fusion(width, levels, inputs)
        self.crp = _ChainedPooling(width, levels, _POOLINGS)
        self.rcu_out = _Residuals(width, levels)

    def forward(self, inputs: Sequence[Tensor], labels: Tensor) -> Tensor:
        adapted = [block(maps, labels) for block, maps in zip(self.rcu_in, inputs, strict=True)]
        # A single input needs no fusion. Its weights are idle, and kept for lucid-dl's files.
        fused = self.msf(adapted, labels) if len(adapted) > 1 else adapted[0]
        return self.rcu_out(self.crp(fused, labels), labels)


class NCSN(nn.Module):
    """Estimates the gradient of the log density of images under each of `num_classes` noise levels.

    Its four stages have `nf` channels and these `dilations`, and never shrink the maps. The levels
    are in the buffer `sigmas`, and fall from 1 to 0.01, as in the paper, until `set_sigmas`.
    """

    sigmas: Tensor

    def __init__(
        self,
        in_channels: int = 3,
        nf: int = 128,
        num_classes: int = 10,
        dilations: Sequence[int] = (1, 2, 4, 8),
        scale_by_sigma: bool = True,
    ) -> None:
        super().__init__()
        self.in_channels = check_count("in_channels", in_channels)
        self.nf = check_count("nf", nf)
        self.num_classes = levels = check_count("num_classes", num_classes)
        self.scale_by_sigma = check_flag("scale_by_sigma", scale_by_sigma)
        dilations = check_counts("dilations", dilations, _STAGES)
        self.register_buffer("sigmas", self.make_sigmas(1.0, 0.01, levels))
        self.begin_conv = _conv(in_channels, nf)
        for number, dilation in enumerate(dilations, 1):
            self.add_module(f"stage{number}", _Residuals(nf, levels, dilation))
        for number in range(_STAGES, 0, -1):
            self.add_module(f"refine{number}", _Refinement(nf, levels, 1 + (number < _STAGES)))
        self.end_norm = _ConditionalNorm(nf, levels)
        self.end_conv = _conv(nf, in_channels)

    @staticmethod
    def make_sigmas(sigma_begin: float, sigma_end: float, num_scales: int) -> Tensor:
        """Return a geometric sequence of `num_scales` noise levels, which falls to `sigma_end`."""
        if check_scale("sigma_begin", sigma_begin) <= check_scale("sigma_end", sigma_end):
            raise ValueError(
                f"sigma_begin must be above sigma_end ({sigma_end}), got {sigma_begin}"
            )
        levels = np.geomspace(sigma_begin, sigma_end, check_count("num_scales", num_scales))
        return wrap(levels.astype(default_float()))

    def set_sigmas(self, sigmas: Tensor | Sequence[float]) -> None:
        """Set the standard deviation of each level's noise, the largest first."""
        values = check_shape("NCSN", "sigmas", sigmas, (self.num_classes,))
        listed("sigmas", values.tolist(), check_scale)
        self.sigmas[...] = beside(values.detach(), self.sigmas)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        """Return the scores of images `x` (N, in_channels, H, W) at the levels `labels` (N,)."""
        x = check_images("NCSN", "x", x, self.in_channels)
        labels = check_levels("NCSN", "labels", labels, len(x), self.num_classes)
        maps = [self.begin_conv(x)]
        for number in range(1, _STAGES + 1):
            maps.append(getattr(self, f"stage{number}")(maps[-1], labels))
        refined: list[Tensor] = []
        for number in range(_STAGES, 0, -1):
            refined = [getattr(self, f"refine{number}")([maps[number], *refined], labels)]
        scores = self.end_conv(self.end_norm(refined[0], labels))
        return scores / per_sample(self.sigmas[labels], scores) if self.scale_by_sigma else scores

    def get_loss(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the denoising score matching loss, and the level that was drawn for each image.

        The loss is the mean over images of `‖sigma * score + noise‖²`, for standard normal noise.
        """
        x = check_images("NCSN", "x", x, self.in_channels)
        labels = random.randint(0, self.num_classes, len(x), device=x.device)
        sigma = per_sample(self.sigmas[labels], x)
        noise = random.randn(x.shape, dtype=x.dtype, device=x.device)
        errors = sigma * self(x + sigma * noise, labels) + noise
        return errors.square().sum((1, 2, 3)).mean(), labels

    def sample(
        self,
        n_samples: int,
        image_size: int,
        in_channels: int,
        n_steps_each: int,
        step_lr: float,
        clip: bool = True,
        denoise: bool = False,
        init: Tensor | None = None,
        init_dist: str = "uniform",
        verbose: bool = True,
    ) -> Tensor:
        """Draw images by annealed Langevin dynamics, in eval mode and without gradients.

        They start from `init`, or from noise that is "uniform" in [-1, 1) or "normal". Each level
        takes `n_steps_each` steps of `x += a * score + sqrt(2 * a) * noise`, where
        `a = step_lr * (sigma / sigmas[-1]) ** 2`. `clip` keeps them within [-1, 1], `denoise` ends
        with a step that takes away the last level's noise, and `verbose` prints a line a level.
        """
        if check_count("in_channels", in_channels) != self.in_channels:
            raise ValueError(
                f"in_channels must be the model's {self.in_channels}, got {in_channels}"
            )
        count, side = check_int("n_samples", n_samples, 0), check_count("image_size", image_size)
        steps, rate = check_count("n_steps_each", n_steps_each), check_scale("step_lr", step_lr)
        clip, denoise = check_flag("clip", clip), check_flag("denoise", denoise)
        check_choice("init_dist", init_dist, ("uniform", "normal"))
        shape, dtype = (count, in_channels, side, side), self.sigmas.dtype
        if init is not None:
            x = check_shape("NCSN", "init", init, shape).astype(dtype)
        elif init_dist == "uniform":
            x = random.uniform(-1, 1, shape, dtype=dtype, device=self.sigmas.device)
        else:
            x = random.randn(shape, dtype=dtype, device=self.sigmas.device)

        def moved(x: Tensor, level: int, size: float, spread: float) -> Tensor:
            x = x + size * self(x, beside(np.full(count, level), x))
            x = x + spread * random.randn(shape, dtype=dtype, device=x.device) if spread else x
            return x.clip(-1, 1) if clip else x

        sigmas = self.sigmas.tolist()
        with inference(self):
            for level, sigma in enumerate(sigmas):
                size = rate * (sigma / sigmas[-1]) ** 2
                for _ in range(steps):
                    x = moved(x, level, size, math.sqrt(2 * size))
                if verbose:
                    print(f"level {level + 1} of {len(sigmas)}: sigma {sigma:.4g}", file=sys.stderr)
            return moved(x, len(sigmas) - 1, sigmas[-1] ** 2, 0) if denoise else x

    def _translate_state(self, state: State) -> State:
        # lucid-dl's instance norms keep running statistics, which the published network lacks.
        return renamed(state, {r".*\.norm\.running_(mean|var)$": None})
