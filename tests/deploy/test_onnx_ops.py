"""Each op of the tables is exported right or refused, and so are indices, windows and dtypes."""

import re

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import lucid
from lucid._capture.recorder import CaptureError
from lucid.nn import functional as F
from tests.composed.calls import EVERY_ROW
from tests.deploy.cases import assert_same, values
from tests.deploy.runtime import Exported, onnxruntime
from tests.support import noise

REFUSALS = re.compile(
    "it draws random numbers|complex numbers|changes the model's state|reads the values"
    "|a boolean index must have an axis|a tensor without axes|output_padding must be less"
    "|nothing for (bincount|unique|histogram|solve|det|slogdet|cholesky|eig|pinv|qr|svd"
    "|erfc|erfinv|ndtr|log_ndtr|bessel_i|lgamma|polygamma|gammainc|join_complex|frames)"
)


def trials():
    """ONNX Runtime ends the process on some empty inputs, and ONNX has no gradients."""
    for row in EVERY_ROW:
        filled = [shapes for shapes in row.shapes if not any(0 in shape for shape in shapes)]
        for number, shapes in enumerate([] if row.name.startswith("slopes") else filled):
            is_quick = shapes is filled[-1] and not row.name.startswith("Tensor.")
            marks = [] if is_quick else [pytest.mark.slow]
            yield pytest.param(row, shapes, id=f"{row.name} {number}", marks=marks)


def inputs_for(row, shapes, seed):
    arrays = [np.asarray(row.domain(noise(seed + i, *shape))) for i, shape in enumerate(shapes)]
    return [lucid.tensor(array.astype(np.float32)) for array in arrays]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("row", "shapes"), list(trials()))
def test_an_op_is_right_or_refused(tmp_path, row, shapes):
    try:
        exported = Exported(tmp_path, row.function, *inputs_for(row, shapes, 1))
    except (NotImplementedError, CaptureError) as error:
        assert REFUSALS.search(str(error)), error
        assert not list(tmp_path.iterdir())
        return
    inputs = inputs_for(row, shapes, 50)
    lucid.random.seed(0)  # Some rows make their layers as they run.
    assert_same(exported(*inputs), exported.expected(*inputs), 1e-4)

    first = next((shape[0] for shape in shapes if shape), None)
    inputs = inputs_for(row, [[n + 2 * (n == first) for n in shape] for shape in shapes], 70)
    lucid.random.seed(0)
    try:
        expected = exported.expected(*inputs)
        actual = exported(*inputs)
    except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
        assert re.search("must hold|invalid dimensions for input", str(error)), error
    except (ValueError, IndexError):
        return  # The row itself takes no other sizes.
    else:
        assert_same(actual, expected, 1e-4)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64", "float16"])
def test_other_dtypes(tmp_path, dtype):
    def function(a, b):
        results = [a + b, a * 3, a / 2, a // 2, a % 3, a.maximum(b), a < b, a != 1, a >= 0.5]
        results += [lucid.where(a > b, a, b), a.sum(0), a.mean(), a.max(1), a.any(0), a.all(1)]
        results += [a.cumsum(1), a.argmax(0), a.sort(1), a.tril(), a.pad(1), a.T[1:, [0, 0]]]
        results += [a.clip(0, 2), lucid.concatenate([a, b]), a.exp(), a.flip(0), a.float()]
        copy = a.clone()
        copy[b > 0] = 1
        if dtype != "float16":
            results += [a & b, a | b, a ^ b, ~a]
        if dtype != "bool":
            results += [a - b, -a, abs(a), a.sign(), a**2, a @ b.T, a // -2.5, (a + 0).prod(1)]
        return copy, results

    def inputs(seed):
        drawn = np.random.default_rng(seed).integers(-3 * (dtype != "uint8"), 4, (2, 3 + seed, 4))
        return [lucid.tensor(x.astype(dtype)) for x in drawn]

    exported = Exported(tmp_path, function, *inputs(0))
    assert_same(exported(*inputs(1)), exported.expected(*inputs(1)), 2e-3)


quickly = settings(
    max_examples=10, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
BOUNDS = st.none() | st.integers(-5, 5)
PARTS = st.one_of(
    st.sampled_from([None, ..., 0, -1, [1, 0], [[1], [-2]], "mask"]),
    st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 2, -1, -2])),
)


@quickly
@given(st.lists(PARTS, max_size=4))
def test_indices(tmp_path, parts):
    def function(x):
        line = x[:, 0, 0]
        index = tuple([line >= line.max() if part == "mask" else part for part in parts])
        copy = x.clone()
        copy[index] = x[index] * 2 + 1
        return x[index], lucid.zeros(x[index].shape), copy

    try:
        function(values(3, 3, 3))
    except IndexError:
        assume(False)
    exported, x = Exported(tmp_path, function, values(3, 3, 3)), values(6, 6, 6)
    assert_same(exported(x), exported.expected(x))


@quickly
@given(st.integers(1, 4), st.integers(1, 3), st.integers(0, 2), st.booleans(), st.integers(4, 9))
def test_windows(tmp_path, kernel, stride, padding, flag, side):
    def function(x):
        window = kernel, stride, min(padding, kernel // 2)
        results = [
            F.max_pool2d(x, *window, ceil_mode=flag),
            F.avg_pool2d(x, *window, ceil_mode=flag),
            F.avg_pool2d(x, *window, ceil_mode=flag, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (kernel, side)),
            F.adaptive_max_pool2d(x, (side, kernel)),
            F.interpolate(x, size=(side, 3 * kernel), mode="nearest"),
            F.interpolate(x, scale_factor=stride, mode="nearest"),
            F.interpolate(x, size=(side, kernel), mode="bilinear", align_corners=flag),
            F.conv2d(x, values(2, 2, kernel, 2), None, stride, padding),
        ]
        return results, [lucid.zeros(each.shape) for each in results]

    exported = Exported(tmp_path, function, values(1, 2, side, 5))
    for x in values(1, 2, side, 5), values(2, 2, 7, side + 1):
        assert_same(exported(x), exported.expected(x))
