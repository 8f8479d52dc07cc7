"""Trains a character model on any number of ranks, and resumes if it was stopped.

    pip install mpi4py mpich
    mpiexec -n 2 python examples/distributed.py [--text FILE] [--epochs 5]

Kill it, and start it again on any number of ranks or without mpiexec: it goes on after the last
epoch that it finished. Without a file it learns from Python's own manual.
"""

import argparse
import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics

import lucid
from lucid import Tensor, nn
from lucid import distributed as dist
from lucid.data import DataLoader
from lucid.nn import functional as F
from lucid.nn.utils import rnn

BYTE_VALUES = 256
LONGEST_LINE = 200


class CharacterModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(BYTE_VALUES, 64)
        self.lstm = nn.LSTM(64, 256)
        self.score = nn.Linear(256, BYTE_VALUES)

    def forward(self, ids: rnn.PackedSequence) -> Tensor:
        return self.score(self.lstm(ids.map(self.embed))[0].data)


def read_lines(path: Path | None) -> list[Tensor]:
    text = path.read_bytes() if path else "\n".join(topics.values()).encode()
    lines = dict.fromkeys(line.strip()[:LONGEST_LINE] for line in text.splitlines())
    return [lucid.tensor(list(b"\n" + line + b"\n")) for line in lines if line]


def collate(lines: Sequence[Tensor]) -> tuple[rnn.PackedSequence, Tensor]:
    inputs = rnn.pack_sequence([line[:-1] for line in lines], enforce_sorted=False)
    targets = rnn.pack_sequence([line[1:] for line in lines], enforce_sorted=False)
    return inputs, targets.data


def train_epoch(
    model: nn.Module, optimizer: lucid.optim.Optimizer, loader: DataLoader
) -> tuple[float, int]:
    """Return the loss in nats and the characters seen, both summed over all ranks."""
    nats, characters = 0.0, 0
    for inputs, targets in loader:
        # The ranks hold unequal numbers of characters. Dividing by the mean of those makes the
        # averaged gradient that of the joined batch.
        mean_count = dist.all_reduce(len(targets), "mean")
        loss = F.cross_entropy(model(inputs), targets, reduction="sum")
        optimizer.zero_grad()
        (loss / mean_count).backward()
        nn.utils.clip_grad_norm(model.parameters(), max_norm=1.0)
        optimizer.step()
        nats += loss.item()
        characters += len(targets)
    return dist.all_reduce(nats), dist.all_reduce(characters)


def say(text: str) -> None:
    if dist.rank() == 0:
        print(text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--text", type=Path, metavar="FILE", help="every host needs a copy")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=96, help="lines per step, on all ranks")
    parser.add_argument("--checkpoint", type=Path, default=Path("characters.lcd"))
    options = parser.parse_args()
    if options.checkpoint.suffix not in (".lcd", ".safetensors"):
        parser.error(f"--checkpoint must end in .lcd or .safetensors, got {options.checkpoint}")
    if options.batch_size < 1:
        parser.error(f"--batch-size must be at least 1, got {options.batch_size}")

    dist.init()
    try:
        lines = read_lines(options.text)
    except OSError as error:
        sys.exit(f"error: {error}")
    if not lines:
        sys.exit(f"error: {options.text} has no text")
    batch_size = max(options.batch_size // dist.world_size(), 1)
    sampler = dist.DistributedSampler(lines)
    loader = DataLoader(lines, batch_size, sampler=sampler, collate_fn=collate)

    lucid.random.seed(dist.rank())
    model = dist.DistributedDataParallel(CharacterModel())
    optimizer = lucid.optim.Adam(model.parameters(), lr=5e-3)
    say(f"{len(lines):,} lines, {dist.world_size()} ranks of {lucid.get_num_threads()} threads")

    # Only rank 0 touches the checkpoint, so the hosts need no shared disk.
    is_first, finished = dist.rank() == 0, 0
    if is_first:
        options.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    found = lucid.load(options.checkpoint) if is_first and options.checkpoint.exists() else None
    if checkpoint := dist.broadcast(found):
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        finished = checkpoint["epochs"]
        say(f"resuming after epoch {finished}")

    for epoch in range(finished, options.epochs):
        loader.set_epoch(epoch)
        started = time.perf_counter()
        nats, characters = train_epoch(model, optimizer, loader)
        rate = characters / (time.perf_counter() - started)
        if is_first:
            state = {"model": model, "optimizer": optimizer, "epochs": epoch + 1}
            lucid.save(state, options.checkpoint)
        bits = nats / characters / math.log(2)
        say(f"epoch {epoch + 1}: {bits:.3f} bits per character, {rate:,.0f} characters per second")


if __name__ == "__main__":
    main()
