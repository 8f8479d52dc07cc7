"""Prints how long lucid takes to import beside NumPy, each in a fresh interpreter."""

import subprocess
import sys

ROUNDS = 30  # The best round counts, since noise only adds time.
PROBE = "from time import perf_counter as now; start = now(); import {}; print(now() - start)"


def seconds_to_import(module: str) -> float:
    return float(subprocess.check_output([sys.executable, "-I", "-c", PROBE.format(module)]))


if __name__ == "__main__":
    modules = ("numpy", "lucid", "lucid.nn")
    rounds = [[seconds_to_import(module) for module in modules] for _ in range(ROUNDS)]
    best = list(map(min, zip(*rounds, strict=True)))
    for module, seconds in zip(modules, best, strict=True):
        print(f"{module}: {seconds * 1e3:.0f} ms, {seconds / best[0]:.2f} times NumPy")
