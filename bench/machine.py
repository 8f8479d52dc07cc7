"""What this machine is, and the most that it can compute and move."""

import platform
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import lucid
from lucid import _kernels


def cpu_name():
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return platform.processor() or platform.machine()


def median_rate(work, repeats):
    """The median of what `work()` returns per second."""
    rates = []
    for _ in range(repeats):
        start = time.perf_counter()
        amount = work()
        rates.append(amount / (time.perf_counter() - start))
    return statistics.median(rates)


def peak_flops(threads):
    """Float32 operations per second of multiply-adds that touch no memory."""
    lucid.set_num_threads(threads)
    return median_rate(lambda: _kernels.run_peak(2_000_000), 25)


def peak_bandwidth(threads):
    """Bytes read and written per second when each thread negates its part of 256 MB in place."""
    values = np.ones(64 << 20, np.float32)
    parts = np.array_split(values, threads)
    with ThreadPoolExecutor(threads) as pool:

        def negate():
            list(pool.map(np.negative, parts, parts))
            return 2 * values.nbytes

        return median_rate(negate, 9)


def isa():
    return _kernels.get_isa()
