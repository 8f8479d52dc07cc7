"""PyTorch's many small modules, and names that programs import without using them."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import GenericAlias, ModuleType
from typing import Any, NoReturn

from lucid.torch._errors import missing_from, unsupported

__all__ = ["constant", "decorator", "placeholders", "submodule"]


def submodule(parent: str, name: str, /, *members: Any, **named: Any) -> ModuleType:
    """Make the importable module `parent.name`, of members that are defined elsewhere."""
    module = sys.modules[f"{parent}.{name}"] = ModuleType(f"{parent}.{name}")
    named |= {member.__name__: member for member in members}
    vars(module).update(
        named,
        __all__=[key for key in named if not key.startswith("_")],
        __spec__=ModuleSpec(module.__name__, None),
        __getattr__=missing_from(module.__name__.removeprefix("lucid.")),
    )
    vars(sys.modules[parent]).setdefault("__path__", [])
    vars(sys.modules[parent]).setdefault(name, module)
    return module


class Placeholder:
    """A class or function that can be imported, subclassed and tested for, but not called."""

    _name: str
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __new__(cls, *args: object, **kwargs: object) -> NoReturn:
        unsupported(cls._name)


def placeholders(owner: str, names: str) -> dict[str, Any]:
    """A `Placeholder` for each of the names, which spaces separate."""
    return {
        name: type(name, (Placeholder,), {"_name": f"{owner}.{name}"}) for name in names.split()
    }


def constant(value: object) -> Callable[..., Any]:
    """A function that gives one answer, such as an `is_available`."""

    def answer(*args: object, **kwargs: object) -> Any:
        return value

    answer.__doc__ = "Do nothing." if value is None else f"Return {value!r}."
    return answer


def decorator(function: Any = None, *args: object, **options: object) -> Any:
    """Leave a function as it is: this hint for a compiler has no effect. It may take options."""
    return function if callable(function) else decorator
