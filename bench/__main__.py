"""Measures each library in its own process, in turn, and prints the table of ratios."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import machine, table

FOLDER = Path(__file__).parent
LIBRARIES = ["lucid", "torch", "numpy", "onnxruntime"]
NOTHING_COLLECTED = 5
# What holds PyTorch's three backends and NumPy's BLAS to AVX2.
AVX2_LIMITS = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("files", nargs="*", help="benchmark files (default: all)")
    parser.add_argument("-k", default="", help="only benchmarks that match this pytest expression")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each library gets")
    parser.add_argument("--seconds", type=float, default=0.3, help="time per case and turn")
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES, choices=LIBRARIES)
    return parser.parse_args()


def environment_for(library, threads):
    environment = dict(os.environ, OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))
    # Elsewhere NumPy only prepares inputs, and its idle threads would spin.
    environment["OPENBLAS_NUM_THREADS"] = str(threads if library == "numpy" else 1)
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(name, None)
    if environment.get("LUCID_ISA", "").lower() == "avx2":
        environment.update(AVX2_LIMITS)
    return environment


def measure(library, options):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, "-m", "pytest", "-q", *(options.files or [str(FOLDER)])]
        command += ["-k", options.k, f"--library={library}", f"--threads={options.threads}"]
        command += [f"--benchmark-json={report}", f"--benchmark-max-time={options.seconds}"]
        command += ["--benchmark-min-rounds=3", "-p", "no:hypothesispytest"]
        environment = environment_for(library, options.threads)
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode not in (0, NOTHING_COLLECTED):
            sys.exit(done.stdout + done.stderr)
        text = report.read_text() if report.exists() else ""
    entries = json.loads(text)["benchmarks"] if text else []
    return [{**entry["extra_info"], "seconds": entry["stats"]["median"]} for entry in entries]


def main():
    options = parse_arguments()
    measurements, libraries = [], options.libraries
    for turn in range(options.rounds):
        for library in libraries:
            listed = {
                x.split(":")[0] for m in measurements for x in m["row"]["peers"] + m["row"]["also"]
            }
            if library == "lucid" or library in listed:
                print(f"round {turn + 1} of {options.rounds}: {library}", file=sys.stderr)
                measurements += measure(library, options)

    peaks = {"flops": machine.peak_flops(options.threads)}
    summary = f"FMA peak {peaks['flops'] / 1e9:.0f} GFLOP/s"
    if any(entry["traffic"] for entry in measurements):
        peaks["bandwidth"] = machine.peak_bandwidth(options.threads)
        summary += f", memory bandwidth {peaks['bandwidth'] / 1e9:.1f} GB/s"
    print(f"{machine.cpu_name()}, {machine.isa()}, {options.threads} threads, {summary}\n")
    print(table.render(measurements, peaks))
    if problems := table.disagreements(measurements):
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
