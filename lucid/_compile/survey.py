"""All that a function can see of its arguments or its surroundings, as a key and some tensors."""

from __future__ import annotations

import argparse
import array
import collections
import functools
import io
import queue
import random
import sys
import threading
import weakref
from collections.abc import Collection, Hashable, Iterable, Iterator
from concurrent.futures import Executor
from contextvars import ContextVar
from enum import Enum
from itertools import chain, repeat
from operator import is_
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.dtypes import Numeric
from lucid._compile.bytecode import names_in
from lucid._kernels import owner_of
from lucid._tensor import Tensor

__all__ = ["STAND_INS", "Survey", "Wrapper"]

# Outside the arguments, a larger collection is followed by its identity and length alone.
_MOST_ITEMS = 4096
# A larger array would take too long to compare at every call.
_MOST_BYTES = 1 << 20
_OF_THREADS = ("threading", "concurrent", "concurrent.futures")
_PLAIN = frozenset((type(None), bool, int, str, bytes, range, type(...)))
_RECORDS = (
    *(SimpleNamespace, argparse.Namespace),
    *(collections.UserDict, collections.UserList, collections.ChainMap),
)
_MAPPINGS = dict | MappingProxyType
_MISSING = object()
_IMMUTABLE_TYPE = 1 << 8  # The flag of classes that are written in C.


class Wrapper:
    """An object that only stands for its `__wrapped__`."""

    __slots__ = ()
    __wrapped__: Any


# Classes whose objects stand for one of their slots. The others do not count.
STAND_INS: dict[type, str] = {Wrapper: "__wrapped__"}


class _Identity:
    """Equal only for the same object, which it keeps alive."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


@functools.lru_cache(maxsize=1024)
def _is_installed(module_name: str | None) -> bool:
    """Whether a module belongs to a library, whose own variables count as constant."""
    package = (module_name or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_package = package != "__main__" and ("site-packages" in file or "dist-packages" in file)
    return package in sys.stdlib_module_names or package == "lucid" or is_package


def _home_of(kind: type) -> str:
    """A class's module. One from `exec` or `make_dataclass` names a module that is not its own."""
    name = str(kind.__module__)
    is_made = name in ("builtins", "types", "abc") and not kind.__flags__ & _IMMUTABLE_TYPE
    return "__main__" if is_made and not hasattr(sys.modules[name], kind.__name__) else name


def _is_followed(module_name: str) -> bool:
    return module_name in _OF_THREADS or not _is_installed(module_name)


@functools.lru_cache(maxsize=1024)
def _slots_of(kind: type) -> tuple[str, ...]:
    members = [item for base in kind.__mro__ for item in vars(base).items()]
    return tuple([name for name, x in members if type(x).__name__ == "member_descriptor"])


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _can_tally(x: object) -> bool:
    """Any other `append` than a list's may do and return anything."""
    return type(x) in (list, collections.deque) or not hasattr(type(x), "append")


