"""Denoising diffusion probabilistic models (Ho et al., 2020)."""

from lucid.models._ddpm.diffuser import GaussianDiffuser
from lucid.models._ddpm.model import DDPM
from lucid.models._ddpm.unet import DiffusionUNet

__all__ = ["DDPM", "DiffusionUNet", "GaussianDiffuser"]
