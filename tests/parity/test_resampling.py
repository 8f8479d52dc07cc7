import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import nn
from lucid.nn import functional as F
from tests.support import assert_close, leaf, noise

torch = pytest.importorskip("torch")
TF = torch.nn.functional


def compare(ours, theirs, *arrays):
    """Values and gradients of two functions of float64 arrays."""
    tensors = [leaf(array) for array in arrays]
    twins = [torch.tensor(array, requires_grad=True) for array in arrays]
    out, expected = ours(*tensors), theirs(*twins)
    assert_close(out, expected)
    seed = noise(9, *out.shape)
    out.backward(gradient=seed)
    expected.backward(torch.tensor(seed))
    for tensor, twin in zip(tensors, twins, strict=True):
        np.testing.assert_allclose(tensor.grad, twin.grad, 1e-9, 1e-9)


def tuples(rank, low, high):
    return st.tuples(*[st.integers(low, high)] * rank)


@pytest.mark.parametrize(
    ("mode", "rank", "antialias"),
    [
        *((mode, n, False) for mode in ("nearest", "nearest-exact", "area") for n in (1, 2, 3)),
        ("linear", 1, False),
        ("trilinear", 3, False),
        *((mode, 2, smooth) for mode in ("bilinear", "bicubic") for smooth in (False, True)),
    ],
)
@given(data=st.data())
def test_interpolate(mode, rank, antialias, data):
    x = noise(0, *data.draw(tuples(2, 1, 3)), *data.draw(tuples(rank, 4, 13)))
    options = {"mode": mode, "antialias": antialias}
    if data.draw(st.booleans()):
        options["size"] = data.draw(tuples(rank, 2, 20))
    else:
        options["scale_factor"] = data.draw(st.sampled_from([0.5, 0.71, 1.37, 1.5, 2, 3]))
    if mode.endswith(("linear", "cubic")):
        options["align_corners"] = data.draw(st.booleans())
    compare(lambda x: F.interpolate(x, **options), lambda x: TF.interpolate(x, **options), x)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_factors_that_round_to_the_same_or_twice_the_size(mode):
    x, options = noise(0, 1, 2, 8, 8), {"mode": mode, "scale_factor": (1.1, 2.1)}
    assert_close(F.interpolate(x, **options), TF.interpolate(torch.tensor(x), **options))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_the_same_pixels(mode):
    for old in range(1, 50):
        x = np.arange(old, dtype=np.float32).reshape(1, 1, 1, old)
        for new in range(1, 50):
            expected = TF.interpolate(torch.tensor(x), (1, new), mode=mode)
            same = (F.interpolate(x, (1, new), mode).data == expected.numpy()).ravel()
            # For a centre on an edge, PyTorch's rounding can pick the earlier input.
            on_edge = (2 * np.arange(new) + 1) * old % (2 * new) == 0
            assert (same | (on_edge & (mode == "nearest-exact"))).all(), (old, new)


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"),
    [("nearest", 2), ("nearest", 3), ("bilinear", 2), ("bilinear", 3), ("bicubic", 2)],
)
@given(data=st.data(), align_corners=st.booleans())
def test_grid_sample(mode, rank, padding_mode, align_corners, data):
    x = noise(0, 2, data.draw(st.integers(1, 3)), *data.draw(tuples(rank, 1, 5)))
    grid = 3 * noise(1, 2, *data.draw(tuples(rank, 1, 5)), rank) ** 3
    options = mode, padding_mode, align_corners
    compare(
        lambda *pair: F.grid_sample(*pair, *options),
        lambda *pair: TF.grid_sample(*pair, *options),
        x,
        grid,
    )


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@given(st.lists(st.integers(1, 5), min_size=4, max_size=5), st.booleans())
def test_affine_grid(size, align_corners):
    compare(
        lambda theta: F.affine_grid(theta, size, align_corners),
        lambda theta: TF.affine_grid(theta, size, align_corners),
        noise(0, size[0], len(size) - 2, len(size) - 1),
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("rank", [1, 2, 3])
@given(data=st.data())
def test_pad(mode, rank, data):
    x, amounts = noise(0, 2, 2, *data.draw(tuples(rank, 5, 7))), data.draw(tuples(2 * rank, -2, 3))
    value = 1.5 if mode == "constant" else None
    compare(lambda x: F.pad(x, amounts, mode, value), lambda x: TF.pad(x, amounts, mode, value), x)


@given(tuples(2, 5, 8), tuples(2, 1, 3), tuples(2, 1, 3), tuples(2, 0, 2), tuples(2, 1, 2))
def test_unfold(sizes, kernel, stride, padding, dilation):
    x, twin = noise(0, 2, 3, *sizes), torch.nn.Unfold(kernel, dilation, padding, stride)
    compare(nn.Unfold(kernel, stride, padding, dilation), twin, x)
    compare(
        lambda x: F.unfold(x, kernel, stride, padding, dilation),
        lambda x: twin(x).mT.flatten(0, 1),
        x,
    )
