import numpy as np
import pytest

from lucid import _kernels
from lucid._ops.taps import Taps
from tests.support import assert_close, noise, on_each_thread_count


def sparse_matrix(seed, outputs, inputs):
    """Rows with no, one, two and more taps, and a row that only copies."""
    matrix = noise(seed, outputs, inputs)
    ranks = noise(seed + 1, outputs, inputs).argsort(1)
    matrix[ranks >= (np.arange(outputs)[:, None] + 1) % 5] = 0
    matrix[0] = ranks[0] == 0
    return matrix, Taps.from_table(np.indices(matrix.shape)[1], matrix)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7, 8, 15, 16, 17, 33])
def test_matches_matrix_products(isa, dtype, channels):
    for images, old, new in [(1, (1, 1), (1, 1)), (1, (3, 16), (7, 15)), (3, (9, 17), (11, 33))]:
        x = noise(0, images, *old, channels, dtype=dtype)
        down, rows = sparse_matrix(1, new[0], old[0])
        across, cols = sparse_matrix(3, new[1], old[1])
        blended = np.einsum("ih,nhwc->niwc", down, x)
        assert_close(_kernels.resample(x, rows), blended)
        assert_close(_kernels.resample(x, rows, cols), np.einsum("jw,niwc->nijc", across, blended))


@pytest.mark.parametrize("shape", [(35, 41, 43, 1), (2, 41, 43, 19)])
def test_thread_count_does_not_matter(isa, dtype, shape):
    x = noise(0, *shape, dtype=dtype)
    (down, rows), (across, cols) = sparse_matrix(1, 37, 41), sparse_matrix(3, 50, 43)
    out = on_each_thread_count(lambda: _kernels.resample(x, rows, cols))
    assert_close(out, np.einsum("ih,jw,nhwc->nijc", down, across, x, optimize=True))


def test_any_layout_is_read():
    x = noise(0, 2, 6, 4, 3).astype(">f4")[::-1, ::2]
    assert_close(_kernels.resample(x, Taps.picking(np.int32([2, 0]))), x[:, [2, 0]])
    assert _kernels.resample(x[:0], Taps.picking(np.int32([2, 0]))).shape == (0, 2, 4, 3)


@pytest.mark.parametrize(
    ("starts", "sources", "weights", "message"),
    [
        ([0, 1], [3], [1], r"sources must be in \[0, 3\), got 3"),
        ([0, 1], [-1], [1], "got -1"),
        ([0, 2], [0], [1], "starts must rise"),
        ([1, 0], [0], [1], "starts must rise"),
        ([], [0], [1], "got none"),
        ([0, 1], [0], [1, 1], "weights must have shape"),
    ],
)
def test_bad_taps_are_refused(starts, sources, weights, message):
    taps = np.int64(starts), np.int64(sources), np.float32(weights)
    with pytest.raises((IndexError, ValueError), match=message):
        _kernels.resample(noise(0, 1, 3, 3, 1), taps)
