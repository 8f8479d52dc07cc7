"""The pooling kernels against a float64 loop over the windows."""

import numpy as np
import pytest

from lucid import _kernels
from lucid._ops.channels_last import WindowAxis
from tests.support import assert_close, noise, on_each_thread_count

GEOMETRIES = {
    "overlapping": (WindowAxis(9, 5, 3, 2, 1, 1), WindowAxis(8, 4, 3, 2, 1, 1)),
    "with gaps": (WindowAxis(11, 3, 2, 4),),
    "3-d": (WindowAxis(3, 2, 2), WindowAxis(4, 2, 2, 2), WindowAxis(5, 6, 2, 1, 1, 1)),
    "adaptive": (WindowAxis(7, 3), WindowAxis(2, 5)),
    "adaptive, long": (WindowAxis(700, 2),),
}


def positions(axis, index, adaptive):
    if adaptive:
        return range(index * axis.input // axis.output, -(-(index + 1) * axis.input // axis.output))
    start = index * axis.stride - axis.padding
    return range(max(start, 0), min(start + axis.kernel, axis.input))


def reference(x, grad, axes, kind, adaptive):
    out, grad_x = np.zeros(grad.shape), np.zeros(x.shape)
    for index in np.ndindex(grad.shape[2:]):
        ranges = [positions(axis, i, adaptive) for axis, i in zip(axes, index, strict=True)]
        where = (..., *np.ix_(*ranges))
        window = np.float64(x[where]).reshape(*x.shape[:2], -1)
        if kind == "max":
            shares = np.arange(window.shape[2]) == window.argmax(2)[..., None]
        else:
            padded = kind == "padded_mean" and not adaptive
            count = np.prod([axis.kernel for axis in axes]) if padded else window.shape[2]
            shares = np.full(window.shape, 1 / count)
        out[..., *index] = (window * shares).sum(2)
        grad_x[where] += (shares * grad[..., *index, None]).reshape(x[where].shape)
    return out, grad_x


def both_passes(x, grad, axes, kind, adaptive):
    out, choices = _kernels.pool_windows(x, axes, kind, adaptive, True)
    return out, _kernels.pool_windows_backward(grad, axes, kind, adaptive, choices)


@pytest.mark.parametrize("kind", ["max", "mean", "padded_mean"])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_values_and_gradients(isa, dtype, name, kind):
    axes, adaptive = GEOMETRIES[name], name.startswith("adaptive")
    for batch, channels in [(1, 1), (2, 16), (13, 83)]:
        x = noise(1, batch, channels, *[axis.input for axis in axes], dtype=dtype)
        grad = noise(2, batch, channels, *[axis.output for axis in axes], dtype=dtype)
        arguments = (x, grad, axes, kind, adaptive)
        results = on_each_thread_count(lambda arguments=arguments: both_passes(*arguments))
        for result, expected in zip(results, reference(*arguments), strict=True):
            assert_close(result, expected)


def test_maximum_of_nan_infinity_and_ties(isa, dtype):
    x = np.array([[[1, np.nan, 3, -np.inf, -np.inf, -np.inf, 2, 5, 5]]], dtype)
    out, grad = both_passes(x, np.ones((1, 1, 3), dtype), (WindowAxis(9, 3, 3, 3),), "max", False)
    np.testing.assert_array_equal(out.ravel(), [np.nan, -np.inf, 5])
    np.testing.assert_array_equal(grad.ravel(), [0, 1, 0, 1, 0, 0, 0, 1, 0])


def test_mean_of_a_million_values_is_accurate():
    x = np.full((1, 1, 10**6), 0.1, np.float32)
    out, _ = _kernels.pool_windows(x, (WindowAxis(10**6, 1),), "mean", True, False)
    assert_close(out, [[[0.1]]])


def test_windows_and_choices_outside_the_image_touch_nothing():
    axes, grad = (WindowAxis(2, 9, 2, 3, 1, 7),), np.ones((1, 1, 9))
    out, _ = _kernels.pool_windows(np.array([[[1.0, 2.0]]]), axes, "max", False, False)
    np.testing.assert_array_equal(out.ravel(), [-np.inf] * 2 + [1] + [-np.inf] * 6)
    assert not _kernels.pool_windows_backward(grad, axes, "max", False, 1e300 * grad).any()


def test_bad_arguments_are_refused():
    x, axes = np.zeros((2, 3, 4)), (WindowAxis(4, 2, 2, 2),)
    with pytest.raises(ValueError, match="kind must be one of"):
        _kernels.pool_windows(x, axes, "median", False, False)
    with pytest.raises(ValueError, match=r"x must have shape \(2, 3, 4\)"):
        _kernels.pool_windows(x[..., :3], axes, "max", False, False)
    with pytest.raises(TypeError, match="choices must be an array"):
        _kernels.pool_windows_backward(x[..., :2], axes, "max", False, None)
