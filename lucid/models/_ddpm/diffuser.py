"""The process that adds noise step by step, and its reversal."""

from collections.abc import Callable, Sequence

import numpy as np

from lucid import nn, random
from lucid._base.checks import check_flag, check_int, check_number
from lucid._base.dtypes import default_float
from lucid._tensor import Tensor, check_tensor
from lucid.models._blocks import check_count
from lucid.models._generator_checks import check_levels, check_shape, per_sample
from lucid.models._settings import listed

__all__ = ["GaussianDiffuser", "NoiseModel"]

NoiseModel = Callable[[Tensor, Tensor], Tensor]

_NAME = "GaussianDiffuser"


class GaussianDiffuser(nn.Module):
    """Adds normal noise in `timesteps` steps, whose variances `betas` rise linearly.

    `clip_range` holds the least and the greatest value of clean data. Both are buffers.
    """

    betas: Tensor
    clip_range: Tensor

    def __init__(
        self,
        timesteps: int = 1000,
        beta_start: float = 1e-4,
        beta_end: float = 0.02,
        clip_range: Sequence[float] = (0.0, 1.0),
    ) -> None:
        super().__init__()
        self.timesteps = check_count("timesteps", timesteps)
        first = check_number("beta_start", beta_start, 0, 1, open_low=True, open_high=True)
        last = check_number("beta_end", beta_end, 0, 1, open_low=True, open_high=True)
        low, high = listed("clip_range", clip_range, check_number, 2)
        if low >= high:
            raise ValueError(f"clip_range must rise, got {clip_range!r}")
        self.register_buffer("betas", np.linspace(first, last, timesteps, dtype=default_float()))
        self.register_buffer("clip_range", np.array([low, high], default_float()))

    def _schedule(self, t: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each sample's beta, and the log of the signal's share of its variance before and after.

        They are float64 on the CPU, and `expm1` gives the noise's share, which at first is tiny.
        """
        if not x.ndim or x.data.dtype.kind != "f":
            raise TypeError(
                f"{_NAME}: samples must be floats (N, ...), got {x.data.dtype} {x.shape}"
            )
        t = check_levels(_NAME, "t", t, len(x), self.timesteps).to("cpu")
        betas = self.betas.to("cpu").astype(np.float64)
        shares = (-betas).log1p().cumsum().pad((1, 0))
        return betas[t], shares[t], shares[t + 1]

    def sample_timesteps(self, batch_size: int) -> Tensor:
        """Draw a step for each sample, evenly from 0 to `timesteps - 1`."""
        return random.randint(0, self.timesteps, check_int("batch_size", batch_size, 0))

    def add_noise(self, x_start: Tensor, t: Tensor, noise: Tensor) -> Tensor:
        """Return what the steps `t` (N,) make of clean samples, given standard normal noise."""
        x = check_tensor("x_start", x_start)
        noise, after = check_shape(_NAME, "noise", noise, x.shape), self._schedule(t, x)[2]
        return per_sample((after / 2).exp(), x) * x + per_sample((-after.expm1()).sqrt(), x) * noise

    def denoise(
        self, model: NoiseModel, x: Tensor, t: Tensor, clip_denoised: bool = True
    ) -> Tensor:
        """Undo the steps `t` (N,) by a draw from the posterior. Step 0 adds no noise.

        The clean sample that `model(x, t)` implies is first clipped, with `clip_denoised`.
        """
        x, clip = check_tensor("x", x), check_flag("clip_denoised", clip_denoised)
        beta, before, after = self._schedule(t, x)
        noise = check_shape(_NAME, "the model's output", model(x, t), x.shape)
        noise_before, noise_after = -before.expm1(), -after.expm1()
        clean = (x - per_sample(noise_after.sqrt(), x) * noise) * per_sample((-after / 2).exp(), x)
        if clip:
            clean = clean.clip(*self.clip_range.astype(clean.dtype).unbind())
        # The share of the noise that was there before. At step 0 it is 0, and `clean` comes back.
        old = noise_before / noise_after
        of_clean, of_x = (1 - old * (1 - beta)) * (before / 2).exp(), old * (1 - beta).sqrt()
        mean = per_sample(of_clean, x) * clean + per_sample(of_x, x) * x
        fresh = random.randn(x.shape, dtype=x.dtype, device=x.device)
        return mean + per_sample((beta * old).sqrt(), x) * fresh

    def extra_repr(self) -> str:
        return f"timesteps={self.timesteps}"
