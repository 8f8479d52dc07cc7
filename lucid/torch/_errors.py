"""PyTorch's exception types, and the refusal of what this layer lacks."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

__all__ = [
    "LUCID_ERRORS",
    "STAND_INS",
    "LinAlgError",
    "UnsupportedDtype",
    "UnsupportedName",
    "in_torch_terms",
    "missing_from",
    "refuse",
    "unsupported",
]

LUCID_ERRORS = (ValueError, TypeError, ZeroDivisionError, OverflowError)
# Each may give something in the place of a missing name, by its path. `install` adds one.
STAND_INS: list[Callable[[str], Any]] = []


class LinAlgError(RuntimeError):
    """A matrix is singular, not positive definite, or otherwise unfit for the routine."""


class UnsupportedDtype(NotImplementedError):
    """A dtype that NumPy lacks."""

    def __init__(self, dtype: object) -> None:
        super().__init__(dtype)
        self.dtype = dtype

    def __str__(self) -> str:
        return f"{self.dtype} is not supported by lucid.torch"


class UnsupportedName(NotImplementedError, AttributeError):
    """A name that this layer lacks. It is an AttributeError too, so that `hasattr` is False."""


def unsupported(name: str) -> NoReturn:
    """Raise NotImplementedError for a feature."""
    raise NotImplementedError(f"{name} is not supported by lucid.torch")


def refuse(function: str, **is_used: object) -> None:
    """Refuse each argument whose value here is true: `refuse("norm", sparse=sparse)`."""
    for name, used in is_used.items():
        if used:
            unsupported(f"the argument {name} of {function}")


def missing_from(owner: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, as in `__getattr__ = missing_from("torch.fft")`."""

    def missing(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"{owner} has no attribute {name!r}")
        for ask in STAND_INS:
            if (stand_in := ask(f"{owner}.{name}")) is not None:
                return stand_in
        raise UnsupportedName(f"{owner}.{name} is not supported by lucid.torch")

    return missing


def in_torch_terms(error: Exception) -> Exception:
    """The exception that PyTorch raises for one of lucid's. This layer's own stay as they are."""
    trace = error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    origin = "" if trace is None else trace.tb_frame.f_globals.get("__name__", "")
    if origin.startswith("lucid.torch") and not isinstance(error, ZeroDivisionError):
        return error
    text = str(error)
    if isinstance(error, TypeError) and " real" in text and "complex" in text:
        refusal = NotImplementedError(f"{text} (complex input is not supported by lucid.torch)")
        return refusal.with_traceback(error.__traceback__)
    if isinstance(error, TypeError):
        is_about_a_dtype = any(word in text for word in (" needs ", "dtype", "float", "ufunc"))
        is_about_a_dtype &= not text.startswith("device ")
        is_about_a_dtype |= "numpy boolean" in text
        if not is_about_a_dtype or "must be an integer" in text or "operand type" in text:
            return error
    kind: type[Exception] = RuntimeError
    if isinstance(error, IndexError):
        kind = IndexError
    elif isinstance(error, np.linalg.LinAlgError):
        kind = LinAlgError
    elif "read-only" in text:
        # PyTorch writes to single elements of some views that lucid makes read-only.
        kind, text = NotImplementedError, f"{text} (such writes are not supported by lucid.torch)"
    return kind(text).with_traceback(error.__traceback__)
