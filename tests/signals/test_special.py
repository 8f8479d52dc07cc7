import math

import numpy as np
import pytest

import lucid
from lucid import special
from lucid.autograd import grad
from tests.support import as_array, leaf, on_each_thread_count

referee = pytest.importorskip("scipy.special")

POSITIVE = np.concatenate([np.geomspace(1e-30, 1e30, 601), np.arange(1, 3200) / 128])
NEAR_ZEROS = np.concatenate([1 + np.geomspace(1e-7, 0.1, 9), 2 - np.geomspace(1e-7, 0.1, 9)])
LINE = np.concatenate([POSITIVE, [0], -POSITIVE, np.linspace(-90, 90, 721)])
SMALL = np.concatenate([np.geomspace(1e-15, 0.5, 300), np.linspace(0, 1, 501)])
UNIT = np.concatenate([SMALL, 1 - SMALL, np.geomspace(1e-300, 1e-15, 300)])

# The points, and the error allowed in units of the dtype's epsilon. Where a function amplifies
# the rounding of x² or the like, the allowance is for SciPy's float64 result.
CASES = {
    "digamma": (POSITIVE, 8),
    "erfc": (LINE, 600),
    "erfcx": (LINE, 600),
    "ndtr": (LINE, 2000),
    "log_ndtr": (LINE, 2000),
    "erfinv": (np.concatenate([UNIT, -UNIT]), 8),
    "ndtri": (UNIT, 8),
    "logit": (UNIT, 8),
    "entr": (LINE, 4),
    **dict.fromkeys(("i0", "i1", "i0e", "i1e"), (LINE, 16)),
}


def assert_within(actual, expected, units):
    limits = np.finfo(actual.data.dtype)
    expected = np.where(abs(expected) > limits.max, np.copysign(np.inf, expected), expected)
    np.testing.assert_allclose(actual.data, expected, units * limits.eps, float(limits.tiny))


@pytest.mark.parametrize("name", CASES)
def test_relative_accuracy(name, isa, dtype):
    points, units = CASES[name]
    x = points.astype(dtype)
    result = on_each_thread_count(lambda: getattr(special, name)(x))
    assert result.data.dtype == dtype
    units = min(units, 8) if x.itemsize == 4 else units
    assert_within(result, getattr(referee, name)(x.astype(float)), units)


def test_lgamma_keeps_its_digits_near_its_zeros_where_scipy_does_not(isa, dtype):
    exact = pytest.importorskip("mpmath")
    x = np.concatenate([POSITIVE[::8], NEAR_ZEROS]).astype(dtype)
    assert_within(special.lgamma(x), np.array([float(exact.loggamma(v)) for v in x.tolist()]), 8)


@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_polygamma(n, isa, dtype):
    x = np.geomspace(1e-3, 1e6, 300).astype(dtype)
    assert_within(special.polygamma(n, x), referee.polygamma(n, x.astype(float)), 32)


def test_negative_arguments(isa, dtype):
    x = -np.arange(1, 4000, 2) / 64
    tolerance = 64 * np.finfo(dtype).eps
    for n, function in enumerate([referee.gammaln, referee.digamma], -1):
        ours = special.lgamma(x.astype(dtype)) if n < 0 else special.digamma(x.astype(dtype))
        np.testing.assert_allclose(ours.data, function(x), tolerance, tolerance)
    for n in (1, 2, 3):
        np.testing.assert_allclose(
            special.polygamma(n, x.astype(dtype)).data,
            referee.polygamma(n, x),
            tolerance,
            tolerance,
        )
    assert special.polygamma(2, np.float64(-1e15 - 0.5)).item() == pytest.approx(0, abs=1e-20)


