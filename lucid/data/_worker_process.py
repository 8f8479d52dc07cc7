"""A loader's worker process, which takes on its parent's settings, and answers tasks."""

from __future__ import annotations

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
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from lucid._base.dtypes import default_float, set_default_dtype
from lucid._base.generator import Stream, current_seed, share_stream
from lucid._base.modes import enable_grad, grad_enabled, no_grad
from lucid._base.runtime import set_num_threads

__all__ = ["Job", "Settings", "WorkerInfo", "get_worker_info", "serve"]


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
    make: Callable[[Any], object]


class Settings:
    """The caller's settings, which a worker that is not forked would lose."""

    def __init__(self) -> None:
        self.dtype = default_float()
        self.records_gradients = grad_enabled()
        self.seed = current_seed()
        # The other two modes call an object that stays behind.
        self.float_errors: dict[str, Literal["ignore", "warn", "raise", "print"]] = {
            kind: mode  # type: ignore[misc]
            for kind, mode in np.geterr().items()
            if mode not in ("call", "log")
        }

    def adopt(self) -> contextlib.AbstractContextManager[None]:
        """Make them this process's. The result sets the gradient mode."""
        set_default_dtype(self.dtype)
        np.seterr(**self.float_errors)
        return enable_grad() if self.records_gradients else no_grad()


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Return what the calling `DataLoader` worker knows of itself, or None outside a worker."""
    return _this_worker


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


def _seed_generators(seed: int, parent_seed: int | None) -> None:
    """Forked workers would otherwise all repeat the parent's numbers."""
    random.seed(seed)
    # A new one, since a thread of the parent may have held the old one's lock at the fork.
    kind = type(np.random.get_bit_generator())  # type: ignore[attr-defined]
    np.random.set_bit_generator(kind(0))  # type: ignore[attr-defined]
    np.random.seed(seed)
    share_stream(Stream(lambda: np.random.default_rng(seed), parent_seed))


def _begin(job: Job | bytes, settings: Settings) -> Job:
    global _this_worker
    ready: Job = pickle.loads(job) if isinstance(job, bytes) else job
    _this_worker = ready.info
    _seed_generators(ready.info.seed, settings.seed)
    if ready.prepare is not None:
        try:
            ready.prepare(ready.info.id)
        except StopIteration as error:  # It would pass for the end of the epoch.
            raise RuntimeError("worker_init_fn raised StopIteration") from error
    return ready


def serve(inherited: Job | None, settings: Settings, channel: socket.socket) -> None:
    """A worker's life. An answer is (batch, None) or (exception, its traceback).

    A worker that has not inherited its job by a fork gets it pickled, ahead of the tasks.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends us.
    set_num_threads(1)
    channel.settimeout(None)
    # A thread sends, so that the next batch is made while the last one waits to be read.
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(answers, channel), daemon=True).start()
    threading.Thread(target=_follow_parent, daemon=True).start()

    with settings.adopt(), channel.makefile("rb") as tasks:
        job, has_begun = inherited or pickle.load(tasks), False
        while tasks.peek():
            task = pickle.load(tasks)
            try:
                if not has_begun:
                    job, has_begun = _begin(job, settings), True
                answers.put(pickle.dumps((job.make(task), None), protocol=5))
            except Exception as error:
                answers.put(_failure(error))
