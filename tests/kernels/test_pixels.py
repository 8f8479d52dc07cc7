import numpy as np
import pytest

from lucid import _kernels
from tests.support import on_each_thread_count


@pytest.mark.parametrize("kind", ["uint8", "float16"])
def test_every_value_is_widened_exactly(kind):
    x = np.arange(2**16, dtype=np.uint16).view(kind).reshape(1, -1)
    out, expected = _kernels.gather_pixels(x, np.int64([0])), x.astype(np.float32)
    np.testing.assert_array_equal(out, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(out), np.signbit(expected))


@pytest.mark.parametrize("kind", ["uint8", "float16", ">f2"])
@pytest.mark.parametrize("length", [0, 1, 15, 16, 17, 50])
def test_rows_are_picked(kind, length):
    x = np.random.default_rng(0).integers(0, 256, (8, length)).astype(kind)[::2]
    for rows in (np.int32([3, 0, 3]), np.int64([])):
        np.testing.assert_array_equal(_kernels.gather_pixels(x, rows), x[rows])


def test_thread_count_does_not_matter():
    x = np.random.default_rng(0).integers(0, 256, (50, 3001), np.uint8)
    rows = np.arange(50)[::-1]
    np.testing.assert_array_equal(
        on_each_thread_count(lambda: _kernels.gather_pixels(x, rows)), x[rows]
    )


def test_bad_arguments_are_refused():
    x = np.zeros((2, 3), np.uint8)
    for row in (-1, 2):
        with pytest.raises(IndexError, match=rf"rows must be in \[0, 2\), got {row}"):
            _kernels.gather_pixels(x, np.int64([row]))
    with pytest.raises(TypeError, match="uint8 or float16"):
        _kernels.gather_pixels(x.astype(np.int8), np.int64([0]))
    with pytest.raises(ValueError, match="rows must have shape"):
        _kernels.gather_pixels(x, np.int64([[0]]))
