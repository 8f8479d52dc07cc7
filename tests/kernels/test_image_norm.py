"""The kernels of batch, instance and group normalisation against their formula in float64."""

import numpy as np
import pytest

from lucid import _kernels
from tests.support import assert_close, noise, on_each_thread_count

EPS = 1e-5


def reference(x, grad, weight, bias, samples, groups, relu, fixed=None):
    """The result, the moments, and the three gradients, for (batch, channels, length) values."""
    x, grad = x.astype(float), grad.astype(float)
    grouped = (samples, len(x) // samples, groups, -1)

    def average(values):
        return values.reshape(grouped).mean((1, 3), keepdims=True)

    mean, variance = average(x), x.reshape(grouped).var((1, 3), keepdims=True)
    if fixed is not None:
        mean, variance = fixed.reshape(2, *mean.shape)
    spread = np.sqrt(variance + EPS)
    unit = ((x.reshape(grouped) - mean) / spread).reshape(x.shape)
    out = unit * weight[:, None] + bias[:, None]
    if relu:
        out, grad = np.maximum(out, 0), grad * (out > 0)
    scaled = grad * weight[:, None]
    grad_x = scaled.reshape(grouped)
    if fixed is None:
        grad_x = grad_x - average(scaled) - unit.reshape(grouped) * average(scaled * unit)
    moments = np.reshape([mean, variance], (2, samples, groups))
    return (
        out,
        moments,
        (grad_x / spread).reshape(x.shape),
        (grad * unit).sum((0, 2)),
        grad.sum((0, 2)),
    )


def check(x, samples, groups, relu=False, fixed=None):
    grad = noise(2, *x.shape, dtype=x.dtype)
    weight, bias = noise(3, 2, x.shape[1], dtype=x.dtype)

    def compute():
        moments = np.empty((2, samples, groups)) if fixed is None else fixed.copy()
        settings = (x, weight, bias, moments, fixed is None, EPS, relu)
        out = _kernels.normalize_channels(*settings)
        return out, moments, *_kernels.normalize_channels_backward(grad, *settings, True)

    results = on_each_thread_count(compute)
    expected = reference(x, grad, weight, bias, samples, groups, relu, fixed)
    for result, value in zip(results, expected, strict=True):
        assert_close(result, value, 1e-5 if x.dtype == np.float32 else 1e-9)
    np.testing.assert_allclose(results[1][1], expected[1][1], rtol=1e-5)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("shape", "samples", "groups"),
    [
        ((5, 1, 3), 1, 1),
        ((3, 17, 700), 1, 17),
        ((9, 600, 15), 1, 600),
        ((4, 15, 7), 4, 15),
        ((3, 33, 1100), 3, 3),
        ((70, 48, 1), 70, 1),
    ],
    ids=str,
)
def test_values_moments_and_gradients(isa, dtype, shape, samples, groups, relu):
    x = noise(1, *shape, dtype=dtype)
    check(x, samples, groups, relu)
    check(x, samples, groups, relu, fixed=noise(4, 2, samples, groups) / 2 + 0.6)


@pytest.mark.parametrize(("samples", "groups"), [(1, 6), (4, 6), (4, 2)])
@pytest.mark.parametrize("mean", [1e3, -1e6])
def test_a_mean_far_larger_than_the_spread(isa, mean, samples, groups):
    check(np.float32(mean + noise(1, 4, 6, 3000)), samples, groups)


def test_an_outlier_in_the_first_row(isa):
    x = noise(1, 2, 3, 5000, dtype="float32")
    x[0, :, 0] = 1e4
    check(x, 1, 3)


def test_a_constant_gives_exactly_the_bias(isa):
    x, bias = np.full((7, 3, 11), 1e7 / 3, np.float32), np.float32([1, 2, 3])
    moments = np.empty((2, 1, 3))
    out = _kernels.normalize_channels(x, None, bias, moments, True, EPS)
    assert (out == bias[:, None]).all() and not moments[1].any()


def test_nan_spoils_only_its_channel(isa):
    x = noise(1, 4, 5, 6, dtype="float32")
    x[2, 3, 1] = np.nan
    out = _kernels.normalize_channels(x, None, None, np.empty((2, 1, 5)), True, EPS, True)
    assert np.isnan(out[:, 3]).all() and np.isnan(out).sum() == out[:, 3].size


@pytest.mark.parametrize("shape", [(1, 1), (5, 17, 3), (3, 40, 30, 31), (0, 3, 2)], ids=str)
def test_channel_sums(isa, dtype, shape):
    x = noise(1, *shape, dtype=dtype)
    sums = on_each_thread_count(lambda: _kernels.channel_sums(x))
    assert_close(sums, x.astype(float).sum((0, *range(2, x.ndim))))


@pytest.mark.parametrize(
    "moments",
    [
        np.zeros((2, 1, 4)),
        np.zeros((2, 2, 6)),
        np.zeros((2, 1, 0)),
        np.zeros((2, 6)),
        np.zeros((2, 1, 6), np.float32),
        np.zeros((2, 1, 12))[..., ::2],
        np.broadcast_to(np.zeros((2, 1, 6)), (2, 1, 6)),
    ],
)
def test_unfit_moments_are_refused(moments):
    with pytest.raises(ValueError, match="moments must be"):
        _kernels.normalize_channels(np.zeros((3, 6, 2)), None, None, moments, True, EPS)
