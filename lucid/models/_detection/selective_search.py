"""Proposals without learning: an image is cut into regions, which are merged by likeness."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lucid import _kernels, nn
from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_int, check_number
from lucid._ops.suppression import survivors
from lucid._tensor import Tensor, as_tensor, wrap
from lucid.models._detection.checks import check_boxes, check_numbers, check_positive, check_weight

__all__ = ["SelectiveSearch", "felzenszwalb_segmentation", "proposals_for"]

# Steps (down, across) to a pixel's neighbours; the first two connect 4 and all connect 8.
_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))
_WHITE = 255
# The paper's settings.
_SEGMENT_SIGMA, _TEXTURE_SIGMA = 0.8, 1.0
_COLOUR_BINS, _TEXTURE_BINS, _ORIENTATIONS = 25, 10, 8
_MAX_SIGMA = 100


def _check_image(image: ArrayLike) -> Array:
    return check_numbers("image", as_tensor("image", image).numpy(), (None, None, None)).astype(
        np.float64
    )


def _check_connectivity(connectivity: int) -> int:
    return check_choice("connectivity", check_int("connectivity", connectivity), (4, 8))


def _blurred(image: Array, sigma: float) -> Array:
    if sigma == 0:
        return image
    radius = math.ceil(4 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    for _ in range(2):
        padded = np.pad(image, ((0, 0), (radius, radius), (0, 0)), "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(weights), 1)
        image = np.einsum("chwk,k->cwh", windows, weights / weights.sum())
    return image


def _pixel_graph(image: Array, connectivity: int) -> tuple[Array, Array]:
    """The pairs (E, 2) of neighbouring pixels and their distances in colour, closest first."""
    height, width = image.shape[1:]
    numbers = np.arange(height * width).reshape(height, width)
    pairs, distances = [], []
    for down, across in _STEPS[: connectivity // 2]:
        left, right = max(0, -across), max(0, across)
        here = np.s_[..., : height - down, left : width - right]
        there = np.s_[..., down:, right : width - left]
        pairs.append(np.stack([numbers[here].ravel(), numbers[there].ravel()], 1))
        distances.append(np.linalg.norm(image[here] - image[there], axis=0).ravel())
    weights = np.concatenate(distances)
    order = np.argsort(weights, kind="stable")
    return np.concatenate(pairs)[order], weights[order]


def _segments(pixels: int, graph: tuple[Array, Array], k: float, min_size: int) -> Array:
    """Each pixel's region. Regions are numbered in the order of their first pixels."""
    roots = _kernels.segment_graph(pixels, *graph, k, min(min_size, pixels))
    _, firsts, regions = np.unique(roots, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[regions]


def felzenszwalb_segmentation(
    image: ArrayLike,
    k: float = 500.0,
    min_size: int = 20,
    connectivity: int = 8,
    sigma: float = 0.0,
) -> Tensor:
    """Return the region numbers (H, W) of an image (C, H, W) (Felzenszwalb and Huttenlocher, 2004).

    A larger `k`, which is in the image's units, gives larger regions, and none has fewer than
    `min_size` pixels. Each pixel has 4 or 8 neighbours. A Gaussian of `sigma` pixels blurs first.
    """
    pixels = _check_image(image)
    options = check_weight("k", k), check_int("min_size", min_size, 0)
    connectivity = _check_connectivity(connectivity)
    sigma = check_number("sigma", sigma, 0, _MAX_SIGMA)
    graph = _pixel_graph(_blurred(pixels, sigma), connectivity)
    return wrap(_segments(pixels[0].size, graph, *options).reshape(pixels.shape[1:]))


def _binned(fractions: Array, bins: int) -> Array:
    return (fractions * bins).clip(0, bins - 1).astype(np.uint8).reshape(len(fractions), -1)


def _texture_bins(image: Array) -> Array:
    """For each channel and orientation, the bin of each pixel's slope."""
    smooth = np.pad(_blurred(image, _TEXTURE_SIGMA), ((0, 0), (1, 1), (1, 1)), "edge")
    down = smooth[:, 2:, 1:-1] - smooth[:, :-2, 1:-1]
    across = smooth[:, 1:-1, 2:] - smooth[:, 1:-1, :-2]
    # The floor keeps the rounding errors of a flat image from counting as texture.
    steepest = max(np.hypot(down, across).max(), 1)
    angles = np.arange(_ORIENTATIONS) * 2 * math.pi / _ORIENTATIONS
    slopes = (math.cos(angle) * across + math.sin(angle) * down for angle in angles)
    return np.concatenate([_binned(each / steepest, _TEXTURE_BINS) for each in slopes])


def _histograms(regions: Array, sizes: Array, planes: Array, bins: int) -> Array:
    """A row for each region, with every plane's histogram, that sums to one."""
    starts = regions * bins
    counts = [np.bincount(starts + plane, minlength=len(sizes) * bins) for plane in planes]
    return np.hstack([each.reshape(-1, bins) for each in counts]) / (len(planes) * sizes[:, None])


class _Hierarchy:
    """The regions of one segmentation, followed by those that merging them makes."""

    def __init__(self, regions: Array, width: int, colours: Array, textures: Array) -> None:
        sizes = np.bincount(regions)
        self.count, self.area = len(sizes), len(regions)
        places = np.stack(np.divmod(np.argsort(regions, kind="stable"), width)[::-1], 1)
        starts = sizes.cumsum() - sizes
        boxes = np.minimum.reduceat(places, starts), np.maximum.reduceat(places, starts) + 1
        looks = (
            _histograms(regions, sizes, colours, _COLOUR_BINS),
            _histograms(regions, sizes, textures, _TEXTURE_BINS),
        )
        self.sizes, self.boxes, self.looks = (
            np.concatenate([each, np.zeros_like(each[1:])])
            for each in (sizes, np.hstack(boxes), np.hstack(looks, dtype=np.float32))
        )

    def _around(self, one: int, others: int | list[int]) -> tuple[Array, Array]:
        box, boxes = self.boxes[one], self.boxes[others]
        return np.minimum(box[:2], boxes[..., :2]), np.maximum(box[2:], boxes[..., 2:])

    def _rated(self, one: int, others: list[int]) -> list[tuple[float, int, int]]:
        """Heap entries: the likeness in colour, texture, size and fill, negated, and the pair."""
        low, high = self._around(one, others)
        # The size term is 1 - joint / area and the fill term 1 - (box - joint) / area.
        likeness = np.minimum(self.looks[one], self.looks[others]).sum(1)
        likeness = likeness + 2 - (high - low).prod(1) / self.area
        return [(-each, one, other) for each, other in zip(likeness.tolist(), others, strict=True)]

    def merged_boxes(self, touching: Array) -> Array:
        """Merge the most alike of the `touching` pairs until one region is left. It comes first."""
        neighbours: dict[int, set[int]] = {region: set() for region in range(self.count)}
        for a, b in touching.tolist():
            neighbours[a].add(b)
            neighbours[b].add(a)
        heap = []
        for one, others in neighbours.items():
            heap += self._rated(one, [other for other in others if other > one])
        heapq.heapify(heap)
        for new in range(self.count, len(self.sizes)):
            _, a, b = heapq.heappop(heap)
            while a not in neighbours or b not in neighbours:
                _, a, b = heapq.heappop(heap)
            self.sizes[new] = size = self.sizes[a] + self.sizes[b]
            self.looks[new] = self.sizes[[a, b]] @ self.looks[[a, b]] / size
            self.boxes[new] = np.concatenate(self._around(a, b))
            neighbours[new] = (neighbours.pop(a) | neighbours.pop(b)) - {a, b}
            for entry in self._rated(new, list(neighbours[new])):
                neighbours[entry[2]] -= {a, b}
                neighbours[entry[2]].add(new)
                heapq.heappush(heap, entry)
        return self.boxes[::-1]


class SelectiveSearch(nn.Module):
    """Proposes boxes for the objects in an image (Uijlings et al., 2013).

    For each `k` in `scales`, the regions of `felzenszwalb_segmentation` are merged by colour,
    texture, size and fit. Boxes from late merges come first. One that overlaps an earlier one by
    more than `iou_thresh` is dropped, and at most `max_boxes` are kept.
    """

    def __init__(
        self,
        scales: Sequence[float] = (50, 100, 150, 300),
        min_size: int = 20,
        connectivity: int = 8,
        max_boxes: int = 2000,
        iou_thresh: float = 0.8,
    ) -> None:
        super().__init__()
        self.scales = tuple(check_positive("scales", scales, (None,)).tolist())
        self.min_size = check_int("min_size", min_size, 0)
        self.connectivity = _check_connectivity(connectivity)
        self.max_boxes = check_int("max_boxes", max_boxes, 0)
        self.iou_thresh = check_number("iou_thresh", iou_thresh, 0, 1)

    def forward(self, image: ArrayLike) -> Tensor:
        """Return integer boxes (M, 4), both ends included, for an image (3, H, W) in 0..255."""
        pixels = _check_image(image)
        if len(pixels) > 4:
            raise ValueError(f"image must have shape (3, H, W), channels first, got {pixels.shape}")
        graph = _pixel_graph(_blurred(pixels, _SEGMENT_SIGMA), self.connectivity)
        looks = _binned(pixels / _WHITE, _COLOUR_BINS), _texture_bins(pixels)
        hierarchies = []
        for k in self.scales:
            regions = _segments(pixels[0].size, graph, k, self.min_size)
            hierarchy = _Hierarchy(regions, pixels.shape[2], *looks)
            first, second = regions[graph[0].T]
            codes = np.unique((first * hierarchy.count + second)[first != second])
            hierarchies.append(hierarchy.merged_boxes(np.stack(divmod(codes, hierarchy.count), 1)))
        boxes = np.concatenate(hierarchies)
        ranks = np.concatenate([np.arange(len(each)) for each in hierarchies])
        kept = survivors(boxes, -ranks, np.zeros_like(ranks), self.iou_thresh, limit=self.max_boxes)
        return wrap(boxes[kept] - [0, 0, 1, 1])


def proposals_for(search: nn.Module, image: Array) -> Array:
    """What a selective search proposes for an image of any range, which is stretched to 0..255."""
    pixels = _check_image(image)
    pixels -= pixels.min()
    return check_boxes("proposals", search(wrap(pixels * (_WHITE / (pixels.max() or 1)))))
