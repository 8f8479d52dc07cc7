"""interpolate, Upsample, affine_grid, grid_sample and rotate."""

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.support import assert_close, check_gradients, leaf, noise

MODES = ["nearest", "nearest-exact", "bilinear", "bicubic", "area"]


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


@pytest.mark.parametrize(
    ("values", "size", "options", "expected"),
    [
        ([0, 4], 4, {}, [0, 1, 3, 4]),
        ([0, 3], 4, {"align_corners": True}, [0, 1, 2, 3]),
        ([0, 4], 4, {"mode": "nearest"}, [0, 0, 4, 4]),
        ([1, 2, 3, 4, 5], 2, {"mode": "nearest"}, [1, 3]),
        ([1, 2, 3, 4, 5], 2, {"mode": "nearest-exact"}, [2, 4]),
        ([1, 2, 3, 4, 5], 3, {"mode": "area"}, [1.5, 3, 4.5]),
        ([0, 0, 7, 0], 2, {"antialias": True}, [1, 3]),
        ([0, 32, 0, 0], 2, {"mode": "bicubic"}, [19, -3]),
    ],
)
def test_values_of_a_row(values, size, options, expected):
    out = F.interpolate(np.float32([[[values]]]), (1, size), **options)
    assert out.data.dtype == np.float32
    assert_close(out, [[[expected]]])


def test_nearest_upsampling_adds_up_the_gradients_of_copies():
    x = leaf([[[1.0, 2.0]]])
    nn.Upsample(3)(x).backward()
    assert_close(x.grad, [[[2, 1]]])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("old", "new"), [((5,), (8,)), ((3, 5), (7, 2)), ((2, 3, 2), (3, 2, 5))])
def test_interpolate_gradients(mode, old, new):
    x = leaf(noise(0, 2, 2, *old))
    check_gradients(lambda: F.interpolate(x, new, mode), x)
    if mode in ("bilinear", "bicubic"):
        check_gradients(lambda: F.interpolate(x, new, mode, True, antialias=True), x)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sizes", [(6,), (4, 5), (3, 4, 2)])
def test_channels_last_stays_so_both_ways(mode, sizes):
    plain = leaf(noise(0, 2, 5, *sizes, dtype="float32"))
    last = lucid.Tensor(channels_last(plain.data), requires_grad=True)
    expected, out = (nn.Upsample(scale_factor=2, mode=mode)(x) for x in (plain, last))
    assert_close(out, expected)
    assert expected.data.flags.c_contiguous
    assert np.moveaxis(out.data, 1, -1).flags.c_contiguous

    seed = noise(1, *out.shape, dtype="float32")
    (grad,) = out._node.vjp(seed)
    expected.backward(gradient=seed)
    assert_close(grad, plain.grad)
    assert np.moveaxis(grad, 1, -1).flags.c_contiguous


def test_dtypes():
    labels = np.int64([[[2**60 + 1, 3]]])
    assert F.interpolate(labels, 3, "nearest").data.tolist() == [[[2**60 + 1, 2**60 + 1, 3]]]
    assert F.interpolate(np.uint8([[[0, 255]]]), 3).data.tolist() == [[[0, 127.5, 255]]]
    assert F.interpolate(np.float16([[[0, 1]]]), 3).data.dtype == np.float16
    assert F.rotate(np.uint8([[[[1, 2], [3, 4]]]]), 90).data.dtype == np.uint8


def test_infinity_spreads_only_to_outputs_that_read_it():
    out = F.interpolate(np.float32([[[1, np.inf, 2]]]), 5, align_corners=True)
    assert out.data.tolist() == [[[1, np.inf, np.inf, np.inf, 2]]]


def test_empty_batches():
    x = leaf(np.zeros((0, 2, 3, 3)))
    for out in (
        F.interpolate(x, 5),
        F.grid_sample(x, F.affine_grid(x.data[:, :, 0], (0, 2, 5, 5))),
    ):
        assert out.shape == (0, 2, 5, 5)
        out.backward()
    assert x.grad.shape == x.shape


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("sizes", [(3, 4), (2, 1, 3)])
def test_identity_grid_copies_the_input(sizes, align_corners):
    x, theta = noise(0, 1, 2, *sizes), np.eye(len(sizes), len(sizes) + 1)[None]
    grid = F.affine_grid(theta, x.shape, align_corners)
    assert_close(F.grid_sample(x, grid, align_corners=align_corners), x)


