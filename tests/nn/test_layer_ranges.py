"""Layers and losses on huge and tiny values, and with infinities and NaN where nothing looks."""

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from tests.tensor.test_ranges import EXTREMES, assert_close, leaf, normal, value_and_slope

INF, NAN = np.inf, np.nan

NORMS = {
    "batch": lambda x: F.batch_norm(x, eps=0),
    "instance": lambda x: F.instance_norm(x, eps=0),
    "group": lambda x: F.group_norm(x, 2, eps=0),
    "layer": lambda x: F.layer_norm(x, (5, 7), eps=0),
    "rms": lambda x: F.rms_norm(x, 7, eps=0),
    "normalize": lambda x: F.normalize(x, 2, (2, 3), eps=0),
    "normalize 3": lambda x: F.normalize(x, 3, eps=0),
}


@pytest.mark.parametrize(("dtype", "scale"), EXTREMES)
@pytest.mark.parametrize("name", NORMS)
def test_norms_do_not_depend_on_the_scale(isa, name, dtype, scale):
    values = normal(3, 4, 5, 7) + 2
    out, slope = value_and_slope(NORMS[name], values * scale, dtype)
    plain_out, plain_slope = value_and_slope(NORMS[name], values, "float64")
    assert_close(out, plain_out)
    assert_close(slope * scale, plain_slope)


def test_one_huge_channel_leaves_the_others_their_eps():
    values = normal(6, 2) * [1e-3, 1e19]
    mean, variance = lucid.zeros(2), lucid.ones(2)
    out = F.batch_norm(leaf(values), mean, variance, momentum=0.5)
    assert_close(out.data, (values - values.mean(0)) / np.sqrt(values.var(0) + 1e-5))
    np.testing.assert_allclose(mean.data, values.mean(0) / 2, rtol=1e-5)
    np.testing.assert_allclose(variance.data, (1 + values.var(0, ddof=1)) / 2, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "scale"), EXTREMES[1:])
def test_response_norm_grows_with_its_input(dtype, scale):
    def function(x):
        gamma, beta = leaf([1, -2, 3], x.data.dtype), leaf([0, 0, 0], x.data.dtype)
        return F.global_response_norm(x, gamma, beta, eps=0)

    out, slope = value_and_slope(function, normal(2, 3, 4, 4) * scale, dtype)
    plain_out, plain_slope = value_and_slope(function, normal(2, 3, 4, 4), "float64")
    assert_close(out / scale, plain_out)
    assert_close(slope, plain_slope)


def test_means_of_huge_values(isa, dtype):
    big = np.finfo(dtype).max / 2
    values = np.ones((1, 3, 4, 4)) * np.reshape([big, 1, -big], (3, 1, 1))
    np.testing.assert_allclose(F.avg_pool2d(leaf(values, dtype), 2, 2).data, values[..., :2, :2])
    assert_close(F.l1_loss(leaf([big] * 99, dtype), leaf([0] * 99, dtype)).data, big)
    assert_close(F.mse_loss(leaf([1e20] + [0] * 999), lucid.zeros(1000)).data, 1e37)


def test_means_and_gradients_of_many_values():
    count = 300_000
    tenths = leaf(np.full((1, 1, count, 1), 0.1))
    assert_close(F.adaptive_avg_pool2d(tenths, 1).item(), 0.1)
    assert_close(F.interpolate(tenths, (1, 1), mode="area").item(), 0.1)
    for spread in (
        lambda x: F.interpolate(x, (count, 1)),
        lambda x: F.embedding(lucid.tensor(np.zeros(count, int)), x[0, 0]),
        lambda x: F.grid_sample(x, lucid.zeros(1, count, 1, 2), mode="nearest"),
    ):
        x = leaf([[[[1]]]])
        (spread(x) * 0.1).sum().backward()
        assert_close(x.grad.item(), count / 10)


def test_nearest_exact_follows_exact_arithmetic():
    for inputs in 2, 6, 14:
        x = lucid.tensor(np.arange(inputs).reshape(1, 1, -1))
        for outputs in range(1, 100):
            expected = (2 * np.arange(outputs) + 1) * inputs // (2 * outputs)
            found = F.interpolate(x, (outputs,), mode="nearest-exact")
            np.testing.assert_array_equal(found.data.ravel(), expected)


