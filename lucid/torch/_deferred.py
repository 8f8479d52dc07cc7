"""Putting off the refusal of an import until what was imported is used.

Packages import much of PyTorch that they never call on a CPU. A bare import statement would end
the program, so it gets a stand-in. One in a `try` or a `with` fails as usual, and so do `hasattr`
and `find_spec`: whoever asks whether something is there is told the truth.
"""

import dis
import inspect
from types import FrameType
from typing import Any, NoReturn

from lucid.torch._errors import unsupported
from lucid.torch._namespaces import Placeholder

__all__ = ["is_bare_import_of_a_module", "stand_in_for_a_bare_import"]


class _Unknown(type):
    """It may stand for a module or a constant as well, but has no value."""

    _name: str

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or cls.__bases__ != (Placeholder,):
            raise AttributeError(f"{cls.__name__} has no attribute {name!r}")
        return _stand_in(f"{cls._name}.{name}")

    def __bool__(cls) -> NoReturn:
        unsupported(cls._name)

    def __repr__(cls) -> str:
        return f"<{cls._name}, which is not supported by lucid.torch>"


def _stand_in(path: str) -> Any:
    return _Unknown(path.rpartition(".")[2], (Placeholder,), {"_name": path})


def _bare_instruction(*passed: str) -> tuple[str, bool] | None:
    """The instruction of the caller past the modules `passed`, unless a handler covers it.

    With it comes whether it is a part of loading a module, outside any function.
    """
    frame: FrameType | None = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(passed):
        if frame.f_code.co_name == "_handle_fromlist":
            return None  # It only tries whether a name is a module.
        frame = frame.f_back
    if frame is None:
        return None
    code, at = frame.f_code, frame.f_lasti
    name = dis.opname[code.co_code[at]]
    if name not in ("IMPORT_NAME", "IMPORT_FROM", "LOAD_ATTR"):
        return None
    if any(each.start <= at < each.end for each in dis.Bytecode(code).exception_entries):  # type: ignore[attr-defined]
        return None
    is_imported = frame.f_globals.get("__name__") != "__main__"
    return name, is_imported and not code.co_flags & inspect.CO_OPTIMIZED


def is_bare_import_of_a_module() -> bool:
    """For a finder: whether an unguarded import statement names the module that is sought."""
    found = _bare_instruction("lucid.torch", "importlib._bootstrap")
    return found is not None and found[0] == "IMPORT_NAME"


def stand_in_for_a_bare_import(path: str) -> Any:
    """For a `__getattr__`: a stand-in if an unguarded `from ... import` asks, and else None.

    A module that mentions the name as it loads, as in an annotation, gets one too.
    """
    match _bare_instruction("lucid.torch"):
        case ("IMPORT_FROM", _) | ("LOAD_ATTR", True):
            return _stand_in(path)
    return None
