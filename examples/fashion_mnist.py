"""Train a small convolutional network on Fashion-MNIST, and plot its learning curves.

    pip install ".[datasets,examples]"
    python examples/fashion_mnist.py --download

A checkpoint is written after each epoch. After an interruption, add --resume.
"""

import argparse
import sys
import time
from pathlib import Path
from types import ModuleType

from matplotlib.figure import Figure
from tqdm import tqdm

import lucid
from lucid import nn, optim
from lucid.data import DataLoader
from lucid.datasets import FashionMNIST
from lucid.nn import functional as F

EPOCHS = 4
BATCH_SIZE = 128
PEAK_RATE = 1e-2
WEIGHT_DECAY = 0.05
# Of the training images, scaled to [0, 1].
MEAN, STD = 0.2860, 0.3530


def make_model(nn: ModuleType = nn) -> nn.Module:
    """Two convolutions and two linear layers. The benchmark builds it from `torch.nn` too."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1, bias=False),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128, bias=False),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(128, 10),
    )


def load_data(root: Path, cache_dir: Path, download: bool = False) -> list[FashionMNIST]:
    """The official training and test sets."""
    return [
        FashionMNIST(
            root,
            train,
            download,
            test_size=None,
            scale=1 / 255,
            normalize=(MEAN, STD),
            cache_dir=cache_dir,
        )
        for train in (True, False)
    ]


class Run:
    """All that changes during training, and so all that a checkpoint holds."""

    def __init__(self, train_set: FashionMNIST, epochs: int) -> None:
        self.loader = DataLoader(train_set, BATCH_SIZE, shuffle=True, drop_last=True)
        self.model = make_model()
        self.optimizer = optim.AdamW(self.model.parameters(), weight_decay=WEIGHT_DECAY)
        self.scheduler = optim.lr_scheduler.OneCycleLR(
            self.optimizer, PEAK_RATE, total_steps=epochs * len(self.loader)
        )
        self.epochs = epochs
        self.history: list[dict[str, float]] = []

    def save(self, path: Path) -> None:
        checkpoint = {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "generator": lucid.random.get_state(),
            "epochs": self.epochs,
            "history": self.history,
        }
        lucid.save(checkpoint, path)

    def resume(self, path: Path) -> None:
        checkpoint = lucid.load(path)
        if checkpoint["epochs"] != self.epochs:
            raise ValueError(f"{path} has the schedule for --epochs {checkpoint['epochs']}")
        self.model.load_state_dict(checkpoint["model"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.scheduler.load_state_dict(checkpoint["scheduler"])
        lucid.random.set_state(checkpoint["generator"])
        self.history = checkpoint["history"]

    def train_epoch(self) -> tuple[float, float]:
        """Return the mean loss and accuracy of the batches."""
        self.model.train()
        loss_sum = right = seen = 0
        title = f"epoch {len(self.history) + 1}/{self.epochs}"
        batches = tqdm(self.loader, title, leave=False, disable=None)
        for images, labels in batches:
            logits = self.model(images)
            loss = F.cross_entropy(logits, labels)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.scheduler.step()

            loss_sum += loss.item() * len(labels)
            right += (logits.argmax(axis=1) == labels).sum().item()
            seen += len(labels)
            batches.set_postfix_str(f"loss {loss_sum / seen:.3f}", refresh=False)
        return loss_sum / seen, right / seen

    @lucid.no_grad()
    def evaluate(self, dataset: FashionMNIST) -> tuple[float, float]:
        """Return the mean loss and the accuracy."""
        self.model.eval()
        loss_sum = right = 0
        for images, labels in DataLoader(dataset, BATCH_SIZE):
            logits = self.model(images)
            loss_sum += F.cross_entropy(logits, labels, reduction="sum").item()
            right += (logits.argmax(axis=1) == labels).sum().item()
        return loss_sum / len(dataset), right / len(dataset)


def plot(history: list[dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    epochs = range(1, len(history) + 1)
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for part in ("train", "test"):
            axes.plot(epochs, [row[f"{part} {measure}"] for row in history], "o-", label=part)
        axes.set(xlabel="epoch", ylabel=measure, xticks=epochs)
        axes.legend()
    figure.savefig(path)


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--root", type=Path, default="data", help="the data's folder")
    parser.add_argument("--download", action="store_true", help="fetch the data if it is missing")
    parser.add_argument(
        "--out", type=Path, default="runs/fashion_mnist", help="the results' folder"
    )
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error(f"--epochs must be at least 1, got {options.epochs}")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse_arguments(arguments)
    checkpoint, curves = options.out / "checkpoint.safetensors", options.out / "curves.png"
    try:
        lucid.random.seed(options.seed)
        train_set, test_set = load_data(options.root, options.out, options.download)
        run = Run(train_set, options.epochs)
        if options.resume:
            run.resume(checkpoint)
        options.out.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")

    while len(run.history) < options.epochs:
        start = time.perf_counter()
        row = {}
        row["train loss"], row["train accuracy"] = run.train_epoch()
        row["test loss"], row["test accuracy"] = run.evaluate(test_set)
        run.history.append(row)
        run.save(checkpoint)
        summary = ", ".join(f"{name} {value:.4f}" for name, value in row.items())
        print(f"epoch {len(run.history)}: {summary} ({time.perf_counter() - start:.1f} s)")
    plot(run.history, curves)
    print(f"test accuracy {run.history[-1]['test accuracy']:.2%}; the curves are in {curves}")


if __name__ == "__main__":
    main()
