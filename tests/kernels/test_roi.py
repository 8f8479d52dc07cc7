import numpy as np
import pytest

from lucid import _kernels
from tests.support import assert_close, noise, on_each_thread_count

HEIGHT, WIDTH, SIZE = 9, 7, (3, 2)
ODD_BOXES = [[0, 0, 7, 9], [2, 3, 2, 3], [-9, -9, 20, 4], [30, 30, 40, 40], [-0.6, 8.2, 0.1, 9.7]]


def regions(count):
    boxes = np.sort(noise(2, count, 2, 2) * 6 + 4, 1).reshape(-1, 4)
    return np.r_[boxes, ODD_BOXES], np.arange(count + len(ODD_BOXES)) % 2 * 2


def shares(low, high, bins, samples, pixels):
    """How much each bin takes from each pixel along one axis."""
    places = low + (np.arange(bins * samples) + 0.5) * (high - low) / (bins * samples) - 0.5
    tents = np.maximum(1 - abs(places.clip(0, pixels - 1)[:, None] - np.arange(pixels)), 0)
    tents[(places < -1) | (places > pixels)] = 0
    return tents.reshape(bins, samples, pixels).mean(1)


def windows(low, high, bins, pixels):
    first = int(np.clip(np.floor(low), 0, pixels - 1))
    length = int(np.clip(np.ceil(high), first + 1, pixels)) - first
    return [
        slice(first + i * length // bins, first - (-(i + 1) * length // bins)) for i in range(bins)
    ]


def both_passes(maps, boxes, owners, samples, grad):
    bins, choices = _kernels.roi_bins(maps, boxes, owners, SIZE, samples, True)
    return bins, _kernels.roi_bins_backward(grad, boxes, owners, maps.shape, samples, choices)


@pytest.mark.parametrize(("channels", "samples"), [(1, 1), (15, 2), (16, 3), (17, 16), (70, 2)])
def test_alignment(isa, dtype, channels, samples):
    maps, (boxes, owners) = noise(1, 3, channels, HEIGHT, WIDTH, dtype=dtype), regions(40)
    grad = noise(3, len(boxes), channels, *SIZE, dtype=dtype)
    down = np.array([shares(box[1], box[3], SIZE[0], samples, HEIGHT) for box in boxes])[:, None]
    across = np.array([shares(box[0], box[2], SIZE[1], samples, WIDTH) for box in boxes])[:, None]
    expected = np.zeros(maps.shape)
    np.add.at(expected, owners, down.mT @ grad @ across)
    bins, spread = on_each_thread_count(lambda: both_passes(maps, boxes, owners, samples, grad))
    assert_close(bins, down @ maps[owners] @ across.mT)
    assert_close(spread, expected)


@pytest.mark.parametrize("channels", [1, 15, 16, 17, 70])
def test_pooling(isa, dtype, channels):
    maps, (boxes, owners) = noise(1, 3, channels, HEIGHT, WIDTH, dtype=dtype).round(1), regions(30)
    maps[0, 0, 4, 3], maps[2, 0] = np.nan, -np.inf
    grad = noise(3, len(boxes), channels, *SIZE, dtype=dtype)
    maxima, expected, each = np.zeros(grad.shape), np.zeros(maps.shape), np.arange(channels)
    for r, (box, image) in enumerate(zip(boxes, owners, strict=True)):
        for i, rows in enumerate(windows(box[1], box[3], SIZE[0], HEIGHT)):
            for j, cols in enumerate(windows(box[0], box[2], SIZE[1], WIDTH)):
                window = maps[image, :, rows, cols]
                y, x = np.divmod(window.reshape(channels, -1).argmax(1), window.shape[2])
                maxima[r, :, i, j] = window[each, y, x]
                expected[image, each, rows.start + y, cols.start + x] += grad[r, :, i, j]
    bins, spread = on_each_thread_count(lambda: both_passes(maps, boxes, owners, 0, grad))
    np.testing.assert_array_equal(bins, maxima)
    assert_close(spread, expected)
