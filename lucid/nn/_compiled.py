"""`lucid.compile`, and the module that it makes of a module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar, overload

from lucid._base.arrays import Array
from lucid._base.checks import check_flag
from lucid._compile.compiled import Compiled
from lucid._compile.survey import Wrapper
from lucid.nn._module import Module

__all__ = ["compile"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


class CompiledModule(Module, Wrapper):
    """It has the very attributes of the module in `__wrapped__`, and so its members and keys."""

    __slots__ = ("__wrapped__", "_compiled")
    _compiled: Any

    def __init__(self, module: Module, strict: bool) -> None:
        object.__setattr__(self, "__dict__", vars(module))
        object.__setattr__(self, "__wrapped__", module)
        object.__setattr__(self, "_compiled", Compiled(module, strict=strict))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    # What a subclass of `Module` may have overridden.

    @property
    def _passed_over(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.__wrapped__._passed_over

    @property
    def _unprefixed_child(self) -> str | None:  # type: ignore[override]
        return self.__wrapped__._unprefixed_child

    def _translate_state(self, state: dict[str, Array]) -> dict[str, Array]:
        return self.__wrapped__._translate_state(state)

    def reset_parameters(self) -> None:
        self.__wrapped__.reset_parameters()

    def train(self, mode: bool = True) -> Self:
        self.__wrapped__.train(mode)
        return self

    def apply(self, fn: Callable[[Module], object]) -> Self:
        self.__wrapped__.apply(fn)
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return CompiledModule, (self.__wrapped__, self._compiled.strict)

    def __copy__(self) -> Self:
        return type(self)(self.__wrapped__.__copy__(), self._compiled.strict)

    def __repr__(self) -> str:
        return f"compile({self.__wrapped__!r})"


@overload
def compile(module_or_function: Module, *, strict: bool = ...) -> Module: ...
@overload
def compile(module_or_function: Callable[_P, _T], *, strict: bool = ...) -> Callable[_P, _T]: ...
@overload
def compile(
    module_or_function: None = ..., *, strict: bool = ...
) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]: ...
def compile(module_or_function: Callable[..., Any] | None = None, *, strict: bool = False) -> Any:
    """Return a callable with the same results and gradients, which runs without Python.

    The first call with each signature is an ordinary one, and is captured. Later ones run its
    forward and backward pass from C. A module gives a module that shares all its attributes, with
    the same state keys. What cannot be captured, such as a branch on a tensor's value or a hook,
    runs eagerly with one warning, or raises a `RuntimeError` if `strict`. It is a decorator too.
    """
    strict = check_flag("strict", strict)
    if module_or_function is None:
        return lambda function: compile(function, strict=strict)
    if isinstance(module_or_function, Wrapper):
        module_or_function = module_or_function.__wrapped__
    if isinstance(module_or_function, Module):
        return CompiledModule(module_or_function, strict)
    if isinstance(module_or_function, type) or not callable(module_or_function):
        raise TypeError(
            f"module_or_function must be a module or a function, got {module_or_function!r}"
        )
    return Compiled(module_or_function, strict=strict)
