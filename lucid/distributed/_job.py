"""Joining the job, sharing a host's cores, and ending the job when one rank fails."""

import atexit
import contextlib
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from lucid._base.runtime import set_num_threads, threads_were_chosen
from lucid._kernels import count_usable_cores
from lucid.data import get_worker_info
from lucid.distributed._link import Link

__all__ = ["current_link", "init", "rank", "share_of_cores", "world_size"]

# What Open MPI, then MPICH and Intel MPI, then Slurm give their processes. A launcher that runs
# inside a Slurm step passes the step's variables on, so the later ones may be about the step.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_ID", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
# A rank's own children inherit those too. This one tells them that they are no ranks themselves.
_PARENT_VARIABLE = "LUCID_PARENT_RANK"
# Seconds for the launcher to pass a traceback on, before it is told to stop everything.
_TIME_TO_REPORT = 0.2


class _Membership(NamedTuple):
    rank: int
    size: int
    link: Link | None = None
    pid: int | None = None


_membership: _Membership | None = None


def init() -> None:
    """Join the job that `mpiexec` or `srun` started, or be the only rank. Repeats do nothing.

    Ranks on one host divide its cores between them, unless a thread count was chosen. Everything
    else in this package calls it if need be.
    """
    _joined()


def rank() -> int:
    """Return this process's number in the job, from 0. A loader's worker gets its parent's."""
    return _joined().rank


def world_size() -> int:
    """Return how many ranks the job has."""
    return _joined().size


def current_link() -> Link | None:
    """The link to the other ranks, or None if there are none."""
    membership = _joined()
    if membership.size > 1 and membership.pid != os.getpid():
        raise RuntimeError(
            f"only a rank can talk to the others, and this is a child of rank {membership.rank}"
        )
    return membership.link


def _joined() -> _Membership:
    global _membership
    if _membership is None:
        _membership = _join()
    return _membership


def _first_of(variables: Sequence[str]) -> int | None:
    return next((int(os.environ[name]) for name in variables if os.getenv(name)), None)


def _launcher_hides_size() -> bool:
    """Whether a launcher other than srun has given a rank, and leaves the size for MPI to tell."""
    if os.getenv("OMPI_COMM_WORLD_SIZE"):
        return False
    is_slurms = os.getenv("PMIX_NAMESPACE", "").startswith("slurm.pmix.")
    has_rank = os.getenv("PMI_RANK") or (os.getenv("PMIX_RANK") and not is_slurms)
    return bool(os.getenv("PMI_ID") or (has_rank and not os.getenv("PMI_SIZE")))


def _ranks_started() -> int | None:
    """How many ranks the launcher started; None if only MPI can tell."""
    size = _first_of(_SIZE_VARIABLES) or 1
    return None if size == 1 and _launcher_hides_size() else size


def _is_one_of_several() -> bool:
    """Whether a launcher started this process, and may have started others with it."""
    return not os.getenv(_PARENT_VARIABLE) and _ranks_started() != 1


def _parents_membership() -> _Membership:
    """What a loader's worker can tell before its parent has joined. It must not start MPI."""
    rank, size = _first_of(_RANK_VARIABLES), _ranks_started()
    if rank is None or size is None:
        raise RuntimeError("call lucid.distributed.init() before a loader's workers ask for a rank")
    return _Membership(rank, size)


def _join() -> _Membership:
    if parent := os.environ.get(_PARENT_VARIABLE):
        parent_rank, _, size = parent.partition("/")
        return _Membership(int(parent_rank), int(size))
    if not _is_one_of_several():
        return _Membership(0, 1)
    if get_worker_info() is not None:
        return _parents_membership()

    try:
        link = Link(_import_mpi())
    except ImportError:
        # A step of one task needs no MPI. If a launcher is at work in it, the next rank fails.
        if _first_of(_SIZE_VARIABLES) == 1 and not _first_of(_RANK_VARIABLES):
            return _Membership(0, 1)
        raise
    if link.size == 1:
        if (started := _ranks_started()) is None:
            return _Membership(0, 1)
        raise RuntimeError(
            f"the launcher started {started} ranks, but MPI sees only one; use the mpiexec of the "
            "MPI library that mpi4py loads, or give srun the --mpi option that suits it"
        )
    os.environ[_PARENT_VARIABLE] = f"{link.rank}/{link.size}"
    _fail_together()  # Again, in case the script has set a hook of its own since the import.
    atexit.register(_leave)
    _share_host(link)
    return _Membership(link.rank, link.size, link, os.getpid())


def _import_mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The latter: mpi4py found no MPI library.
        raise ImportError(
            "running on several ranks needs mpi4py and an MPI library: pip install mpi4py mpich"
        ) from error
    return MPI


def _leave() -> None:
    if _membership is not None and _membership.link and _membership.pid == os.getpid():
        _membership.link.leave()


def _fail_together() -> None:
    """Left alone, a rank that fails waits in MPI's shutdown while the others wait for it."""
    pid, report = os.getpid(), sys.excepthook
    if getattr(report, "__module__", None) == __name__:
        return

    def report_and_abort(*exception: Any) -> None:
        if os.getpid() != pid:
            report(*exception)
            return
        link = _membership and _membership.link
        try:
            if link:
                sys.stderr.write(f"rank {link.rank} of {link.size} failed on {link.host}:\n")
            report(*exception)
            for stream in (sys.stderr, sys.stdout):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            time.sleep(_TIME_TO_REPORT)
        finally:
            if link:
                link.abort()
            # Of a rank that has not joined, a launcher heeds no exit status but death by a signal.
            os.kill(pid, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)

    sys.excepthook = report_and_abort


def _share_host(link: Link) -> None:
    usable = count_usable_cores()
    affinity = getattr(os, "sched_getaffinity", None)
    cores = set(affinity(0) if affinity else range(usable))
    neighbours = [c for host, c in link.gather_objects((link.host, cores)) if host == link.host]
    link.count_operation()
    if not threads_were_chosen():
        set_num_threads(share_of_cores(cores, neighbours, usable))


def share_of_cores(cores: set[int], neighbours: Sequence[set[int]], usable: int) -> int:
    """The threads for a rank that may run on `cores`, given those of each rank on its host.

    If fewer than its cores are `usable`, a quota holds, which all the host's ranks draw on.
    """
    has_quota = usable < len(cores)
    return max(1, usable // sum(has_quota or bool(cores & other) for other in neighbours))


# On import, since the others would wait in `init` for a rank that failed before it got there.
if _is_one_of_several():
    _fail_together()
