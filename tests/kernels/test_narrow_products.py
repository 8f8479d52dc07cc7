"""Products in 16 bits, in both formats. A CPU that lacks an instruction runs its portable form."""

import itertools

import numpy as np
import pytest

import lucid
from lucid import _kernels
from lucid.nn.functional import scaled_dot_product_attention
from tests.kernels import test_conv
from tests.kernels.test_conv import axis
from tests.sequences.test_recurrent_kernel import make_weights
from tests.support import leaf, noise, on_each_thread_count

each_layout = pytest.mark.parametrize("orders", list(itertools.product("CF", repeat=2)), ids=str)


@pytest.fixture(params=["bfloat16", "int16"])
def narrow(request, isa):
    _kernels.request_product_format(request.param)
    if _kernels.get_product_format() != request.param:
        pytest.skip("this CPU's AVX-512 lacks the instruction; other instruction sets test it")
    return request.param


def operands(m, n, k):
    return noise(1, m, k, dtype="float32"), noise(2, k, n, dtype="float32")


def laid_out(arrays, orders):
    return [np.asarray(x, "float32", order) for x, order in zip(arrays, orders, strict=True)]


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def in_float32(compute):
    requested = _kernels.get_product_format()
    _kernels.request_product_format("float32")
    result = compute()
    _kernels.request_product_format(requested)
    return result


def assert_rounded(actual, expected):
    """Within the promised 1%, and not so close that it must have run in float32."""
    assert 1e-5 < error_of(actual, expected) < 1e-2


def to_bfloat16(x):
    fraction, exponent = np.frexp(x.astype(float))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


@each_layout
def test_sizes_around_each_edge(narrow, orders):
    shapes = [(193 + i, 289 + 11 * i, 190 + 7 * i) for i in range(6)]
    for m, n, k in [*shapes, (170, 1100, 129), (170, 240, 1537)]:
        a, b = laid_out(operands(m, n, k), orders)
        bias = noise(3, n, dtype="float32")
        actual = _kernels.matmul(a, b, bias)
        expected = a.astype(float) @ b + bias
        assert_rounded(actual, expected)
        if narrow == "bfloat16":
            expected = to_bfloat16(a) @ to_bfloat16(b) + bias
        bound = 1e-5 if narrow == "bfloat16" else 1e-3
        assert np.abs(actual - expected).max() < bound * np.abs(expected).max()


@pytest.mark.parametrize("shape", [(700, 130, 1100), (150, 600, 200)])
def test_threads_change_nothing(narrow, shape):
    a, b = operands(*shape)
    assert_rounded(on_each_thread_count(lambda: _kernels.matmul(a, b)), a.astype(float) @ b)


def test_each_product_of_a_stack_is_judged_alone(narrow):
    a, b = noise(1, 5, 200, 200, dtype="float32"), noise(2, 200, 200, dtype="float32")
    a[[1, 4], 7, 7] = np.inf
    actual = on_each_thread_count(lambda: _kernels.matmul(a, b))
    exact = in_float32(lambda: _kernels.matmul(a, b))
    np.testing.assert_array_equal(actual[[1, 4]], exact[[1, 4]])
    assert_rounded(actual[[0, 2, 3]], exact[[0, 2, 3]])


@each_layout
def test_ties_round_to_even(isa, orders):
    _kernels.request_product_format("bfloat16")
    if _kernels.get_product_format() != "bfloat16":
        pytest.skip("this CPU's AVX-512 lacks the instruction")
    values = np.resize([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-23, -1 - 2**-8], (128, 128))
    rounded = np.resize([1, 1 + 2**-6, 1 + 2**-7, -1], (128, 128))
    for pair in (values, np.eye(128)), (np.eye(128), values):
        np.testing.assert_array_equal(_kernels.matmul(*laid_out(pair, orders)), rounded)


