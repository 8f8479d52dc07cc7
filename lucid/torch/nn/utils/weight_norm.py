"""Weight normalisation, by a hook that computes the weight before each call."""

from typing import Any, TypeVar

from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.parameter import Parameter, is_lazy
from lucid.torch.nn.utils._norms import norm_except_dim, weight_from

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]

_M = TypeVar("_M", bound=Module)


class WeightHook:
    """A forward pre-hook that computes the module's attribute `name`."""

    name: str

    @classmethod
    def take_parameter(cls, module: Module, name: str) -> Tensor:
        """Remove the parameter that the hook is to compute, and return it."""
        if any(isinstance(x, cls) and x.name == name for x in module._forward_pre_hooks.values()):
            raise RuntimeError(f"{name!r} is under a {cls.__name__} already")
        if is_lazy(weight := module.get_parameter(name)):
            raise ValueError(f"{name!r} has no shape yet: a lazy layer must be called first")
        delattr(module, name)
        return weight

    @classmethod
    def remove_from(cls: Any, module: _M, name: str) -> _M:
        """Take the module's hook of this class off `name`."""
        for number, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                hook.remove(module)
                del module._forward_pre_hooks[number]
                return module
        raise ValueError(f"{name!r} is under no {cls.__name__} in this {type(module).__name__}")


class WeightNorm(WeightHook):
    """Computes `name` from `{name}_g` and `{name}_v`."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        """Return the weight for the present parameters."""
        g, v = (getattr(module, f"{self.name}_{part}") for part in "gv")
        return weight_from(g, v, self.dim)

    @staticmethod
    def apply(module: Module, name: str, dim: int | None) -> "WeightNorm":
        """Put a new hook on the module, and return it."""
        hook, weight = WeightNorm(name, dim), WeightNorm.take_parameter(module, name)
        setattr(module, f"{name}_g", Parameter(norm_except_dim(weight, hook.dim)))
        setattr(module, f"{name}_v", Parameter(weight))
        hook(module, ())
        module.register_forward_pre_hook(hook)
        return hook

    def remove(self, module: Module) -> None:
        """Make the weight a plain parameter again."""
        setattr(module, self.name, Parameter(self.compute_weight(module)))
        for part in "gv":
            delattr(module, f"{self.name}_{part}")

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.compute_weight(module))


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Train a weight as a length for each slice along `dim`, and a direction."""
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Undo `weight_norm`, keeping the weight's values."""
    return WeightNorm.remove_from(module, name)
