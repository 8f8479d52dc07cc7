"""Sparse gradients, judged by the dense ones."""

import copy
import tracemalloc

import numpy as np
import pytest

import lucid
from lucid import _kernels, autograd, nn, optim
from lucid.autograd import SparseGradient
from lucid.nn import functional as F
from lucid.nn.utils import GradientClipping
from tests.optim.support import with_grad
from tests.support import assert_close, leaf, noise, on_each_thread_count

BATCHES = [lucid.tensor([[3, 1, 3], [0, 8, 1]]), lucid.tensor([[8, 5]])]
POLICIES = [
    None,
    GradientClipping.by_value(0.2),
    GradientClipping.by_norm(0.1, use_parameter_norm=True),
    GradientClipping.by_global_norm(0.5, 1),
    GradientClipping.adaptive(0.5),
    GradientClipping.by_norm(0.1, exclude="1.*"),
]


def twins(kind=nn.Embedding, dtype="float64", **options):
    """The same table with sparse and with dense gradients."""
    weights = [lucid.tensor(noise(0, 10, 4, dtype=dtype)) for _ in range(2)]
    pairs = zip(weights, (True, False), strict=True)
    return [kind(10, 4, _weight=weight, sparse=sparse, **options) for weight, sparse in pairs]


def assert_sparse_form_of(grad, expected):
    assert isinstance(grad, SparseGradient) and grad.dtype == expected.dtype
    assert_close(np.asarray(grad), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(nn.Embedding, {}), *[(nn.EmbeddingBag, {"mode": mode}) for mode in ("sum", "mean", "max")]],
)
def test_equals_the_dense_gradient_after_two_passes(kind, options, dtype):
    sparse, dense = twins(kind, dtype, padding_idx=1, max_norm=1.0, **options)
    for layer in (sparse, dense):
        layer(BATCHES[0]).sin().sum().backward()
        (layer(BATCHES[1]).sin().sum() + layer(BATCHES[0]).sum()).backward()
    assert_close(sparse.weight, dense.weight, 0)
    assert_sparse_form_of(sparse.weight.grad, dense.weight.grad)
    assert sparse.weight.grad.rows.tolist() == [0, 3, 5, 8]


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
@pytest.mark.parametrize("make", [optim.SparseAdam, optim.SGD, optim.Adagrad])
@pytest.mark.parametrize("policy", POLICIES[:5])
def test_a_batch_of_padding_steps_and_changes_nothing(kind, make, policy):
    layer = twins(kind, padding_idx=1)[0]
    layer(lucid.tensor([[1, 1]])).sum().backward()
    assert layer.weight.grad.rows.size == 0
    make(layer, grad_clipping=policy, skip_nonfinite=True).step()
    assert_close(layer.weight, noise(0, 10, 4), 0)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("together", [True, False])
def test_with_a_dense_gradient_it_becomes_dense(order, together):
    for layer in (layers := twins()):
        losses = [layer(BATCHES[0]).sin().sum(), layer.weight.square().sum()][::order]
        for loss in [losses[0] + losses[1]] if together else losses:
            loss.backward()
    assert isinstance(layers[0].weight.grad, np.ndarray)
    assert_close(layers[0].weight.grad, layers[1].weight.grad)


def test_the_tools_of_autograd_take_it():
    sparse, dense = twins()
    for layer in (sparse, dense):
        layer.weight.register_hook(lambda tensor, grad: grad * 2)
        with autograd.detect_anomaly():
            autograd.checkpoint(lambda x, layer=layer: layer(x).sin(), BATCHES[0]).sum().backward()
    assert_sparse_form_of(sparse.weight.grad, dense.weight.grad)

    table = leaf(noise(0, 10, 4))
    for scale in (lambda w: w, lambda w: w * 2):

        def rows(weight, sparse=True, scale=scale):
            return F.embedding(BATCHES[0], scale(weight), sparse=sparse).sin()

        assert autograd.gradcheck(rows, table) and autograd.gradgradcheck(rows, table)
        expected = autograd.jacobian(lambda weight: rows(weight, False), table)
        assert_close(autograd.jacobian(rows, table), expected)
        assert_close(autograd.vjp(rows, table, lucid.ones(2, 3, 4))[1], expected.sum((0, 1, 2)))


