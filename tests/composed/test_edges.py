"""Higher derivatives where a rule has a special case: zeros, ties, masks and infinities."""

import itertools
import math
from functools import partial

import numpy as np
import pytest

import lucid
from lucid import linalg, nn
from lucid._capture.running import capture, replay
from lucid._ops import attention_sharing
from lucid.autograd import grad, gradgradcheck, hessian, jvp
from lucid.nn import functional as F
from tests.composed.calls import leaves, run
from tests.composed.rows import attention, dense, losses
from tests.composed.test_table import along, assert_agree, slopes
from tests.support import assert_close, check_gradients, leaf, noise
from tests.tensor.table import OPS

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])
attend = F.scaled_dot_product_attention


def slope_of(function, x):
    return grad((function(x) * noise(5, *function(x).shape)).sum(), x, create_graph=True)


def check_to_third_order(function, x):
    """The first derivative is the same on both paths, and differences confirm the next two."""
    x = leaf(x)
    plain = grad((function(x) * noise(5, *function(x).shape)).sum(), x)
    assert_agree([slope_of(function, x)], [plain], 1e-9, "first")
    check_gradients(lambda: lucid.enable_grad()(slope_of)(function, x), x, tolerance=1e-5)
    second = lucid.enable_grad()(partial(slope_of, partial(slope_of, function)))
    check_gradients(lambda: second(x), x, tolerance=1e-5)


@each_dtype
def test_the_hessian_of_a_product_with_two_zeros(dtype):
    found = hessian(lucid.prod, lucid.tensor([0, 3, 0, 2], dtype=dtype))
    assert_close(found, [[0, 0, 6, 0], [0] * 4, [6, 0, 0, 0], [0] * 4])


@pytest.mark.parametrize("function", [lucid.prod, lucid.cumprod])
@pytest.mark.parametrize("x", [[0, 2, 3, 4, 5], [2, 0, 3, 0, 1], [0, 0, 0, 2, 3]])
def test_products_at_zeros(function, x):
    check_to_third_order(function, np.array(x, float))


@pytest.mark.parametrize(("rank", "scale"), [(0, 1), *itertools.product(range(1, 5), [1, 1e15])])
def test_the_determinant_of_singular_matrices(rank, scale):
    def by_permutations(a):
        orders = np.array(list(itertools.permutations(range(4))))
        return (a[np.arange(4), orders].prod(1) * np.linalg.det(np.eye(4)[orders])).sum()

    a, sizes = noise(0, 4, rank) @ noise(1, rank, 4), np.array([scale, 1, 1, 1 / scale])
    ours, exact = (lambda x: linalg.det(x * sizes)), by_permutations
    for _ in range(3):
        ours, exact = partial(slope_of, ours), partial(slope_of, exact)
        assert_agree([ours(leaf(a))], [exact(leaf(a))], 1e-9, "det")


@pytest.mark.parametrize(
    "function",
    [
        F.softplus,
        F.silu,
        F.gelu,
        F.mish,
        F.hardswish,
        F.softmax,
        F.log_softmax,
        lucid.logsumexp,
        lambda x: x.var() * x,
        lambda x: F.layer_norm(x, 3, eps=0.5),
        lambda x: F.binary_cross_entropy_with_logits(x, lucid.tensor([0, 0.3, 1], dtype=x.dtype)),
        lambda x: F.cross_entropy(x, lucid.tensor(1)),
        lambda x: F.cross_entropy(lucid.arange(3) + x, x),
    ],
)
def test_smooth_functions_at_zero_and_at_ties(function):
    check_to_third_order(function, np.zeros(3))


def test_ties_share_the_second_derivative():
    found = hessian(lambda x: x.max() ** 2, lucid.tensor([3.0, 1, 3]))
    assert_close(found, [[0.5, 0, 0.5], [0, 0, 0], [0.5, 0, 0.5]])


def test_a_straight_function_has_a_hessian_of_zeros():
    x = leaf([-1.0, 2.0])
    assert_close(hessian(lambda x: F.relu(x).sum(), x), np.zeros((2, 2)))
    assert_close(grad(slope_of(F.relu, x).sum(), x), [0, 0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.softmax(x)[:2],
        lambda x: F.log_softmax(x)[:2, :2],
        lambda x: x.logsumexp(1)[:2],
        lambda x: F.cross_entropy(x, lucid.tensor([0, 1, -1]), ignore_index=-1),
        lambda x: F.cross_entropy(x, lucid.tensor([0, 1, 2]), reduction=None)[:2],
        lambda x: F.nll_loss(F.log_softmax(x), lucid.tensor([0, 1, 2]), lucid.tensor([1.0, 2, 0])),
        lambda x: F.cross_entropy(x[:2], lucid.tensor([[0.5, 0.5, 0], [0, 1, 0]])),
        lambda x: F.kl_div(F.log_softmax(x[:2]), lucid.tensor([[0.5, 0.5, 0], [0, 1, 0]])),
        lambda x: attend(*[lucid.tensor(noise(seed, 3, 2)) for seed in range(3)], x),
    ],
)
def test_masked_classes_and_rows(function):
    mask = np.array([[0, 0, -np.inf], [0, 0, 0], [-np.inf] * 3])
    check_to_third_order(lambda x: function(x + mask), noise(0, 3, 3))


@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, F.huber_loss])
def test_missing_targets_that_nothing_uses(loss):
    target = lucid.tensor(np.array([0.5, np.nan, 2]))
    check_to_third_order(lambda x: loss(x, target, reduction=None)[::2] ** 3, noise(0, 3))


