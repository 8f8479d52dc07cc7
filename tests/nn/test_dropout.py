import numpy as np
import pytest

import lucid
from lucid import Tensor, _kernels, nn
from lucid.nn import functional as F
from tests.layer_support import EDGE_SIZES, laid_out, passes, seed_for
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count

LAYERS = [
    (nn.Dropout, (4, 6)),
    (nn.AlphaDropout, (4, 6)),
    (nn.Dropout1d, (3, 4, 2)),
    (nn.Dropout2d, (3, 4, 2, 2)),
    (nn.Dropout3d, (3, 4, 2, 1, 2)),
    (nn.DropPath, (8, 2, 2)),
    (lambda p: nn.DropBlock(2, p), (2, 2, 4, 4)),
]
each_layer = pytest.mark.parametrize(("make", "shape"), LAYERS)


def seeded(function, seed=7):
    def again(*arguments):
        lucid.random.seed(seed)
        return function(*arguments)

    return again


def ones(*shape):
    return np.ones(shape, np.float32)


def test_mask_follows_the_seed_alone(isa, dtype):
    x = noise(0, 50_001, dtype=dtype)
    out, grad = on_each_thread_count(lambda: passes(seeded(nn.Dropout(0.25)), x))
    _kernels.set_isa("baseline")
    factors = seeded(F.dropout)(np.ones(len(x)), 0.25).data
    assert set(factors) == {0, 4 / 3}
    assert_close(out, x * factors)
    assert_close(grad, seed_for(out) * factors)


def test_every_size_drops_a_prefix_of_the_same_mask(isa, dtype):
    whole = seeded(F.dropout)(np.ones(3000, dtype)).data
    for size in EDGE_SIZES:
        np.testing.assert_array_equal(seeded(F.dropout)(np.ones(size, dtype)).data, whole[:size])


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.97])
def test_choices_are_fair_and_independent(p):
    count = 1 << 19
    first, second = ((F.dropout(ones(count), p).data == 0) - p for _ in range(2))
    spread = (p * (1 - p)) ** 0.5
    limit = 4.5 / count**0.5
    assert abs(first.mean()) < limit * spread
    for other in [second, *(np.roll(first, lag) for lag in (1, 2, 3, 16, 256, 1024, 2048, 4096))]:
        assert abs(np.mean(first * other)) < 1.5 * limit * spread**2
    # Counts over a block, and over one place of every block, vary as much as chance has them.
    for axis in 0, 1:
        sums = first.reshape(-1, 2048).sum(axis)
        assert sums.var() * len(sums) / count == pytest.approx(spread**2, rel=0.3)


@each_layer
def test_gradient_uses_the_mask_of_the_forward_pass(make, shape):
    x, layer = leaf(noise(0, *shape)), seeded(make(0.4))
    check_gradients(lambda: layer(x), x)
    assert 0 < np.count_nonzero(x.grad) < x.grad.size


@each_layer
def test_evaluation_and_zero_probability_change_nothing(make, shape):
    x = Tensor(noise(0, *shape))
    assert make(0.5).eval()(x) is x
    assert make(0.0)(x) is x


@pytest.mark.parametrize(("make", "shape"), LAYERS[:-1])
def test_probability_one_gives_zeros(make, shape):
    out, grad = passes(make(1.0), ones(*shape))
    assert not out.any()
    assert not grad.any()


@each_layer
def test_dtype_is_kept_and_an_empty_batch_works(make, shape):
    for dtype in "float16", "float32", "float64":
        assert [x.dtype for x in passes(make(0.5), np.ones(shape, dtype))] == [dtype, dtype]
    assert passes(make(0.5), ones(0, *shape[1:]))[1].shape == (0, *shape[1:])


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.Dropout2d(), nn.DropPath(), nn.DropBlock(2)])
def test_layout_is_kept_whatever_the_layout_of_the_gradient(layer):
    x = Tensor(laid_out(ones(4, 5, 6, 7), (0, 2, 3, 1)), requires_grad=True)
    out = layer(x)
    grad, _ = out._node.vjp(ones(4, 5, 6, 7))
    assert out.data.strides == grad.strides == x.data.strides
    np.testing.assert_array_equal(grad, out.data)


@pytest.mark.parametrize(
    ("function", "shape", "choices"),
    [
        (F.dropout1d, (40, 50, 3), 2000),
        (F.dropout1d, (2000, 3), 2000),
        (F.dropout2d, (40, 50, 3, 2), 2000),
        (F.dropout2d, (40, 50, 3), 2000),
        (F.dropout3d, (40, 50, 3, 2, 2), 2000),
        (F.dropout3d, (2000, 3, 2, 2), 2000),
        (F.drop_path, (2000, 3, 2), 2000),
    ],
)
def test_slices_are_dropped_whole(function, shape, choices):
    slices = function(ones(*shape), 0.5).data.reshape(choices, -1)
    assert set(slices.ravel()) == {0, 2}
    assert (slices == slices[:, :1]).all()
    assert np.mean(slices[1:, 0] == slices[:-1, 0]) == pytest.approx(0.5, abs=0.05)


def test_drop_path_can_leave_kept_samples_unscaled():
    assert set(nn.DropPath(0.5, scale_by_keep=False)(ones(50, 2)).data.ravel()) == {0, 1}


def test_alpha_dropout_keeps_mean_and_variance():
    out = F.alpha_dropout(np.random.default_rng(0).normal(size=200_000), 0.3).data
    assert (out.mean(), out.std()) == pytest.approx((0, 1), abs=0.01)
    assert np.unique(out, return_counts=True)[1].max() / out.size == pytest.approx(0.3, abs=0.01)


def test_drop_block_drops_whole_squares_and_keeps_the_mean():
    out = F.drop_block(ones(8, 16, 20, 24), 4, 0.1).data
    dropped = out == 0
    assert dropped.mean() == pytest.approx(0.095, abs=0.01)
    assert out.mean(dtype=float) == pytest.approx(1, abs=1e-5)
    windows = np.lib.stride_tricks.sliding_window_view(dropped, (4, 4), (2, 3))
    covered = np.zeros_like(dropped)
    for n, c, top, left in np.argwhere(windows.all((4, 5))):
        covered[n, c, top : top + 4, left : left + 4] = True
    np.testing.assert_array_equal(covered, dropped)


def test_drop_block_larger_than_the_image_drops_channels():
    channels = F.drop_block(ones(30, 30, 2, 3), 7, 0.3).data.reshape(900, 6) == 0
    assert (channels == channels[:, :1]).all()
    assert channels.mean() == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Dropout(1.5), r"p must be in \[0, 1\], got 1.5"),
        (lambda: F.dropout(ones(2), float("nan"), False), "p must be in"),
        (lambda: nn.DropPath(-0.1), "drop_prob must be in"),
        (lambda: nn.DropBlock(0), "block_size must be at least 1"),
        (lambda: F.dropout1d(ones(2, 2, 2, 2)), r"dropout1d: .* got \(2, 2, 2, 2\)"),
        (lambda: F.dropout3d(ones(2, 2, 2)), r"dropout3d: .* got \(2, 2, 2\)"),
        (lambda: F.drop_block(ones(2, 2), 1), r"drop_block: .* got \(2, 2\)"),
        (lambda: F.drop_path(ones()), r"drop_path: .* got \(\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
