"""Weight and spectral normalisation, for the hooks and the parametrizations alike."""

from typing import Any

from lucid import Tensor, no_grad, random
from lucid.nn import functional as L
from lucid.nn.utils._weight_norms import _lengths
from lucid.torch._bridge import translated
from lucid.torch._writes import overwrite
from lucid.torch.nn.modules.conv import _ConvTransposeNd


@translated
def norm_except_dim(v: Tensor, dim: int) -> Tensor:
    """The length of each slice along `dim`, or with -1 of the whole."""
    return _lengths(v, None if dim == -1 else dim % v.ndim)


def weight_from(g: Any, v: Any, dim: int) -> Any:
    """The weight of length `g` in the direction of `v`."""
    return v * (g / norm_except_dim(v, dim))


def output_axis(module: object, dim: int | None) -> int:
    """`dim`, or else the axis of a weight that counts the layer's outputs."""
    return int(isinstance(module, _ConvTransposeNd)) if dim is None else dim


def _as_matrix(weight: Tensor, dim: int) -> Tensor:
    dim %= weight.ndim
    order = (dim, *(axis for axis in range(weight.ndim) if axis != dim))
    return weight.transpose(order).reshape(weight.shape[dim], -1)


@translated
def first_vectors(weight: Tensor, dim: int, eps: float) -> list[Tensor]:
    """Random guesses at the left and the right singular vector."""
    sizes = _as_matrix(weight, dim).shape
    return [L.normalize(random.randn(size, dtype=weight.dtype), 2, 0, eps) for size in sizes]


@translated
def divided_by_gain(
    weight: Tensor, u: Tensor, v: Tensor, dim: int, steps: int, eps: float, left_first: bool
) -> Tensor:
    """The weight over its largest singular value, after some steps of power iteration in place."""
    matrix = _as_matrix(weight, dim)
    with no_grad():
        halves = [(v, matrix.T, u), (u, matrix, v)]
        for new, factor, old in (halves[::-1] if left_first else halves) * steps:
            overwrite(new, L.normalize(factor @ old, 2, 0, eps))
    # Copies, since a second call may move the vectors on before backward.
    return weight / (u.clone() * (matrix @ v.clone())).sum()