def test_padding_that_holds_nan_stays_out_of_attention():
    padding = np.array([[0], [0], [np.nan]])
    visible = lucid.tensor([True, True, False])
    check_to_third_order(lambda x: attend(x, x + padding, x + padding, visible), noise(0, 3, 2))


@pytest.mark.parametrize("name", dense.ACTIVATIONS)
def test_activations_at_kinks_and_infinities(name):
    x = leaf(np.float32([-np.inf, -1e30, -3, 0, 3, 6, 1e30, np.inf]))
    out, seed = dense.ACTIVATIONS[name](x), np.ones(8, "float32")
    first = grad(out, x, seed, create_graph=True)
    assert_close(first, grad(out, x, seed, retain_graph=True), 1e-6)
    assert np.isfinite(grad(first.sum(), x)).all()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize(
    "function",
    [lucid.std, linalg.norm, partial(F.normalize, axis=0, eps=0), lambda x: F.layer_norm(x, 4)],
)
def test_the_recorded_gradient_keeps_the_range(function, scale):
    x = leaf(noise(0, 4, dtype="float32") * np.float32(scale))
    out = function(x)
    seed = noise(1, *out.shape, dtype="float32")
    assert_close(grad(out, x, seed, create_graph=True), grad(out, x, seed))


@pytest.mark.parametrize("value", [1.0, 1e130, -1e300])
def test_layer_norm_of_a_huge_constant_row(value):
    x, seed = leaf([[value] * 3, [1e200, 0, -1e200]]), noise(0, 2, 3)
    assert_close(grad(F.layer_norm(x, 3), x, seed)[0], (seed[0] - seed[0].mean()) / math.sqrt(1e-5))


@pytest.mark.parametrize(
    "function",
    [F.softmax, lucid.logsumexp, lambda x: F.mse_loss(x, x.detach() + 1, None), linalg.norm],
)
def test_a_gradient_of_zero_stays_in_the_graph(function):
    x, direction = leaf(noise(0, 3)), noise(1, 3)
    seed = leaf(np.zeros(function(x).shape))
    pulled = grad(function(x), x, seed, create_graph=True)
    assert_close(grad(pulled, seed, direction), jvp(function, x, lucid.tensor(direction))[1])
    assert np.abs(grad(grad(function(x), x, seed, create_graph=True), seed, direction)).min() > 0


def test_an_impossible_target_gives_nan_on_both_paths():
    x = leaf(noise(0, 2, 2, 3))
    loss = F.ctc_loss(x, lucid.tensor([[1, 1], [1, 2]]), [2, 2], [2, 2])
    recorded = grad(loss, x, create_graph=True).data
    assert np.isnan(recorded[:, 0]).any()
    assert_close(recorded[:, 1], grad(loss, x)[:, 1])


def test_attention_taken_in_slices_has_the_mask_of_the_whole(monkeypatch):
    q, k = leaf(noise(0, 2, 2, 2, 2, 3, 2)), leaf(noise(1, 2, 1, 2, 1, 3, 2))
    lucid.random.seed(0)
    whole = attend(q, k, k, dropout_p=0.5)
    monkeypatch.setattr(attention_sharing, "SPARE_VALUES", 0)
    lucid.random.seed(0)
    out = attend(q, k, k, dropout_p=0.5)
    assert_close(out, whole)
    assert_agree(slopes([out], [q, k], create_graph=True), slopes([out], [q, k]), 1e-10, "first")


@pytest.mark.parametrize(
    "make", [nn.Dropout, nn.Dropout1d, lambda: nn.TransformerEncoderLayer(4, 2, 8, 0.5)]
)
def test_a_replay_draws_afresh(make):
    layer, x = make(), lucid.tensor(noise(0, 4, 5, 4, dtype="float32"))
    graph = capture(lambda x: [layer(x)], [x])
    lucid.random.seed(1)
    expected = layer(x), layer(x)
    lucid.random.seed(1)
    assert not np.array_equal(*[out.data for out in expected])
    for out in expected:
        assert_close(replay(graph, [x])[0], out, 0)


def test_gradgradcheck_passes_through_an_embedding():
    indices = lucid.tensor([2, 0, 2])
    assert gradgradcheck(lambda table: F.embedding(indices, table) ** 3, leaf(noise(0, 3, 2)))


FACTORISED = [row for row in OPS if row.name.startswith("linalg.")]
ROWS = [row for row in dense.ROWS + attention.ROWS + losses.ROWS if row.differentiable]


@pytest.mark.parametrize("row", FACTORISED + ROWS, ids=lambda row: row.name)
def test_third_derivatives(row):
    def second(step, **options):
        inputs = leaves(row, row.shapes[0])
        for i, x in enumerate(inputs):
            x.data += step * noise(20 + i, *x.shape)
        first = slopes(run(row, *inputs), inputs, create_graph=True)
        return inputs, slopes(first, inputs, **options)

    inputs, recorded = second(0, create_graph=True)
    along(recorded, 20).backward()
    pairs = zip(
        second(1e-6, create_graph=True)[1], second(-1e-6, create_graph=True)[1], strict=True
    )
    measured = [(above.data - below.data) / 2e-6 for above, below in pairs]
    found = [np.zeros(x.shape) if x.grad is None else x.grad for x in inputs]
    assert_agree(found, measured, 1e-5, "third")
