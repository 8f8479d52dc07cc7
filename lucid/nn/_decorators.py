"""Class decorators for modules."""

from collections.abc import Callable
from typing import Any, TypeVar

from lucid.nn._module import Module

__all__ = ["auto_repr", "set_state_dict_pass_attr"]

_ModuleClass = TypeVar("_ModuleClass", bound=type[Module])


def _check_names(attr_names: tuple[Any, ...]) -> None:
    for name in attr_names:
        if not isinstance(name, str):
            raise TypeError(f"attr_names must be strings, got {name!r}")


def _check_class(cls: Any) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Module)):
        raise TypeError(f"only a subclass of Module can be decorated, got {cls!r}")


def auto_repr(*attr_names: str) -> Callable[[_ModuleClass], _ModuleClass]:
    """Make a module class show the named attributes in its `repr`, as `name=value`."""
    _check_names(attr_names)

    def extra_repr(self: Module) -> str:
        return ", ".join(f"{name}={getattr(self, name, None)!r}" for name in attr_names)

    def decorate(cls: _ModuleClass) -> _ModuleClass:
        _check_class(cls)
        cls.extra_repr = extra_repr  # type: ignore[method-assign]
        return cls

    return decorate


def set_state_dict_pass_attr(*attr_names: str) -> Callable[[_ModuleClass], _ModuleClass]:
    """Keep the named parameters, buffers or children of a module class out of its state dict.

    A name may be dotted. Loading neither asks for these keys nor reads them if they are there.
    """
    _check_names(attr_names)

    def decorate(cls: _ModuleClass) -> _ModuleClass:
        _check_class(cls)
        cls._passed_over = (*cls._passed_over, *attr_names)
        return cls

    return decorate
