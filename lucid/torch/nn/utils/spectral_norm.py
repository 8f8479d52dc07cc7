"""Spectral normalisation, by a hook that computes the weight before each call."""

from typing import TypeVar

from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.parameter import Parameter
from lucid.torch.nn.utils._norms import divided_by_gain, first_vectors, output_axis
from lucid.torch.nn.utils.weight_norm import WeightHook

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]

_M = TypeVar("_M", bound=Module)
_PARTS = ("orig", "u", "v")


class SpectralNorm(WeightHook):
    """Computes `name` from `{name}_orig` and the singular vectors `{name}_u` and `{name}_v`."""

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, got {n_power_iterations}")
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        """Return the weight for the present parameter."""
        tensors = [getattr(module, f"{self.name}_{part}") for part in _PARTS]
        steps = self.n_power_iterations if do_power_iteration else 0
        return divided_by_gain(*tensors, self.dim, steps, self.eps, False)

    @staticmethod
    def apply(
        module: Module, name: str, n_power_iterations: int, dim: int, eps: float
    ) -> "SpectralNorm":
        """Put a new hook on the module, and return it."""
        hook = SpectralNorm(name, n_power_iterations, dim, eps)
        weight = SpectralNorm.take_parameter(module, name)
        setattr(module, f"{name}_orig", weight)
        setattr(module, name, weight.data)  # So that filling it initialises the parameter.
        for part, vector in zip("uv", first_vectors(weight, dim, eps), strict=True):
            module.register_buffer(f"{name}_{part}", vector)
        module.register_forward_pre_hook(hook)
        module.register_state_dict_post_hook(hook._note_version)
        return hook

    def _note_version(
        self, module: Module, state: object, prefix: str, metadata: dict[str, dict[str, int]]
    ) -> None:
        """Without this, PyTorch would take the state for one of its oldest form."""
        metadata.setdefault("spectral_norm", {})[f"{self.name}.version"] = 1

    def remove(self, module: Module) -> None:
        """Make the weight a plain parameter again."""
        setattr(module, self.name, Parameter(self.compute_weight(module, False)))
        for part in _PARTS:
            delattr(module, f"{self.name}_{part}")

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Divide a weight by its largest singular value, which each call in training refines."""
    SpectralNorm.apply(module, name, n_power_iterations, output_axis(module, dim), eps)
    return module


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Undo `spectral_norm`, keeping the weight's values."""
    return SpectralNorm.remove_from(module, name)
