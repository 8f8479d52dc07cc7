"""Trains a character model on lines of text, and prints what it has learned to write.

Run it with `python -m lucid.demo`. It uses only lucid's public API.
"""

import argparse
import math
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import lucid
from lucid import Tensor, nn
from lucid.nn import functional as F
from lucid.nn.utils import rnn

__all__ = ["main"]

BATCH_SIZE = 32
LEARNING_RATE = 5e-3
LONGEST_LINE = 500  # Longer lines are cut into pieces, which bounds the memory of a step.
NEWLINE = 0  # The id that starts and ends every line.
# Only one of the Latin code pages, since a text seldom tells them apart; --encoding names others.
ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1252", "cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc_jp", "gb18030", "big5", "cp949"),
]


class CharacterModel(nn.Module):
    """Scores every possible next character, at each place in a batch of lines."""

    def __init__(self, characters: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(characters, 64)
        self.lstm = nn.LSTM(64, 256)
        self.score = nn.Linear(256, characters)

    def forward(
        self, ids: rnn.PackedSequence, state: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        output, final_state = self.lstm(ids.map(self.embed), state)
        return self.score(output.data), final_state


def batches(lines: Sequence[Tensor], device: str) -> Iterator[tuple[rnn.PackedSequence, Tensor]]:
    """Yield a pack of characters, and the character that follows each of its rows."""
    for start in range(0, len(lines), BATCH_SIZE):
        batch = lines[start : start + BATCH_SIZE]
        inputs = rnn.pack_sequence([line[:-1] for line in batch], enforce_sorted=False)
        targets = rnn.pack_sequence([line[1:] for line in batch], enforce_sorted=False)
        yield inputs.to(device), targets.data.to(device)


def train(model: CharacterModel, lines: Sequence[Tensor], epochs: int) -> None:
    optimizer = lucid.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    steps = math.ceil(len(lines) / BATCH_SIZE)
    for epoch in range(1, epochs + 1):
        shuffled = [lines[i] for i in lucid.random.permutation(len(lines)).tolist()]
        characters, nats, started = 0, 0.0, time.perf_counter()
        for step, (inputs, targets) in enumerate(batches(shuffled, model.device), start=1):
            scores, _ = model(inputs)
            loss = F.cross_entropy(scores, targets)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm(model.parameters(), max_norm=1.0)
            optimizer.step()

            characters += len(targets)
            nats += loss.item() * len(targets)
            show_progress(
                f"epoch {epoch}/{epochs}  batch {step}/{steps}  "
                f"{nats / characters / math.log(2):.2f} bits per character  "
                f"{characters / (time.perf_counter() - started):,.0f} characters per second",
                final=step == steps,
            )


@lucid.no_grad()
def bits_per_character(model: CharacterModel, lines: Sequence[Tensor]) -> float:
    characters, nats = 0, 0.0
    for inputs, targets in batches(lines, model.device):
        characters += len(targets)
        nats += F.cross_entropy(model(inputs)[0], targets, reduction="sum").item()
    return nats / characters / math.log(2)


@lucid.no_grad()
def write_line(model: CharacterModel, alphabet: str, temperature: float = 0.6) -> str:
    """Draw one character at a time, feeding each back in with the state."""
    line, last, state = "", NEWLINE, None
    while len(line) < 100:
        scores, state = model(rnn.pack_sequence([lucid.tensor([last], device=model.device)]), state)
        last = int(lucid.random.multinomial(F.softmax(scores[0] / temperature)).item())
        if last == NEWLINE:
            break
        line += alphabet[last]
    return line


def show_progress(text: str, final: bool) -> None:
    """Rewrite one line on a terminal; elsewhere print only each epoch's last state."""
    if sys.stdout.isatty():
        print(f"\r{text}\033[K", end="\n" if final else "", flush=True)
    elif final:
        print(text, flush=True)


def read_text(path: Path, encoding: str | None) -> str:
    from charset_normalizer import from_path

    if encoding is not None:
        return path.read_text(encoding).removeprefix("\ufeff")
    match = from_path(path, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise ValueError("it is not text, or is in a rare encoding; name that with --encoding")
    if not match.encoding.startswith("utf"):
        print(f"reading {path} as {match.encoding}; if that is wrong, pass --encoding")
    return str(match)


def read_lines(path: Path | None, encoding: str | None = None) -> list[str]:
    """The distinct lines of a file or of Python's manual, so that no held-out one is trained on."""
    if path is None:
        from pydoc_data.topics import topics

        text = "\n".join(topics.values())
    else:
        text = read_text(path, encoding)
    lines = dict.fromkeys(
        line[start : start + LONGEST_LINE]
        for line in map(str.strip, text.splitlines())
        for start in range(0, len(line), LONGEST_LINE)
    )
    if len(lines) < 2:
        raise ValueError(f"it must have at least 2 distinct lines of text, and has {len(lines)}")
    return list(lines)


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m lucid.demo", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--text", type=Path, metavar="FILE", help="default: Python's own manual")
    parser.add_argument("--encoding", help="of the text, such as cp1250; default: detected")
    parser.add_argument("--epochs", type=int, default=3, help="default: 3")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--save", type=Path, metavar="FILE.safetensors", help="write the weights")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu", help="default: cpu")
    options = parser.parse_args(arguments)
    for name in ("epochs", "seed"):
        if getattr(options, name) < 0:
            parser.error(f"--{name} must be 0 or more, got {getattr(options, name)}")
    if options.save and (options.save.is_dir() or not options.save.parent.is_dir()):
        sys.exit(f"error: --save must name a file in a folder that exists, got {options.save}")
    try:
        lucid.zeros(1, device=options.device)
    except lucid.UnknownDeviceError as error:
        sys.exit(f"error: {error}")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the demo with these command-line arguments, by default the process's own."""
    options = parse_options(arguments)
    try:
        texts = read_lines(options.text, options.encoding)
    except (OSError, LookupError, ValueError) as error:
        sys.exit(f"error: cannot read {options.text}: {getattr(error, 'strerror', None) or error}")

    lucid.random.seed(options.seed)
    alphabet = "\n" + "".join(sorted(set("".join(texts))))
    ids = {character: index for index, character in enumerate(alphabet)}
    lines = [
        lucid.tensor(np.array([ids[character] for character in f"\n{texts[i]}\n"]))
        for i in lucid.random.permutation(len(texts)).tolist()
    ]
    held_out = max(len(lines) // 10, 1)
    print(
        f"{len(lines):,} lines ({held_out:,} held out), {len(alphabet)} distinct characters, "
        f"{lucid.get_num_threads()} threads"
    )

    model = CharacterModel(len(alphabet)).to(options.device)
    train(model, lines[held_out:], options.epochs)
    sample = "\n".join(f"  {write_line(model, alphabet)}" for _ in range(6))
    encoding = sys.stdout.encoding or "utf-8"
    print(f"\nsample:\n{sample}\n".encode(encoding, "replace").decode(encoding))
    print(f"held-out loss: {bits_per_character(model, lines[:held_out]):.2f} bits per character")

    if options.save:
        # Without its alphabet, the weights could not be used on text again.
        state = {**model.state_dict(), "alphabet": np.array([ord(c) for c in alphabet])}
        try:
            print(f"saved to {lucid.save(state, options.save, safetensors=True)}")
        except (OSError, ValueError) as error:
            sys.exit(f"error: cannot save to {options.save}: {error}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