def test_poles_limits_and_nan(isa, dtype):
    inf, nan = math.inf, math.nan
    for function, points, expected in [
        (special.lgamma, [0, -1, -1e30, inf, -inf, nan, 1, 2], [inf] * 5 + [nan, 0, 0]),
        (special.digamma, [0, -0.0, -3, inf, -inf, nan], [-inf, inf, nan, inf, nan, nan]),
        (special.erfc, [inf, -inf, 0, nan], [0, 2, 1, nan]),
        (special.erfcx, [inf, -inf, 0, nan], [0, inf, 1, nan]),
        (special.erfinv, [1, -1, 1.5, inf, nan], [inf, -inf, nan, nan, nan]),
        (special.ndtri, [0, 0.5, 1, -0.1, 1.1, nan], [-inf, 0, inf, nan, nan, nan]),
        (special.log_ndtr, [inf, -inf, nan], [0, -inf, nan]),
        (special.i0, [inf, -inf, 0, nan], [inf, inf, 1, nan]),
        (special.i1e, [inf, 0, nan], [0, 0, nan]),
        (special.logit, [0, 0.5, 1, 2, nan], [-inf, 0, inf, nan, nan]),
        (special.sinc, [0, 1, -7, 1e30, nan], [1, 0, 0, 0, nan]),
        (lambda y: special.xlogy(0, y), [0, -1, inf, nan], [0, 0, 0, nan]),
        (lambda y: special.xlog1py(0, y), [-1, -2, nan], [0, 0, nan]),
        (lambda x: special.gammainc(2, x), [0, inf, -1, nan], [0, 1, nan, nan]),
        (lambda a: special.gammaincc(a, 2), [0, inf, -1], [0, 1, nan]),
        (lambda s: special.zeta(s, 1), [1, 0.5, inf, 1e30], [inf, nan, 1, 1]),
    ]:
        np.testing.assert_array_equal(function(np.array(points, dtype)).data, expected)


def test_incomplete_gamma_functions_and_zeta():
    a = np.geomspace(1e-8, 1e5, 79)[:, None]
    for x in (np.geomspace(1e-12, 1e6, 73), abs(a + np.sqrt(a) * np.linspace(-4, 9, 27))):
        np.testing.assert_allclose(
            special.gammainc(a, x).data, referee.gammainc(a, x), 1e-11, 1e-290
        )
        np.testing.assert_allclose(
            special.gammaincc(a, x).data, referee.gammaincc(a, x), 1e-11, 1e-290
        )
    s, q = 1 + np.geomspace(1e-6, 20, 30)[:, None], np.geomspace(1e-3, 1e6, 30)
    np.testing.assert_allclose(special.zeta(s, q).data, referee.zeta(s, q), 1e-13)


@pytest.mark.parametrize("create_graph", [False, True])
def test_the_slope_of_gammainc_by_its_shape(create_graph):
    a = np.geomspace(0.05, 1e5, 30).repeat(5)
    x, step = (
        referee.gammaincinv(a, np.tile([0.001, 0.2, 0.5, 0.8, 0.999], 30)),
        1e-5 * np.minimum(a, a**0.5),
    )
    measured = (referee.gammainc(a + step, x) - referee.gammainc(a - step, x)) / (2 * step)
    slope = grad(special.gammainc(shape := leaf(a), x).sum(), shape, create_graph=create_graph)
    np.testing.assert_allclose(as_array(slope), measured, 1e-6)


@pytest.mark.parametrize(
    ("function", "at", "expected"),
    [
        (special.sinc, 0, [0, -(math.pi**2) / 3, 0, math.pi**4 / 5]),
        (special.i0, 0, [0, 1 / 2, 0, 3 / 8]),
        (special.i1, 0, [1 / 2, 0, 3 / 8, 0]),
        (special.logit, 0.5, [4, 0, 32, 0]),
        (special.log_ndtr, -1e6, [1e6, -1]),
        (special.log_ndtr, 50, [0, 0, 0]),
        (lambda x: special.erfcx(x) * math.sqrt(math.pi) * 1e16, 1e8, [-1]),
        (lambda x: special.xlogy(x, 2.0), 0, [math.log(2)]),
        (special.lgamma, 1, [-np.euler_gamma, math.pi**2 / 6, -2.404113806319188, math.pi**4 / 15]),
    ],
)
def test_higher_derivatives_at_awkward_points(function, at, expected):
    y = function(x := leaf(float(at)))
    for value in expected:
        y = grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(value, rel=1e-9, abs=1e-9)


def test_other_dtypes_and_refusals():
    assert special.lgamma([3, 4]).tolist() == pytest.approx([math.log(2), math.log(6)])
    assert special.erfc(lucid.ones(2).half()).dtype == lucid.Float16
    assert special.xlogy(np.ones(1), 0.1).tolist() == pytest.approx([math.log(0.1)], rel=1e-15)
    assert special.multigammaln(np.float64(4.2), 3).item() == pytest.approx(
        referee.multigammaln(4.2, 3)
    )
    with pytest.raises(TypeError, match="input must be real, got complex64"):
        special.lgamma([1j])
    with pytest.raises(ValueError, match="n must be at least 0, got -1"):
        special.polygamma(-1, 2.0)
