"""The convolution kernels against a float64 loop over the taps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import _kernels
from lucid._ops.channels_last import WindowAxis
from tests.support import assert_close, noise, on_each_thread_count


def axis(size, kernel, stride=1, padding=0, dilation=1):
    output = (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
    return WindowAxis(size, output, kernel, stride, dilation, padding)


def reference(x, weight, grad, axes, groups):
    """The output, and the gradients of the input and the weight."""
    x, weight, grad = (a.astype(float) for a in (x, weight, grad))
    batch, inner = len(x), tuple(slice(a.padding, a.padding + a.input) for a in axes)
    padded = np.pad(x, [(0, 0), (0, 0), *[(a.padding,) * 2 for a in axes]])
    out, grad_x, grad_weight = np.zeros_like(grad), np.zeros_like(padded), np.zeros_like(weight)
    grads = grad.reshape(batch, groups, len(weight) // groups, -1)
    for tap in np.ndindex(weight.shape[2:]):
        where = (
            ...,
            *(
                slice(t * a.dilation, t * a.dilation + (a.output - 1) * a.stride + 1, a.stride)
                for t, a in zip(tap, axes, strict=True)
            ),
        )
        seen = padded[where].reshape(batch, groups, weight.shape[1], -1)
        matrices = weight[..., *tap].reshape(groups, -1, weight.shape[1])
        out += (matrices @ seen).reshape(out.shape)
        grad_x[where] += (matrices.mT @ grads).reshape(padded[where].shape)
        grad_weight[..., *tap] = (grads @ seen.mT).sum(0).reshape(weight.shape[:2])
    return out, grad_x[..., *inner], grad_weight


def operands(batch, inputs, outputs, groups, axes, dtype):
    return (
        noise(1, batch, inputs, *[a.input for a in axes], dtype=dtype),
        noise(2, outputs, inputs // groups, *[a.kernel for a in axes], dtype=dtype),
        noise(3, batch, outputs, *[a.output for a in axes], dtype=dtype),
    )


def check_all_passes(batch, inputs, outputs, groups, axes, dtype):
    x, weight, grad = operands(batch, inputs, outputs, groups, axes, dtype)
    results = on_each_thread_count(
        lambda: (
            _kernels.convolve(x, weight, axes, groups),
            _kernels.convolve(grad, weight, axes, groups, transposed=True),
            *_kernels.conv_weight_grad(x, grad, axes, groups, with_bias=True),
        )
    )
    grad_bias = grad.sum((0, *range(2, grad.ndim)), dtype=float)
    wanted = [*reference(x, weight, grad, axes, groups), grad_bias]
    assert_close(_kernels.conv_weight_grad(x, grad, axes, groups)[0], wanted[2])
    for result, expected in zip(results, wanted, strict=True):
        assert result.dtype == dtype
        assert_close(result, expected)


@st.composite
def axes_of_windows(draw):
    axes = []
    for _ in range(draw(st.integers(1, 3))):
        kernel, stride, dilation = (draw(st.integers(1, most)) for most in (4, 4, 3))
        padding = draw(st.integers(0, 4))
        least = max(1, dilation * (kernel - 1) + 1 - 2 * padding)
        axes.append(axis(least + draw(st.integers(0, 5)), kernel, stride, padding, dilation))
    return tuple(axes)


@given(axes=axes_of_windows(), batch=st.integers(1, 3), groups=st.integers(1, 2), data=st.data())
def test_any_geometry(isa, axes, batch, groups, data):
    inputs, outputs = (groups * data.draw(st.integers(1, 5)) for _ in range(2))
    check_all_passes(batch, inputs, outputs, groups, axes, "float32")


@given(axes=axes_of_windows(), batch=st.integers(1, 3), channels=st.integers(1, 19))
def test_any_depthwise_geometry(isa, axes, batch, channels):
    check_all_passes(batch, channels, channels, channels, axes, "float32")


SHAPES = {
    "stem": (2, 3, 64, 1, (axis(21, 7, 2, 3), axis(19, 7, 2, 3))),
    "one channel, many chunks": (7, 1, 6, 1, (axis(28, 5), axis(28, 5))),
    "patches": (2, 3, 70, 1, (axis(32, 16, 16), axis(32, 16, 16))),
    "several blocks": (2, 150, 139, 1, (axis(5, 3, 1, 1), axis(4, 3, 1, 1))),
    "deep pointwise": (1, 600, 17, 1, (axis(7, 1),)),
    "narrow pointwise": (5, 6, 278, 2, (axis(60, 1),)),
    "wide pointwise": (3, 5, 2100, 1, (axis(5, 1),)),
    "strided pointwise": (3, 33, 65, 1, (axis(8, 1, 2), axis(7, 1, 2))),
    "single pixel": (13, 80, 48, 1, (axis(1, 3, 1, 1), axis(1, 3, 1, 1))),
    "only padding": (2, 4, 4, 1, (axis(1, 1, 2, 1),)),
    "many groups": (2, 120, 200, 40, (axis(9, 3, 2, 1), axis(9, 3, 2, 1))),
    "groups of 2": (2, 22, 22, 11, (axis(1, 3, 1, 1), axis(15, 3, 1, 1))),
    "groups of 4": (2, 36, 36, 9, (axis(9, 3, 2, 1), axis(9, 3, 2, 1))),
    "groups of 8": (3, 40, 40, 5, (axis(9, 3, 1, 1), axis(7, 3, 1, 1))),
    "channel multiplier": (2, 20, 60, 20, (axis(9, 3, 1, 1), axis(6, 3, 1, 1))),
    "long signal": (1, 2, 3, 1, (axis(3000, 31, 3, 15),)),
    "depthwise, many chunks": (4, 40, 40, 40, (axis(30, 3, 1, 1), axis(29, 3, 1, 1))),
    "Winograd, odd sizes": (4, 70, 133, 1, (axis(15, 3, 1, 1), axis(13, 3, 1, 1))),
    "Winograd, blocks": (3, 261, 130, 1, (axis(12, 3, 1, 0), axis(10, 3, 1, 2))),
    "Winograd, chunks": (5, 40, 35, 1, (axis(32, 3, 1, 1), axis(30, 3, 1, 0))),
    "Winograd, two rows": (40, 96, 96, 1, (axis(4, 3, 1, 0), axis(8, 3, 1, 1))),
    "pointwise matrix product": (2, 97, 193, 1, (axis(5, 1), axis(7, 1))),
    "one frame": (1, 70, 67, 1, (axis(5, 3, 1, 0, 2),)),
    "one pointwise frame": (2, 130, 90, 2, (axis(1, 1),)),
    "few windows": (2, 100, 140, 2, (axis(1, 2, 1, 1), axis(4, 3, 2, 1), axis(4, 2, 3))),
    "depthwise, sliding": (3, 32, 32, 32, (axis(6, 3, 1, 1), axis(23, 7, 1, 3))),
    "depthwise, sliding along a signal": (2, 16, 16, 16, (axis(1100, 5, 1, 1),)),
    "depthwise 7x7": (1, 97, 97, 97, (axis(7, 7, 1, 3), axis(14, 7, 1, 3))),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_across_blocks(isa, dtype, name):
    check_all_passes(*SHAPES[name], dtype)


@pytest.mark.parametrize("channels", [1, 5, 6, 7, 15, 16, 17, 31, 33, 63, 64, 65, 133])
def test_channels_around_tile_edges(isa, channels):
    axes = (axis(13, 3, 1, 1),)
    check_all_passes(1, channels, 9, 1, axes, "float32")
    check_all_passes(1, 9, channels, 1, axes, "float32")


@pytest.mark.parametrize("channels", [47, 48, 49, 63, 64, 65, 127, 128, 129])
def test_winograd_channels_around_tile_edges(isa, channels):
    axes = (axis(18, 3, 1, 1), axis(22, 3, 1, 1))
    check_all_passes(2, channels, 51, 1, axes, "float32")
    check_all_passes(2, 51, channels, 1, axes, "float32")


@pytest.mark.parametrize(
    "name",
    [
        "several blocks",
        "only padding",
        "many groups",
        "groups of 4",
        "depthwise 7x7",
        "Winograd, odd sizes",
    ],
)
def test_scale_bias_residual_and_relu(isa, dtype, name):
    _, _, outputs, groups, axes = SHAPES[name]
    x, weight, residual = operands(*SHAPES[name], dtype)
    scale, bias = noise(4, 2, outputs, dtype=dtype)
    out = _kernels.convolve(
        x, weight, axes, groups, bias, scale=scale, residual=residual, relu=True
    )
    plain = reference(x, weight, residual, axes, groups)[0]
    assert_close(out, np.maximum((plain.T * scale[:, None] + bias[:, None]).T + residual, 0))


@pytest.mark.parametrize("groups", [2, 8])
def test_nan_reaches_only_its_windows_and_group(isa, groups):
    axes = (axis(9, 3, 1, 1),)
    x, weight, _ = operands(2, 8, 8, groups, axes, "float32")
    x[1, 0, 4] = np.nan
    expected = np.zeros(x.shape, bool)
    expected[1, : 8 // groups, 3:6] = True
    out = _kernels.convolve(x, weight, axes, groups, relu=True)
    np.testing.assert_array_equal(np.isnan(out), expected)


@pytest.mark.parametrize("row", [0, 5, 6, 14])
@pytest.mark.parametrize("transposed", [False, True])
def test_winograd_keeps_nan_to_its_windows(isa, row, transposed):
    axes = SHAPES["Winograd, odd sizes"][-1]
    x, weight, grad = operands(*SHAPES["Winograd, odd sizes"], "float32")
    source = grad if transposed else x
    source[2, 9, row, 7] = np.nan
    out = _kernels.convolve(source, weight, axes, 1, transposed=transposed, relu=True)
    expected = np.zeros(out.shape, bool)
    expected[2, :, max(row - 1, 0) : row + 2, 6:9] = True
    np.testing.assert_array_equal(np.isnan(out), expected)


@pytest.mark.parametrize(
    "shape", [(2, 3, 50), (3, 17, 5, 7), (2, 64, 32, 33), (2, 1, 4), (0, 3, 2)]
)
def test_channels_last_keeps_values_and_copies_once(isa, dtype, shape):
    x = noise(1, *shape, dtype=dtype)
    image = on_each_thread_count(lambda: _kernels.channels_last(x))
    np.testing.assert_array_equal(image, x, strict=True)
    assert np.moveaxis(image, 1, -1).flags.c_contiguous
    assert x.size == 0 or _kernels.channels_last(image) is image


def misaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[...] = array
    return raw


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        misaligned,
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: np.flip(np.flip(a).copy()),
        lambda a: np.repeat(a, 2, 1)[:, ::2],
        lambda a: np.broadcast_to(a, a.shape),
    ],
)
def test_any_memory_layout(disguise):
    axes = (axis(5, 3, 1, 1), axis(4, 2))
    arrays = operands(2, 3, 4, 1, axes, "float32")
    out, _, grad_weight = reference(*arrays, axes, 1)
    x, weight, grad = map(disguise, arrays)
    assert_close(_kernels.convolve(x, weight, axes, 1), out)
    assert_close(_kernels.conv_weight_grad(x, grad, axes, 1)[0], grad_weight)


@pytest.mark.parametrize(
    "change",
    [
        {"source": np.zeros((2, 4, 6))},
        {"source": np.zeros(3)},
        {"source": np.zeros((2, 4, 5), int)},
        {"weight": np.zeros((6, 2, 2))},
        {"weight": np.zeros((0, 2, 3))},
        {"weight": np.zeros((6, 2, 3), complex)},
        {"groups": 0},
        {"groups": 4},
        {"axes": ()},
        {"axes": ((5, 3, 3, 0, 1, 0),)},
        {"axes": ((5, 3, 3, 1, 1, -1),)},
        {"axes": ((5, 3, 3, 1, 2**62, 0),)},
        {"axes": ((5, 3, 3),)},
        {"bias": np.zeros(5)},
        {"residual": np.zeros((2, 6, 4))},
        {"transposed": True},
    ],
    ids=str,
)
def test_bad_arguments_are_refused(change):
    good = {"source": np.zeros((2, 4, 5)), "weight": np.zeros((6, 2, 3)), "axes": (axis(5, 3),)}
    with pytest.raises((TypeError, ValueError)):
        _kernels.convolve(**{**good, "groups": 2, **change})
