"""Per-thread switches for how ops are recorded."""

import functools
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar

__all__ = ["enable_grad", "grad_enabled", "modes", "no_grad", "watching"]

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Gets a rule and returns one that does the same under observation.
Watcher = Callable[[Any], Any]


class _Modes(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.outer_recording: list[bool] = []
        self.watchers: tuple[Watcher, ...] = ()
        # For each backward pass under way, what to call when it ends.
        self.passes: list[list[Callable[[], None]]] = []


modes = _Modes()


class _GradMode:
    _recording: bool

    def __enter__(self) -> None:
        modes.outer_recording.append(modes.recording)
        modes.recording = self._recording

    def __exit__(self, *exception: Any) -> None:
        modes.recording = modes.outer_recording.pop()

    def __call__(self, function: Callable[_P, _T]) -> Callable[_P, _T]:
        @functools.wraps(function)
        def in_mode(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            with self:
                result = function(*args, **kwargs)
            return self._resumed(result) if isinstance(result, GeneratorType) else result

        return in_mode

    def _resumed(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The generator, with its body in this mode and its caller in the caller's own."""
        resume: Callable[[Any], Any] = generator.send
        message = None
        while True:
            try:
                with self:
                    item = resume(message)
            except StopIteration as stop:
                return stop.value
            try:
                resume, message = generator.send, (yield item)
            except BaseException as error:
                resume, message = generator.throw, error


class no_grad(_GradMode):
    """A context manager or decorator under which this thread records no graph."""

    _recording = False


class enable_grad(_GradMode):
    """A context manager or decorator that turns recording back on inside `no_grad`."""

    _recording = True


def grad_enabled() -> bool:
    """Return whether this thread records a graph."""
    return modes.recording


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Pass every rule that this thread applies through `watcher`."""
    outer = modes.watchers
    modes.watchers = (*outer, watcher)
    try:
        yield
    finally:
        modes.watchers = outer
