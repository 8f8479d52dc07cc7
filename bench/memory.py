"""Peak memory of training steps, above what the imports take: `python -m bench.memory`.

Each figure comes from a process of its own, since a process's peak never falls.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from bench import recurrent_cases, resnet, table
from bench.library import Library

STEPS = 4
RECURRENT_PEERS, IMAGE_PEERS = ["torch"], ["torch", "torch:channels_last"]


def recurrent(kind, shape, packed):
    name = f"{kind}, {'packed' if packed else 'dense'} {shape}"
    make = partial(recurrent_cases.training_step, kind=kind, shape=shape, packed=packed)
    return name, make, RECURRENT_PEERS


CASES = [
    recurrent("LSTM", (100, 32, 128, 256, 2), packed=True),
    recurrent("LSTM", (100, 64, 500, 500, 1), packed=True),
    recurrent("GRU", (100, 32, 128, 256, 2), packed=True),
    recurrent("LSTM", (100, 32, 128, 256, 1), packed=False),
    recurrent("LSTM", (1000, 32, 128, 256, 1), packed=False),
    ("ResNet-18, 7×7 stem", partial(resnet.training_step, small_stem=False), IMAGE_PEERS),
    ("ResNet-18, 3×3 stem", partial(resnet.training_step, small_stem=True), IMAGE_PEERS),
]


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def growth_here(label, make_step):
    lib = Library(label, threads=2)
    lib.module.optim.SGD(lib.nn.Linear(1, 1).parameters(), lr=1)  # Finishes the lazy imports.
    before = peak_megabytes()
    step = make_step(lib)
    for _ in range(STEPS):
        step()
    return peak_megabytes() - before


def growth(label, make_step):
    # A process starts with its parent's peak, unless the small fork server is its parent.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(growth_here, label, make_step).result()


def main():
    lines = [["Training step", "lucid", "PyTorch"]]
    for name, make_step, peers in CASES:
        theirs = min(growth(label, make_step) for label in peers)
        lines.append([name, f"{growth('lucid', make_step):.0f} MB", f"{theirs:.0f} MB"])
    print(table.markdown(lines))


if __name__ == "__main__":
    main()
