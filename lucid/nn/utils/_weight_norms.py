"""Weights that a layer computes from other parameters whenever they are read.

Nothing computed is kept, so a copy of the layer uses its own parameters, and so do layers that
read a child's weight without calling it.
"""

from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

from lucid import linalg
from lucid._base.checks import check_int, check_number
from lucid._base.generator import Generator
from lucid._base.modes import modes, no_grad
from lucid._tensor import Tensor
from lucid.nn._module import Module, check_module
from lucid.nn._parameter import Parameter
from lucid.nn._torch_names import TorchNamed
from lucid.nn.functional import normalize
from lucid.random import randn

__all__ = [
    "norm_suffixes",
    "remove_spectral_norm",
    "remove_weight_norm",
    "spectral_norm",
    "weight_norm",
]

_M = TypeVar("_M", bound=Module)


def _lengths(weight: Tensor, axis: int | None) -> Tensor:
    """The norm of each slice along `axis`, or of the whole."""
    if axis is None:
        return linalg.norm(weight.ravel())
    sizes = [size if other == axis else 1 for other, size in enumerate(weight.shape)]
    return linalg.norm(weight.swapaxes(0, axis).reshape(sizes[axis], -1), axis=1).reshape(sizes)


class _WeightNorm(NamedTuple):
    axis: int | None

    def compute(self, module: Module, name: str, advance: bool) -> Tensor:
        direction = getattr(module, f"{name}_v")
        lengths = _lengths(direction, self.axis)
        # A slice of zeros, such as an embedding's padding row, stays zero.
        return direction * (getattr(module, f"{name}_g") / lengths.masked_fill(lengths == 0, 1))


class _SpectralNorm(NamedTuple):
    axis: int
    iterations: int
    eps: float

    def compute(self, module: Module, name: str, advance: bool) -> Tensor:
        weight, u, v = (getattr(module, f"{name}_{part}") for part in ("orig", "u", "v"))
        order = (self.axis, *(other for other in range(weight.ndim) if other != self.axis))
        matrix = weight.transpose(order).reshape(u.size, v.size)
        if advance:
            for _ in range(self.iterations):
                with no_grad():
                    v[...] = normalize(u @ matrix, 2, 0, self.eps)
                    u[...] = normalize(matrix @ v, 2, 0, self.eps)
        # Copies, since a second call may move the vectors on before backward.
        return weight / ((matrix @ (v * 1)) * (u * 1)).sum()


_SUFFIXES: dict[type, tuple[str, ...]] = {
    _WeightNorm: ("_g", "_v"),
    _SpectralNorm: ("_orig", "_u", "_v"),
}


def norm_suffixes(module: Module, name: str) -> tuple[str, ...]:
    """What the names of the tensors end in from which a weight is computed; none if it is plain."""
    return _SUFFIXES.get(type(vars(module).get("_norms", {}).get(name)), ())


@cache
def _computing(plain: Any) -> type[Module]:
    """The subclass that looks up computed weights, which other layers need not pay for."""

    def look_up(module: Module, name: str) -> Any:
        if (norm := vars(module).get("_norms", {}).get(name)) is not None:
            return norm.compute(module, name, module.training and not modes.recomputing)
        return getattr(plain, "__getattr__", object.__getattribute__)(module, name)

    def assign(module: Module, name: str, value: object) -> None:
        if name in vars(module).get("_norms", ()):
            raise ValueError(f"{name} is computed from other parameters; remove its norm first")
        plain.__setattr__(module, name, value)

    def reduce(module: Module, protocol: int) -> tuple[object, ...]:
        return _new_computing, (plain,), module.__getstate__()

    members = {"__getattr__": look_up, "__setattr__": assign, "__reduce_ex__": reduce}
    return type(plain.__name__, (plain,), {**members, "__module__": plain.__module__})


def _new_computing(plain: type) -> Module:
    """Pickles name this function."""
    return object.__new__(_computing(plain))


