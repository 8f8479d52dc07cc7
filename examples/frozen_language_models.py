"""Writes text with GPT-2 and embeds sentences with a small BERT, both frozen in int8.

    pip install ".[weights]"
    python examples/frozen_language_models.py "The lighthouse keeper"

The first run downloads 640 MB. It also prints what int8 does to GPT-2's perplexity, on the start of
Python's manual or of your own text, and how far it moves the sentences' vectors.
"""

import argparse
import math
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import lucid
from lucid import Tensor, decoding, models, weights
from lucid.nn import functional as F

WINDOW = 256
SENTENCES = [
    "A cat is asleep on the sofa.",
    "The central bank raised its rates again.",
    "Heavy snow closed the mountain road.",
    "The kitten naps on the couch.",
    "Borrowing has become more expensive.",
    "A blizzard made the pass impassable.",
]


def perplexity(model: Callable[[Tensor], Tensor], windows: Tensor) -> float:
    losses = [F.cross_entropy(model(row[None])[0, :-1], row[1:]).item() for row in windows]
    return math.exp(sum(losses) / len(losses))


def write(model: models.GPT2, prompt: str, length: int) -> None:
    tokenizer = weights.GPT2_Weights.DEFAULT.preprocess
    tokens, _ = tokenizer([prompt])
    # One frozen step reads any number of tokens into a cache of any length.
    step = lucid.deploy.freeze(model.step, tokens, model.new_cache(1), weights="int8")
    started, cache = time.perf_counter(), model.new_cache(1)
    if tokens.shape[1] > 1:
        _, cache = step(tokens[:, :-1], cache)
    drawn = decoding.sample(
        lambda last, cache: step(last[:, None], cache),
        tokens[:, -1],
        cache,
        max_length=length,
        top_k=40,
    )
    seconds = time.perf_counter() - started
    print(f"{prompt}{tokenizer.decode(drawn.tokens[0])}\n\n{length / seconds:.0f} tokens a second")


def compare_perplexities(model: models.GPT2, text: str, count: int) -> None:
    (tokens,), _ = weights.GPT2_Weights.DEFAULT.preprocess([text])
    width = min(WINDOW, len(tokens))
    windows = tokens[: min(count, len(tokens) // width) * width].reshape(-1, width)
    before = perplexity(model, windows)
    after = perplexity(lucid.deploy.freeze(model, windows[:1, :2], weights="int8"), windows)
    print(
        f"perplexity on {windows.size:,} tokens: {before:.2f} in float32, {after:.2f} in int8 "
        f"({after / before - 1:+.1%})\n"
    )


def match_sentences() -> None:
    entry = weights.MiniLM_L6_Weights.DEFAULT
    model = models.minilm_l6(weights=entry).eval()
    embed = lucid.deploy.freeze(model.embed, *entry.preprocess(["Any example."]), weights="int8")
    batch = entry.preprocess(SENTENCES)
    vectors = embed(*batch)
    for sentence, cosines in zip(SENTENCES, vectors @ vectors.T, strict=True):
        nearest = cosines.argsort()[-2].item()  # The last is the sentence itself.
        print(f"{sentence:41} {cosines[nearest].item():.2f}  {SENTENCES[nearest]}")
    least = (vectors * model.embed(*batch)).sum(1).min().item()
    print(f"least cosine with float32's vectors: {least:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("prompt", nargs="?", default="The lighthouse keeper")
    parser.add_argument("--tokens", type=int, default=64, help="how many to write")
    parser.add_argument("--text", type=Path, help="a file on which to measure perplexity")
    parser.add_argument("--windows", type=int, default=8, help=f"of {WINDOW} tokens, from the text")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    text = options.text.read_text("utf-8") if options.text else " ".join(topics.values())
    words = text.split()[: options.windows * WINDOW]
    if not options.prompt or len(words) < 2 or min(options.tokens, options.windows) < 1:
        parser.error("give a prompt, a text of two words or more, and positive counts")

    model = models.gpt2(weights="DEFAULT").eval()
    lucid.random.seed(options.seed)
    with lucid.no_grad():
        write(model, options.prompt, options.tokens)
        compare_perplexities(model, " ".join(words), options.windows)
        match_sentences()


if __name__ == "__main__":
    main()
