"""The library's own random stream. Everything random draws from it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TypeVar

import numpy as np

__all__ = ["Stream", "current_seed", "generator", "reseed", "share_stream"]

_T = TypeVar("_T")


class Stream:
    """A generator and the last seed given. `start` makes the generator, on first use.

    That spares the import of `np.random`, which is slow, and costs a batch without draws nothing.
    """

    def __init__(self, start: Callable[[], np.random.Generator], seed: int | None = None) -> None:
        self.start, self.seed = start, seed
        self.made: np.random.Generator | None = None

    def run(self, function: Callable[..., _T], *args: object) -> _T:
        """Return `function(*args)`, during which this thread, and no other, draws from here."""
        outer, _thread.stream = _thread.stream, self
        try:
            return function(*args)
        finally:
            _thread.stream = outer


class _Thread(threading.local):
    stream: Stream | None = None
    # What this thread has locked for the length of a fork.
    locked: np.random.Generator | None = None


_shared = Stream(lambda: np.random.default_rng())
_thread = _Thread()


def generator() -> np.random.Generator:
    """Return the generator that this thread draws from."""
    stream = _thread.stream or _shared
    if stream.made is None:
        made = stream.start()
        # Another thread may have made or seeded one meanwhile.
        stream.made = stream.made or made
    return stream.made


def reseed(seed: int) -> None:
    """Start the stream that this thread draws from again, from `seed`."""
    stream = _thread.stream or _shared
    stream.made, stream.seed = np.random.default_rng(seed), seed


def current_seed() -> int | None:
    """The last seed given, or None."""
    stream = _thread.stream
    return _shared.seed if stream is None or stream.seed is None else stream.seed


def share_stream(stream: Stream) -> None:
    """Have all threads of a new process draw from `stream`."""
    global _shared
    _shared, _thread.stream = stream, None


def _finish_draws() -> None:
    """NumPy holds a lock while it draws. In a forked child, nobody would be left to release it."""
    _thread.locked = None
    if (made := _shared.made) is not None:
        made.bit_generator.lock.acquire()
        _thread.locked = made


def _resume_draws() -> None:
    if _thread.locked is not None:
        _thread.locked.bit_generator.lock.release()


def _resume_draws_in_child() -> None:
    _resume_draws()
    # One that another thread made during the fork may be locked.
    _shared.made = _thread.locked


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_finish_draws, after_in_parent=_resume_draws, after_in_child=_resume_draws_in_child
    )
