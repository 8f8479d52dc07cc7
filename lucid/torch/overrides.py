"""The protocol by which tensor subclasses and other objects take over functions."""

from collections.abc import Callable, Iterable
from typing import Any

from lucid.torch._bridge import PLAIN_TENSORS, overridden, overriding
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders

__all__ = [
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
]

globals().update(placeholders("torch.overrides", "TorchFunctionMode"))


def is_tensor_like(inp: object) -> bool:
    """Return whether an object has a `__torch_function__`, as every tensor does."""
    return hasattr(type(inp), "__torch_function__")


def _overrides(value: object) -> bool:
    return type(value) not in PLAIN_TENSORS and is_tensor_like(value)


def has_torch_function(relevant_args: Iterable[object]) -> bool:
    """Return whether one of the objects wants to take over."""
    return overriding.get() and any(map(_overrides, relevant_args))


def has_torch_function_variadic(*args: object) -> bool:
    """`has_torch_function` of the arguments."""
    return has_torch_function(args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[object], *args: Any, **kwargs: Any
) -> Any:
    """Let the objects that want to take over compute `public_api(*args, **kwargs)`."""
    return overridden(public_api, list(filter(_overrides, relevant_args)), args, kwargs)


__getattr__ = missing_from("torch.overrides")
