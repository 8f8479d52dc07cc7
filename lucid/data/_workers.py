"""Worker processes that make batches ahead of the loop.

They are processes because a thread that runs Python would make every kernel call of the training
loop wait for the GIL. Each has a socket of its own and answers its tasks in order.
"""

from __future__ import annotations

import collections
import contextlib
import io
import os
import pickle
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any

from lucid.data._worker_process import Job, Settings, WorkerInfo, serve

# Pickles made by the first release look for `WorkerInfo` here.
__all__ = ["WorkerInfo", "Workers", "run_in_workers"]

# How long a worker that is done may take to flush its output and leave.
_EXIT_SECONDS = 2.0
# How often to look whether a silent worker is alive.
_LOOK_SECONDS = 0.5


class WorkerTraceback(Exception):
    """Where in a worker an exception was raised."""


def _no_job() -> None:
    """What a `_Handover` unpickles as."""


class _Handover:
    """A job that stays behind, pickled, when a process that is not forked gets its arguments.

    Python would write it to a pipe, and wait for ever if the process died before reading it all,
    as in a script without a main guard. Yet locks and shared values pickle only at that moment.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.pickled = job, b""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        self.pickled = bytes(ForkingPickler.dumps(self.job))
        return _no_job, ()


def _enter(handover: _Handover | None, settings: Settings, channel: socket.socket) -> None:
    serve(None if handover is None else handover.job, settings, channel)


def _start(process: BaseProcess) -> None:
    """From 3.12, Python warns of a fork beside other threads, which is right for Python's own.

    The kernels' threads count too, though a child never needs them or their locks.
    """
    if threading.active_count() > 1:
        process.start()
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multi-threaded, use of fork", DeprecationWarning)
        process.start()


class _Channel(io.RawIOBase):
    """The parent's end of a worker's socket, which ends when the worker does.

    The socket alone would stay open for as long as any process that the worker has forked.
    """

    def __init__(self, end: socket.socket, process: BaseProcess, timeout: float | None) -> None:
        self.end, self.process, self.timeout = end, process, timeout
        end.settimeout(min(timeout or _LOOK_SECONDS, _LOOK_SECONDS))

    def _patiently(self, transfer: Callable[[Any], int], buffer: object) -> int:
        started = time.monotonic()
        while True:
            was_alive = self.process.is_alive()
            try:
                return transfer(buffer)
            except TimeoutError:
                if not was_alive:
                    raise ConnectionResetError from None
                if self.timeout and time.monotonic() - started >= self.timeout:
                    raise

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        return self._patiently(self.end.recv_into, buffer)

    def send(self, message: object) -> None:
        rest = memoryview(pickle.dumps(message))
        # If the worker is dead or stuck, waiting for its answer will tell.
        with contextlib.suppress(ConnectionError, TimeoutError):
            while rest:
                rest = rest[self._patiently(self.end.send, rest) :]


class _Worker:
    """The parent's handle on one process."""

    def __init__(self, context: BaseContext, job: Job, timeout: float | None) -> None:
        self.name = f"DataLoader worker {job.info.id}"
        self.handover = _Handover(job)
        near_end, far_end = socket.socketpair()
        with far_end, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(near_end)
            self.process: BaseProcess = context.Process(  # type: ignore[attr-defined]
                target=_enter,
                args=(self.handover, Settings(), far_end),
                name=self.name,
                daemon=True,
            )
            _start(self.process)
            on_failure.pop_all()
        self.channel = _Channel(near_end, self.process, timeout)
        self.answers = io.BufferedReader(self.channel)

    def hand_over(self) -> None:
        """Send the job, unless the process has inherited it. Starting up is not timed."""
        if self.handover.pickled:
            timeout, self.channel.timeout = self.channel.timeout, None
            self.channel.send(self.handover.pickled)
            self.handover.pickled, self.channel.timeout = b"", timeout

    def answer(self) -> object:
        try:
            value, trace = pickle.load(self.answers)
        except TimeoutError:
            raise TimeoutError(
                f"{self.name} made no batch within timeout={self.channel.timeout:g} seconds"
            ) from None
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            self.process.join(_EXIT_SECONDS)
            raise RuntimeError(
                f"{self.name} died with exit code {self.process.exitcode}; "
                "run with num_workers=0 to see why"
            ) from None
        if trace is not None:
            raise value from WorkerTraceback(f"in {self.name}:{trace}")
        return value

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            self.channel.end.shutdown(socket.SHUT_WR)
        self.process.join(_EXIT_SECONDS)

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.answers.close()
        self.channel.end.close()


class Workers:
    """One process for each job, until `close`. They can serve one pass after another."""

    def __init__(self, jobs: Sequence[Job], timeout: float | None, context: BaseContext) -> None:
        self._owner = os.getpid()
        self._workers: list[_Worker] = []
        self._asked: collections.deque[_Worker] = collections.deque()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            for job in jobs:
                self._workers.append(_Worker(context, job, timeout))
                self._workers[-1].hand_over()
            on_failure.pop_all()

    def deal(self, tasks: Iterator[object], prefetch: int) -> Iterator[object]:
        """Deal the tasks in turn, and yield the batches in the tasks' order."""
        workers, asked = self._workers, self._asked

        def ask(worker: _Worker) -> bool:
            if (task := next(tasks, None)) is None:
                return False
            worker.channel.send(task)
            asked.append(worker)
            return True

        while asked:  # What an abandoned pass had asked for.
            with contextlib.suppress(StopIteration):
                asked.popleft().answer()
        for turn in range(len(workers) * prefetch):
            if not ask(workers[turn % len(workers)]):
                break
        while asked:
            worker = asked.popleft()
            try:
                batch = worker.answer()
            except StopIteration:
                continue
            ask(worker)
            yield batch

    def finish(self) -> None:
        """Let the processes leave in good order."""
        for worker in self._workers:
            worker.finish()

    def close(self) -> None:
        """End the processes."""
        # A forked child may collect its copy of this object.
        while self._workers and os.getpid() == self._owner:
            self._workers.pop().kill()


def run_in_workers(
    jobs: Sequence[Job],
    tasks: Iterator[object],
    *,
    prefetch: int,
    timeout: float | None,
    context: BaseContext,
) -> Iterator[object]:
    """Deal the tasks to one process per job, and yield the batches in the tasks' order.

    The processes end when the generator does, be it exhausted, failed, closed or dropped.
    """
    with contextlib.closing(Workers(jobs, timeout, context)) as workers:
        yield from workers.deal(tasks, prefetch)
        workers.finish()
