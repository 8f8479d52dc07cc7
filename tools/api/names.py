"""Finding lucid's public names, with their signatures and docstrings."""

import enum
import functools
import importlib
import inspect
import operator
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from types import GetSetDescriptorType, ModuleType
from typing import Any, NamedTuple

import lucid
from lucid._base.spelling import PyTorchName

ROOT = Path(__file__).parents[2]

# A program, and a package whose names are PyTorch's.
_LEFT_OUT = {"lucid.demo", "lucid.torch"}
_PROTOCOLS = {
    *("array", "bool", "call", "deepcopy", "dlpack", "enter", "exit", "float", "format"),
    *("hash", "int", "iter", "len", "next"),
}


class Entry(NamedTuple):
    """A public name. The `signature` of something that is not called is empty."""

    name: str
    value: Any
    signature: str
    doc: str

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_constant(self) -> bool:
        """Whether it is a plain value or a type alias, which cannot have a docstring."""
        return not self.signature and not _is_class(self.value) and not _is_property(self.value)


class _Source(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def _is_class(value: Any) -> bool:
    return isinstance(value, type) and value.__module__.partition(".")[0] == "lucid"


def _is_property(value: Any) -> bool:
    return isinstance(value, property | functools.cached_property | GetSetDescriptorType)


def _is_special(name: str) -> bool:
    """Whether the name is that of an operator, or of another protocol that users rely on."""
    stem = name.strip("_")
    operators = (f"__{stem}__", f"__{stem.removeprefix('r')}__")
    known = stem in _PROTOCOLS or any(callable(vars(operator).get(x)) for x in operators)
    return name == f"__{stem}__" and known


def _shown(default: Any) -> Any:
    """A default as an expression that is the same in every run and every version of Python."""
    if default is inspect.Parameter.empty:
        return default
    if isinstance(default, enum.Enum):
        return _Source(f"{type(default).__name__}.{default.name}")
    if isinstance(default, type) or inspect.isroutine(default):
        return _Source(default.__name__)
    return _Source("...") if repr(default).startswith("<") else default


def _signature(function: Any, skip: int = 0) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_shown(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[skip:]))


def _entry(name: str, value: Any) -> Entry:
    if _is_class(value):
        if issubclass(value, enum.Enum):
            signature = ""
        elif inspect.isfunction(value.__init__):
            signature = _signature(value.__init__, skip=1)
        elif inspect.isfunction(value.__new__):
            signature = _signature(value.__new__, skip=1)
        else:
            signature = "" if issubclass(value, BaseException) else "()"
        doc = vars(value).get("__doc__") or ""
        # A named tuple or a dataclass without a docstring is given its signature as one.
        doc = "" if doc.startswith(f"{value.__name__}(") else doc
        return Entry(name, value, signature, inspect.cleandoc(doc))
    if inspect.isroutine(value):
        return Entry(name, value, _signature(value), inspect.getdoc(value) or "")
    return Entry(name, value, "", "")


def _member(name: str, cls: type, attribute: str, value: Any) -> Entry:
    function = value.__func__ if isinstance(value, classmethod | staticmethod) else value
    if inspect.isfunction(function):
        signature = _signature(function, skip=not isinstance(value, staticmethod))
    elif _is_property(value):
        signature = ""
    else:
        return Entry(name, value, "", "")
    # An override is described by the method that it overrides.
    docs = (getattr(base, attribute, None) for base in cls.__mro__ if _is_class(base))
    doc = next((found.__doc__ for found in docs if found is not None and found.__doc__), "")
    return Entry(name, value, signature, inspect.cleandoc(doc))


def modules(package: ModuleType = lucid) -> Iterator[ModuleType]:
    """A package, then every module in it whose name does not begin with an underscore."""
    yield package
    for name in sorted(
        found.name for found in pkgutil.iter_modules(vars(package).get("__path__", ()))
    ):
        if not name.startswith("_") and f"{package.__name__}.{name}" not in _LEFT_OUT:
            yield from modules(importlib.import_module(f"{package.__name__}.{name}"))


def exports(module: ModuleType) -> list[Entry]:
    """What a module exports, other than modules."""
    names = set(module.__all__)
    if module is lucid:
        names |= set(lucid._LAZY_NAMES)
    values = {name: getattr(module, name) for name in sorted(names, key=lambda x: (x.lower(), x))}
    return [
        _entry(f"{module.__name__}.{name}", value)
        for name, value in values.items()
        if not isinstance(value, ModuleType)
    ]


@functools.cache
def public_classes() -> dict[type, str]:
    """Each exported class, with the first of its names."""
    classes: dict[type, str] = {}
    for module in modules():
        for entry in exports(module):
            if _is_class(entry.value):
                classes.setdefault(entry.value, entry.name)
    return classes


def public_bases(cls: type) -> list[type]:
    """The exported classes that a class derives from, nearest first."""
    return [base for base in cls.__mro__[1:] if base in public_classes()]


def members(entry: Entry, *, inherited: bool = False) -> list[Entry]:
    """A class's public members. Those that it has from exported classes come with `inherited`."""
    cls = entry.value
    if not _is_class(cls):
        return []
    elsewhere = () if inherited else {x for base in public_bases(cls) for x in base.__mro__}
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if _is_class(base) and base not in elsewhere:
            found |= vars(base)
    if issubclass(cls, enum.Enum):
        found |= cls.__members__
    return [
        _member(f"{entry.name}.{name}", cls, name, value)
        for name, value in sorted(found.items())
        if not name.startswith("_") or (_is_special(name) and inspect.isfunction(value))
        if not isinstance(value, PyTorchName)
    ]


def everything(*, inherited: bool = False) -> Iterator[Entry]:
    """Every public name, each class followed by its members."""
    for module in modules():
        for entry in exports(module):
            yield entry
            yield from members(entry, inherited=inherited)
