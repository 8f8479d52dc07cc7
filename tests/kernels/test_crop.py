import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import _kernels
from tests.support import noise, on_each_thread_count

sizes, offsets, flags = st.integers(0, 9), st.integers(-12, 12), st.integers(0, 1)


@pytest.mark.parametrize("kind", ["uint8", "float16", ">f4", "float64", "complex64"])
@given(sizes, sizes, sizes, sizes, st.lists(st.tuples(offsets, offsets, flags, flags), max_size=6))
def test_matches_slices_of_a_padded_image(kind, height, width, new_height, new_width, windows):
    shape = (len(windows), 2, height, width)
    x = np.random.default_rng(0).integers(10, 200, shape).astype(kind)[..., ::-1]
    out = _kernels.crop(x, np.int64(windows).reshape(-1, 4), new_height, new_width, 7)
    assert (out.shape, out.dtype) == ((len(windows), 2, new_height, new_width), x.dtype)
    for image, cropped, (top, left, flip_rows, flip_cols) in zip(x, out, windows, strict=True):
        padded = np.pad(image, ((0, 0), (30, 30), (30, 30)), constant_values=7)
        expected = padded[:, 30 + top :, 30 + left :][:, :new_height, :new_width]
        expected = expected[:, :: -1 if flip_rows else 1, :: -1 if flip_cols else 1]
        np.testing.assert_array_equal(cropped, expected)


def test_thread_count_does_not_matter():
    x, windows = noise(0, 41, 3, 33, 35), np.tile([1, 2, 0, 1], (41, 1))
    out = on_each_thread_count(lambda: _kernels.crop(x, windows, 32, 33))
    np.testing.assert_array_equal(out, x[:, :, 1:, :1:-1])


def test_bad_arguments_are_refused():
    x, windows = np.zeros((1, 1, 2, 2)), np.zeros((1, 4), int)
    for arguments, message in [
        ((x[0], windows, 2, 2), "4 axes"),
        ((x.astype(object), windows, 2, 2), "numbers"),
        ((x, windows[:0], 2, 2), "windows must have shape"),
        ((x, windows + 2**62, 2, 2), "windows must start within"),
        ((x, windows, -1, 2), "negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            _kernels.crop(*arguments)
