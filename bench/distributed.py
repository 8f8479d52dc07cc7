"""How the demo's training step scales from one one-thread rank to several, on this machine.

`python -m bench.distributed` prints it for lucid over MPI, and for PyTorch's
DistributedDataParallel over gloo. Each rank gets the demo's batch of 32 lines. One rank means the
bare model. "Unlinked" is as many bare models at once: the most that the machine allows.
"""

import argparse
import itertools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lucid
from bench import machine
from bench.library import Library
from lucid import demo

WARM_UP_STEPS = 3
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def character_model(lib, characters):
    if lib.is_lucid:
        return lib.fill(demo.CharacterModel(characters))
    nn = lib.nn

    class Twin(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(characters, 64)
            self.lstm = nn.LSTM(64, 256)
            self.score = nn.Linear(256, characters)

        def forward(self, ids):
            output, state = self.lstm(ids._replace(data=self.embed(ids.data)))
            return self.score(output.data), state

    return lib.fill(Twin())


def wrapped(lib, model, options):
    if lib.is_lucid:
        return lucid.distributed.DistributedDataParallel(model)
    lib.module.distributed.init_process_group(
        "gloo",
        init_method=(options.folder / "rendezvous").as_uri(),
        rank=lucid.distributed.rank(),
        world_size=lucid.distributed.world_size(),
    )
    return lib.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)


def run_rank(options):
    """Time the bare model on rank 0, the bare model on all, and the wrapped model, in turns."""
    dist, lib = lucid.distributed, Library(options.rank_of, threads=1)
    texts = demo.read_lines(None)
    ids = {character: i for i, character in enumerate(sorted({"\n", *"".join(texts)}))}
    lines = [lib.tensor(np.array([ids[c] for c in f"\n{text}\n"])) for text in texts]
    sampler = lucid.data.BatchSampler(dist.DistributedSampler(lines), demo.BATCH_SIZE, True)
    batches = itertools.cycle([[lines[i] for i in batch] for batch in sampler])
    pack = lib.nn.utils.rnn.pack_sequence
    clip = lib.nn.utils.clip_grad_norm if lib.is_lucid else lib.nn.utils.clip_grad_norm_
    fused = {} if lib.is_lucid else {"fused": True}

    def trainer(model):
        optimizer = lib.module.optim.Adam(model.parameters(), lr=demo.LEARNING_RATE, **fused)

        def train(batches):
            for batch in batches:
                inputs = pack([line[:-1] for line in batch], enforce_sorted=False)
                targets = pack([line[1:] for line in batch], enforce_sorted=False).data
                loss = lib.functional.cross_entropy(model(inputs)[0], targets)
                optimizer.zero_grad()
                loss.backward()
                clip(model.parameters(), 1.0)
                optimizer.step()
            return loss.item()

        return train

    def rate(train, batches):
        dist.barrier()
        start = time.perf_counter()
        if batches:
            train(batches)
        seconds = dist.all_reduce(time.perf_counter() - start, "max")
        return dist.all_reduce(sum(len(line) - 1 for batch in batches for line in batch)) / seconds

    model = character_model(lib, len(ids))
    bare, linked = trainer(model), trainer(wrapped(lib, character_model(lib, len(ids)), options))
    warm_up = list(itertools.islice(batches, WARM_UP_STEPS))
    bare(warm_up)
    loss, turns = linked(warm_up), []
    for _ in range(options.rounds):
        work = list(itertools.islice(batches, options.steps))
        alone = work if dist.rank() == 0 else []
        turns.append([rate(bare, alone), rate(bare, work), rate(linked, work)])
    if dist.rank() == 0:
        size = sum(4 * math.prod(parameter.shape) for parameter in model.parameters())
        report = {"turns": turns, "loss": loss, "bytes": size}
        (options.folder / "report.json").write_text(json.dumps(report))
    if not lib.is_lucid:
        lib.module.distributed.destroy_process_group()


def measure(library, options):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    mpiexec = shutil.which("mpiexec", path=search_path)
    if mpiexec is None:
        sys.exit("error: this needs MPI: pip install mpi4py mpich")
    one_thread = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")}
    with tempfile.TemporaryDirectory() as folder:
        command = [mpiexec, "-n", str(options.ranks), sys.executable, "-m", "bench.distributed"]
        command += [f"--rank-of={library}", f"--folder={folder}"]
        command += [f"--rounds={options.rounds}", f"--steps={options.steps}"]
        environment = {**os.environ, **one_thread, "GLOO_SOCKET_IFNAME": LOOPBACK}
        subprocess.run(command, env=environment, check=True)
        return json.loads(Path(folder, "report.json").read_text())


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.distributed", description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7, help="turns that each setting gets")
    parser.add_argument("--steps", type=int, default=4, help="steps in a turn")
    libraries = ["lucid", "torch"]
    parser.add_argument("--libraries", nargs="+", default=libraries, choices=libraries)
    parser.add_argument("--rank-of", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_of:
        run_rank(options)
        return

    reports = {library: measure(library, options) for library in options.libraries}
    print(f"{machine.cpu_name()}, {machine.isa()}; characters per second\n")
    print(f"| library | 1 rank | {options.ranks} ranks | scaling | unlinked | bytes per step |")
    print("|---|---|---|---|---|---|")
    for library, report in reports.items():
        one, unlinked, linked = map(statistics.median, zip(*report["turns"], strict=True))
        print(
            f"| {library} | {one:,.0f} | {linked:,.0f} | {linked / one:.2f}× "
            f"| {unlinked / one:.2f}× | {report['bytes']:,} |"
        )
    losses = [report["loss"] for report in reports.values()]
    if not math.isclose(min(losses), max(losses), rel_tol=1e-3):
        sys.exit(f"the libraries disagree on the loss after {WARM_UP_STEPS} steps: {losses}")


if __name__ == "__main__":
    main()
