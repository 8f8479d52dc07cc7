"""Autograd's error, and its warning."""

import sys
import warnings
from types import FrameType

__all__ = ["BackwardError", "call_site", "warn_user"]


class BackwardError(RuntimeError):
    """The gradient of an op could not be computed."""

    def __init__(self, shape: tuple[int, ...] | None, op: object, reason: str = "") -> None:
        super().__init__(shape, op, reason)
        self.shape, self.op, self.reason = shape, op, reason

    def __str__(self) -> str:
        result = "" if self.shape is None else f" (result of shape {self.shape})"
        return f"backward failed at {self.op}{result}" + (f": {self.reason}" if self.reason else "")


def _outside(*packages: str) -> tuple[FrameType, int]:
    """The innermost frame that belongs to none of the packages, and how far up it is."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in packages:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def call_site() -> str:
    """The innermost line being run that is not the library's."""
    frame, _ = _outside("lucid")
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, also if the call came through NumPy or SciPy."""
    warnings.warn(message, category, stacklevel=_outside("lucid", "numpy", "scipy")[1])
