"""Trains EfficientDet-D0 from scratch to find drawn shapes, and scores it on fresh pictures.

    python examples/detect_shapes.py [--steps 700] [--plot shapes.png]

Every picture is drawn anew, so the model never sees one twice. `--plot` needs matplotlib.
"""

import argparse
import importlib.util
import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import lucid
from lucid import models, nn, optim

SIDE = 128
SMALLEST, LARGEST = 20, 64
MOST_SHAPES = 4
BATCH_SIZE = 8
SETTLING_BATCHES, SETTLING_BATCH_SIZE = 6, 64
# Whether a point is inside the shape, where x and y run from -1 to 1 across its box.
SHAPES = {
    "ellipse": lambda x, y: x**2 + y**2 <= 1,
    "rectangle": lambda x, y: np.maximum(abs(x), abs(y)) <= 1,
    "triangle": lambda x, y: 2 * abs(x) <= y + 1.1,
}

Objects = dict[str, np.ndarray]


def draw_picture(rng: np.random.Generator) -> tuple[np.ndarray, Objects]:
    """A noisy picture (3, SIDE, SIDE) of shapes in any colour, which may overlap a little."""
    background = rng.random((3, 1, 1), np.float32)
    picture = np.tile(background, (1, SIDE, SIDE))
    boxes, labels = [], []
    for _ in range(rng.integers(1, MOST_SHAPES + 1)):
        size = rng.uniform(SMALLEST, LARGEST) * rng.uniform(0.8, 1.25, 2)
        width, height = size.astype(int)
        left, top = rng.integers(SIDE - width + 1), rng.integers(SIDE - height + 1)
        box = [left, top, left + width, top + height]
        if (models.box_iou([box], boxes).data > 0.1).any():
            continue
        label = rng.integers(len(SHAPES))
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        colour = (background + rng.uniform(0.2, 0.8, (3, 1, 1))) % 1
        patch = picture[:, top : top + height, left : left + width]
        np.copyto(patch, colour, where=list(SHAPES.values())[label](x, y))
        boxes.append(box)
        labels.append(label)
    picture += 0.2 * (rng.random(picture.shape, np.float32) - 0.5)
    # Or a picture's colour and contrast would sway the batch norms, whose batches are small.
    picture -= picture.mean((1, 2), keepdims=True)
    picture /= picture.std()
    return picture, {"boxes": np.array(boxes), "labels": np.array(labels)}


def draw_batch(rng: np.random.Generator, count: int) -> tuple[lucid.Tensor, Sequence[Objects]]:
    pictures, targets = zip(*[draw_picture(rng) for _ in range(count)], strict=True)
    return lucid.Tensor(np.stack(pictures)), targets


def train(model: models.EfficientDet, rng: np.random.Generator, steps: int) -> None:
    def warm_cosine(step: int) -> float:
        return min(1, (step + 1) / 50) * (1 + math.cos(math.pi * step / max(1, steps))) / 2

    optimizer = optim.AdamW(model.parameters(), lr=3e-3)
    schedule = optim.lr_scheduler.LambdaLR(warm_cosine, optimizer)
    start, losses = time.perf_counter(), []
    for step in range(1, steps + 1):
        loss = model.get_loss(*draw_batch(rng, BATCH_SIZE))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm(model.parameters(), 10.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0 or step == steps:
            seconds = time.perf_counter() - start
            print(f"step {step:5}  loss {np.mean(losses[-100:]):.3f}  {seconds:4.0f} s", flush=True)


def settle_norms(model: nn.Module, rng: np.random.Generator) -> None:
    """Measure the statistics that the batch norms use in eval mode anew, on large batches.

    In a small batch, a picture with strong features raises the variance by which it is divided.
    The running averages give it no such damping, so it grows from layer to layer until the
    detector sees shapes everywhere. Large batches behave as eval mode does.
    """
    norms = [each for each in model.modules() if isinstance(each, nn.BatchNorm2d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
    with lucid.no_grad():
        for _ in range(SETTLING_BATCHES):
            model(draw_batch(rng, SETTLING_BATCH_SIZE)[0])
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum


def count_hits(found: dict[str, lucid.Tensor], truth: Objects, least_iou: float) -> int:
    """The detections that have a shape's label and box. Each shape counts once."""
    iou = models.box_iou(found["boxes"], truth["boxes"]).data
    iou *= found["labels"].data[:, None] == truth["labels"]
    hits = 0
    for row in iou:
        if row.max() >= least_iou:
            iou[:, row.argmax()] = 0
            hits += 1
    return hits


def report(found: Sequence[dict[str, lucid.Tensor]], truths: Sequence[Objects]) -> None:
    shapes, guesses = (sum(len(each["labels"]) for each in side) for side in (truths, found))
    print(f"{len(truths)} fresh pictures, {shapes} shapes, {guesses} detections")
    for least_iou in 0.5, 0.75:
        hits = sum(count_hits(*pair, least_iou) for pair in zip(found, truths, strict=True))
        precision, recall = hits / max(1, guesses), hits / shapes
        print(f"IoU {least_iou:.2f}: precision {precision:.3f}, recall {recall:.3f}")


def plot(pictures: lucid.Tensor, found: Sequence[dict[str, lucid.Tensor]], path: str) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    figure = Figure((12, 6), layout="constrained")
    for axes, picture, objects in zip(figure.subplots(2, 4).flat, pictures, found, strict=False):
        pixels = picture.data.transpose(1, 2, 0).clip(-5, 5) / 10 + 0.5
        axes.imshow(pixels, extent=(0, SIDE, SIDE, 0))
        axes.set_axis_off()
        columns = [objects[key].data for key in ("boxes", "scores", "labels")]
        for box, score, label in zip(*columns, strict=True):
            axes.add_patch(Rectangle(box[:2], *(box[2:] - box[:2]), fill=False))
            text = f"{list(SHAPES)[label]} {score:.2f}"
            axes.text(*box[:2], text, size=7, backgroundcolor="white", clip_on=True)
    figure.savefig(path)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=700, help=f"batches of {BATCH_SIZE}")
    parser.add_argument("--pictures", type=int, default=500, help="how many to score on")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", help="a file for the trained weights")
    parser.add_argument("--weights", help="start from weights that --save wrote")
    parser.add_argument("--plot", help="an image file for the first eight results")
    options = parser.parse_args(arguments)
    if min(options.steps, options.seed) < 0 or options.pictures < 1:
        parser.error("--steps and --seed must be at least 0, and --pictures at least 1")
    # These would otherwise fail only after the training.
    if options.save and Path(options.save).suffix not in ("", ".lcd", ".safetensors"):
        parser.error(f"--save must end in .lcd or .safetensors, got {options.save}")
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error("--plot needs matplotlib: pip install matplotlib")
    for path in filter(None, (options.save, options.plot)):
        Path(path).parent.mkdir(parents=True, exist_ok=True)

    lucid.random.seed(options.seed)
    training, testing = np.random.default_rng(options.seed).spawn(2)
    model = models.efficientdet_d0(
        len(SHAPES), anchor_scale=3.0, drop_path_rate=0.0, weights=options.weights
    )
    train(model, training, options.steps)
    if options.steps:
        settle_norms(model, training)
    if options.save:
        lucid.save(model, options.save)

    pictures, truths = draw_batch(testing, options.pictures)
    found = []
    for start in range(0, len(pictures), BATCH_SIZE):
        found += model.predict(pictures[start : start + BATCH_SIZE], score_threshold=0.5)
    report(found, truths)
    if options.plot:
        plot(pictures, found, options.plot)


if __name__ == "__main__":
    main()