class Survey:
    """Surveys with equal `parts` differ only in their `tensors`, unless there is a `blind_spot`."""

    def __init__(self, root: object, *, of_arguments: bool = False) -> None:
        self.parts: list[Hashable] = []
        self.tensors: list[Tensor] = []
        self.arrays: list[Array] = []
        self.generators: list[Any] = []
        self.tallies: list[tuple[Any, str | None]] = []
        self.blind_spot: str | None = None
        self._of_arguments = of_arguments
        self._seen: dict[int, tuple[int, object]] = {}
        # What `is_current` looks at.
        self._collections: list[Collection[object]] = []
        self._variables: tuple[list[dict[str, object]], list[str]] = [], []
        self._slots: tuple[list[object], list[str]] = [], []
        self._cells: list[CellType] = []
        self._contexts: list[ContextVar[object]] = []
        self._large: list[Collection[object]] = []
        self._small_arrays: list[tuple[Array, bytes]] = []

        pending = [root]
        while pending:
            pending += self._visit(pending.pop())
        self._state: tuple[list[int], list[object]] | None = None
        if not of_arguments:
            self._state = self._sizes(), list(self._watched())

    def is_current(self) -> bool:
        """A quick test that nothing has been replaced since, not even by something equal."""
        assert self._state is not None
        sizes, objects = self._state
        return (
            self._sizes() == sizes
            and all(map(is_, self._watched(), objects))
            and all(x.tobytes() == values for x, values in self._small_arrays)
        )

    def _sizes(self) -> list[int]:
        return list(map(len, self._collections + self._large))

    def _watched(self) -> Iterable[object]:
        return chain(
            chain.from_iterable(self._collections),
            map(dict.get, *self._variables, repeat(_MISSING)),
            map(getattr, *self._slots, repeat(_MISSING)),
            map(_contents, self._cells),
            map(ContextVar.get, self._contexts, repeat(_MISSING)),
        )

    def tallied_tensors(self) -> list[int]:
        """The identities of the tensors in the variables that the function only writes to."""
        values = [_contents(x) if name is None else x.get(name) for x, name in self.tallies]
        return list(map(id, Survey(values, of_arguments=True).tensors))

    def _visit(self, x: Any) -> Iterable[object]:
        """Describe one object, and return those that it leads to."""
        kind: Any = type(x)
        parts = self.parts
        if kind in _PLAIN:
            parts.append((kind, x))
        elif kind is tuple:
            parts.append((kind, len(x)))
            return x if self._is_small(x) else ()
        elif kind is float or kind is complex or isinstance(x, np.generic | np.dtype):
            parts.append((kind, repr(x)))
        elif (seen := self._seen.get(id(x))) is not None:
            parts.append(seen[0])
        else:
            self._seen[id(x)] = len(self._seen), x
            parts.append(kind)
            return self._visit_once(x)
        return ()

    def _is_small(self, x: Collection[object]) -> bool:
        if self._of_arguments or len(x) <= _MOST_ITEMS:
            return True
        self.parts += _Identity(x), len(x)
        self._large.append(x)
        return False

    def _visit_once(self, x: Any) -> Iterable[object]:
        if isinstance(x, Tensor):
            self.tensors.append(x)
            if not self._of_arguments:
                self._collections.append(vars(x).values())
            # The library keeps private notes here, but no numbers.
            return [
                (name, value)
                for name, value in vars(x).items()
                if name[0] != "_" or type(value) in (int, float, str, Tensor)
            ]
        elif isinstance(x, _MAPPINGS | list | tuple | set | frozenset | collections.deque):
            if self._is_small(x):
                self.parts.append(len(x))
                found: list[Any] = [x.keys(), x.values()] if isinstance(x, _MAPPINGS) else [x]
                self._collections += found
                is_own = not _is_installed(_home_of(type(x)))
                attributes = getattr(x, "__dict__", None)
                own = (type(x), attributes) if is_own else (attributes or None,)
                return [*chain.from_iterable(found), *own]
        elif name := next((name for kind, name in STAND_INS.items() if isinstance(x, kind)), ""):
            return self._attribute(x, name), None if isinstance(x, Wrapper) else vars(x)
        elif isinstance(x, np.ndarray):
            self._visit_array(x)
        elif isinstance(x, FunctionType):
            return self._visit_function(x)
        elif isinstance(x, MethodType):
            return x.__self__, x.__func__
        elif isinstance(x, BuiltinMethodType) and not isinstance(x.__self__, ModuleType):
            return x.__self__, x.__name__
        elif isinstance(x, weakref.ref):
            return (x(),)
        elif isinstance(x, functools.partial):
            return x.func, x.args, x.keywords
        elif isinstance(x, staticmethod | classmethod | property):
            return (x.fget if isinstance(x, property) else x.__func__,)
        elif isinstance(x, slice):
            return x.start, x.stop, x.step
        elif isinstance(x, ContextVar):
            self._contexts.append(x)
            return (x.get(_MISSING),)
        elif isinstance(x, threading.local):
            return self._attribute(x, "__dict__"), type(x)
        else:
            return self._visit_object(x)
        return ()

    def _visit_array(self, x: Array) -> None:
        self.arrays.append(x)
        if x.nbytes > _MOST_BYTES or x.dtype.hasobject:
            if owner_of(x).flags.writeable:
                self.blind_spot = "a large NumPy array, whose changes would go unseen"
            self.parts.append(_Identity(x))
        else:
            self._small_arrays.append((x, x.tobytes()))
            self.parts.append((x.shape, x.dtype, self._small_arrays[-1][1]))

    def _visit_object(self, x: Any) -> Iterable[object]:
        kind: Any = type(x)
        package = _home_of(kind).partition(".")[0]
        is_foreign = package in sys.stdlib_module_names or package == "numpy"
        if isinstance(x, Iterator | queue.Queue) and is_foreign and not isinstance(x, io.IOBase):
            self.blind_spot = f"a {kind.__name__}, whose next item cannot be seen"
        elif isinstance(x, bytearray | array.array | memoryview):
            self.blind_spot = f"a {kind.__name__}, whose changes would go unseen"
        elif issubclass(x if isinstance(x, type) else kind, threading.Thread | Executor):
            self.blind_spot = "other threads, whose ops cannot be seen"
        if isinstance(x, random.Random | np.random.Generator | np.random.RandomState):
            self.generators.append(x)
        elif not isinstance(x, type | ModuleType | Enum | Numeric):
            slots = _slots_of(kind)
            if isinstance(x, _RECORDS) or (not is_foreign and (slots or hasattr(x, "__dict__"))):
                found = [self._attribute(x, name) for name in slots]
                return [kind, getattr(x, "__dict__", None), *found]
        self.parts.append(_Identity(x))
        if isinstance(x, type) and not _is_installed(_home_of(x)):
            self._collections.append(vars(x).values())
            members = [
                member
                for name, member in vars(x).items()
                if name[:2] != "__" or isinstance(member, FunctionType)
            ]
            return [*x.__bases__, *members]
        # An object that a library has wrapped around a user's function.
        return (
            (vars(x).get("__wrapped__"),)
            if is_foreign and callable(x) and hasattr(x, "__dict__")
            else ()
        )

    def _visit_function(self, x: FunctionType) -> Iterable[object]:
        code = x.__code__
        self.parts.append(_Identity(code))
        is_own = not _is_installed(x.__globals__.get("__name__"))
        names = names_in(code) if is_own else None
        found: list[object] = [x.__defaults__, x.__kwdefaults__]
        for name, cell in zip(code.co_freevars, x.__closure__ or (), strict=True):
            if names and name in names.tallies and _can_tally(_contents(cell)):
                self.tallies.append((cell, None))
            else:
                self._cells.append(cell)
                found.append(_contents(cell))
        if names is None:
            return found
        if x.__name__ not in names.tallies:
            found.append(vars(x))
        for name in names.variables:
            if name in code.co_freevars:
                continue
            if name in names.tallies and _can_tally(x.__globals__.get(name)):
                self.tallies.append((x.__globals__, name))
            else:
                found.append(self._variable(x.__globals__, name))
        for value in found:  # It grows, so that `package.config.scale` is reached too.
            if isinstance(value, ModuleType) and _is_followed(value.__name__):
                fresh = [name for name in names.attributes if name in vars(value)]
                members = [self._variable(vars(value), name) for name in fresh]
                found += [
                    x
                    for x in members
                    if not (isinstance(x, ModuleType) and any(x is y for y in found))
                ]
        return found

    def _attribute(self, x: object, name: str) -> object:
        self._slots[0].append(x)
        self._slots[1].append(name)
        return getattr(x, name, _MISSING)

    def _variable(self, namespace: dict[str, object], name: str) -> object:
        self._variables[0].append(namespace)
        self._variables[1].append(name)
        return namespace.get(name, _MISSING)
