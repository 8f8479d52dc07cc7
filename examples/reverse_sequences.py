"""Trains a small Transformer to reverse sequences, and decodes ones that it has never seen.

python examples/reverse_sequences.py [--steps 800]
"""

import argparse
import string
import time
from collections.abc import Sequence

import numpy as np

import lucid
from lucid import models, nn, optim
from lucid.nn import functional as F

SYMBOLS = "_^$" + string.ascii_lowercase
PAD, BOS, EOS, FIRST_LETTER = range(4)
SHORTEST, LONGEST = 4, 12
BATCH_SIZE = 32


def draw_words(rng: np.random.Generator, count: int) -> list[tuple[int, ...]]:
    lengths = rng.integers(SHORTEST, LONGEST + 1, count)
    return [tuple(rng.integers(FIRST_LETTER, len(SYMBOLS), n).tolist()) for n in lengths]


def padded(rows: Sequence[Sequence[int]]) -> lucid.Tensor:
    longest = max(map(len, rows))
    return lucid.tensor([[*row] + [PAD] * (longest - len(row)) for row in rows])


def spelled(tokens: Sequence[int]) -> str:
    return "".join(SYMBOLS[token] for token in tokens)


def train(
    model: models.Transformer, rng: np.random.Generator, steps: int, held_out: set[tuple[int, ...]]
) -> None:
    optimizer = optim.Adam(model.parameters(), lr=4e-3, betas=(0.9, 0.98))
    schedule = optim.lr_scheduler.LambdaLR(
        lambda step: min(1, (step + 1) / 50) * (1 - step / steps), optimizer
    )
    start = time.perf_counter()
    for step in range(1, steps + 1):
        words = [word for word in draw_words(rng, BATCH_SIZE) if word not in held_out]
        src = padded([(*word, EOS) for word in words])
        tgt = padded([(BOS, *word[::-1], EOS) for word in words])
        logits = model(src, tgt[:, :-1], src_padding_mask=src == PAD)
        loss = F.cross_entropy(
            logits.reshape(-1, len(SYMBOLS)), tgt[:, 1:].reshape(-1), ignore_index=PAD
        )
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 100 == 0 or step == steps:
            seconds = time.perf_counter() - start
            print(f"step {step:4}  loss {loss.item():.4f}  {seconds:3.0f} s", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=800, help=f"batches of {BATCH_SIZE}")
    parser.add_argument("--words", type=int, default=1000, help="how many to test on")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if min(options.steps, options.words) < 1 or options.seed < 0:
        parser.error("--steps and --words must be at least 1, and --seed at least 0")

    lucid.random.seed(options.seed)
    rng = np.random.default_rng(options.seed)
    words = draw_words(rng, options.words)
    model = models.Transformer(len(SYMBOLS), len(SYMBOLS), 64, 4, 2, 2, 128, dropout=0.0)
    train(model, rng, options.steps, set(words))

    src = padded([(*word, EOS) for word in words])
    for name, beam_size in ("greedy", 1), ("4 beams", 4):
        tokens, lengths, _ = model.generate(
            src, BOS, EOS, src_padding_mask=src == PAD, max_length=2 * LONGEST, beam_size=beam_size
        )
        outputs = [row[:n] for row, n in zip(tokens.tolist(), lengths.tolist(), strict=True)]
        right = sum(out == [*word[::-1], EOS] for out, word in zip(outputs, words, strict=True))
        example = f"{spelled(words[0])} -> {spelled(outputs[0])}"
        print(f"{name}: {right} of {len(words)} exactly right; {example}")


if __name__ == "__main__":
    main()
