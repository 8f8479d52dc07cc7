"""Builders for the objects of Python's own library that people keep in a checkpoint.

None of them runs code that a file chooses, or takes more memory than its arguments.
"""

import argparse
import datetime
from collections.abc import Callable
from functools import partial
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from typing import Any

import numpy as np

from lucid.serialization._source import FormatError
from lucid.serialization._unpickler import Blob, Composite, Deferred, Name, encoded

__all__ = ["PYTHON_BUILDERS"]


def _filled(kind: type, attributes: dict[str, Any]) -> object:
    namespace = kind()
    vars(namespace).update(attributes)
    return namespace


class _Namespace(Composite):
    def __init__(self, kind: type) -> None:
        super().__init__(partial(_filled, kind), {})

    def set_state(self, state: Any) -> None:
        self.parts = (state,)


def _bytearray(data: Any = "", encoding: str = "latin-1") -> Blob:
    blob = encoded(data) if type(data) is str else data
    if type(blob) is not Blob:
        raise FormatError("it holds a damaged bytearray")
    return Blob(blob.data, bytearray)


def _path(kind: type[PurePath], *parts: str) -> str:
    return str(kind(*parts))


def _moment(kind: Callable[..., Any]) -> Callable[..., Composite]:
    def checked(*arguments: Any) -> Any:
        moment = kind(*arguments)
        # From pickled bytes these are made without a look at their fields; `replace` looks.
        return moment.replace() if hasattr(moment, "replace") else moment

    return partial(Composite, checked)


def _reconstruct(builder: Callable[..., Any], base: Any, value: Any) -> Any:
    """Make an instance, as protocols 0 and 1 ask for one."""
    if type(value) not in (str, type(None)):
        raise FormatError("it holds a damaged object")
    return builder() if value is None else builder(value)


_SCALAR_CLASSES = {np.dtype(code).type.__name__ for code in "?bhiqlBHIQLefdFD"} | {"bool_"}

PYTHON_BUILDERS = {
    "argparse.Namespace": partial(_Namespace, argparse.Namespace),
    "types.SimpleNamespace": partial(_Namespace, SimpleNamespace),
    "collections.defaultdict": lambda factory=None: {},
    "collections.deque": lambda items=(), maxlen=None: list(items),
    "builtins.bytearray": _bytearray,
    "builtins.range": partial(Composite, range),
    "builtins.xrange": partial(Composite, range),
    "builtins.slice": partial(Composite, slice),
    "builtins.object": Deferred(),
    "copyreg._reconstructor": _reconstruct,
    "copy_reg._reconstructor": _reconstruct,
    # A path of another system cannot be a Path here, so all of them become text.
    **{
        f"{module}.{pure}{system}Path": partial(_path, kind)
        for module in ("pathlib", "pathlib._local")
        for pure in ("", "Pure")
        for system, kind in (("Posix", PurePosixPath), ("Windows", PureWindowsPath))
    },
    **{
        f"datetime.{name}": _moment(getattr(datetime, name))
        for name in ("date", "time", "datetime", "timedelta", "timezone")
    },
    # Classes stand in a checkpoint as a default dict's factory or as a setting.
    **{
        f"builtins.{name}": Name(name)
        for name in ("bool", "int", "float", "str", "list", "tuple", "dict")
    },
    "builtins.long": Name("int"),
    "builtins.unicode": Name("str"),
    **{f"numpy.{name}": Name(f"numpy.{name}") for name in _SCALAR_CLASSES},
}
