"""Training steps with more threads than free cores: `python -m bench.threads`.

A step's fair share is its time with one thread on each core, times the number of busy programs.
Times are means, since a median would hide the stalls.
"""

import argparse
import multiprocessing
import statistics
import time

import numpy as np

import lucid
from bench import table
from bench.library import noise
from lucid import _kernels, nn
from lucid.nn import functional as F


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(64, 256, batch_first=True), nn.Linear(256, 10)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def convolutional():
    def block(inputs, outputs):
        conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        return conv, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)

    return nn.Sequential(*block(3, 32), *block(32, 64), nn.Flatten(), nn.Linear(64 * 8 * 8, 10))


def perceptron():
    hidden = nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(256, 10))


MODELS = {
    "LSTM": (Recurrent, (32, 50, 64)),
    "CNN": (convolutional, (32, 3, 32, 32)),
    "MLP": (perceptron, (64, 784)),
}


def training_step(make_model, shape):
    model = make_model()
    optimizer = lucid.optim.Adam(model.parameters(), lr=1e-5)
    x, labels = lucid.Tensor(noise(0, *shape)), lucid.Tensor(np.arange(shape[0]) % 10)

    def step():
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def mean_time(step, seconds):
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        step()
        count += 1
    return elapsed / count


def run_program(threads, seconds, together, results):
    """Train each model in turn; with no threads, only keep one core busy for as long."""
    lucid.set_num_threads(max(threads, 1))
    for name, model in MODELS.items():
        step = training_step(*model) if threads else lambda: None
        step()
        together.wait()
        mean_time(step, seconds / 4)
        results.put((name, threads, mean_time(step, seconds)))


def step_times(programs, seconds):
    """Each model's time for a step while programs with these thread counts run at once."""
    context = multiprocessing.get_context("spawn")
    together, results = context.Barrier(len(programs)), context.Queue()
    processes = [
        context.Process(target=run_program, args=(threads, seconds, together, results))
        for threads in programs
    ]
    for process in processes:
        process.start()
    found = [results.get(timeout=600) for _ in range(len(programs) * len(MODELS))]
    for process in processes:
        process.join()
    return [
        statistics.mean(taken for name, threads, taken in found if name == model and threads)
        for model in MODELS
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each figure")
    seconds, cores = parser.parse_args().seconds, _kernels.count_usable_cores()
    alone = step_times([cores], seconds)
    lines = [
        ["Step, and its ratio to the fair share", *MODELS],
        [f"{cores} threads on {cores} cores", *map(table.duration, alone)],
    ]
    for label, programs in {
        f"{4 * cores} threads": [min(4 * cores, 256)],
        f"{32 * cores} threads": [min(32 * cores, 256)],
        f"Two processes of {cores} threads": [cores, cores],
        "Beside a program that spins": [cores, 0],
    }.items():
        cells = [
            f"{table.duration(taken)}, {taken / (len(programs) * best):.2f}×"
            for taken, best in zip(step_times(programs, seconds), alone, strict=True)
        ]
        lines.append([label, *cells])
    print(table.markdown(lines))


if __name__ == "__main__":
    main()
