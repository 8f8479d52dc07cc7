"""`compile`, and the module that it makes of a module."""

from collections.abc import Callable
from typing import Any

from lucid.torch._compiled_function import compiled_function
from lucid.torch.nn.modules.module import Module

__all__ = ["OptimizedModule", "compile"]


class OptimizedModule(Module):
    """A compiled module. The original is its child `_orig_mod`, and lends it all attributes."""

    _orig_mod: Module

    def __init__(self, module: Module, compiled: Callable[..., Any]) -> None:
        super().__init__()
        self._modules["_orig_mod"] = module
        del vars(self)["training"]
        vars(self)["forward"] = compiled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_modules" not in vars(self):
            raise AttributeError(name)
        module = self._modules["_orig_mod"]
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name == "_orig_mod":
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)


def compile(model: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Return a module or function that runs through `lucid.compile`. It is a decorator too.

    With `fullgraph`, a read of a tensor's values raises. `disable` returns `model` as it is.
    Other options, such as `mode`, `backend` and `dynamic`, have no effect.
    """
    if model is None:
        return lambda function: compile(function, **options)
    if not callable(model):
        raise TypeError(f"model must be a module or a function, got {type(model).__name__}")
    if options.get("disable") or isinstance(model, OptimizedModule | type):
        return model
    compiled = compiled_function(model, **options)
    return OptimizedModule(model, compiled) if isinstance(model, Module) else compiled
