import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import _kernels
from tests.support import noise, on_each_thread_count


def reference(x, maps):
    out = np.zeros_like(x)
    for n, i, j in np.ndindex(len(x), *x.shape[2:]):
        col, row = np.rint(maps[n] @ (1, j, i))
        if 0 <= row < x.shape[2] and 0 <= col < x.shape[3]:
            out[n, :, i, j] = x[n, :, int(row), int(col)]
    return out


@pytest.mark.parametrize("kind", ["uint8", "float16", ">f4", "int64", "complex128"])
@given(st.tuples(*[st.integers(0, 5)] * 4), st.integers(0, 99))
def test_matches_the_formula_also_at_ties(kind, shape, seed):
    draw = np.random.default_rng(seed).integers
    x, maps = draw(1, 200, shape).astype(kind)[..., ::-1], draw(-3, 6, (shape[0], 2, 3)) / 4
    np.testing.assert_array_equal(_kernels.warp_nearest(x, maps), reference(x, maps), strict=True)


@pytest.mark.parametrize("far", [np.nan, np.inf, -1e300])
def test_positions_far_away_give_zero(far):
    assert not _kernels.warp_nearest(np.ones((1, 1, 2, 2)), np.full((1, 2, 3), far)).any()


def test_thread_count_does_not_matter():
    x, transposing = noise(0, 11, 3, 33, 33), np.tile([[0.0, 0, 1], [0, 1, 0]], (11, 1, 1))
    out = on_each_thread_count(lambda: _kernels.warp_nearest(x, transposing))
    np.testing.assert_array_equal(out, x.swapaxes(2, 3))


def test_bad_arguments_are_refused():
    x, maps = np.zeros((1, 1, 2, 2)), np.zeros((1, 2, 3))
    for arguments, message in [
        ((x[0], maps), "4 axes"),
        ((x.astype(object), maps), "numbers"),
        ((x, maps[:0]), "maps must have shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            _kernels.warp_nearest(*arguments)