@pytest.mark.parametrize(
    ("padding_mode", "expected"),
    [("zeros", [1, 4, 3, 0]), ("border", [2, 4, 6, 6]), ("reflection", [4, 4, 4, 2])],
)
def test_what_lies_outside(padding_mode, expected):
    grid = np.float32([[[[-2, 0], [0, 0], [2, 0], [3, 0]]]])
    out = F.grid_sample(np.float32([[[[2, 6]]]]), grid, padding_mode=padding_mode)
    assert_close(out, [[[expected]]])


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_points_that_are_not_finite(mode):
    grid = np.float32([[[[np.nan, 0], [np.inf, 0], [0, -1e30], [1, 1]]]])
    out = F.grid_sample(np.ones((1, 1, 2, 2), np.float32), grid, mode)
    assert_close(out, [[[[np.nan, 0, 0, 1]]]])


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("sizes", [(3, 4), (2, 3, 2)])
def test_warping_gradients(sizes, mode, padding_mode):
    x, theta = leaf(noise(0, 1, 2, *sizes)), leaf(noise(1, 1, len(sizes), len(sizes) + 1))
    aligned = len(sizes) == 2
    check_gradients(
        lambda: F.grid_sample(
            x, F.affine_grid(theta, x.shape, aligned), mode, padding_mode, aligned
        ),
        x,
        theta,
    )


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_quarter_turns(mode):
    x = noise(0, 5, 2, 4, 4)
    out = F.rotate(x, [0, 90, 180, -90, 360], mode=mode)
    assert_close(out, [np.rot90(image, k, (1, 2)) for k, image in enumerate(x)])


def test_no_rotation_changes_nothing():
    for x in (np.float32([[[[1, 2], [3, 4]]]]), noise(0, 2, 3, 5, 7)):
        np.testing.assert_array_equal(F.rotate(x, 0).data, x, strict=True)


def test_rotation_about_a_point():
    x = np.float32([[[[1, 2, 3], [4, 5, 6]]]])
    assert F.rotate(x, np.array(180), (1, 1)).data.tolist() == [[[[5, 4, 0], [2, 1, 0]]]]
    assert F.rotate(x, 180, (1, 1), padding_mode="border").data[0, 0, :, 2].tolist() == [4, 1]


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_rotation_gradient(mode):
    x = leaf(noise(0, 2, 2, 5, 4))
    check_gradients(lambda: F.rotate(x, [25, 44], mode=mode), x)


@pytest.mark.parametrize("shape", [(3, 2, 7, 4), (3, 1, 1, 9), (3, 0, 2, 2), (0, 3, 4, 4)])
def test_nearest_rotation_matches_its_formula(shape):
    x = channels_last(2**60 + np.arange(np.prod(shape)).reshape(shape))
    angles, expected = [17.0, -128.0, 301.0][: len(x)], np.zeros(shape, np.int64)
    for n, row, col in np.ndindex(len(x), *shape[2:]):
        offset = complex(col + 0.5 - 1.2, row + 0.5 - 0.7)
        source = complex(1.2, 0.7) + offset * np.exp(1j * np.radians(angles[n]))
        if 0 <= source.imag < shape[2] and 0 <= source.real < shape[3]:
            expected[n, :, row, col] = x[n, :, int(source.imag), int(source.real)]
    np.testing.assert_array_equal(F.rotate(x, angles, (1.2, 0.7)).data, expected, strict=True)


IMAGES = np.zeros((2, 3, 4, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.interpolate(IMAGES), "either size or scale_factor"),
        (lambda: F.interpolate(IMAGES, 2, scale_factor=2), "either size or scale_factor"),
        (lambda: F.interpolate(IMAGES, (2, 2, 2)), "size must be one number or 2 of them"),
        (lambda: F.interpolate(IMAGES, (2, 0)), "size must be at least 1, got 0"),
        (lambda: F.interpolate(IMAGES, 2.5), "size must be an integer"),
        (lambda: F.interpolate(IMAGES, scale_factor=0.1), "leaves nothing"),
        (lambda: F.interpolate(IMAGES, scale_factor=np.inf), "scale_factor must be in"),
        (lambda: F.interpolate(IMAGES, 2, "lanczos"), "mode must be one of"),
        (lambda: F.interpolate(IMAGES, 2, "area", antialias=True), "antialias needs"),
        (lambda: F.interpolate(IMAGES[0, 0], 2), r"interpolate: input_ .* got \(4, 4\)"),
        (lambda: F.interpolate(IMAGES[..., :0], 2), "no empty spatial axis"),
        (lambda: F.interpolate(IMAGES * 1j, 2), "must be real"),
        (lambda: nn.Upsample(), "either size or scale_factor"),
        (lambda: nn.Upsample(scale_factor=(2, -1)), "scale_factor must be in"),
        (lambda: F.affine_grid(np.zeros((1, 2, 3)), IMAGES.shape), r"shape \(2, 2, 3\)"),
        (lambda: F.affine_grid(np.zeros((1, 2, 3)), (4, 4)), "size must be"),
        (lambda: F.grid_sample(IMAGES, np.zeros((2, 4, 4, 3))), r"shape \(2, H, W, 2\)"),
        (lambda: F.grid_sample(IMAGES, IMAGES[..., :2], padding_mode="wrap"), "padding_mode"),
        (lambda: F.rotate(IMAGES, np.nan), "angle must be in"),
        (lambda: F.rotate(IMAGES, [1, 2, 3]), "angle must be one number or 2"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
