"""Which object each anchor, region or query should find."""

import numpy as np

from lucid._base.arrays import Array
from lucid._base.generator import generator
from lucid.models._detection.boxes import overlaps

__all__ = ["BACKGROUND", "IGNORED", "balanced_sample", "cheapest_assignment", "match"]

BACKGROUND, IGNORED = -1, -2  # As the focal loss reads them.


def match(
    boxes: Array, anchors: Array, background_iou: float, object_iou: float, *, claim: bool = True
) -> Array:
    """For each anchor, the index of the box that it should find, or BACKGROUND or IGNORED.

    Its best overlap decides: at least `object_iou`, or below `background_iou`. With `claim`, each
    box also takes its best unclaimed anchor, or a small or thin one would never be learned.
    """
    if not len(boxes) or not len(anchors):
        return np.full(len(anchors), BACKGROUND)
    iou = overlaps(boxes, anchors)
    best = iou.max(0)
    matches = np.where(best < background_iou, BACKGROUND, IGNORED)
    close = np.flatnonzero(best >= object_iou)
    matches[close] = iou[:, close].argmax(0)
    for index, row in enumerate(iou if claim else ()):
        anchor = row.argmax()
        if row[anchor] > 0:
            matches[anchor] = index
            iou[:, anchor] = 0
    return matches


def balanced_sample(matches: Array, count: int, object_share: float) -> Array:
    """Up to `count` random indices: at most a share with objects, and then background."""

    def drawn(candidates: Array, most: int) -> Array:
        indices = np.flatnonzero(candidates)
        return indices if len(indices) <= most else generator().choice(indices, most, replace=False)

    found = drawn(matches >= 0, max(1, int(count * object_share)))
    return np.concatenate([found, drawn(matches == BACKGROUND, count - len(found))])


def cheapest_assignment(costs: Array) -> tuple[Array, Array]:
    """The rows and columns of the one-to-one pairs whose finite costs have the least sum.

    This is the Hungarian method: each row in turn is added along the shortest path to a free
    column, under prices that keep every reduced cost from being negative.
    """
    if len(costs) > costs.shape[1]:
        return cheapest_assignment(costs.T)[::-1]
    rows, cols = costs.shape
    row_prices, col_prices = np.zeros(rows), np.zeros(cols)
    row_of, col_of = np.full(cols, -1), np.full(rows, -1)
    for start in range(rows):
        distances, came_from = np.full(cols, np.inf), np.zeros(cols, np.int64)
        unseen = np.ones(cols, bool)
        row, reach = start, 0.0
        while row >= 0:
            through = costs[row] - col_prices + (reach - row_prices[row])
            shorter = unseen & (through < distances)
            distances[shorter], came_from[shorter] = through[shorter], row
            col = np.where(unseen, distances, np.inf).argmin()
            unseen[col], reach, row = False, distances[col], row_of[col]
        passed = np.flatnonzero(~unseen & (row_of >= 0))
        row_prices[start] += reach
        row_prices[row_of[passed]] += reach - distances[passed]
        col_prices[passed] -= reach - distances[passed]
        while col >= 0:
            row = row_of[col] = came_from[col]
            col_of[row], col = col, col_of[row]
    return np.arange(rows), col_of
