"""How alike pairs of vectors are."""

import numpy as np

from lucid._base.axes import check_axis
from lucid._base.checks import check_number, check_optional_flag
from lucid._tensor import Tensor
from lucid.linalg import norm
from lucid.nn.functional._layer_norm import normalize
from lucid.nn.functional._stepwise import reduced, widened

__all__ = ["cosine_similarity", "pairwise_distance"]


def cosine_similarity(
    x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8, *, keepdims: bool = False
) -> Tensor:
    """Return the cosine of the angle between the vectors along `axis`, after broadcasting.

    Each norm counts as at least `eps`.
    """
    dtype, pair = widened("cosine_similarity", x1=x1, x2=x2)
    shape = np.broadcast_shapes(*[x.shape for x in pair])
    axis = check_axis(axis, len(shape) or 1)

    def unit(x: Tensor) -> Tensor:
        # It is spread along `axis` alone, so that each vector is normalised once.
        own = [1] * (len(shape) - x.ndim) + list(x.shape)
        own[axis : axis + 1] = shape[axis : axis + 1]
        return normalize(x if x.shape == tuple(own) else x.broadcast_to(own), 2, axis, eps)

    return reduced((unit(pair[0]) * unit(pair[1])).sum(axis, keepdims), None, dtype)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdims: bool = False
) -> Tensor:
    """Return the `p`-norm of `x1 - x2 + eps` along the last axis."""
    dtype, (x1, x2) = widened("pairwise_distance", x1=x1, x2=x2)
    keepdims = check_optional_flag("keepdims", keepdims)
    difference = x1 - x2 + check_number("eps", eps)
    distances = norm(difference, check_number("p", p), -1 if difference.ndim else None, keepdims)
    return reduced(distances, None, dtype)
