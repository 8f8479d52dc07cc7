"""Switches for how ops are recorded. Each thread has its own."""

import functools
import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import ContextVar
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, ParamSpec, TypeVar

__all__ = ["enable_grad", "grad_enabled", "modes", "no_grad", "recording"]

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Context variables, so that a coroutine which waits inside `no_grad` leaves other tasks alone.
recording = ContextVar("recording", default=True)
_outer_recording: ContextVar[tuple[bool, ...]] = ContextVar("outer_recording", default=())


class _Modes(threading.local):
    def __init__(self) -> None:
        self.watchers: tuple[Any, ...] = ()
        # Whether `checkpoint` is calling a function again, which must then leave no trace.
        self.recomputing = False
        # Whether a composition is running on the GPU; see `devices.composing`.
        self.composing = False
        # Whether that is a part of one op, whose operands have been checked.
        self.inside_gpu_op = False
        # For each backward pass under way, what to call when it ends.
        self.passes: list[list[Callable[[], None]]] = []


modes = _Modes()


class _GradMode:
    _recording: bool

    def __enter__(self) -> None:
        _outer_recording.set((*_outer_recording.get(), recording.get()))
        recording.set(self._recording)

    def __exit__(self, *exception: object) -> None:
        # A generator that was left inside the block may be closed by another thread or task.
        if outer := _outer_recording.get():
            _outer_recording.set(outer[:-1])
            recording.set(outer[-1])

    def __call__(self, function: Callable[_P, _T]) -> Callable[_P, _T]:
        def in_mode(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            with self:
                result = function(*args, **kwargs)
            if isinstance(result, GeneratorType):
                return self._resumed(result)
            if isinstance(result, AsyncGeneratorType):
                return self._resumed_async(result)
            return self._awaited(result) if isinstance(result, CoroutineType) else result

        # Frameworks look at whether a function is a coroutine function before they call it.
        async def coroutine(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            return await in_mode(*args, **kwargs)

        wrapper: Any = coroutine if inspect.iscoroutinefunction(function) else in_mode
        return functools.wraps(function)(wrapper)

    async def _awaited(self, awaitable: Awaitable[_T]) -> _T:
        with self:
            return await awaitable

    def _resumed(self, generator: Generator[object, object, _T]) -> Generator[object, object, _T]:
        """The generator, with its body in this mode and its caller in the caller's own."""
        resume: Callable[[Any], object] = generator.send
        message: object = None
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

    async def _resumed_async(
        self, generator: AsyncGenerator[object, object]
    ) -> AsyncGenerator[object, object]:
        step = generator.asend(None)
        while True:
            try:
                item = await self._awaited(step)
            except StopAsyncIteration:
                return
            try:
                step = generator.asend((yield item))
            except BaseException as error:
                step = generator.athrow(error)


class no_grad(_GradMode):
    """A context manager or decorator under which this thread or task records no graph."""

    _recording = False


class enable_grad(_GradMode):
    """A context manager or decorator that turns recording back on inside `no_grad`."""

    _recording = True


def grad_enabled() -> bool:
    """Return whether this thread or task records a graph."""
    return recording.get()