@pytest.mark.parametrize("pos_weight", [None, 2.0])
def test_weighted_bce_of_infinite_and_ignored_logits(pos_weight):
    x, factor = leaf([INF, -INF, -INF, NAN, 0]), pos_weight or 1
    losses = F.binary_cross_entropy_with_logits(
        x,
        lucid.tensor([1.0, 0, 1, 1, 1]),
        weight=lucid.tensor([1.0, 1, 0, 0, 1]),
        pos_weight=pos_weight and lucid.tensor(pos_weight),
        reduction="none",
    )
    losses.sum().backward()
    assert_close(losses.data, [0, 0, 0, 0, factor * np.log(2)])
    assert_close(x.grad, [0, 0, 0, 0, -factor / 2])


def test_float16_losses_are_rounded_once():
    x, target = leaf(np.full((100, 1), -1000), "float16"), leaf(np.ones((100, 1)), "float16")
    assert F.kl_div(x, target, "batchmean").item() == 1000
    weight = leaf([[100]] + [[0]] * 99, "float16")
    loss = F.binary_cross_entropy_with_logits(x, target, weight)
    assert (loss.item(), loss.data.dtype) == (1000, "float16")


def test_a_loss_that_is_left_out_has_no_gradient():
    x = leaf([1, 2])
    F.mse_loss(x, lucid.tensor([NAN, 0]), "none")[1].backward()
    assert x.grad.tolist() == [0, 4]


CLASS_LOSSES = {
    "labels": lambda x, y, **options: F.cross_entropy(x, y, **options),
    "nll": lambda x, y, **options: F.nll_loss(F.log_softmax(x, 1), y, **options),
    "soft": lambda x, y, **options: F.cross_entropy(x, F.one_hot(y, 3, float), **options),
}


@pytest.mark.parametrize("name", CLASS_LOSSES)
def test_rows_that_do_not_count_may_be_impossible(isa, name):
    labels = lucid.tensor([0, 0, 1])
    for total in (
        lambda x: CLASS_LOSSES[name](x, labels, weight=lucid.tensor([0.0, 1, 1]), reduction="sum"),
        lambda x: CLASS_LOSSES[name](x, labels, reduction="none")[2],
    ):
        x = leaf([[-INF, -INF, -INF], [-INF, 0, 0], [-INF, 0, 0]])
        loss = total(x)
        loss.backward()
        assert_close(loss.data, np.log(2))
        assert_close(x.grad, [[0, 0, 0], [0, 0, 0], [0, -0.5, 0.5]])


def test_mean_cross_entropy_of_a_row_whose_own_loss_overflows():
    logits, labels = leaf([[3e38, -3e38], [0, 0], [0, 0]]), lucid.tensor([1, 0, 0])
    assert_close(F.cross_entropy(logits, labels).data, 2e38)
    assert F.cross_entropy(logits, labels, reduction="sum").item() == INF


def test_smoothing_skips_a_class_without_weight():
    weight = lucid.tensor([0.0, 1, 1])
    loss = F.cross_entropy(leaf([[-INF, 0, 0]]), lucid.tensor([1]), weight, label_smoothing=0.3)
    assert_close(loss.data, 0.9 * np.log(2))


@pytest.mark.parametrize("axis", [0, 1])
def test_an_unused_softmax_of_nothing_has_no_gradient(isa, axis):
    x = leaf(np.ascontiguousarray(np.moveaxis([[-INF, -INF], [0, 0]], 1, axis)))
    F.softmax(x, axis).swapaxes(1, axis)[1, 0].backward()
    assert_close(np.moveaxis(x.grad, axis, 1), [[0, 0], [0.25, -0.25]])


def attend(arrays, grad, dtype="float32", **options):
    lucid.random.seed(0)
    tensors = [leaf(x, dtype) for x in arrays]
    out = F.scaled_dot_product_attention(*tensors, **options)
    out.backward(gradient=grad.astype(dtype))
    return [out.data] + [x.grad for x in tensors]


