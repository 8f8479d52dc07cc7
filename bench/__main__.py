"""Measures each library in its own process, in turn, and prints the table of ratios."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import chart, machine, publish, table

FOLDER = Path(__file__).parent
PEERS = ["torch", "numpy", "onnxruntime"]
NOTHING_COLLECTED = 5
# What holds PyTorch's three backends and NumPy's BLAS to AVX2.
AVX2_LIMITS = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def read_run(path):
    try:
        run = json.loads(Path(path).read_text())
        return {key: run[key] for key in ("machine", "peaks", "measurements")}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise argparse.ArgumentTypeError(f"{path} is not a saved run: {error}") from None


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("files", nargs="*", help="benchmark files (default: all)")
    parser.add_argument("-k", default="", help="only benchmarks that match this pytest expression")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each library gets")
    parser.add_argument("--seconds", type=float, default=0.3, help="time per case and turn")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS, help="default: all")
    parser.add_argument("--save", type=Path, metavar="RUN.json", help="keep this run")
    parser.add_argument(
        "--show", type=read_run, metavar="RUN.json", help="print a kept run instead"
    )
    parser.add_argument(
        "--compare", type=read_run, metavar="RUN.json", help="fail if slower than it"
    )
    parser.add_argument("--tolerance", type=float, default=0.25, help="of --compare; default: 0.25")
    parser.add_argument("--chart", type=Path, metavar="FILE.png", help="draw the ratios")
    parser.add_argument(
        "--publish", action="store_true", help="rewrite bench/results.md and the manual's figures"
    )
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


def measure(library, file, options):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, "-m", "pytest", "-q", str(file)]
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


def measure_file(file, options):
    """Libraries take turns file by file, so that they meet the machine in much the same state."""
    measurements = []
    for turn in range(1, options.rounds + 1):
        print(f"{Path(file).name}: round {turn} of {options.rounds}", file=sys.stderr)
        ours = measure("lucid", file, options)
        labels = {x for entry in ours for x in entry["row"]["peers"] + entry["row"]["also"]}
        measurements += ours
        for peer in options.peers:
            if any(label.partition(":")[0] == peer for label in labels):
                measurements += measure(peer, file, options)
    return measurements


def run_benchmarks(options):
    measurements, flops = [], []
    for file in options.files or sorted(FOLDER.glob("test_*.py")):
        measurements += measure_file(file, options)
        flops.append(machine.peak_flops(options.threads))
    # A busy neighbour can only lower a reading, so the highest one is the peak.
    peaks = {"flops": max(flops)}
    described = (
        f"{machine.cpu_name()}, {machine.isa()}, {options.threads} threads, "
        f"FMA peak {peaks['flops'] / 1e9:.0f} GFLOP/s"
    )
    if any(entry["traffic"] for entry in measurements):
        peaks["bandwidth"] = machine.peak_bandwidth(options.threads)
        described += f", memory bandwidth {peaks['bandwidth'] / 1e9:.1f} GB/s"
    return {"machine": described, "peaks": peaks, "measurements": measurements}


def main():
    options = parse_arguments()
    run = options.show or run_benchmarks(options)
    measurements = run["measurements"]
    if not measurements:
        sys.exit("no benchmark matches")
    print(f"{run['machine']}\n\n{table.render(measurements, run['peaks'])}")
    if options.save:
        options.save.write_text(json.dumps(run))
    if options.chart:
        bars = [(name, mean) for name, mean, _ in table.summaries(measurements)]
        chart.draw(bars, run["machine"], options.chart)
    problems = table.disagreements(measurements)
    if options.compare:
        earlier = options.compare["measurements"]
        problems += table.regressions(measurements, earlier, options.tolerance)
    if problems:
        sys.exit("\n".join(problems))
    if options.publish:
        try:
            publish.publish(run)
        except ValueError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
