"""Results that can be represented are right, though steps on the way to them could not be."""

import numpy as np
import pytest

import lucid
from lucid import _kernels, linalg
from lucid.einops import einsum

EXTREMES = [
    ("float32", 2e37),
    ("float32", 1e22),
    ("float32", 1e-27),
    ("float64", 1e200),
    ("float64", 1e-200),
]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def leaf(values, dtype="float32"):
    return lucid.tensor(np.asarray(values, dtype), requires_grad=True, dtype=np.dtype(dtype))


def value_and_slope(function, values, dtype):
    x = leaf(values, dtype)
    out = function(x)
    assert out.data.dtype == dtype
    out.backward(gradient=np.asarray(normal(*out.shape, seed=1), dtype))
    return out.data.astype(float), x.grad.astype(float)


def assert_close(found, expected, tolerance=2e-5):
    atol = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol, equal_nan=False)


def rebuilt(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u * s @ vh


# Each function with the power of the scale by which its result grows.
HOMOGENEOUS = {
    "mean": (lambda x: abs(x).mean(0), 1),
    "std": (lambda x: x.std(1), 1),
    "std of all": (lambda x: x.std(), 1),
    "norm": (lambda x: linalg.norm(x, axis=1), 1),
    "frobenius": (lambda x: linalg.norm(x, "fro"), 1),
    "norm 7": (lambda x: linalg.norm(x, 7, axis=0), 1),
    "norm -2": (lambda x: linalg.norm(x, -2, axis=0), 1),
    "spectral": (lambda x: linalg.norm(x, 2), 1),
    "svd": (rebuilt, 1),
    "qr": (lambda x: linalg.qr(x)[1] / 8, 1),
}


@pytest.mark.parametrize(("dtype", "scale"), EXTREMES)
@pytest.mark.parametrize("name", HOMOGENEOUS)
def test_scaling_the_input_scales_the_result(name, dtype, scale):
    function, power = HOMOGENEOUS[name]
    values = normal(9, 3)
    out, slope = value_and_slope(function, values * scale, dtype)
    plain_out, plain_slope = value_and_slope(function, values, "float64")
    assert_close(out / scale**power, plain_out)
    assert_close(slope / scale ** (power - 1), plain_slope)


@pytest.mark.parametrize(("dtype", "scale"), EXTREMES[1:])
@pytest.mark.parametrize("shape", [(6, 3), (3, 6)])
def test_pinv_gradient_at_extreme_scales(shape, dtype, scale):
    def function(x):
        return linalg.pinv(x) * scale

    out, slope = value_and_slope(function, normal(*shape) * scale, dtype)
    plain_out, plain_slope = value_and_slope(linalg.pinv, normal(*shape), "float64")
    assert_close(out, plain_out)
    assert_close(slope * scale, plain_slope)


@pytest.mark.parametrize(("dtype", "scale"), EXTREMES)
def test_det_has_cofactors_though_it_is_out_of_range(dtype, scale):
    a = leaf(np.array([[1, 2], [3, 4]]) * scale, dtype)
    linalg.det(a).backward()
    assert_close(a.grad / scale, [[4, -3], [-2, 1]])


def test_eigenvectors_of_a_small_matrix_have_a_gradient():
    def function(x):
        return linalg.eig(x)[1] ** 2

    values = np.array([[2, 1], [0.5, -1]])
    slope = value_and_slope(function, values * 1e-20, "float64")[1]
    assert_close(slope * 1e-20, value_and_slope(function, values, "float64")[1])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_pinv_takes_rounding_noise_for_zero(dtype):
    exact = normal(6, 2) @ normal(2, 5, seed=1)
    assert_close(linalg.pinv(leaf(exact, dtype)).data, np.linalg.pinv(exact, 1e-9), 1e-2)


def test_pinv_follows_a_cut_off_that_is_given():
    assert_close(linalg.pinv(leaf(np.diag([1, 1e-9])), 1e-12).data, np.diag([1, 1e9]))


def test_sums_whose_parts_overflow(isa, dtype):
    big = np.finfo(dtype).max / 2
    x = leaf(np.full((40, 3, 70), big), dtype)
    assert_close(x.mean((0, 2)).data / big, np.ones(3))
    cancelling = leaf([[big, 1e-30]] * 3 + [[-big, 1e-30]] * 2, dtype)
    np.testing.assert_allclose(cancelling.sum(0).data, [big, 5e-30], rtol=1e-6)


def test_variance_whose_squares_overflow():
    x = leaf([1e20] + [0] * 999)
    x.var().backward()
    assert_close(x.var().data, 9.99e36)
    assert_close(x.grad, [1.998e17] + [-2e14] * 999)


def test_spread_far_below_the_mean():
    values = (1e6 + normal(3, 1000)).astype("float32")
    out, slope = value_and_slope(lambda x: x.std(1), values, "float32")
    assert_close(out, values.std(1, float, ddof=1))
    assert_close(slope, value_and_slope(lambda x: x.std(1), values, "float64")[1])
    assert leaf(np.full(1001, 0.1)).std().item() == 0


@pytest.mark.parametrize(
    ("dtype", "big"), [("float16", 2**10), ("float32", 2**100), ("float64", 2**1000)]
)
def test_products_that_leave_the_range_and_return(dtype, big):
    values = np.array([float(big)] * 12 + [1 / big] * 12 + [3])
    for ordered in values, values[::-1]:
        x = leaf(ordered, dtype)
        x.prod().backward()
        assert x.prod().item() == x.cumprod()[-1].item() == 3
        np.testing.assert_array_equal(x.grad, 3 / ordered)


def test_float16_running_product_is_rounded_once():
    values = np.full(2000, 1.001, "float16")
    found = leaf(values, "float16").cumprod().data
    np.testing.assert_allclose(found, values.cumprod(dtype=float), rtol=1e-3)


def test_logsumexp_of_infinite_lines():
    inf = np.inf
    x = leaf([[-inf, -inf], [inf, 1], [np.nan, 1], [-inf, 2], [0, 0]])
    out = x.logsumexp(1)
    np.testing.assert_allclose(out.data, [-inf, inf, np.nan, 2, np.log(2)], rtol=1e-6)
    out.backward(gradient=np.float32([1, 1, 0, 1, 1]))
    np.testing.assert_array_equal(x.grad, [[0, 0], [1, 0], [0, 0], [0, 1], [0.5, 0.5]])


@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (3, 2), (7, 2)])
def test_long_products_keep_their_digits(isa, rows, cols):
    depth = 1_000_003
    a, b = np.full((rows, depth), 0.1, "float32"), np.full((cols, depth), 0.7, "float32")
    expected = np.full((rows, cols), depth * 0.07)
    assert_close((lucid.tensor(a) @ lucid.tensor(b).T).data, expected)
    found = lucid.nn.functional.linear(lucid.tensor(a), lucid.tensor(b), lucid.ones(cols) * 100)
    assert_close(found.data, expected + 100)


def test_float16_einsum_is_rounded_once():
    a, b = leaf([300, -300, 1], "float16"), leaf([300, 300, 5], "float16")
    out = einsum("i,i->", a, b)
    assert (out.item(), out.data.dtype) == (5, "float16")


@pytest.mark.parametrize("size", [1, 15, 16, 17, 40])
def test_within_sees_each_value(isa, dtype, size):
    for step in 1, 3, 4, 5, -2:
        x = np.full(size * abs(step), np.nan, dtype)[::step]
        x[:] = 1
        assert _kernels.within(x) and _kernels.within(x, 1, 1)
        for position in range(size):
            for bad, bounds in (np.nan, ()), (np.inf, ()), (-np.inf, ()), (0, (1,)), (3, (0, 2)):
                x[position] = bad
                assert not _kernels.within(x, *bounds)
            x[position] = 1
