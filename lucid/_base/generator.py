"""The library's own random stream. Everything random draws from it."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar

import numpy as np

from lucid._base.checks import check_int

__all__ = [
    "Draws",
    "Generator",
    "State",
    "Stream",
    "check_generator",
    "current_seed",
    "draw_from",
    "generator",
    "reseed",
    "restore",
    "share_stream",
]

_T = TypeVar("_T")
_P = ParamSpec("_P")
State = dict[str, Any]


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


class Generator:
    """A random stream of its own, for the `generator=` of random functions and samplers.

    It gives the numbers that follow `lucid.random.seed(seed)`, and leaves the library's stream
    where it is. Without a seed, it takes one from the operating system. A copy goes on by itself.
    """

    __module__ = "lucid.random"

    def __init__(self, seed: int | None = None) -> None:
        self.manual_seed(int.from_bytes(os.urandom(8)) >> 1 if seed is None else seed)

    def manual_seed(self, seed: int) -> Self:
        """Start again from a non-negative integer, and return this generator."""
        self._seed = check_int("seed", seed, 0)
        self._numbers = np.random.default_rng(self._seed)
        return self

    def initial_seed(self) -> int:
        """Return the seed that the stream last started from."""
        return self._seed

    def get_state(self) -> State:
        """Return the state, as a dict of plain values that a checkpoint can hold."""
        return dict(self._numbers.bit_generator.state)

    def set_state(self, state: State) -> Self:
        """Continue from a state that this or `lucid.random.get_state` gave. Returns itself."""
        restore(self._numbers, state)
        return self

    def __getstate__(self) -> tuple[int, State]:
        return self._seed, self.get_state()

    def __setstate__(self, saved: tuple[int, State]) -> None:
        self.manual_seed(saved[0]).set_state(saved[1])

    def __repr__(self) -> str:
        return f"Generator(seed={self._seed})"


def check_generator(value: Generator | None) -> Generator | None:
    """Return a `generator` argument, if it is a generator or None."""
    if value is not None and not isinstance(value, Generator):
        raise TypeError(f"generator must be a lucid.random.Generator or None, got {value!r}")
    return value


def draw_from(
    source: Generator | None, function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs
) -> _T:
    """Call a function whose draws come from `source`, a user's `generator` argument."""
    if (source := check_generator(source)) is None:
        return function(*args, **kwargs)
    numbers = source._numbers
    for draws in _thread.noting:
        if source not in draws.own:
            draws.own[source] = copy.deepcopy(numbers)
    return Stream(lambda: numbers).run(lambda: function(*args, **kwargs))


class Draws:
    """Lets a function make its draws a second time, from users' generators too."""

    def __init__(self) -> None:
        self.shared = copy.deepcopy(generator())
        # Each generator's numbers before the first draw.
        self.own: dict[Generator, np.random.Generator] = {}

    def first(self, function: Callable[[], _T]) -> _T:
        outer, _thread.noting = _thread.noting, (*_thread.noting, self)
        try:
            return function()
        finally:
            _thread.noting = outer

    def again(self, function: Callable[[], _T]) -> _T:
        """Call the function with the same draws, and leave every generator where it is."""
        present = {source: source._numbers for source in self.own}
        try:
            for source, numbers in self.own.items():
                source._numbers = copy.deepcopy(numbers)
            return Stream(lambda: copy.deepcopy(self.shared)).run(function)
        finally:
            for source, numbers in present.items():
                source._numbers = numbers


def restore(numbers: np.random.Generator, state: State) -> None:
    """Give a generator a saved state. One that is refused changes nothing."""
    trial = type(numbers.bit_generator)(0)
    try:
        trial.state = state
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise ValueError(f"state must come from get_state(), got {state!r}") from error
    numbers.bit_generator.state = trial.state


class _Thread(threading.local):
    stream: Stream | None = None
    noting: tuple[Draws, ...] = ()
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
