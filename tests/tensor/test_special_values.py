"""Ranks, scans, scatters, distances and solvers where the plain formula, or PyTorch, goes wrong."""

import tracemalloc

import numpy as np
import pytest

import lucid
from lucid import linalg
from lucid.autograd import grad
from tests.support import assert_close, check_gradients, leaf, noise

INF, NAN = np.inf, np.nan
each_way = pytest.mark.parametrize("recorded", [False, True], ids=["rule", "composition"])


def slopes(out, *inputs, recorded=False):
    found = grad(out.sum(), inputs, create_graph=recorded)
    return [x.tolist() for x in found] if len(inputs) > 1 else found.tolist()


@each_way
def test_minus_infinity_has_no_gradient_in_a_sum_of_exponentials(recorded):
    a, b = leaf([-INF, -INF, INF, INF]), leaf([-INF, 0, INF, 0])
    assert slopes(lucid.logaddexp(a, b), a, b, recorded=recorded) == [
        [0, 0, 0.5, 1],
        [0, 1, 0.5, 0],
    ]
    x = leaf([-INF, -INF, 1e4, -INF, 1e4])
    assert_close(x.logcumsumexp(), [-INF, -INF, 1e4, 1e4, 1e4 + np.log(2)])
    assert_close(slopes(x.logcumsumexp(), x, recorded=recorded), [0, 0, 2.5, 0, 0.5], 1e-9)


def test_an_unused_nan_spoils_no_earlier_gradient():
    x = leaf([0.0, 0.0, NAN])
    assert_close(slopes(x.logcumsumexp()[:2], x), [1.5, 0.5, 0])


@each_way
def test_atan2_is_flat_at_the_origin_and_at_infinity(recorded):
    y, x = leaf([0.0, INF, 1, INF, 3e200]), leaf([0.0, 1, -INF, INF, 4e200])
    found = slopes(lucid.atan2(y, x), y, x, recorded=recorded)
    assert_close(np.array(found) * 25e200, [[0, 0, 0, 0, 4], [0, 0, 0, 0, -3]])


def test_replacements_are_not_replaced():
    x = lucid.tensor([NAN, INF, -INF, 1])
    np.testing.assert_array_equal(x.nan_to_num(INF, NAN, 2).data, [INF, NAN, 2, 1])


def test_quantiles_of_infinities_and_of_whole_ranks():
    x = lucid.tensor(np.array([-INF, 1, INF, INF]))
    assert x.quantile([0, 0.1, 1 / 3, 0.5, 0.9, 1]).tolist() == [-INF, -INF, 1, INF, INF, INF]
    assert lucid.tensor(np.array([-1e308, 1e308])).quantile(0.5) == 0
    for q in (np.arange(101) / 100, (np.arange(101) / 100).astype("float32")):
        for how in ("lower", "higher"):
            assert lucid.arange(101).quantile(q, interpolation=how).tolist() == list(range(101))


@each_way
def test_only_values_that_count_get_a_gradient(recorded):
    x, src, index = leaf([2.0, 5]), leaf([2.0, 2, 1]), [0, 0, 0]
    assert slopes(x.scatter(0, index, src), x, src, recorded=recorded) == [[0, 1], [0, 0, 1]]
    largest = x.scatter_reduce(0, index, src, "amax", include_self=False)
    assert slopes(largest, x, src, recorded=recorded) == [[0, 1], [0.5, 0.5, 0]]


def test_a_scattered_product_of_two_zeros_has_a_hessian():
    src = leaf([0.0, 0, 3])
    first = grad(lucid.ones(1).scatter_reduce(0, [0, 0, 0], src, "prod"), src, create_graph=True)
    assert slopes(first[0], src) == [0, 3, 0]


def test_cumprod_has_a_gradient_at_zeros_and_out_of_range():
    x = leaf([2.0, 0, 3, 0])
    assert slopes(x.cumprod(), x) == [1, 8, 0, 0]
    x = leaf([1e300, 1, 1e-200, 1e-200])
    assert slopes(x.cumprod()[-1], x)[1] == pytest.approx(1e-100, abs=0)


