"""A noise model and a diffuser, with their loss and sampling."""

import numpy as np

from lucid import nn, random
from lucid._base.checks import check_flag, check_int
from lucid._tensor import Tensor, beside
from lucid.models._blocks import check_count
from lucid.models._ddpm.diffuser import GaussianDiffuser
from lucid.models._ddpm.unet import DiffusionUNet
from lucid.models._generator_checks import check_images, check_shape
from lucid.models._legacy import State, has_key, refuse, renamed
from lucid.nn import functional as F
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["DDPM"]

# What lucid-dl saves beside the betas follows from them.
_DERIVED = {r"diffuser\.(alphas|alphas_cumprod|alphas_cumprod_prev|posterior_var)$": None}
_PUBLISHED_RANGE = (-1.0, 1.0)


class DDPM(nn.Module):
    """Learns to undo the noise that `diffuser` adds to images, and so to draw new ones.

    `model(x, t)` predicts the noise; the default is the paper's `DiffusionUNet`. The default
    `GaussianDiffuser` has `timesteps` steps and is for images within [0, 1], to which
    `clip_denoised` clips each estimate of the result. A diffuser's own `timesteps` comes first.
    """

    def __init__(
        self,
        model: nn.Module | None = None,
        image_size: int = 32,
        channels: int = 3,
        timesteps: int = 1000,
        diffuser: GaussianDiffuser | None = None,
        clip_denoised: bool = True,
    ) -> None:
        super().__init__()
        self.image_size = check_count("image_size", image_size)
        self.channels = check_count("channels", channels)
        self.clip_denoised = check_flag("clip_denoised", clip_denoised)
        self.timesteps = check_count("timesteps", getattr(diffuser, "timesteps", timesteps))
        for method in "sample_timesteps", "add_noise", "denoise":
            if diffuser is not None and not callable(getattr(diffuser, method, None)):
                raise TypeError(f"diffuser must have a method {method}, got {diffuser!r}")
        self.model = (
            DiffusionUNet(channels, image_size) if model is None else check_module("model", model)
        )
        self.diffuser = GaussianDiffuser(timesteps) if diffuser is None else diffuser

    def get_loss(self, x: Tensor) -> Tensor:
        """Return the mean squared error of the predicted noise, at a random step for each image."""
        x = check_images("DDPM", "x", x, self.channels)
        t = self.diffuser.sample_timesteps(len(x)).to(x.device)
        noise = random.randn(x.shape, dtype=x.dtype, device=x.device)
        predicted = self.model(self.diffuser.add_noise(x, t, noise), t)
        return F.mse_loss(check_shape("DDPM", "the model's output", predicted, x.shape), noise)

    def forward(self, x: Tensor) -> Tensor:
        """Return `get_loss(x)`."""
        return self.get_loss(x)

    def sample(self, batch_size: int) -> Tensor:
        """Draw (batch_size, channels, image_size, image_size), in eval mode, without gradients."""
        count = check_int("batch_size", batch_size, 0)
        dtype = next((parameter.dtype for parameter in self.model.parameters()), None)
        with inference(self):
            x = random.randn((count, self.channels, self.image_size, self.image_size), dtype=dtype)
            x = beside(x, next(self.parameters(), x))
            for step in reversed(range(self.timesteps)):
                t = beside(np.full(count, step), x)
                x = self.diffuser.denoise(self.model, x, t, self.clip_denoised)
        return x

    def _translate_state(self, state: State) -> State:
        is_ours = isinstance(self.model, DiffusionUNet)
        if is_ours and has_key(state, r"model\.down_resblocks\."):
            refuse(self, "its U-Net is a smaller one that ends in a sigmoid")
        if is_published := is_ours and "conv_in.weight" in state:  # It holds the U-Net alone.
            state = renamed(self.model._translate_state(state), {"": "model."})
        if type(self.diffuser) is not GaussianDiffuser:
            return state
        if is_published:
            state.setdefault("diffuser.betas", self.diffuser.betas.data)
            state.setdefault("diffuser.clip_range", np.array(_PUBLISHED_RANGE))
        elif "diffuser.alphas" in state:
            state.setdefault("diffuser.clip_range", self.diffuser.clip_range.data)
        return renamed(state, _DERIVED)
