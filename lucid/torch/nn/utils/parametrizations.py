"""Ready-made parametrizations."""

import enum
from typing import Any, TypeVar

import lucid
from lucid import linalg, random
from lucid.torch._bridge import translated
from lucid.torch._errors import missing_from, refuse
from lucid.torch._ops.table import FUNCTIONS
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.utils._norms import (
    divided_by_gain,
    first_vectors,
    norm_except_dim,
    output_axis,
    weight_from,
)
from lucid.torch.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]
__getattr__ = missing_from("torch.nn.utils.parametrizations")

_M = TypeVar("_M", bound=Module)
_MAPS = ("matrix_exp", "cayley", "householder")
_OrthMaps = enum.Enum("_OrthMaps", "matrix_exp cayley householder")


def _tensor_of(module: Module, name: str) -> Tensor:
    if not isinstance(tensor := getattr(module, name, None), Tensor):
        raise ValueError(f"{name!r} is no parameter or buffer of {type(module).__name__}")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_from(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norm_except_dim(weight, self.dim), weight


class _HookKeys:
    """Lets a state from the hook form of weight norm load."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, state: dict[str, Any], prefix: str, *_: object) -> None:
        for number, part in enumerate("gv"):
            if (key := f"{prefix}{self.name}_{part}") in state:
                state[f"{prefix}parametrizations.{self.name}.original{number}"] = state.pop(key)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Train a weight as a length for each slice along `dim`, and a direction."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(_HookKeys(name))
    return module


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, got {n_power_iterations}")
        if not -weight.ndim <= dim < weight.ndim:
            raise IndexError(f"dim must be an axis of shape {tuple(weight.shape)}, got {dim}")
        self.dim, self.eps, self.n_power_iterations = dim % weight.ndim, eps, n_power_iterations
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), first_vectors(weight, dim, eps), strict=True):
                self.register_buffer(name, vector)
            divided_by_gain(weight, self._u, self._v, dim, 15, eps, True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        steps = self.n_power_iterations if self.training else 0
        return divided_by_gain(weight, self._u, self._v, self.dim, steps, self.eps, True)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Divide a weight by its largest singular value, which each use in training refines."""
    norm = _SpectralNorm(
        _tensor_of(module, name), n_power_iterations, output_axis(module, dim), eps
    )
    return register_parametrization(module, name, norm)


@translated
def _orthogonal_from(x: lucid.Tensor, base: lucid.Tensor, kind: str) -> lucid.Tensor:
    """`base` times the orthogonal matrix that the lower triangle of a tall `x` stands for."""
    rows, columns = x.shape[-2:]
    identity = lucid.eye(rows, dtype=x.dtype)
    if kind == "householder":
        q = (
            identity[:, :columns]
            * x.detach().diagonal(0, -2, -1).long().astype(x.dtype)[..., None, :]
        )
        normals = x.tril(-1) + identity[:, :columns]
        for column in reversed(range(columns)):
            normal = normals[..., column : column + 1]
            q = q - normal * (2 * (normal.mT @ q) / (normal.mT @ normal))
        return base @ q
    lower = x.tril() @ identity[:columns]
    skew = lower - lower.mT
    if kind == "cayley":
        return base @ linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]
    return base @ FUNCTIONS["matrix_exp"](skew)[..., :columns]


@translated
def _completed_basis(tall: lucid.Tensor) -> lucid.Tensor:
    """The orthogonal square matrix whose first columns are those of `tall`, made orthonormal."""
    *stack, rows, columns = tall.shape
    filler = random.randn((*stack, rows, rows - columns), dtype=tall.dtype)
    q, r = linalg.qr(lucid.concatenate([tall, filler], -1))
    return q * r.diagonal(0, -2, -1).sign()[..., None, :]


class _Orthogonal(Module):
    def __init__(
        self, weight: Tensor, orthogonal_map: _OrthMaps, *, use_trivialization: bool = True
    ) -> None:
        super().__init__()
        refuse("orthogonal", use_trivialization=not use_trivialization, module=weight.is_complex())
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        self.is_wide = weight.shape[-2] < weight.shape[-1]
        self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        q = _orthogonal_from(X.mT if self.is_wide else X, self.base, self.orthogonal_map.name)
        return q.mT if self.is_wide else q

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"Q must have shape {tuple(self.shape)}, got {tuple(Q.shape)}")
        self.base = _completed_basis(Q.mT if self.is_wide else Q)
        # Under each map, minus the identity stands for the first columns of the base.
        start = Q.new_zeros(Q.shape)
        start.diagonal(0, -2, -1).fill_(-1)
        return start


def orthogonal(
    module: _M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> _M:
    """Keep the rows or columns of a weight orthonormal."""
    weight = _tensor_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"{name} must have at least 2 axes, got shape {tuple(weight.shape)}")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.shape[-2] == weight.shape[-1] else "householder"
    if orthogonal_map not in _MAPS:
        raise ValueError(f"orthogonal_map must be one of {_MAPS}, got {orthogonal_map!r}")
    keeper = _Orthogonal(weight, _OrthMaps[orthogonal_map], use_trivialization=use_trivialization)
    return register_parametrization(module, name, keeper, unsafe=True)
