"""Compiled layers and loops give the eager results and gradients."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from bench.custom_cells import build
from bench.library import Library
from lucid import nn
from lucid.nn import functional as F
from tests.compile.support import Loop, NormCell, assert_same, check, parts_of, passes, tensor
from tests.support import assert_close, check_gradients, on_each_thread_count


@pytest.mark.parametrize(("batch", "hidden"), [(1, 1), (5, 17), (7, 16), (13, 65)])
def test_a_loop_over_a_cell_is_one_region(isa, dtype, batch, hidden):
    model, x = Loop(NormCell(9, hidden)).to(dtype), tensor(0, 5, batch, 9, dtype=dtype)
    compiled = check(model, x)
    regions, others = parts_of(compiled)
    assert (len(regions), others) == (1, [])
    on_each_thread_count(lambda: passes(compiled, (x,), model.parameters()))


def test_products_with_one_weight_are_batched_and_the_rest_packed_once():
    model = Loop(NormCell(9, 12))
    (region,), _ = parts_of(check(model, tensor(0, 10, 4, 9)))
    kinds = region.forward.kinds
    assert (kinds["product"], kinds["pack"], kinds["packed_product"]) == (1, 1, 10)
    ((backward, _, _),) = region._backwards.values()
    assert backward.kinds["product"] == 3  # Both weights' gradients, and the input's.


def test_what_a_loop_repeats_is_computed_once():
    def function(h, memory):
        for _ in range(5):
            h = (h * (memory @ weight)).tanh()
        return h, memory @ weight, memory @ weight

    weight = tensor(2, 4, 4)
    compiled = check(function, tensor(0, 3, 4), memory := tensor(1, 3, 4), leaves=[weight])
    ((region,), _), (_, one, other) = parts_of(compiled), compiled(tensor(0, 3, 4), memory)
    assert [node.out.shape for node in region._nodes if node.kind == "matmul"] == [(3, 4)]
    assert not np.shares_memory(one.data, other.data)


def test_a_chain_of_elementwise_ops_is_one_pass():
    compiled = check(lambda x, y: (x * y + 1).tanh() * F.silu(x - y), tensor(0, 9), tensor(1, 9))
    (region,), _ = parts_of(compiled)
    assert region.forward.kinds == {"map": 1}


def test_threads_share_the_columns_of_a_large_weight(isa):
    model, x = Loop(nn.RNNCell(3, 330)), tensor(0, 4, 2, 3)
    compiled = check(model, x)
    on_each_thread_count(lambda: passes(compiled, (x,), model.parameters()))


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_built_in_cells(kind):
    assert parts_of(check(Loop(kind(5, 7)), tensor(0, 4, 3, 5)))[1] == []


@pytest.mark.parametrize("additive", [True, False])
def test_attention_decoder(additive):
    model = build(Library("lucid", 1))[2](11, 10, additive)
    tokens = lucid.Tensor(np.random.default_rng(0).integers(11, size=(3, 5)))
    padding = lucid.Tensor(np.arange(6) >= np.array([[6], [2], [4]]))
    regions, others = parts_of(check(model, tokens, tensor(0, 3, 6, 10), padding))
    assert (len(regions), others) == (1, [])


def _decoding(attend):
    weight = tensor(9, 8, 8, dtype="float64")

    def function(h, *others):
        for _ in range(4):
            h = (attend(h, *others) @ weight + h).tanh()
        return h

    return function, [weight]


@pytest.mark.parametrize("queries", [1, 3])
@pytest.mark.parametrize("masking", ["none", "bool", "float", "heads"])
def test_attention_of_a_few_queries_stays_in_its_loop(queries, masking):
    layer = nn.MultiHeadAttention(8, 2).to("float64")

    def attend(h, memory, padding):
        if masking == "heads":
            return layer(h, memory, memory, key_padding_mask=padding)
        scores = (memory[..., 0] * 2).masked_fill(padding, -np.inf)
        mask = {"none": None, "bool": ~padding.unsqueeze(1), "float": scores.unsqueeze(1)}[masking]
        return F.scaled_dot_product_attention(h, memory, memory, attn_mask=mask)

    function, leaves = _decoding(attend)
    leaves += layer.parameters()
    h, memory = tensor(0, 3, queries, 8, dtype="float64"), tensor(1, 3, 5, 8, dtype="float64")
    padding = lucid.Tensor(np.arange(5) >= np.array([[5], [2], [4]]))
    compiled = check(function, h, memory, padding, leaves=leaves)
    assert len(parts_of(compiled)[0]) == 1
    # A query that sees nothing, and then padding that holds a NaN too.
    for array, place, value in (padding.data, 2, True), (memory.data, (1, 4), np.nan):
        array[place], arguments = value, (h, memory, padding)
        assert_same(passes(compiled, arguments, leaves), passes(function, arguments, leaves))


@pytest.mark.parametrize("scale", [0, 1, 1e-14, 1e-25, 1e25])
def test_lengths_of_vectors(scale):
    def function(x):
        return F.normalize(x * 2) * 3, lucid.linalg.norm(x * 2, axis=1) / (scale or 1)

    compiled, x = check(function, tensor(0, 3, 6)), tensor(1, 3, 6)
    assert parts_of(compiled)[1] == []
    x.data *= scale
    assert_same(passes(compiled, (x,)), passes(function, (x,)))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0.2), (5, 3, 8)),
        (lambda: nn.LSTM(4, 5, 2, dropout=0.2, bidirectional=True), (6, 3, 4)),
        (
            lambda: nn.Sequential(
                *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
                *(nn.Flatten(), nn.Linear(36, 5), nn.GELU(), nn.Dropout(0.3), nn.Linear(5, 2)),
            ),
            (4, 3, 8, 8),
        ),
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_library_layers(make, shape, training):
    check(make().train(training), tensor(0, *shape))


def test_gradients_are_the_finite_differences():
    model, x = Loop(NormCell(2, 2)).to("float64"), tensor(0, 3, 2, 2, dtype="float64")
    compiled = lucid.compile(model, strict=True)
    compiled(x)
    check_gradients(lambda: compiled(x)[0], x, *model.parameters())


def test_second_derivatives():
    model, x = Loop(NormCell(3, 4)).to("float64"), tensor(0, 3, 2, 3, dtype="float64")
    compiled = check(model, x)

    def penalty(run):
        return lambda x: lucid.autograd.grad(run(x)[0].square().sum(), x, create_graph=True)

    leaves = list(model.parameters())
    assert_same(passes(penalty(compiled), (x,), leaves), passes(penalty(model), (x,), leaves))


def test_training_follows_eager_training_with_its_running_statistics():
    eager = nn.Sequential(
        nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.2), nn.Linear(6, 1)
    )
    compiled = lucid.compile(copy.deepcopy(eager), strict=True)
    for model in eager, compiled:
        lucid.random.seed(1)
        optimizer = lucid.optim.SGD(model.parameters(), 0.1)
        for step in range(8):
            model.train(step % 3 != 2)
            optimizer.zero_grad()
            model(tensor(step, 7, 4)).square().mean().backward()
            optimizer.step()
    assert list(compiled.state_dict()) == list(eager.state_dict())
    for ours, theirs in zip(
        compiled.state_dict().values(), eager.state_dict().values(), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_dropout_draws_afresh():
    compiled = lucid.compile(lambda x: F.dropout(x * 2, 0.5) + 1, strict=True)
    assert len({compiled(lucid.ones(64)).data.tobytes() for _ in range(4)}) == 4


def test_calls_may_overlap_and_a_graph_may_run_twice():
    model, inputs = Loop(NormCell(3, 4)), (tensor(0, 3, 2, 3), tensor(1, 3, 2, 3))

    def twice(run):
        def function(a, b):
            out = run(a)[0] * run(b)[0]
            out.sum().backward(retain_graph=True)
            return out

        return passes(function, inputs, model.parameters())

    assert_same(twice(check(model, inputs[0])), twice(model))


def test_python_threads_share_a_compiled_module():
    model = Loop(NormCell(3, 20))
    compiled = lucid.compile(model, strict=True)

    def gradient(run, seed):
        x = tensor(seed, 4, 2 + seed % 3, 3)
        with lucid.no_grad() if seed % 5 == 0 else lucid.enable_grad():
            out = run(x)[0]
        return lucid.autograd.grad(out.sum(), x)[0] if out.requires_grad else out

    with ThreadPoolExecutor(3) as pool:
        for seed, found in enumerate(pool.map(gradient, [compiled] * 30, range(30))):
            assert_close(found, gradient(model, seed))


def test_a_weight_that_changed_before_backward_is_refused():
    model, x = Loop(NormCell(3, 4)), tensor(0, 3, 2, 3)
    out = check(model, x)(x)[0]
    with lucid.no_grad():
        model.cell.hh.weight += 1
    with pytest.raises(RuntimeError, match=r"changed|modified|written"):
        out.sum().backward()


@pytest.mark.parametrize("scale", [1e-25, 1e25, float("inf"), float("nan")])
def test_extreme_values_give_what_the_ops_give(scale):
    def function(x):
        return F.layer_norm(x * 2, (6,), eps=0) + 1, x.std(1) * 2

    compiled, x = check(function, tensor(0, 3, 6)), tensor(1, 3, 6)
    x.data[1] *= scale
    assert_same(passes(compiled, (x,)), passes(function, (x,)))


def test_an_index_out_of_range_raises():
    table = tensor(0, 5, 3)
    compiled = check(lambda i: (F.embedding(i, table) * 2).tanh(), lucid.tensor([1, 4]))
    with pytest.raises(IndexError):
        compiled(lucid.tensor([1, 5]))


def test_large_integers_stay_exact():
    compiled = check(lambda a, b: ((a == b) | (a > b)) * 1.0, *lucid.tensor([[1, 2], [1, 3]]))
    assert compiled(*lucid.tensor([[2**40, 2], [2**40 + 1, 2]])).tolist() == [0, 1]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_weights(clone):
    x = tensor(0, 3, 2, 3)
    compiled = check(Loop(NormCell(3, 4)), x)
    twin, before = clone(compiled), compiled(x)[0]
    compiled.cell.ih.weight.data[...] = 0
    for _ in range(2):
        assert_close(twin(x)[0], before)
