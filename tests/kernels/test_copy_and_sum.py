"""Copies between memory layouts, and sums over axes."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import _kernels
from tests.support import assert_close, noise, on_each_thread_count


@pytest.mark.parametrize("rows", [3, 15, 16, 17, 63, 65])
@pytest.mark.parametrize("cols", [343, 384, 385])
def test_transposing_copy_around_the_tile(isa, dtype, rows, cols):
    for x in (noise(1, rows, cols, dtype=dtype), noise(1, cols, rows, dtype=dtype)):
        np.testing.assert_array_equal(_kernels.copy_into(np.empty(x.T.shape, dtype), x.T), x.T)


def test_every_permutation_on_every_thread_count(isa, dtype):
    x = noise(1, 9, 33, 19, 18, dtype=dtype)
    for axes in itertools.permutations(range(4)):
        view = x.transpose(axes)
        copy = on_each_thread_count(lambda v=view: _kernels.copy_into(np.empty(v.shape, dtype), v))
        assert np.array_equal(copy, view)
        assert _kernels.copy_of(view).strides == view.strides


@pytest.mark.parametrize("source", ["bool", "uint8", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("target", ["float32", "float64", "int32", "int64"])
def test_casts_agree_with_numpy(isa, source, target):
    x = (abs(noise(1, 31, 131)) * 200).round(1).astype(source)
    for view in (x, x.T, x[:, ::2], x[0], x[0, 0, ...]):
        shape = view.shape if view.ndim == 2 else x.shape
        copy = _kernels.copy_into(np.empty(shape, target), view)
        np.testing.assert_array_equal(copy, np.broadcast_to(view.astype(target), shape))


def test_copy_leaves_the_gaps_of_its_target_alone(isa):
    whole, expected = np.zeros((50, 99)), np.zeros((50, 99))
    for part in (np.s_[:, 3:40], np.s_[::-1, 41::2]):
        expected[part] = values = noise(1, *expected[part].T.shape).T
        _kernels.copy_into(whole[part], values)
    np.testing.assert_array_equal(whole, expected)


def test_overlapping_copy_reads_before_it_writes():
    x = np.arange(5000.0)
    _kernels.copy_into(x[1:], x[:-1])
    np.testing.assert_array_equal(x[1:], np.arange(4999.0))


def test_bad_copies_are_refused():
    with pytest.raises(ValueError, match="read-only"):
        _kernels.copy_into(_kernels.broadcast_view(np.ones(1), (5000,)), 2.0)
    with pytest.raises(ValueError, match="broadcast"):
        _kernels.copy_into(np.ones(5000), np.ones(4999))
    with pytest.raises(ValueError, match="broadcasts to"):
        _kernels.broadcast_view(np.ones(2), (3,))
    with pytest.raises(ValueError, match="negative"):
        _kernels.broadcast_view(np.ones(1), (-3,))


@pytest.mark.parametrize(
    "shape",
    [
        *[(3, count, 1) for count in (1, 15, 16, 17, 127, 129, 1023, 1025, 16384, 50_001)],
        *[(2, count, inner) for count in (7, 8, 9, 129) for inner in (2, 17, 1024, 1025)],
        (1, 40_000, 3),
        (9000, 10, 1),
    ],
    ids=str,
)
def test_sum_around_each_block(isa, dtype, shape):
    x = noise(1, *shape, dtype=dtype)
    mean = on_each_thread_count(lambda: _kernels.sum_axes(x, (1,), shape[1]))
    assert_close(mean, x.mean(1, np.float64, keepdims=True))


@given(st.data())
def test_sum_over_any_axes_in_any_layout(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 17]), max_size=5))
    x = noise(1, *shape).transpose(data.draw(st.permutations(range(len(shape)))))
    for count in range(x.ndim + 1):
        for axes in itertools.combinations(range(x.ndim), count):
            assert_close(_kernels.sum_axes(x, axes), x.sum(axes, keepdims=True))


@pytest.mark.parametrize("shape", [(4_000_000,), (1_000_000, 4)])
def test_long_float32_sums_do_not_drift(shape):
    total = _kernels.sum_axes(np.full(shape, 0.1, np.float32), (0,))
    np.testing.assert_allclose(total, shape[0] * 0.1, rtol=5e-7)


def test_bad_sums_are_refused():
    with pytest.raises(ValueError, match=r"axes must be in \[0, 1\)"):
        _kernels.sum_axes(np.ones(3), (1,))
    with pytest.raises(TypeError, match="float32 or float64"):
        _kernels.sum_axes(np.ones(3, int), (0,))
