"""The kernels on packed weights, against float64 NumPy."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from lucid import _kernels
from lucid._kernels import PackedLayer, PackedMatrix
from lucid._ops.windows import sliding_windows
from lucid.deploy._layers import _packed_filters
from lucid.deploy._weights import FORMATS, Weight
from tests.support import assert_close, noise, on_each_thread_count

# Rows, inputs and outputs, around the edges of tiles, strips, blocks of terms and blocks of rows.
SIZES = [
    *[(rows, 37, 97) for rows in range(9)],
    *[(13, inputs, 20) for inputs in (1, 2, 3, 4, 15, 16, 17, 512, 513, 1030)],
    *[(7, 21, outputs) for outputs in (1, 8, 17, 32, 33, 63, 64, 65, 128)],
    (1, 600, 700),
    (47, 130, 320),
    (97, 70, 129),
    (200, 520, 40),
]


def floats(seed, *shape):
    return noise(seed, *shape, dtype="float32")


def layer_of(weight, *arguments, may_dot=True):
    scales = weight.scales, weight.input_scales, weight.centers
    return PackedLayer(PackedMatrix(weight.stored(), *scales, may_dot), *arguments)


def in_every_way(compute):
    """`compute(may_dot)`, checked to be the same with and without VNNI on each instruction set."""
    results = []
    for isa, may_dot in itertools.product(_kernels.supported_isas(), (True, False)):
        _kernels.set_isa(isa)
        results.append(compute(may_dot))
        np.testing.assert_array_equal(results[-1], results[0], strict=True)
    return results[0]


def error_by_row(actual, expected):
    return np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


@pytest.mark.parametrize("weights", FORMATS)
def test_linear(isa, weights):
    for rows, inputs, outputs in SIZES:
        weight = Weight.of("weight", floats(1, outputs, inputs), weights)
        x, bias, residual = floats(2, rows, inputs), floats(3, outputs), floats(4, rows, outputs)
        layer = layer_of(weight, bias, "relu")
        result = on_each_thread_count(lambda: layer.linear(x, residual))  # noqa: B023
        expected = np.maximum(x @ weight.widened().T.astype("float64") + bias + residual, 0)
        assert_close(result, expected, 1e-2 if weights == "int8" else 1e-5)


@pytest.mark.parametrize("weights", FORMATS)
def test_packing_keeps_the_values(isa, weights):
    for _, inputs, outputs in SIZES[8:]:
        values = Weight.of("weight", floats(1, outputs, inputs), weights)
        picks = np.arange(outputs)[::-1].reshape(1, -1)
        for may_dot in True, False:
            matrix = PackedMatrix(values.stored(), values.scales, may_dot=may_dot)
            np.testing.assert_array_equal(matrix.rows(picks), values.stored()[picks], strict=True)


@pytest.mark.parametrize("weights", FORMATS)
def test_a_row_does_not_depend_on_its_batch(isa, weights):
    layer = layer_of(Weight.of("weight", floats(1, 70, 600), weights))
    x = floats(2, 20, 600)
    x[3, 5], x[9, 0], x[11] = 500, np.nan, 0
    together = layer.linear(x)
    np.testing.assert_array_equal(together, [layer.linear(row) for row in x])
    assert np.isnan(together).all(1).tolist() == [row == 9 for row in range(20)]
    assert not together[11].any()


@pytest.mark.parametrize("name", ["relu6", "leaky_relu", "gelu", "silu"])
def test_activations(isa, name):
    weight, x = Weight.of("weight", floats(1, 90, 30) * 3, "float32"), floats(2, 8, 30)
    expected = _kernels.activate(name, x @ weight.widened().T.astype("float64"), None, 0.2)
    assert_close(layer_of(weight, None, name, 0.2).linear(x), expected, 1e-5)


def test_gelu_over_its_range(isa):
    x = np.float32([*np.linspace(-9, 9, 20001), 1e-20, -1e30, 1e30, np.inf, -np.inf, np.nan])[
        :, None
    ]
    result = layer_of(Weight(np.ones((1, 1), "float32")), None, "gelu").linear(x)
    expected = _kernels.activate("gelu", x.astype("float64"))
    np.testing.assert_allclose(result, expected, 1e-7, 3e-7)
    np.testing.assert_allclose(result[abs(x) < 1], expected[abs(x) < 1], 2e-6)


@pytest.mark.parametrize("inputs", [4, 63, 4096, 200_000])
def test_extreme_int8_products_do_not_saturate(inputs):
    pairs = [[64, 64], [-64, -64], [127, 1], [-1, -127], [127, -127], [-127, 127]]
    values = np.stack([np.resize(pair, inputs) for pair in pairs]).astype("int8")
    weight, signs = Weight(values, np.ones(6, "float32")), np.sign(values)
    x = np.concatenate([signs, signs.clip(0), signs.clip(None, 0)]).astype("float32")
    result = in_every_way(lambda may_dot: layer_of(weight, may_dot=may_dot).linear(x))
    assert_close(result, x @ weight.stored().T.astype("float64"), 1e-6)


@pytest.mark.parametrize("row", [[64, 65], [0, 0, -2, -127], [-128, 5], [1, 1, -128]], ids=str)
def test_int8_values_that_could_saturate_are_refused(row):
    with pytest.raises(ValueError, match="each pair of inputs' sum within"):
        PackedMatrix(np.array([[0] * len(row), row], "int8"), np.ones(2, "float32"))


@pytest.mark.parametrize("inputs", [61, 768])
def test_int8_outliers_keep_the_other_inputs_fine(inputs):
    values, x = floats(1, 80, inputs), floats(2, 15, inputs)
    values[:, [7, 40]] = 0
    x[::2, 7], x[::3, 40] = inputs / 4, -inputs / 3
    weight = Weight.of("weight", values, "int8")
    result = in_every_way(lambda may_dot: layer_of(weight, may_dot=may_dot).linear(x))
    assert error_by_row(result, x @ weight.widened().T.astype("float64")).max() < 0.03


def test_int8_columns_that_hardly_vary_keep_their_precision():
    values, x = floats(1, 200, 99), floats(2, 9, 99)
    values[:, 3], x[:, 3] = 0.5 + values[:, 3] / 300, 300
    weight = Weight.of("weight", values, "int8")
    result = in_every_way(lambda may_dot: layer_of(weight, may_dot=may_dot).linear(x))
    expected = x @ values.T.astype("float64")
    # As for logits, only the differences between outputs count.
    assert error_by_row(*[y - y.mean(1, keepdims=True) for y in (result, expected)]).max() < 0.015


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_int8_inputs_of_any_size(isa, scale):
    weight, x = Weight.of("weight", floats(1, 9, 50), "int8"), floats(2, 3, 50)
    assert_close(
        layer_of(weight).linear(x * np.float32(scale)) / scale, x @ weight.widened().T, 0.01
    )


def convolved(x, filters, stride, padding, dilation):
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x.astype("float64"), [(0, 0)] * 2 + [(n, n) for n in padding])
    extents = [(n - 1) * gap + 1 for n, gap in zip(filters.shape[2:], dilation, strict=True)]
    steps = [slice(None, None, step) for step in (*stride, *dilation)]
    windows = sliding_window_view(padded, extents, axes)[:, :, *steps]
    summed = np.tensordot(windows, filters, ([1, *range(x.ndim, windows.ndim)], [1, *axes]))
    return np.moveaxis(summed, -1, 1)


@pytest.mark.parametrize(
    ("image", "filters", "stride", "padding", "dilation", "sides"),
    [
        ((2, 3, 19, 21), (20, 3, 7, 7), (2, 2), (3, 3), (1, 1), [0]),
        ((1, 70, 9, 9), (130, 70, 1, 1), (2, 2), (0, 0), (1, 1), [0]),
        ((1, 5, 3, 2), (4, 5, 1, 1), (1, 1), (2, 1), (1, 1), [0]),
        ((3, 17, 30), (9, 17, 4), (3,), (9,), (2,), [0]),
        ((1, 4, 5, 6, 7), (5, 4, 2, 3, 2), (1, 2, 1), (1, 1, 0), (2, 1, 3), [0]),
        ((2, 33, 13, 10), (70, 33, 3, 3), (1, 1), (1, 1), (1, 1), [0, 2, 4]),
        ((1, 16, 30, 31), (16, 16, 3, 3), (1, 1), (0, 3), (1, 1), [2, 4]),
        ((1, 130, 1, 2), (128, 130, 3, 3), (1, 1), (1, 1), (1, 1), [0, 2, 4]),
    ],
)
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_convolution(isa, image, filters, stride, padding, dilation, sides, activation):
    x, weight, bias = floats(1, *image), floats(2, *filters), floats(3, filters[0])
    expected = convolved(x, weight, stride, padding, dilation)
    residual = floats(4, *expected.shape)
    expected += residual + bias.reshape(-1, *[1] * len(stride))
    windows = sliding_windows("conv", image[2:], filters[2:], stride, padding, dilation)
    for side in sides:
        matrix = _packed_filters(Weight(weight), side)
        layer = PackedLayer(matrix, bias, activation, 0, 0, side, len(bias))
        result = on_each_thread_count(lambda: layer.convolve(x, windows, residual))  # noqa: B023
        assert_close(result, _kernels.activate(activation, expected), 3e-5)


def test_bfloat16_rounds_to_even_and_keeps_nan():
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0x3F807FFF, 0x7F800001, 0xFFFFFFFF, 0xFF800000]
    rounded = Weight.of("weight", np.array([bits], "uint32").view("float32"), "bfloat16")
    assert rounded.stored()[0, [0, 1, 2, 3, 6]].tolist() == [0x3F80, 0x3F82, 0x3F81, 0x3F80, 0xFF80]
    assert np.isnan(rounded.widened()[0, 4:6]).all()
