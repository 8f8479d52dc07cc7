"""pad, unfold and Unfold."""

import numpy as np
import pytest

from lucid import nn
from lucid.nn import functional as F
from tests.support import assert_close, check_gradients, leaf, noise

NUMPY_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize("kind", ["float16", "float32", "int64", "bool"])
def test_pad_starts_at_the_last_axis(mode, kind):
    x = (noise(0, 2, 3, 4) * 2).astype(np.int64).astype(kind)
    expected = np.pad(x, [(0, 0), (2, 0), (1, 3)], NUMPY_MODES[mode])
    np.testing.assert_array_equal(F.pad(x, (1, 3, 2, 0), mode).data, expected, strict=True)


@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize("amounts", [(), (3, 2), (-1, 2, 2, -1), (0, 0, 0, 0, 1, 1), (-2, -2)])
def test_pad_gradients(mode, amounts):
    x = leaf(noise(0, 2, 4, 4))
    check_gradients(lambda: F.pad(x, amounts, mode), x)


@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_pad_copies_and_keeps_channels_last(mode):
    x = noise(0, 2, 4, 4, 3).transpose(0, 3, 1, 2)
    assert F.pad(x, (1, 1, 1, 1), mode).data.transpose(0, 2, 3, 1).flags.c_contiguous
    assert not np.shares_memory(F.pad(x, (0, 0), mode).data, x)


def test_pad_with_a_value_and_a_crop():
    out = F.pad(np.float32([1, 2, 3]), (-1, 2), value=-np.inf)
    assert out.data.tolist() == [2, 3, -np.inf, -np.inf]


def test_unfold_layouts():
    x = np.float32([[[[0, 1, 2], [3, 4, 5]]]])
    assert nn.Unfold(2, 1, 0)(x).data.tolist() == [[[0, 1], [1, 2], [3, 4], [4, 5]]]
    assert F.unfold(x, (2, 2), (1, 1), (0, 0), (1, 1)).data.tolist() == [[0, 1, 3, 4], [1, 2, 4, 5]]


@pytest.mark.parametrize("sizes", [(7,), (5, 4), (3, 4, 5)])
def test_unfold_rows_are_patches(sizes):
    x, rank = leaf(noise(0, 2, 2, *sizes)), len(sizes)
    padded = np.pad(x.data, [(0, 0)] * 2 + [(1, 1)] * rank)
    expected = [
        image[(..., *(slice(2 * i, 2 * i + 3, 2) for i in corner))].ravel()
        for image in padded
        for corner in np.ndindex(*((size + 1) // 2 for size in sizes))
    ]
    assert_close(F.unfold(x, 2, 2, 1, 2), expected)
    check_gradients(lambda: F.unfold(x, 2, 2, 1, 2), x)


def test_unfold_layer_gradient():
    x = leaf(noise(0, 2, 2, 4, 5))
    check_gradients(lambda: nn.Unfold((2, 3), (1, 2), (0, 1))(x), x)


IMAGES = np.zeros((1, 2, 3, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.pad(IMAGES, 1), "two integers for each"),
        (lambda: F.pad(IMAGES, (1, 1, 1)), "two integers for each"),
        (lambda: F.pad(IMAGES, (1,) * 10), "two integers for each"),
        (lambda: F.pad(IMAGES, (1, 1.5)), "pad must be an integer"),
        (lambda: F.pad(IMAGES, (-2, -2)), "crops more than axis 3"),
        (lambda: F.pad(IMAGES, (3, 0), "reflect"), "at most 2 on axis 3"),
        (lambda: F.pad(IMAGES, (0, 4), "circular"), "at most 3 on axis 3"),
        (lambda: F.pad(IMAGES[..., :0], (0, 1), "replicate"), "at most 0"),
        (lambda: F.pad(IMAGES, (1, 1), "reflect", 2), "value needs mode='constant'"),
        (lambda: F.pad(IMAGES, (1, 1), "edge"), "mode must be one of"),
        (lambda: F.pad(IMAGES, (1, 1), value="0"), "value must be a number"),
        (
            lambda: F.pad(np.uint8([1]), (1, 1), value=-1),
            "value must be a number that uint8 can hold",
        ),
        (
            lambda: F.pad(np.int64([1]), (1, 1), value=0.5),
            "value must be a number that int64 can hold",
        ),
        (lambda: F.unfold(IMAGES, 2, 1, 0, 3), r"larger than input_ of shape \(1, 2, 3, 3\)"),
        (lambda: F.unfold(IMAGES, 2, 0, 0, 1), "stride must be at least 1"),
        (lambda: nn.Unfold(2, 1, -1), "padding must be at least 0"),
        (lambda: nn.Unfold(2, 1, 0)(IMAGES[0]), r"Unfold: input_ must have shape \(N, C, H, W\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