def test_modules_copy_convert_and_zero_it():
    layer = twins()[0]
    layer(BATCHES[0]).sum().backward()
    expected = np.asarray(layer.weight.grad).astype("float32")
    twin = copy.deepcopy(layer).to("float32")
    assert_sparse_form_of(twin.weight.grad, expected)
    twin.zero_grad(set_to_none=False)
    optim.SGD(layer).zero_grad(set_to_none=False)
    assert twin.weight.grad.rows.size == layer.weight.grad.rows.size == 0


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (optim.SGD, {}),
        (optim.SGD, {"momentum": 0.5, "dampening": 0.2}),
        (optim.Adagrad, {"initial_accumulator_value": 0.1, "maximize": True}),
        (optim.Adagrad, {"weight_decay": 0.1}),
    ],
)
def test_steps_equal_dense_ones(make, options, policy):
    head = nn.Linear(4, 3).to("float64")
    models = [nn.Sequential(layer, copy.deepcopy(head)) for layer in twins()]
    for model in models:
        optimizer = make(model, lr=0.1, grad_clipping=policy, **options)
        for batch in BATCHES * 2:
            optimizer.zero_grad()
            model(batch).sin().sum().backward()
            optimizer.step()
    for ours, expected in zip(*[model.parameters() for model in models], strict=True):
        assert_close(ours, expected)


@pytest.mark.parametrize(
    "clip",
    [
        *POLICIES[1:5],
        lambda layer: nn.utils.clip_grad_norm(layer, 0.3),
        lambda layer: nn.utils.clip_grad_value(layer, 0.3),
    ],
)
def test_clipping_in_place(clip):
    for layer in (layers := twins()):
        layer(BATCHES[0]).sin().sum().backward()
    layers[0].weight.grad.values.flags.writeable = False
    for layer in layers:
        clip(layer)
    assert_sparse_form_of(layers[0].weight.grad, layers[1].weight.grad)


@pytest.mark.parametrize(("count", "width"), [(9, 1), (9, 15), (9, 17), (900, 65), (3, 16389)])
def test_rows_step_as_a_small_table_would(isa, dtype, count, width):
    rows = np.sort(np.random.default_rng(0).choice(3 * count, count, replace=False))
    table, values = noise(0, 3 * count, width, dtype=dtype), noise(1, count, width, dtype=dtype)
    small = with_grad(values, dtype, table[rows])
    optim.Adam([small], eps=0).step()

    def stepped():
        weight = nn.Parameter(table.copy())
        weight.grad = SparseGradient(rows, values, table.shape)
        optim.SparseAdam([weight], eps=0).step()
        return weight

    expected = table.copy()
    expected[rows] = small.data
    assert_close(on_each_thread_count(stepped), expected, 1e-6)


@pytest.mark.parametrize("width", [1, 15, 16, 17, 130])
def test_bags_against_numpy(isa, dtype, width):
    table, scales = noise(0, 40, width, dtype=dtype), noise(1, 300, 7, dtype=dtype)
    indices = np.random.default_rng(2).integers(40, size=(300, 7))
    arguments = {"mode": "sum", "per_sample_weights": lucid.tensor(scales)}
    out = on_each_thread_count(
        lambda: F.embedding_bag(lucid.tensor(indices), lucid.tensor(table), **arguments)
    )
    assert_close(out, (table[indices].astype("float64") * scales[..., None]).sum(1))


@pytest.mark.parametrize("rows", [1, 2, 2048, 2049, 500_000, 2**63 - 1])
def test_distinct_rows(rows):
    indices = np.random.default_rng(0).integers(rows, size=(50, 40))
    indices[::3, 0], indices[::4, 1] = rows - 1, 0
    expected = np.unique(indices), np.searchsorted(np.unique(indices), indices)
    np.testing.assert_equal(_kernels.distinct_rows(indices, rows), expected)


def test_a_step_takes_no_memory_of_the_tables_size():
    layer = nn.Embedding.from_pretrained(lucid.zeros(200_000, 8), freeze=False, sparse=True)
    layer.max_norm = 1.0
    optimizer = optim.SparseAdam(layer, grad_clipping=GradientClipping.adaptive())
    for _ in range(2):  # The first makes the state.
        tracemalloc.start()
        optimizer.zero_grad(set_to_none=False)
        layer(BATCHES[0]).sum().backward()
        optimizer.step()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < layer.weight.data.nbytes / 20