@pytest.mark.parametrize("size", [1e3, 1e6, 1e20])
@pytest.mark.parametrize("queries", [1, 4, 5, 30])
@pytest.mark.parametrize("masked", [False, True])
def test_attention_with_huge_scores_picks_one_key(isa, queries, size, masked):
    q, k = normal(2, queries, 24) * size, normal(2, 300, 24, seed=1) * size
    v, grad = normal(2, 300, 5, seed=2), normal(2, queries, 5, seed=3)
    mask = lucid.tensor(np.float32(normal(queries, 300))) if masked else None
    out, grad_q, grad_k, grad_v = attend((q, k, v), grad, attn_mask=mask)
    weights = np.eye(300)[(q @ k.mT).argmax(-1)]
    assert_close(out, weights @ v)
    assert_close(grad_v, weights.mT @ grad)
    assert not grad_q.any() and not grad_k.any()


@pytest.mark.parametrize("bad", [NAN, INF])
@pytest.mark.parametrize("queries", [2, 9])
@pytest.mark.parametrize("spoiled", ["q", "k", "v", "qkv"])
@pytest.mark.parametrize("kind", ["boolean", "added", "causal"])
def test_hidden_positions_reach_nothing(isa, kind, spoiled, queries, bad):
    keys = queries + 3
    arrays = [normal(2, 2, rows, 6, seed=i) for i, rows in enumerate((queries, keys, keys))]
    grad, options = normal(2, 2, queries, 6, seed=4), {"dropout_p": 0.25}
    hidden = np.arange(keys) >= queries - 1
    if kind == "causal":  # The last query sees a bad key, but nothing uses its result.
        options["is_causal"], grad[:, :, -1] = True, 0
    else:
        visible = ~hidden & ~hidden[:queries, None]
        mask = visible if kind == "boolean" else np.where(visible, 0, -INF)
        options["attn_mask"] = lucid.tensor(mask)
    expected = attend(arrays, grad, **options)
    for name in spoiled:
        arrays["qkv".index(name)][1, :, queries - 1 :] = bad
    found = attend(arrays, grad, **options)
    if kind == "causal":
        found[0], expected[0] = found[0][:, :, :-1], expected[0][:, :, :-1]
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(each, wanted, atol=1e-5, equal_nan=False)


def test_a_visible_nan_reaches_what_depends_on_it():
    q, k, v = normal(3, 4, 2)
    v[2, 0] = NAN
    grad = np.ones((4, 2)) * [[1], [1], [1], [0]]
    out, grad_q, grad_k, grad_v = attend((q, k, v), grad, is_causal=True)
    assert np.isnan(out).tolist() == [[False, False]] * 2 + [[True, False]] * 2
    assert np.isnan(grad_q).any(1).tolist() == [False, False, True, False]
    assert np.isnan(grad_k).any(1).tolist() == [True, True, True, False]
    assert np.isfinite(grad_v).all()


SMOOTH = [F.gelu, F.silu, F.mish, F.elu, F.selu, F.softplus, F.hardswish, F.tanh, F.sigmoid]


@pytest.mark.parametrize("function", [*SMOOTH, lambda x: F.gelu(x, "tanh")])
def test_an_activation_passes_nan_on_only_where_it_is_used(isa, dtype, function):
    x = lucid.tensor(np.array([NAN, NAN, INF, -INF, 1] * 7, dtype), requires_grad=True)
    function(x).backward(gradient=np.array([0, 1, 0, 0, 0] * 7, dtype))
    np.testing.assert_array_equal(x.grad, [0, NAN, 0, 0, 0] * 7)


@pytest.mark.parametrize("activation", [F.relu, F.gelu])
def test_nan_in_padding_reaches_no_weight_of_a_transformer_layer(activation):
    layer = lucid.nn.TransformerEncoderLayer(8, 2, 16, 0.0, activation)
    padding = np.arange(5) >= np.array([[5], [3]])

    def gradients(filler):
        layer.zero_grad()
        x = leaf(np.where(padding[..., None], filler, normal(2, 5, 8)))
        out = layer(x, src_key_padding_mask=lucid.tensor(padding))
        (out[lucid.tensor(~padding)] * leaf(normal(8, 8, seed=1))).sum().backward()
        return [x.grad] + [parameter.grad.copy() for parameter in layer.parameters()]

    for found, expected in zip(gradients(NAN), gradients(0), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, equal_nan=False)


def test_gaussian_likelihood_of_an_error_whose_square_overflows():
    loss = F.gaussian_nll_loss(lucid.tensor([1e25]), lucid.zeros(1), 1e30)
    assert loss.item() == pytest.approx(5e19)
