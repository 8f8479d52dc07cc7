"""TorchScript's annotations. Scripted and traced code runs as the Python that it is."""

import builtins
import typing
from collections.abc import Callable
from contextlib import nullcontext
from types import FunctionType
from typing import Any, Final, TypeVar

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import constant, decorator, placeholders, submodule
from lucid.torch.futures import Future
from lucid.torch.nn import Module

__all__ = [
    "Attribute",
    "Final",
    "Future",
    "ScriptModule",
    "annotate",
    "export",
    "fork",
    "ignore",
    "interface",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "optimized_execution",
    "script",
    "script_if_tracing",
    "script_method",
    "trace",
    "unused",
    "wait",
]

_T = TypeVar("_T")

is_scripting = is_tracing = constant(False)
export = ignore = interface = script_method = script_if_tracing = _script_if_tracing = decorator
_overload = _overload_method = decorator
optimized_execution = nullcontext


def _unsavable(obj: _T) -> _T:
    """Give a function a `save` that refuses. A module's `__getattr__` does that by itself."""
    if type(obj) is FunctionType:
        for name, refusal in placeholders("torch.jit.ScriptFunction", "save").items():
            vars(obj).setdefault(name, refusal)
    return obj


def script(obj: _T, *args: object, **options: object) -> _T:
    """Return the function, class or module itself."""
    return _unsavable(obj)


def trace(func: _T, *args: object, **options: object) -> _T:
    """Return the function or module itself, which goes on following its branches."""
    return _unsavable(func)


def unused(fn: _T) -> _T:
    """Return the function or property itself."""
    return fn


def annotate(the_type: object, the_value: _T) -> _T:
    """Return the value."""
    return the_value


def isinstance(obj: Any, target_type: Any) -> bool:
    """Like the builtin, but also for types such as `list[Tensor]` and `Optional[int]`."""
    kind, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if kind not in (list, tuple, dict):
        if kind is None:
            return builtins.isinstance(obj, target_type)
        return any(isinstance(obj, part) for part in parts)
    if not builtins.isinstance(obj, kind):
        return False
    if kind is tuple:
        return len(obj) == len(parts) and all(map(isinstance, obj, parts))
    if kind is dict:
        return all(isinstance(k, parts[0]) and isinstance(v, parts[1]) for k, v in obj.items())
    return all(isinstance(item, parts[0]) for item in obj)


def fork(func: Callable[..., _T], *args: object, **kwargs: object) -> Future[_T]:
    """Call the function at once, and return its result as a future."""
    future: Future[_T] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[_T]) -> _T:
    """Return the result of a `fork`."""
    return future.wait()


def Attribute(value: _T, type: object) -> _T:
    """Return the value, as the attribute of a scripted module gives it."""
    return value


class ScriptModule(Module):
    """An ordinary module."""


submodule(
    __name__,
    "annotations",
    **{name: getattr(typing, name) for name in ("Any", "Dict", "List", "Optional", "Tuple")},
)
globals().update(placeholders("torch.jit", "save load RecursiveScriptModule ScriptFunction"))
TracerWarning = type("TracerWarning", (Warning,), {})
Error = type("Error", (Exception,), {})
__getattr__ = missing_from("torch.jit")
