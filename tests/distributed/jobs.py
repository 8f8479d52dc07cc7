"""Starts real ranks on this machine, and leaves nothing of them behind."""

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from tests.support import ROOT

SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
MPIEXEC = shutil.which("mpiexec", path=SEARCH_PATH)
TIMEOUT = 600

needs_mpi = pytest.mark.skipif(
    MPIEXEC is None or importlib.util.find_spec("mpi4py") is None,
    reason="needs MPI: pip install mpi4py mpich",
)

# A job that is killed leaves its shared-memory files. Once all ranks have mapped them, their names
# can go.
PRELUDE = """
import contextlib, os, re, signal, sys
import lucid
from lucid import distributed as dist
dist.barrier()
with contextlib.suppress(OSError), open("/proc/self/maps") as maps:
    for name in re.findall(r"/dev/shm/mpich\\S+", maps.read()):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name)
"""


def run_ranks(ranks, code, cwd, prelude=PRELUDE):
    """Run code on each rank, with `lucid` and `dist` imported, and return the finished job."""
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    environment.update(PYTHONPATH=str(ROOT), OPENBLAS_NUM_THREADS="1")
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-c", prelude + textwrap.dedent(code)]
    with tempfile.TemporaryFile("w+") as log:
        job = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=cwd, env=environment
        )
        try:
            job.wait(TIMEOUT)
        finally:
            # Unlike SIGKILL, this lets the launcher stop its ranks.
            job.send_signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.wait(30)
            job.kill()
        log.seek(0)
        return subprocess.CompletedProcess(command, job.wait(), log.read())
