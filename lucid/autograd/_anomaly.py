"""Finding the op that makes a NaN."""

import functools
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from lucid._base.modes import watching
from lucid._engine.graph import BackwardError
from lucid._ops.record import Grads, Needs, Result, Rule, Sliced


def _any_nan(values: Iterable[Any]) -> bool:
    arrays = (value.values if type(value) is Sliced else value for value in values)
    return any(
        np.isnan(x).any()
        for x in arrays
        if isinstance(x, np.ndarray | np.inexact | float | complex)
    )


def _call_site() -> str:
    """The innermost line being run that is not the library's."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "lucid":
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _checking(rule: Rule) -> Rule:
    @functools.wraps(rule)
    def checked(needs: Needs, *arrays: Any, **options: Any) -> Result:
        out, vjp, saved = rule(needs, *arrays, **options)
        site, several = _call_site(), type(out) is tuple
        if _any_nan(out if several else (out,)):
            verb = "was given" if _any_nan(arrays) else "made"
            raise RuntimeError(f"{rule.__name__} {verb} a NaN, at {site}")
        shape = None if several else np.shape(out)

        def checked_vjp(grad: Any) -> Grads:
            results = vjp(grad)
            if _any_nan(x for x, needed in zip(results, needs, strict=True) if needed):
                verb = "was given" if _any_nan(grad if several else (grad,)) else "made"
                reason = f"its gradient {verb} a NaN; the op was called at {site}"
                raise BackwardError(shape, rule.__name__, reason)
            return results

        return out, checked_vjp, saved

    return checked


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise at the first op whose result or gradient holds a NaN, naming it and its line.

    It covers the ops that this thread runs inside the block, and their gradients whenever those
    are computed. Every result is scanned, so it is slow.
    """
    with watching(_checking):
        yield
