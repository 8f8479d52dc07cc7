"""Times the run of examples/fashion_mnist.py, and the same run in PyTorch.

    python -m bench.fashion_mnist --root /usr/share/datasets/fashion-mnist

Each run has its own process. The time covers training and each epoch's test, not loading. PyTorch
gets fused AdamW, both memory layouts, and batches indexed out of one tensor with no DataLoader.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lucid
from bench import machine
from bench.__main__ import environment_for
from bench.library import Library
from examples import fashion_mnist as example

LABELS = ["lucid", "torch", "torch:channels-last"]


class TorchRun:
    """The twin of the example's `Run`."""

    def __init__(self, lib, train_set, epochs):
        torch = self.torch = lib.module
        torch.manual_seed(0)
        last = lib.variant == "channels-last"
        self.layout = torch.channels_last if last else torch.contiguous_format
        self.images, self.labels = self.tensors(train_set)
        self.model = example.make_model(torch.nn).to(memory_format=self.layout)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), weight_decay=example.WEIGHT_DECAY, fused=True
        )
        self.steps = len(train_set) // example.BATCH_SIZE
        self.scheduler = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer, example.PEAK_RATE, total_steps=epochs * self.steps
        )

    def tensors(self, dataset):
        images, labels = (self.torch.from_numpy(part.data) for part in dataset[:])
        return images.to(memory_format=self.layout), labels

    def score(self, images, labels):
        logits = self.model(images)
        loss = self.torch.nn.functional.cross_entropy(logits, labels)
        return loss, (loss.item(), (logits.argmax(1) == labels).float().mean().item())

    def train_epoch(self):
        self.model.train()
        scores = []
        for rows in self.torch.randperm(len(self.labels)).split(example.BATCH_SIZE)[: self.steps]:
            loss, score = self.score(self.images[rows], self.labels[rows])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.scheduler.step()
            scores.append(score)
        return np.mean(scores, 0)

    def evaluate(self, dataset):
        self.model.eval()
        images, labels = (part.split(example.BATCH_SIZE) for part in self.tensors(dataset))
        with self.torch.inference_mode():
            scores = [self.score(*batch)[1] for batch in zip(images, labels, strict=True)]
        return np.average(scores, 0, [len(batch) for batch in labels])


def measure(label, options):
    lib = Library(label, options.threads)
    lucid.random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        train_set, test_set = example.load_data(options.root, Path(folder))
        if lib.is_lucid:
            run = example.Run(train_set, options.epochs)
        else:
            run = TorchRun(lib, train_set, options.epochs)
        start = time.perf_counter()
        for _ in range(options.epochs):
            run.train_epoch()
            _, accuracy = run.evaluate(test_set)
        return time.perf_counter() - start, accuracy


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.fashion_mnist", description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="the data's folder")
    parser.add_argument("--epochs", type=int, default=example.EPOCHS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", choices=LABELS, help="do one run, and print it as JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only, options)))
        return

    print(f"{machine.cpu_name()}, {options.threads} threads, {options.epochs} epochs")
    times = []
    for label in LABELS:
        command = [sys.executable, "-m", "bench.fashion_mnist", *sys.argv[1:], f"--only={label}"]
        environment = environment_for(label, options.threads)
        seconds, accuracy = json.loads(subprocess.check_output(command, env=environment))
        print(f"{label:20} {seconds:6.1f} s, test accuracy {accuracy:.2%}", flush=True)
        times.append(seconds)
    print(f"lucid has {min(times[1:]) / times[0]:.2f}× the speed of PyTorch's better layout")


if __name__ == "__main__":
    main()
