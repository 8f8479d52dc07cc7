"""The elementwise kernels and the vector maths under them."""

import math

import numpy as np
import pytest

from lucid import _kernels
from tests.support import assert_close, noise, on_each_thread_count


def kernel(name):
    return _kernels.Elementwise(name, lambda *operands: "declined")


def erf(x):
    return np.vectorize(math.erf, [np.float64])(x)


FORMULAS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "maximum": lambda a, b: np.maximum(a, b),
    "minimum": lambda a, b: np.minimum(a, b),
    "negative": lambda a: -a,
    "absolute": lambda a: abs(a),
    "sign": lambda a: np.sign(a),
    "clip": lambda a, b, c: np.clip(a, b, c),
    "select": lambda a, b, c: np.where(a, b, c),
    "product": lambda a, b, c: a * b * c,
    "quotient_times": lambda a, b, c: a / b * c,
    "where_equal": lambda a, b, c: np.where(b == c, a, 0),
    "larger_grad": lambda a, b, c: np.where(b < c, 0, np.where(b == c, a / 2, a)),
    "absolute_grad": lambda a, b: a * np.sign(b),
    "arctan2": lambda a, b: np.arctan2(a, b),
    "sin_grad": lambda a, b: a * np.cos(b),
    "cos_grad": lambda a, b: -a * np.sin(b),
    "tanh_grad": lambda a, b: np.where(a == 0, a, a * (1 - b * b)),
    "sigmoid_grad": lambda a, b: np.where(a == 0, a, a * (1 - b) * b),
    "erf_grad": lambda a, b: a * 2 / math.sqrt(math.pi) * np.exp(-b * b),
}

# Each function's reference, and its largest error in units in the last place.
FUNCTIONS = {
    "sqrt": (np.sqrt, 1),
    "exp": (np.exp, 2),
    "expm1": (np.expm1, 3),
    "log": (np.log, 2),
    "log1p": (np.log1p, 2),
    "sin": (np.sin, 3),
    "cos": (np.cos, 3),
    "tan": (np.tan, 4),
    "arcsin": (np.arcsin, 4),
    "arccos": (np.arccos, 4),
    "arctan": (np.arctan, 3),
    "sinh": (np.sinh, 3),
    "cosh": (np.cosh, 3),
    "log2": (np.log2, 2),
    "tanh": (np.tanh, 4),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 4),
    "erf": (lambda x: erf(x.astype(np.float64)), 2),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formula_on_every_mix_of_ordinary_and_special_values(isa, dtype, name):
    formula = FORMULAS[name]
    values = np.array([0, -0.0, 1, -1.5, 0.3, np.inf, -np.inf, np.nan], dtype)
    operands = np.meshgrid(*[values] * formula.__code__.co_argcount, sparse=True)
    with np.errstate(all="ignore"):
        expected = formula(*[x.astype(np.float64) for x in operands])
    np.testing.assert_allclose(kernel(name)(*operands), expected, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_bound_over_the_whole_range(isa, dtype, name):
    reference, bound = FUNCTIONS[name]
    info = np.finfo(dtype)
    limit = math.log(info.max)
    sizes = np.exp(np.linspace(math.log(info.smallest_subnormal), limit - 0.01, 4000))
    turns = np.arange(1, 6000, 7) * np.pi / 2
    spread = [scale * noise(1, 4000) for scale in (1, 7, limit + 30, 9000)]
    x = np.concatenate([sizes, -sizes, turns, 1 + noise(2, 999) / 64, *spread]).astype(dtype)
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64 if dtype == "float32" else np.longdouble))
        rounded = exact.astype(dtype)
    actual = kernel(name)(x)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    unit = np.spacing(np.minimum(abs(rounded[finite]), info.max / 2)) * np.float64(1)
    if name == "sigmoid":
        unit[abs(rounded[finite]) < info.tiny] = info.tiny
    unit[abs(rounded[finite]) > info.max / 2] *= 2
    if np.finfo(np.longdouble).eps == info.eps:  # On Windows and macOS the reference errs too.
        bound += 1
    assert (abs(actual[finite] - exact[finite]) / unit).max() <= bound


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values(isa, dtype, name):
    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, -1], dtype)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name][0](x).astype(dtype)
    actual = kernel(name)(x)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def test_angles_of_points_of_any_size(isa, dtype):
    info = np.finfo(dtype)
    scales = np.array([[3 * info.smallest_subnormal], [info.tiny], [1], [info.max]], dtype)
    y, x = (scales * np.clip(noise(seed, 4000, dtype=dtype) / 3, -1, 1) for seed in (1, 2))
    for other in x, x[::-1]:
        exact = np.arctan2(y.astype(np.longdouble), other)
        units = np.spacing(abs(exact).astype(dtype))
        assert (abs(kernel("arctan2")(y, other) - exact) / units).max() <= 3


