import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid import _kernels
from tests.support import assert_close, noise, on_each_thread_count

LAYOUTS = {
    "rows": lambda x: x,
    "columns": np.asfortranarray,
    "padded": lambda x: np.pad(x, ((0, 0), (1, 2)))[:, 1:-2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
}


def check_product(m, n, k, dtype, a_layout="rows", b_layout="rows", with_bias=True):
    a, b = noise(1, m, k, dtype=dtype), noise(2, k, n, dtype=dtype)
    bias = noise(3, n, dtype=dtype) if with_bias else None
    expected = a.astype(float) @ b.astype(float) + (bias if with_bias else 0)
    a, b = LAYOUTS[a_layout](a), LAYOUTS[b_layout](b)
    actual = on_each_thread_count(lambda: _kernels.matmul(a, b, bias))
    assert actual.dtype == dtype
    assert_close(actual, expected)


@pytest.mark.parametrize("layouts", list(itertools.product(["rows", "columns"], repeat=2)), ids=str)
def test_sizes_around_each_tile_edge(isa, dtype, layouts):
    for m in (1, 2, 3, 4, 5, 6, 7, 47, 48, 49):
        check_product(m, 65, 19, dtype, *layouts)
    for n in (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 49, 63, 64, 65):
        check_product(13, n, 19, dtype, *layouts)
    for k in (1, 15, 16, 17, 383, 384, 385, 769):
        check_product(3, 35, k, dtype, *layouts)
        check_product(13, 35, k, dtype, *layouts)


@pytest.mark.parametrize(
    "shape", [(101, 1100, 390), (3, 1500, 400), (1500, 1, 400), (700, 9, 90), (1300, 70, 1900)]
)
def test_products_that_use_several_threads_and_blocks(isa, dtype, shape):
    check_product(*shape, dtype, "rows", "columns", with_bias=False)
    check_product(*shape, dtype, "columns", "rows", with_bias=False)


@pytest.mark.parametrize("shape", [(20, 33, 1024), (7, 9, 9001), (1, 40, 2051)])
def test_long_sums_are_cut_into_pieces(isa, dtype, shape):
    check_product(*shape, dtype, "columns", "rows", with_bias=False)
    check_product(*shape, dtype, "rows", "columns", with_bias=False)


@given(
    st.tuples(*[st.integers(0, 70)] * 3),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from(list(LAYOUTS)),
    st.booleans(),
)
def test_any_size_and_layout(isa, dtype, shape, a_layout, b_layout, with_bias):
    check_product(*shape, dtype, a_layout, b_layout, with_bias)


@pytest.mark.parametrize(
    ("a_stack", "b_stack"), [((5,), (5,)), ((2, 1), (3,)), ((), (3,)), ((2, 3), ()), ((0, 2), (1,))]
)
def test_stacks_broadcast(isa, dtype, a_stack, b_stack):
    a = noise(1, *a_stack, 40, 70, dtype=dtype)
    b = noise(2, *b_stack, 50, 70, dtype=dtype).swapaxes(-1, -2)
    assert_close(on_each_thread_count(lambda: _kernels.matmul(a, b)), a.astype(float) @ b)


def test_nan_spoils_only_its_own_row(isa):
    a = noise(1, 8, 20)
    a[3, 5] = np.nan
    spoiled = np.isnan(_kernels.matmul(a, noise(2, 20, 9)))
    assert spoiled[3].all()
    assert spoiled.sum() == 9


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((np.ones((2, 3)), np.ones((4, 2))), ValueError, "b must have 3 rows"),
        ((np.ones(3), np.ones((3, 2))), ValueError, "a must have at least 2 axes"),
        ((np.ones((2, 3), int), np.ones((3, 2))), TypeError, "a must be float32 or float64"),
        ((np.ones((2, 3)), np.ones((3, 2), complex)), TypeError, "b must be convertible"),
        (
            (np.ones((2, 3)), np.ones((3, 2)), np.ones(3)),
            ValueError,
            r"bias must have shape \(2,\)",
        ),
    ],
)
def test_bad_operands_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        _kernels.matmul(*arguments)
