"""The switches for recording a graph. Each is a context manager and a decorator."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from lucid._base.modes import _GradMode, recording

__all__ = [
    "enable_grad",
    "inference_mode",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "no_grad",
    "set_grad_enabled",
]

_inferring: ContextVar[tuple[bool, ...]] = ContextVar("inferring", default=(False,))


class _Mode(_GradMode):
    def __new__(cls, mode: object = None) -> Any:
        # As a decorator, it may go without parentheses.
        return cls()(mode) if callable(mode) else super().__new__(cls)


class no_grad(_Mode):
    """Record nothing."""

    _recording = False


class enable_grad(_Mode):
    """Record again, inside `no_grad`."""

    _recording = True


class inference_mode(_Mode):
    """`no_grad`, or with `mode=False` `enable_grad`."""

    def __init__(self, mode: bool = True) -> None:
        self._recording = not mode

    def __enter__(self) -> None:
        _inferring.set((*_inferring.get(), not self._recording))
        super().__enter__()

    def __exit__(self, *exception: object) -> None:
        _inferring.set(_inferring.get()[:-1] or (False,))
        super().__exit__()


class set_grad_enabled(_GradMode):
    """Switch recording on or off: from now on, or for a block or a function."""

    def __init__(self, mode: bool) -> None:
        self._recording = bool(mode)
        self._before: bool | None = recording.get()
        recording.set(self._recording)

    def _undo(self) -> None:
        if self._before is not None:
            recording.set(self._before)
        self._before = None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self._undo()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Return whether a graph is being recorded."""
    return recording.get()


def is_inference_mode_enabled() -> bool:
    """Return whether this runs under `inference_mode`."""
    return _inferring.get()[-1]