def test_log2_is_exact_for_powers_of_two(isa, dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    np.testing.assert_array_equal(
        kernel("log2")(np.ldexp(info.dtype.type(1), exponents)), exponents
    )


def test_logit_from_end_to_end(isa, dtype):
    info = np.finfo(dtype)
    near = np.exp(np.linspace(math.log(info.smallest_subnormal), math.log(0.4), 4000))
    p = np.concatenate([near, 1 - near[near > info.eps]]).astype(dtype)
    wide = p.astype(np.longdouble)
    np.testing.assert_allclose(kernel("logit")(p), np.log(wide) - np.log1p(-wide), 4 * info.eps)
    edges = np.array([0, -0.0, 0.5, 1, -info.tiny, 1.5, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(
        kernel("logit")(edges), [-np.inf] * 2 + [0, np.inf] + [np.nan] * 4
    )


def test_subnormal_numbers_are_kept_on_every_thread(isa, dtype):
    tiny = np.full(200_000, np.finfo(dtype).smallest_subnormal, dtype)
    assert (on_each_thread_count(lambda: kernel("add")(tiny, tiny)) == 2 * tiny[0]).all()
    assert on_each_thread_count(lambda: _kernels.sum_axes(tiny, (0,))) == tiny[0] * len(tiny)


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 9, 15, 16, 17, 33])
def test_rows_around_a_vector(isa, dtype, width):
    a, b, c = noise(1, 5, width, dtype=dtype), noise(2, width, dtype=dtype), noise(3, 5, 1)
    assert_close(kernel("product")(a, b, c.astype(dtype)), a * b * c)


def channels_last(x):
    return x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    "other", [(5, 37, 1, 1), (37, 1, 1), (5, 1, 23, 29), (29,), (), (5, 37, 23, 29)]
)
def test_threads_and_broadcasts_keep_channels_last(isa, dtype, other):
    a, b = channels_last(noise(1, 5, 37, 23, 29, dtype=dtype)), noise(2, *other, dtype=dtype)
    out = on_each_thread_count(lambda: kernel("subtract")(a, b))
    np.testing.assert_array_equal(out, a - b, strict=True)
    assert out.strides == a.strides


@pytest.mark.parametrize("other", [(301, 211), (211,), (301, 1), ()])
def test_numpys_loops_run_on_our_threads(dtype, other):
    a, b = abs(noise(1, 211, 301, dtype=dtype)).T, noise(2, *other, dtype=dtype)
    assert_close(on_each_thread_count(lambda: kernel(np.arctan2)(a, b)), np.arctan2(a, b))
    assert_close(on_each_thread_count(lambda: kernel(np.power)(a, 1.7)), a**1.7)


def awkward_copies(x):
    misaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    misaligned[...] = x
    swapped = x.astype(x.dtype.newbyteorder())
    return [
        misaligned,
        swapped,
        x.T.copy().T,
        x[::-1, ::-1].copy()[::-1, ::-1],
        x.repeat(2, 1)[:, ::2],
    ]


@pytest.mark.parametrize("shape", [(3, 5), (40, 50), (0, 4), (1, 1)])
def test_any_array_is_read_correctly(dtype, shape):
    x = noise(1, *shape, dtype=dtype)
    for twin in awkward_copies(x):
        np.testing.assert_array_equal(kernel("add")(twin, x), x + x, strict=True)
        np.testing.assert_array_equal(kernel("multiply")(2, twin), x + x, strict=True)
        np.testing.assert_array_equal(_kernels.copy_of(twin, x.dtype), x, strict=True)
        assert_close(_kernels.sum_axes(twin, (0,)), x.sum(0, keepdims=True))


@pytest.mark.parametrize(
    "operands",
    [
        (1.0, 2.0),
        (np.ones(2), np.ones(2, "f")),
        (np.ones(2, int), 1),
        (np.ones(2), 1j),
        (np.ones(2), None),
    ],
)
def test_other_operands_are_passed_on(operands):
    assert kernel("add")(*operands) == "declined"


def test_bad_calls_are_refused():
    with pytest.raises(ValueError, match=r"broadcast together, got \(2,\) and \(3,\)"):
        kernel("add")(np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match="takes 2 operands, got 1"):
        kernel("add")(np.ones(2))
    with pytest.raises(TypeError, match="takes 1 operands, got 2"):
        kernel("exp").update(np.ones(2), 1)
    with pytest.raises(ValueError, match="elementwise kernel, got 'plus'"):
        kernel("plus")
    with pytest.raises(ValueError, match="got <ufunc 'matmul'>"):
        kernel(np.matmul)
    with pytest.raises(ValueError, match="for_integers must be a ufunc like add"):
        _kernels.Elementwise("add", np.add, np.negative)


def test_update_writes_in_place_only_when_one_pass_is_safe(isa):
    x = np.arange(40.0)
    frozen = np.broadcast_to(x, (40,))
    for target, other in [(x[1:], x[:-1]), (x[::2], 1), (frozen, 1), (x, np.ones((2, 40)))]:
        assert not kernel("add").update(target, other)
    assert kernel("add").update(x.reshape(5, 8).T, np.ones(5))
    np.testing.assert_array_equal(x, np.arange(40.0) + 1)


@np.errstate(all="ignore")
def test_division_that_rounds_down(isa, dtype):
    special = np.array([0, 0.1, 0.3, 1, 3, 1e-30, 1e-40, 1e30, np.inf, np.nan], dtype)
    special = np.concatenate([special, -special])
    for a, b in [
        (special[:, None], special),
        (noise(1, 5000, dtype=dtype) * 1000, noise(2, 5000, dtype=dtype)),
        (np.arange(-500, 500, dtype=dtype) / 10, np.array(0.1, dtype)),
    ]:
        found, expected = kernel("remainder")(a, b), np.remainder(a, b)
        np.testing.assert_array_equal(found, expected)
        assert (np.isnan(found) | (np.signbit(found) == np.signbit(expected))).all()
        exact = np.floor_divide(a.astype(float), b.astype(float)).astype(dtype)
        np.testing.assert_array_equal(kernel("floor_divide")(a, b), exact)
