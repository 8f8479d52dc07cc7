"""Convolution, pooling and their norms against PyTorch, on random configurations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lucid import nn
from tests.support import as_array, assert_close, leaf, noise

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

DIMS = st.integers(1, 3)


def sizes(data, dims, least, most):
    return data.draw(st.tuples(*[st.integers(least, most)] * dims))


def twins(name, *args, **options):
    """The layer in both libraries, in float64 and with equal random parameters."""
    ours = getattr(nn, name)(*args, **options).to(np.float64)
    theirs = getattr(torch.nn, name)(*args, **options).double()
    for seed, (mine, other) in enumerate(zip(ours.parameters(), theirs.parameters(), strict=True)):
        assert mine.shape == other.shape
        mine.data[...] = as_array(other)[...] = noise(seed, *mine.shape)
    return ours, theirs


def check_agreement(ours, theirs, values, tolerance=1e-9):
    x, twin = leaf(values), torch.tensor(values, requires_grad=True)
    out, expected = ours(x), theirs(twin)
    assert_close(out, expected, tolerance)
    grad = noise(9, *out.shape)
    out.backward(gradient=grad)
    expected.backward(torch.tensor(grad))
    for mine, other in zip([x, *ours.parameters()], [twin, *theirs.parameters()], strict=True):
        np.testing.assert_allclose(mine.grad, as_array(other.grad), tolerance, tolerance)
    for name, buffer in ours.named_buffers():
        assert_close(buffer, theirs.get_buffer(name))


@settings(max_examples=80)
@given(dims=DIMS, transposed=st.booleans(), groups=st.integers(1, 3), data=st.data())
def test_convolution(dims, transposed, groups, data):
    inputs, outputs = (groups * size for size in sizes(data, 2, 1, 4))
    kernel, stride, dilation = (sizes(data, dims, 1, most) for most in (4, 3, 2))
    options = {"padding": sizes(data, dims, 0, 2), "bias": data.draw(st.booleans())}
    if transposed:
        options["output_padding"] = [data.draw(st.integers(0, step - 1)) for step in stride]
    elif data.draw(st.booleans()):
        options["padding"], stride = data.draw(st.sampled_from(["same", "valid"])), 1
    if not transposed:
        modes = ["zeros", "zeros", "reflect", "replicate", "circular"]
        options["padding_mode"] = data.draw(st.sampled_from(modes))
    name = f"Conv{'Transpose' * transposed}{dims}d"
    layers = twins(
        name, inputs, outputs, kernel, stride, dilation=dilation, groups=groups, **options
    )
    batch = data.draw(st.sampled_from([(), (1,), (3,)]))
    check_agreement(*layers, noise(1, *batch, inputs, *sizes(data, dims, 7, 9)))


@settings(max_examples=80)
@given(dims=DIMS, kind=st.sampled_from(["Max", "Avg"]), ceil_mode=st.booleans(), data=st.data())
def test_pooling(dims, kind, ceil_mode, data):
    kernel = sizes(data, dims, 1, 4)
    stride = data.draw(st.sampled_from([None, sizes(data, dims, 1, 4)]))
    padding = [data.draw(st.integers(0, size // 2)) for size in kernel]
    options = {"count_include_pad": data.draw(st.booleans())}
    if kind == "Max":
        options = {"dilation": sizes(data, dims, 1, 2)}
    layers = twins(f"{kind}Pool{dims}d", kernel, stride, padding, ceil_mode=ceil_mode, **options)
    batch = data.draw(st.sampled_from([(), (2,)]))
    # Rounding makes ties, which must go to the same value.
    check_agreement(*layers, noise(1, *batch, 3, *sizes(data, dims, 7, 10)).round(1))


@given(dims=DIMS, kind=st.sampled_from(["Max", "Avg"]), data=st.data())
def test_adaptive_pooling(dims, kind, data):
    layers = twins(f"Adaptive{kind}Pool{dims}d", sizes(data, dims, 1, 7))
    check_agreement(*layers, noise(1, 2, 3, *sizes(data, dims, 1, 9)))


@settings(max_examples=50)
@given(
    dims=DIMS,
    kind=st.sampled_from(["Batch", "Instance"]),
    affine=st.booleans(),
    tracking=st.booleans(),
    data=st.data(),
)
def test_batch_and_instance_norm(dims, kind, affine, tracking, data):
    channels = data.draw(st.integers(1, 20))
    momentum = data.draw(st.sampled_from([0.1, 0.7, None if kind == "Batch" else 1.0]))
    layers = twins(f"{kind}Norm{dims}d", channels, 1e-3, momentum, affine, tracking)
    for step, training in enumerate([True, True, False, True]):
        for layer in layers:
            layer.train(training)
        shape = (data.draw(st.integers(1, 3)), channels, *sizes(data, dims, 2, 4))
        check_agreement(*layers, 3 * noise(step, *shape) + step)


@given(dims=st.integers(0, 3), groups=st.integers(1, 4), affine=st.booleans(), data=st.data())
def test_group_norm(dims, groups, affine, data):
    channels = groups * data.draw(st.integers(2, 7))
    layers = twins("GroupNorm", groups, channels, affine=affine)
    check_agreement(*layers, noise(1, 3, channels, *sizes(data, dims, 1, 4)))
