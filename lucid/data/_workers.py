"""Worker processes that make batches ahead of the loop.

They are processes because a thread that runs Python would make every kernel call of the training
loop wait for the GIL. Each has a socket of its own and answers its tasks in order.
"""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import pickle
import queue
import random
import signal
import socket
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lucid._base.runtime import set_num_threads

__all__ = ["Job", "WorkerInfo", "get_worker_info", "run_in_workers"]

# How long a worker that is done may take to flush its output and leave.
_EXIT_SECONDS = 2.0


class WorkerInfo(NamedTuple):
    """A worker's number, how many there are, its seed, and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


class Job(NamedTuple):
    """What a worker does: `make(task)` gives a batch, or raises StopIteration if none is left."""

    info: WorkerInfo
    prepare: Callable[[int], None] | None
    make: Callable[[Any], Any]


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Return what the calling `DataLoader` worker knows of itself, or None outside a worker."""
    return _this_worker


class WorkerTraceback(Exception):
    """Where in a worker an exception was raised."""


def _failure(error: BaseException) -> bytes:
    """An answer that carries the exception itself, if that survives pickling."""
    trace = "\n" + "".join(traceback.format_exception(error))
    try:
        answer = pickle.dumps((error, trace))
        pickle.loads(answer)
    except Exception:
        return pickle.dumps((RuntimeError(f"{type(error).__name__}: {error}"), trace))
    return answer


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _send_all(answers: queue.SimpleQueue[bytes], channel: socket.socket) -> None:
    with contextlib.suppress(OSError):  # The loop was abandoned.
        while True:
            channel.sendall(answers.get())


def _serve(job: Job, channel: socket.socket) -> None:
    """A worker's life. An answer is (batch, None) or (exception, its traceback)."""
    global _this_worker
    _this_worker = job.info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends us.
    set_num_threads(1)
    # Forked workers would otherwise all repeat the parent's numbers.
    random.seed(job.info.seed)
    np.random.seed(job.info.seed)
    channel.settimeout(None)
    # A thread sends, so that the next batch is made while the last one waits to be read.
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(answers, channel), daemon=True).start()
    threading.Thread(target=_follow_parent, daemon=True).start()

    prepare = job.prepare
    with channel.makefile("rb") as tasks:
        while tasks.peek():
            task = pickle.load(tasks)
            try:
                if prepare is not None:
                    prepare(job.info.id)
                    prepare = None
                answers.put(pickle.dumps((job.make(task), None), protocol=5))
            except Exception as error:
                answers.put(_failure(error))


class _Worker:
    """The parent's handle on one process."""

    def __init__(self, context: Any, job: Job, timeout: float | None) -> None:
        self.name = f"DataLoader worker {job.info.id}"
        self.channel, far_end = socket.socketpair()
        with far_end, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self.channel)
            self.process = context.Process(
                target=_serve, args=(job, far_end), name=self.name, daemon=True
            )
            self.process.start()
            on_failure.pop_all()
        self.channel.settimeout(timeout)
        self.answers = self.channel.makefile("rb")

    def ask(self, task: Any) -> None:
        # If the worker is dead or stuck, waiting for its answer will tell.
        with contextlib.suppress(ConnectionError, TimeoutError):
            self.channel.sendall(pickle.dumps(task))

    def answer(self) -> Any:
        try:
            value, trace = pickle.load(self.answers)
        except TimeoutError:
            raise TimeoutError(
                f"{self.name} made no batch within timeout={self.channel.gettimeout():g} seconds"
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
            self.channel.shutdown(socket.SHUT_WR)
        self.process.join(_EXIT_SECONDS)

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.answers.close()
        self.channel.close()


def run_in_workers(
    jobs: Sequence[Job], tasks: Iterator[Any], *, prefetch: int, timeout: float | None, context: Any
) -> Iterator[Any]:
    """Deal the tasks to one process per job, and yield the batches in the tasks' order.

    The processes end when the generator does, be it exhausted, failed, closed or dropped.
    """
    owner = os.getpid()
    workers: list[_Worker] = []
    asked: collections.deque[_Worker] = collections.deque()

    def ask(worker: _Worker) -> None:
        if (task := next(tasks, None)) is not None:
            worker.ask(task)
            asked.append(worker)

    try:
        for job in jobs:
            workers.append(_Worker(context, job, timeout))
        for worker in workers * prefetch:
            ask(worker)
        while asked:
            worker = asked.popleft()
            try:
                batch = worker.answer()
            except StopIteration:
                continue
            ask(worker)
            yield batch
        for worker in workers:
            worker.finish()
    finally:
        if os.getpid() == owner:  # A forked child may collect its copy of this generator.
            for worker in workers:
                worker.kill()