def test_a_write_reaches_the_graph_through_windows():
    x, weight = lucid.ones(6), leaf(2.0)
    total = (x.unfold(0, 3, 1) * weight).sum()
    x += 1
    with pytest.raises(lucid.BackwardError):
        total.backward()


@pytest.mark.parametrize("offset, scale", [(0, 1), (1e4, 1), (0, 1e25), (0, 1e-25)])
def test_distances_of_close_points_keep_their_digits(offset, scale):
    a = (noise(1, 60, 32) * scale + offset).astype("float32")
    b = np.concatenate([a[:20], a[20:40] + np.float32(scale / 500), a[40:] + np.float32(scale)])
    gaps = a.astype(float)[:, None] - b
    expected = np.linalg.norm(gaps, axis=-1)
    points = leaf(a)
    found = lucid.cdist(points, b)
    np.testing.assert_allclose(found.data, expected, 1e-5)
    directions = gaps / np.where(expected, expected, 1)[..., None]
    assert_close(slopes(found, points), directions.sum(1), 1e-5)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_distances_need_no_array_of_all_differences(p):
    a = leaf(noise(1, 200, 200))
    tracemalloc.start()
    lucid.cdist(a, a, p).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200**3 * 8 / 3


def test_one_bad_matrix_spoils_only_itself():
    a = leaf([np.eye(2) * 2, np.zeros((2, 2))])
    assert slopes(linalg.slogdet(a).logabsdet[0], a) == [[[0.5, 0], [0, 0.5]], [[0, 0], [0, 0]]]
    x = linalg.solve_triangular(a, np.ones((2, 1)), upper=True).data
    assert x[0].tolist() == [[0.5], [0.5]] and not np.isfinite(x[1]).any()
    values = linalg.eigh(np.array([[[1, NAN], [0, 2]], [[1, 0], [NAN, 2]]])).eigenvalues
    np.testing.assert_array_equal(values.data, [[1, 2], [NAN, NAN]])


def test_equal_eigenvalues_have_a_gradient():
    a = leaf(np.eye(3))
    check_gradients(lambda: linalg.eigvalsh(a + a.mT).square().sum(), a)


def test_lstsq_gives_the_shortest_solution():
    found = linalg.lstsq(np.ones((3, 2)), np.array([1.0, 2, 3]))
    assert_close(found.solution, [1, 1])
    assert found.rank == 1 and found.residuals.item() == pytest.approx(2)


X = lucid.ones(2, 3)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: X.quantile(1.5), ValueError, r"q must be in \[0, 1\], got 1.5"),
        (lambda: X.quantile(NAN), ValueError, "q must be in"),
        (lambda: X[:, :0].median(1), ValueError, "median needs at least one value"),
        (lambda: (X * 1j).cummax(), TypeError, "cummax needs a real tensor"),
        (lambda: X.unfold(1, 4, 1), ValueError, "size must be at most 3"),
        (lambda: X.scatter(1, [[3]], 1), IndexError, r"index must be in \[0, 3\), got 3"),
        (lambda: X.long().scatter(1, [[0]], 0.5), ValueError, "src must fit dtype int64"),
        (lambda: X.scatter_reduce(1, [[0]], X, "max"), ValueError, "reduce must be one of"),
        (lambda: X.index_add(0, [0], X), ValueError, r"source must have shape \(1, 3\)"),
        (lambda: lucid.bincount([1, -1]), ValueError, "at least 0, got -1"),
        (lambda: lucid.bincount([2**50]), ValueError, "must fit this machine"),
        (lambda: lucid.searchsorted(X, [1.0]), ValueError, "leading axes of the values"),
        (lambda: lucid.cdist(X, X.T), ValueError, "a and b must have shapes"),
        (lambda: linalg.lstsq(X, X.T), ValueError, r"b must have shape \(..., 2, k\)"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
