"""Every row of the op tables gives the CPU's values, dtypes and gradients."""

import math
from contextlib import nullcontext

import numpy as np
import pytest

import lucid
from lucid._base.devices import composing
from lucid._engine import apply
from lucid._gpu.checks import HOST_INDICES
from lucid._gpu.dispatch import _through_cpu as through_cpu
from lucid._ops import pooling
from lucid.autograd import grad
from tests.composed.calls import EVERY_ROW, calls_of, listed, run
from tests.support import as_array, noise

# These methods run the ops of the function of their name.
METHOD_TWINS = {f"Tensor.{row.name}" for row in EVERY_ROW}
LONG = ("slopes of", "quantile", "grid_sample", "interpolate", "special.")
NARROWER = {np.dtype("float64"): np.dtype("float32"), np.dtype("complex128"): np.dtype("complex64")}


def each_of(rows, is_slow):
    cases = [
        pytest.param(row, id=row.name, marks=[pytest.mark.slow] * is_slow(row)) for row in rows
    ]
    return pytest.mark.parametrize("row", cases)


def narrow(dtype):
    return NARROWER.get(dtype, dtype)


def narrow_option(value):
    if isinstance(value, float) and abs(value) == np.finfo("float64").max:
        return math.copysign(np.finfo("float32").max, value)
    return narrow(value) if isinstance(value, np.dtype) else value


def assert_agree(actual, expected, what, tolerance=1e-4):
    for one, other in zip(actual, expected, strict=True):
        one, other = np.asarray(as_array(one)), as_array(other)
        assert (one.shape, one.dtype) == (other.shape, narrow(other.dtype)), what
        scale = 1 + np.abs(other[np.isfinite(other)].astype(complex)).max(initial=0)
        np.testing.assert_allclose(one, other, 0, tolerance * scale, err_msg=what)


def slopes(outputs, inputs, **options):
    """The gradients of a curved function of the outputs."""
    inputs = [x for x in inputs if isinstance(x, lucid.Tensor) and x.requires_grad]
    terms = [
        (
            abs(out + 9).sin() * lucid.tensor(noise(7, *out.shape), False, False, "f", out.device)
        ).sum()
        for out in outputs
        if out.requires_grad
    ]
    if not terms:
        return []
    found = grad(terms, inputs, allow_unused=True, **options)
    pairs = zip(found if len(inputs) > 1 else [found], inputs, strict=True)
    return [lucid.zeros_like(x) if slope is None else slope for slope, x in pairs]


def outcome(call, device, second):
    """The results, gradients and second derivatives of one op, in 32 bits."""

    def operand(position, x, needed):
        if not isinstance(x, np.ndarray):
            return x
        is_index = position >= HOST_INDICES.get(call.op, 99) and x.dtype.kind in "iu"
        stays = x.dtype == np.uint64 or (is_index and "batch_first" in call.options)
        return lucid.tensor(x.astype(narrow(x.dtype)), needed, device="cpu" if stays else device)

    inputs = list(map(operand, range(len(call.needs)), call.operands, call.needs))
    options = {name: narrow_option(value) for name, value in call.options.items()}
    lucid.random.seed(0)
    outputs = listed(apply(call.op, *inputs, **options))
    if any(isinstance(x, lucid.Tensor) and x.is_gpu() for x in inputs) and outputs:
        assert outputs[0].is_gpu()
    first = slopes(outputs, inputs, retain_graph=True)
    assert all(lucid.tensor(x).device == device for x in first)
    if not second:
        return [*outputs, *first]
    return slopes(slopes(outputs, inputs, create_graph=True), inputs)


def calls_for_the_device(row):
    # A window into NumPy's memory means nothing there; test_tensors.py covers those ops.
    calls = [call for call in calls_of(row) if "window" not in call.options]
    for call in calls:
        if call.op is pooling.chosen_maxima:  # Its choices are as wide as its floats.
            call.operands[2] = call.operands[2].astype(np.int32)
    return calls


@each_of(EVERY_ROW, lambda row: row.name in METHOD_TWINS or row.name.startswith(LONG))
def test_each_op_agrees_with_the_cpu(row):
    for call in calls_for_the_device(row):
        assert_agree(outcome(call, "gpu", False), outcome(call, "cpu", False), call.op.name)


@each_of(EVERY_ROW, lambda row: True)
def test_second_derivatives_agree_with_the_cpu(row):
    for call in calls_for_the_device(row):
        assert_agree(outcome(call, "gpu", True), outcome(call, "cpu", True), call.op.name, 2e-3)


# These rows have arrays or layers of their own on the CPU, or ask for 64 bits.
BRING_CONSTANTS = (
    *("bincount", "Tensor.bincount", "Tensor.__rmatmul__", "attention with masks", "multi-head"),
    *("appended keys", "cast", "nms", "folded", "images of integers", "slopes of", "weighted"),
    "crf",
)
# These write to statistics on the CPU, or draw masks that follow a transposed layout.
DIFFER = ("norm {", "BatchNorm1d", "dropout", "alpha_dropout")


@each_of(
    [row for row in EVERY_ROW if not row.name.startswith(DIFFER)],
    lambda row: True,
)
def test_each_function_agrees_with_the_cpu(row):
    def results(device):
        arrays = [x.astype("float32") for x in row.inputs(row.shapes[0])]
        needed = row.name.startswith("slopes of")
        return run(row, *[lucid.tensor(x, needed, device=device) for x in arrays])

    with composing() if row.name.startswith(BRING_CONSTANTS) else nullcontext():
        assert_agree(results("gpu"), results("cpu"), row.name)


def test_a_transform_that_is_too_long_for_metal_goes_through_the_cpu(monkeypatch, primitives):
    monkeypatch.setattr("lucid._gpu.table._LONGEST_FFT", 4)
    # The check of listed ops would take this for an ordinary operand.
    monkeypatch.setattr("lucid._gpu.dispatch._through_cpu", through_cpu)
    x = lucid.tensor(noise(0, 6, dtype="float32"), True, device="gpu")
    back = lucid.fft.irfft(lucid.fft.rfft(x)) + lucid.real(lucid.fft.ifft(lucid.fft.fft(x)))
    back.sum().backward()
    assert_agree([back, x.grad], [2 * x.numpy(), np.full(6, 2.0)], "round trips")
    assert back.is_gpu() and "FFT" not in primitives
