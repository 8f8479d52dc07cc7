"""Prints how long `import lucid` takes beside `import numpy`, each in a fresh interpreter."""

import subprocess
import sys

ROUNDS = 30  # The best round counts, since noise only adds time.
PROBE = "from time import perf_counter as now; start = now(); import {}; print(now() - start)"


def seconds_to_import(module: str) -> float:
    return float(subprocess.check_output([sys.executable, "-I", "-c", PROBE.format(module)]))


if __name__ == "__main__":
    pairs = [(seconds_to_import("numpy"), seconds_to_import("lucid")) for _ in range(ROUNDS)]
    numpy, lucid = map(min, zip(*pairs, strict=True))
    print(f"numpy {numpy * 1e3:.0f} ms, lucid {lucid * 1e3:.0f} ms, ratio {lucid / numpy:.2f}")