@each_layout
def test_any_scales_of_rows_and_columns(narrow, orders):
    rng = np.random.default_rng(0)
    for decades, axes in itertools.product([3, 8], ["m", "n", "a", "b", "opposed", "mnab"]):
        a, b = operands(256, 256, 256)
        m, n, of_a, of_b = 10 ** rng.uniform(-decades, decades, (4, 256))
        if axes == "opposed":
            a, b = a * of_a, b / of_a[:, None]
        else:
            a = a * (m[:, None] if "m" in axes else 1) * (of_a if "a" in axes else 1)
            b = b * (n if "n" in axes else 1) * (of_b[:, None] if "b" in axes else 1)
        a, b = laid_out((a, b), orders)
        assert error_of(_kernels.matmul(a, b), a.astype(float) @ b) < 1e-2


@each_layout
@pytest.mark.parametrize("scales", [(1e-30, 1e25), (1e30, 1e-25), (1e-25, 1), (1e16, 1e15)])
def test_far_ends_of_the_range(narrow, orders, scales):
    a, b = laid_out([x * s for x, s in zip(operands(256, 256, 256), scales, strict=True)], orders)
    a[5], b[6], b[:, 7] = 0, 0, 0
    assert_rounded(_kernels.matmul(a, b).astype(float), a.astype(float) @ b)


def test_terms_that_cancel_run_in_float32(narrow):
    a, b = operands(200, 200, 200)
    a, b = a + 100, b - b.mean(0)
    np.testing.assert_array_equal(_kernels.matmul(a, b), in_float32(lambda: _kernels.matmul(a, b)))


LOW_NAN = np.array(0x7F800001, "uint32").view("float32")


@each_layout
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, LOW_NAN, np.finfo("float32").max])
def test_what_is_not_finite_propagates_as_in_float32(narrow, orders, value):
    for side in 0, 1:
        pair = laid_out(operands(256, 256, 201), orders)
        pair[side][-1, -1] = value
        actual, exact = _kernels.matmul(*pair), in_float32(lambda p=pair: _kernels.matmul(*p))
        np.testing.assert_array_equal(
            np.where(np.isfinite(actual), 0, actual), np.where(np.isfinite(exact), 0, exact)
        )


def test_small_products_and_float64_stay_exact(narrow):
    for a, b in operands(20, 20, 20), (noise(1, 200, 200), noise(2, 200, 200)):
        exact = in_float32(lambda a=a, b=b: _kernels.matmul(a, b))
        np.testing.assert_array_equal(_kernels.matmul(a, b), exact)


def recurrent_pass(mode, x, weights, lengths, reverse=False):
    packing = _kernels.packing_of_lengths(np.array(lengths), max(lengths), True)
    y = np.empty((packing.rows, weights[1].shape[1]), "float32")
    done = _kernels.RecurrentPass(mode, packing, x, weights, None, None, y, reverse, True)
    d_x, d_h, _, d_weights = done.backward(noise(8, *y.shape), None, None, True, [True] * 5)
    return [y, d_x, d_h, *(grad for grad in d_weights if grad is not None)]


@pytest.mark.parametrize(
    ("mode", "lengths", "hidden", "projected"),
    [("GRU", [*range(29, 0, -1)], 131, 0), ("LSTM", [90, 89], 200, 171)],
    ids=["sequences shared", "units shared"],
)
def test_recurrences(narrow, mode, lengths, hidden, projected):
    weights, x = make_weights(mode, 133, hidden, projected), noise(5, sum(lengths), 133)
    # A small input that meets a large weight must keep its digits.
    scales = 10 ** (4 * noise(6, 133))
    arguments = mode, x * scales, [weights[0] / scales, *weights[1:]], lengths, mode == "GRU"
    actual = on_each_thread_count(lambda: recurrent_pass(*arguments))
    for ours, exact in zip(actual, in_float32(lambda: recurrent_pass(*arguments)), strict=True):
        assert_rounded(ours, exact)