def test_resuming_is_exact(tmp_path):
    def step(layer, optimizer):
        optimizer.zero_grad()
        layer(BATCHES[0]).sin().sum().backward()
        optimizer.step()

    first, second = twins()[0], twins()[0]
    ours, resumed = optim.SparseAdam(first, lr=0.1), optim.SparseAdam(second)
    step(first, ours)
    parts = {"model": first, "optimizer": ours, "grad": first.weight.grad}
    saved = lucid.load(lucid.save(parts, tmp_path / "run.lcd"))
    second.load_state_dict(saved["model"])
    resumed.load_state_dict(saved["optimizer"])
    assert_sparse_form_of(first.weight.grad, saved["grad"])
    step(first, ours)
    step(second, resumed)
    assert_close(second.weight, first.weight, 0)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "RMSprop", "ASGD", "LBFGS", "SparseAdam"])
def test_the_wrong_kind_is_refused_and_changes_nothing(name):
    layer = twins()[name == "SparseAdam"]

    def closure():
        layer(BATCHES[0]).sum().backward()
        return 1.0

    with pytest.raises(TypeError, match=f"{name} takes no (sparse|dense) gradients"):
        getattr(optim, name)(layer).step(closure)
    assert_close(layer.weight, noise(0, 10, 4), 0)


def test_rows_that_do_not_fit_are_refused():
    for rows in ([2, 1], [1, 1], [-1, 1], [1, 10]):
        with pytest.raises(ValueError, match="rows must rise strictly within 0 to 9"):
            SparseGradient(rows, np.ones((2, 4)), (10, 4))
    layer = twins()[0]
    layer.weight.grad = SparseGradient([1, 11], np.ones((2, 4)), (12, 4))
    with pytest.raises(ValueError, match=r"must have shape \(10, 4\), got \(12, 4\)"):
        optim.SGD(layer).step()
    layer.weight.grad.shape = (10, 4)
    with pytest.raises(IndexError, match="from 0 to 9, got 11"):
        optim.SGD(layer).step()
    assert_close(layer.weight, noise(0, 10, 4), 0)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1), (1, 2), (0, 1, 2)])
def test_the_gradient_of_pooled_rows(axes, sparse):
    numbers = np.random.default_rng(0)
    words = numbers.integers(9, size=(4, 5))
    table = lucid.nn.Parameter(numbers.standard_normal((9, 3)))
    pooled = lucid.nn.functional.embedding(lucid.tensor(words), table, 2, sparse=sparse).sum(axes)
    grad = numbers.standard_normal(pooled.shape)
    pooled.backward(gradient=lucid.Tensor(np.asarray(grad)))
    expected = np.zeros((9, 3))
    np.add.at(expected, words, np.broadcast_to(np.expand_dims(grad, axes), (4, 5, 3)))
    expected[2] = 0
    np.testing.assert_allclose(np.asarray(table.grad), expected, 1e-5, 1e-6)


@pytest.mark.parametrize("width", [1, 7, 100, 20_011])
def test_a_step_reaches_rows_that_threads_share(width):
    numbers, count = np.random.default_rng(0), 120_000 // width
    rows = np.sort(numbers.choice(2 * count, count, replace=False))
    grad = SparseGradient(rows, numbers.random((count, width), "f"), (2 * count, width))
    table = lucid.nn.Parameter(np.zeros(grad.shape, "f"))
    optimizer = lucid.optim.Adagrad([table], lr=1, eps=1)
    table.grad = grad
    optimizer.step()
    dense = np.asarray(grad)
    np.testing.assert_allclose(table.data, -dense / (dense + 1), 1e-5)


@pytest.mark.parametrize(
    ("formula", "stays_sparse"),
    [
        (lambda a, b: sum([a, b]), True),
        (lambda a, b: abs(a - b) ** 2, True),
        (lambda a, b: a * np.array(0.5) / np.array(4), True),
        (lambda a, b: a / np.array([1, 2]) - np.ones(2), False),
        (lambda a, b: (a**2).sum() + np.sum(b) + a.sum(0), False),
    ],
)
def test_arithmetic_is_that_of_the_dense_array(formula, stays_sparse):
    a, b = (SparseGradient(rows, noise(rows[0], 2, 2), (5, 2)) for rows in ([0, 3], [1, 3]))
    result = formula(a, b)
    assert isinstance(result, SparseGradient) == stays_sparse
    assert_close(np.asarray(result), formula(np.asarray(a), np.asarray(b)))
