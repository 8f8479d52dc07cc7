"""`torchaudio._extension` of a build without compiled code. Most of torchaudio is Python."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from lucid.torch._errors import missing_from, unsupported

__all__: list[str] = []


def _refusing(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def refused(*args: object, **kwargs: object) -> None:
        unsupported(f"torchaudio's compiled {function.__name__}")

    return refused


def _library() -> ModuleType:
    library = ModuleType("torchaudio.lib")
    vars(library).update(is_available=lambda: False, __getattr__=missing_from("torchaudio.lib"))
    return library


def __getattr__(name: str) -> Any:
    """The optional parts differ from release to release, but are named alike."""
    if name.startswith("_IS_"):
        return False
    if name.startswith("fail_if_no_"):
        return _refusing
    if name.startswith("lazy_import_"):
        return _library
    return missing_from("torchaudio._extension")(name)