@pytest.mark.parametrize("value", [np.inf, LOW_NAN])
@pytest.mark.parametrize("spoiled", ["x", "weight"])
def test_recurrences_propagate_what_is_not_finite(narrow, spoiled, value):
    weights = [w if w is None else w.astype("float32") for w in make_weights("RNN_RELU", 200, 200)]
    x = noise(5, 200, 200, dtype="float32")
    (x if spoiled == "x" else weights[0])[150, 3] = value
    arguments = "RNN_RELU", x, weights, [2] * 100
    y, exact = recurrent_pass(*arguments)[0], in_float32(lambda: recurrent_pass(*arguments))[0]
    finite = np.isfinite(exact)
    assert 0 < finite.mean() < 1
    np.testing.assert_array_equal(y[~finite], exact[~finite])
    assert error_of(y[finite], exact[finite]) < 1e-2


CONVOLUTIONS = {
    "pointwise": (2, 330, 325, 1, (axis(25, 1), axis(21, 1))),
    "strided, in chunks": (3, 33, 330, 1, (axis(1400, 33, 2, 5, 2),)),
    "Winograd": (3, 71, 133, 1, (axis(15, 3, 1, 1), axis(13, 3, 1, 1))),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(narrow, isa, name):
    if isa == "baseline" and name != "Winograd" and len(_kernels.supported_isas()) > 1:
        pytest.skip("slow, and the same code as on the other instruction sets")
    *_, groups, axes = CONVOLUTIONS[name]
    x, weight, grad = test_conv.operands(*CONVOLUTIONS[name], "float32")
    extras = {"bias": noise(4, len(weight)), "scale": noise(5, len(weight)), "residual": grad}

    def passes():
        return (
            _kernels.convolve(x, weight, axes, groups, relu=True, **extras),
            _kernels.convolve(grad, weight, axes, groups, noise(6, x.shape[1]), transposed=True),
            *_kernels.conv_weight_grad(x, grad, axes, groups, with_bias=True),
        )

    exact = in_float32(passes)
    *products, grad_bias = on_each_thread_count(passes)
    assert error_of(grad_bias, exact[-1]) < 1e-5
    for ours, theirs in zip(products, exact, strict=False):
        if (name, narrow) == ("Winograd", "int16"):
            np.testing.assert_array_equal(ours, theirs)
        else:
            assert_rounded(ours, theirs)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("scale", [1, 5])
def test_attention(narrow, causal, scale):
    shapes = (2, 151, 33), (2, 301, 33), (2, 301, 67)

    def passes():
        q, k, v = (leaf(noise(i, *s, dtype="float32") * scale) for i, s in enumerate(shapes))
        out = scaled_dot_product_attention(q, k, v, is_causal=causal)
        out.backward(gradient=lucid.Tensor(noise(3, *out.shape, dtype="float32")))
        return out.data, q.grad, k.grad, v.grad

    for ours, exact in zip(on_each_thread_count(passes), in_float32(passes), strict=True):
        if narrow == "bfloat16":
            assert_rounded(ours, exact)
        else:
            np.testing.assert_array_equal(ours, exact)


def test_the_setting():
    a, b = map(lucid.Tensor, operands(256, 256, 256))
    assert lucid.get_float32_matmul_precision() == "highest"
    exact = (a @ b).data
    for precision in "medium", "high":
        lucid.set_float32_matmul_precision(precision)
        with pytest.raises(
            ValueError, match="precision must be one of 'highest', 'high', 'medium'"
        ):
            lucid.set_float32_matmul_precision("low")
        assert lucid.get_float32_matmul_precision() == precision
        if precision == "medium" and _kernels.get_product_format() != "float32":
            assert_rounded((a @ b).data, exact)
        else:
            np.testing.assert_array_equal((a @ b).data, exact)


def test_a_portable_form_is_never_chosen():
    lucid.set_float32_matmul_precision("medium")
    for isa in set(_kernels.supported_isas()) - {"avx512"}:
        _kernels.set_isa(isa)
        assert _kernels.get_product_format() in ["float32", *["int16"] * (isa == "avx2")]
