import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lucid._kernels import Clips, measure_norms
from tests.optim.support import layouts
from tests.support import noise, on_each_thread_count

# Around the edges of a vector, an unrolled round, a block and a piece.
SIZES = [0, 1, 2, 3, 7, 8, 15, 16, 17, 63, 64, 65, 1023, 1025, 16383, 16384, 16385, 70001]
ORDERS = [0.3, 0.5, 1, 1.5, 2, 3, 40, math.inf]
RELATIVE_ERROR = {"float16": 2e-6, "float32": 2e-6, "float64": 1e-13}


def reference_norm(array, p):
    sizes = np.abs(array.astype(np.float64))
    return sizes.max(initial=0) if p == math.inf else np.sum(sizes**p) ** (1 / p)


def exact_norm(array, p):
    sizes = [abs(Decimal(float(x))) for x in array]
    if p == math.inf:
        return float(max(sizes))
    return float(sum(x ** Decimal(p) for x in sizes) ** (1 / Decimal(p)))


@pytest.mark.parametrize("p", ORDERS)
def test_norms_at_every_edge(isa, dtype, p):
    arrays = [noise(size, size, dtype=dtype) for size in SIZES]
    total, norms, _ = on_each_thread_count(lambda: measure_norms(arrays, p)[:3])
    np.testing.assert_allclose(norms, [reference_norm(a, p) for a in arrays], RELATIVE_ERROR[dtype])
    assert total == pytest.approx(reference_norm(np.concatenate(arrays), p), RELATIVE_ERROR[dtype])


@pytest.mark.parametrize("p", ORDERS)
def test_norms_at_the_ends_of_the_range(isa, dtype, p):
    limits = np.finfo(dtype)
    root_of_least, root_of_most = np.sqrt(limits.tiny), np.sqrt(limits.max)
    scales = [limits.tiny / 64, limits.tiny, root_of_least, root_of_most, limits.max / 1e6]
    for scale in scales:
        values = noise(1, 21, dtype=dtype) * scale
        total = measure_norms([values[:18], values[18:]], p)[0]
        assert total == pytest.approx(exact_norm(values, p), 5 * RELATIVE_ERROR[dtype], 0), scale


@pytest.mark.parametrize("p", [0.002, 0.01])
def test_tiny_values_count_in_a_norm_of_small_order(dtype, p):
    values = np.array([1e30, 1e-30] if p == 0.002 else [1e-35] * 1500, dtype)
    assert measure_norms([values], p)[0] == pytest.approx(exact_norm(values, p), 1e-9, 0)


@pytest.mark.parametrize("p", [1e6, 1e300])
def test_norm_of_huge_order_is_the_largest_size(dtype, p):
    assert measure_norms([np.array([1, -3, 0, 2], dtype)], p)[0] == pytest.approx(3)


@given(
    st.lists(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=5), min_size=1, max_size=4),
    st.sampled_from([0.5, 1, 2, 3, math.inf]),
)
def test_norm_of_any_mix_of_magnitudes(lists, p):
    arrays = [np.array(values) for values in lists]
    expected = exact_norm(np.concatenate(arrays), p)
    assert measure_norms(arrays, p)[0] == pytest.approx(expected, 1e-12, 1e-320)


@pytest.mark.parametrize("p", [0.3, 1, 2, 3, math.inf])
def test_nan_wins_over_infinity_wherever_it_is(isa, dtype, p):
    for place in (0, 5, 69, 16384, 16399):
        values = np.ones(16400, dtype)
        values[place] = -np.inf
        assert measure_norms([values], p)[0] == math.inf
        values[place], values[33] = np.nan, np.inf
        assert math.isnan(measure_norms([np.ones(3), values, np.array([np.inf])], p)[0])


def test_norms_of_units(isa, dtype):
    shapes = [(5, 3, 2), (7,), (), (3, 20000), (0, 4), (4, 0), (9000, 5)]
    arrays = [noise(i, *shape, dtype=dtype) for i, shape in enumerate(shapes)]
    _, norms, units = on_each_thread_count(lambda: measure_norms(arrays, 2, per_unit=True)[:3])
    expected = [np.sqrt(np.sum(a * a, tuple(range(int(a.ndim > 1), a.ndim)))) for a in arrays]
    np.testing.assert_allclose(units, np.hstack(expected), RELATIVE_ERROR[dtype])
    np.testing.assert_allclose(norms, [reference_norm(a, 2) for a in arrays], RELATIVE_ERROR[dtype])


def test_values_outside_bounds_are_found(isa, dtype):
    arrays = [np.full(20003, 1.5, dtype) for _ in range(6)]
    arrays[1][3], arrays[2][-1], arrays[3][17000], arrays[4][9] = 2.5, 0.5, 0.0, np.nan
    arrays[5][:2] = 1, 2
    assert measure_norms(arrays, 2, bounds=(1, 2))[3].tolist() == [0, 1, 1, 1, 0, 0]


def test_clips_at_every_edge(isa, dtype):
    factors = np.linspace(0.1, 1, len(SIZES))

    def clipped():
        padded = [noise(size, size + 2, dtype=dtype) for size in SIZES]
        Clips(factors, bounds=(-0.3, 0.05)).apply(array[1:-1] for array in padded)
        return padded

    for size, factor, array in zip(SIZES, factors, on_each_thread_count(clipped), strict=True):
        expected = noise(size, size + 2, dtype=dtype)
        expected[1:-1] = np.clip(expected[1:-1] * float(factor), -0.3, 0.05)
        np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_any_layout(dtype):
    matrix, factors = noise(0, 3, 7, dtype=dtype), np.array([0.5, 1, 0.25])
    for form in layouts(matrix):
        total = measure_norms([form], 2)[0]
        assert total == pytest.approx(reference_norm(matrix, 2), RELATIVE_ERROR[dtype])
        Clips(factors, per_unit=True).apply([form])
        Clips(np.array([2.0])).apply([form])
        np.testing.assert_array_equal(form, matrix * factors[:, None] * 2)


def test_bad_arguments_change_nothing():
    good, frozen = np.ones(3), np.broadcast_to(1.0, 3)
    with pytest.raises(ValueError, match="writable"):
        Clips(bounds=(0, 0)).apply([good, frozen])
    with pytest.raises(ValueError, match=r"factors must have shape \(1,\)"):
        Clips(np.zeros(2)).apply([good])
    for bad in (np.ones(3, int), np.ones(3, complex), [1.0], None):
        with pytest.raises(TypeError, match="float arrays"):
            Clips(bounds=(0, 0)).apply([good, bad])
    for p in (0, -1, math.nan):
        with pytest.raises(ValueError, match="p must be positive"):
            measure_norms([good], p)
    assert good.tolist() == [1, 1, 1]
