"""The set loss: each object is matched to one query, and the other queries learn "no object"."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.arrays import Array
from lucid._tensor import Tensor, beside
from lucid.models._detection import checks
from lucid.models._detection.boxes import corners, generalized_iou
from lucid.models._detection.checks import Objects
from lucid.models._detection.matching import cheapest_assignment
from lucid.nn import functional as F

__all__ = ["LossWeights", "check_pairs", "check_targets", "matched", "set_loss"]

_V = TypeVar("_V", Array, Tensor)
_Pairs = tuple[Array, Array]  # An image's matched queries, and their objects.


class LossWeights(NamedTuple):
    classes: float
    l1: float
    giou: float
    no_object: float


def check_targets(targets: object, images: int, num_classes: int) -> list[Objects]:
    """Return each image's objects, whose boxes stay fractional centres and sizes."""
    objects = []
    for name, target in checks.one_per_image("targets", targets, images, "dict").items():
        labels, given = checks.entries_of(name, target, "class_id", "box")
        boxes = checks.check_rows(f"{name}['box']", given).numpy()
        if (odd := ~((boxes >= 0) & (boxes <= 1 + 1e-5)).all(1)).any():
            raise ValueError(
                f"{name}['box'] must hold (centre x, centre y, width, height) as fractions of the "
                f"image, got {boxes[odd][0].tolist()}"
            )
        kinds = checks.check_labels(f"{name}['class_id']", labels, len(boxes), range(num_classes))
        objects.append(Objects(boxes, kinds))
    return objects


def check_pairs(
    result: Sequence[tuple[ArrayLike, ArrayLike]], truths: Sequence[Objects], queries: int
) -> list[_Pairs]:
    """Return what a user's matcher gave, as arrays."""
    checks.one_per_image("matcher's result", result, len(truths), "pair")
    pairs = []
    for (rows, cols), objects in zip(result, truths, strict=True):
        count, known = checks.check_reals("matcher's queries", rows).size, range(len(objects.boxes))
        rows = checks.check_labels("matcher's queries", rows, count, range(queries))
        pairs.append((rows, checks.check_labels("matcher's objects", cols, count, known)))
    return pairs


def _box_costs(boxes: _V, truths: _V, weights: LossWeights) -> _V:
    giou = generalized_iou(*[corners(each[..., :2], each[..., 2:]) for each in (boxes, truths)])
    return weights.l1 * abs(boxes - truths).sum(-1) + weights.giou * (1 - giou)


def matched(
    logits: Tensor, boxes: Tensor, truths: Sequence[Objects], weights: LossWeights
) -> list[_Pairs]:
    """The pairs that cost least, by their boxes' losses and the chance of the right class."""
    checks.refuse_nan(chances := F.softmax(logits.detach()).numpy(), guessed := boxes.numpy())
    pairs = []
    for own, guesses, (wanted, labels) in zip(chances, guessed, truths, strict=True):
        costs = _box_costs(guesses[:, None], wanted, weights) - weights.classes * own[:, labels]
        pairs.append(cheapest_assignment(costs))
    return pairs


def set_loss(
    logits: Tensor,
    boxes: Tensor,
    truths: Sequence[Objects],
    pairs: Sequence[_Pairs],
    weights: LossWeights,
) -> Tensor:
    """The weighted mean cross entropy of all queries, plus the box losses per object."""
    no_object, dtype = logits.shape[2] - 1, logits.data.dtype
    classes, wanted = np.full(logits.shape[:2], no_object), np.zeros(boxes.shape, dtype)
    for image, (objects, (queries, found)) in enumerate(zip(truths, pairs, strict=True)):
        classes[image, queries] = objects.labels[found]
        wanted[image, queries] = objects.boxes[found]
    shares = np.where(classes == no_object, weights.no_object, 1).astype(dtype).ravel()
    labels = beside(classes.ravel(), logits)
    errors = F.cross_entropy(logits.reshape(-1, no_object + 1), labels, None, "none")
    class_loss = (errors * beside(shares, errors)).sum() / (float(shares.sum()) or 1)
    places = np.nonzero(classes != no_object)
    box_loss = _box_costs(boxes[places], beside(wanted[places], boxes), weights).sum()
    return weights.classes * class_loss + box_loss / max(1, len(places[0]))
