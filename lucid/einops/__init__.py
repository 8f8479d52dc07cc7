"""Reshaping, reducing and contracting tensors by named axes, with the einops package's patterns."""

from lucid.einops._einsum import einsum
from lucid.einops._transforms import rearrange, reduce, repeat

__all__ = ["einsum", "rearrange", "reduce", "repeat"]