def _owner_of(module: Module, name: str) -> tuple[Module, str]:
    """Where a weight lives that goes by PyTorch's name, such as an LSTM's `weight_hh_l0`."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    if isinstance(module, TorchNamed) and len(parts := module._parts_of(name)) == 1:
        return module._place_of(parts[0])
    return check_module("module", module), name


def _parameter_of(module: Module, name: str, kind: type) -> Parameter:
    weight = module._parameters.get(name)
    if weight is None:
        known = [key for key, value in module._parameters.items() if value is not None]
        raise ValueError(f"name must be one of the module's parameters {known}, got {name!r}")
    if weight.size == 0 or weight.data.dtype.kind != "f":
        raise ValueError(
            f"{name} must hold floats, got {weight.data.dtype} of shape {weight.shape}; "
            "a lazy layer must be called first"
        )
    if taken := [name + end for end in _SUFFIXES[kind] if name + end in vars(module)]:
        raise ValueError(f"module must leave the name {taken[0]!r} free, got one that uses it")
    return weight


def _checked_axis(axis: int, weight: Tensor) -> int:
    return check_int("axis", axis, -weight.ndim, weight.ndim - 1) % weight.ndim


def _install(module: Module, name: str, norm: _WeightNorm | _SpectralNorm) -> None:
    delattr(module, name)
    if "_norms" not in vars(module):
        module.__class__ = _computing(cast("type", type(module)))
    vars(module)["_norms"] = {**vars(module).get("_norms", {}), name: norm}


def _remove(module: Module, name: str, kind: type, label: str) -> None:
    norms = dict(vars(module).get("_norms", {}))
    if not isinstance(norm := norms.pop(name, None), kind):
        raise ValueError(f"name must be that of a weight under {label}, got {name!r}")
    with no_grad():
        values = norm.compute(module, name, False)  # type: ignore[attr-defined]
    is_trained = getattr(module, name + _SUFFIXES[kind][0]).requires_grad
    for suffix in _SUFFIXES[kind]:
        delattr(module, name + suffix)
    vars(module)["_norms"] = norms
    if not norms:
        del vars(module)["_norms"]
        module.__class__ = type(module).__mro__[1]
    setattr(module, name, Parameter(values, requires_grad=is_trained))


def weight_norm(module: _M, name: str = "weight", axis: int | None = 0) -> _M:
    """Train a weight as a length `{name}_g` and a direction `{name}_v`: `g * v / norm(v)`.

    Each slice along `axis` has a length of its own. With None, or as in PyTorch -1, the whole
    weight has one. Returns the module, which computes what it did before.
    """
    owner, name = _owner_of(module, name)
    weight = _parameter_of(owner, name, _WeightNorm)
    axis = None if axis in (None, -1) else _checked_axis(axis, weight)
    parts = {"_g": _lengths(weight.detach(), axis).data, "_v": weight.data}
    _install(owner, name, _WeightNorm(axis))
    for suffix, values in parts.items():
        setattr(owner, name + suffix, Parameter(values, requires_grad=weight.requires_grad))
    return module


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    axis: int | None = None,
    *,
    generator: Generator | None = None,
) -> _M:
    """Make a weight `{name}_orig` divided by its largest singular value, and return the module.

    The weight counts as a matrix with `axis` for rows: by default that of the output channels. In
    training, each use refines the singular vectors `{name}_u` and `{name}_v` by power iteration.
    """
    owner, name = _owner_of(module, name)
    weight = _parameter_of(owner, name, _SpectralNorm)
    if axis is None:
        axis = int(getattr(module, "_transposed", False) and weight.ndim > 1)
    norm = _SpectralNorm(
        _checked_axis(axis, weight),
        check_int("n_power_iterations", n_power_iterations, 1),
        check_number("eps", eps, 0),
    )
    rows = weight.shape[norm.axis]
    for suffix, size in (("_u", rows), ("_v", weight.size // rows)):
        start = randn(size, dtype=weight.data.dtype, generator=generator)
        owner.register_buffer(name + suffix, normalize(start, 2, 0, norm.eps).to(weight.device))
    _install(owner, name, norm)
    setattr(owner, f"{name}_orig", weight)
    # Random vectors would give a layer that is evaluated untrained an arbitrary scale and sign.
    norm._replace(iterations=15).compute(owner, name, True)
    return module


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Make a weight under `weight_norm` a plain parameter with its present values."""
    _remove(*_owner_of(module, name), _WeightNorm, "weight_norm")
    return module


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Make a weight under `spectral_norm` a plain parameter with its present values."""
    _remove(*_owner_of(module, name), _SpectralNorm, "spectral_norm")
    return module
