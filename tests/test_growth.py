"""An operand that many samples share is not copied for each of them, nor is its gradient."""

import tracemalloc

import numpy as np
import pytest

import lucid
from lucid import linalg
from lucid._ops import attention_sharing, linear
from lucid.nn import functional as F
from tests.tensor.test_ranges import assert_close, leaf, normal

attend = F.scaled_dot_product_attention

# Each with a copy for every sample would take 100 MiB or more.
LARGE = {
    "matrix times columns": (lucid.matmul, (400, 400), (200, 400, 1)),
    "rows times a stack of one": (lucid.matmul, (200, 1, 400), (1, 400, 400)),
    "crossed stacks": (lucid.matmul, (2, 1, 300, 300), (1, 150, 300, 1)),
    "shared keys": (attend, (200, 1, 1, 32), (1, 1, 2000, 32), (1, 1, 2000, 32)),
    "shared keys with dropout": (
        lambda *x: attend(*x, dropout_p=0.1),
        (200, 1, 32),
        (2000, 32),
        (2000, 32),
    ),
    "keys of a group": (attend, (2, 100, 1, 1, 32), (2, 1, 1, 2000, 32), (2, 1, 1, 2000, 32)),
    "shared queries": (attend, (1, 1000, 64), (400, 2, 64), (400, 2, 1)),
    "mask of queries": (lambda q: attend(q, q, q, q > 0), (8000, 1)),
    "shared bias": (attend, (100, 512, 2), (100, 512, 2), (100, 512, 2), (512, 512)),
    "bilinear": (F.bilinear, (2000, 128), (2000, 4), (128, 128, 4)),
    "solve": (linalg.solve, (300, 300), (300, 300, 1)),
    "shared centres": (lambda a, b: lucid.cdist(a, b, 1), (300, 1, 300), (300, 300)),
    "shared points": (lucid.cdist, (1, 300, 300), (300, 1, 300)),
    "tall pinv": (linalg.pinv, (6000, 3)),
    "wide pinv": (linalg.pinv, (3, 6000)),
}


@pytest.mark.parametrize("name", LARGE)
def test_memory_follows_the_operands(name):
    function, *shapes = LARGE[name]
    operands = [leaf(normal(*shape)) for shape in shapes]
    tracemalloc.start()
    try:
        function(*operands).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 * 2**20


def results(function, operands, prepare=lambda x: x):
    tensors = [leaf(x, "float64") for x in operands]
    out = function(*map(prepare, tensors))
    out.backward(gradient=normal(*out.shape, seed=9))
    return [out.data] + [x.grad for x in tensors]


def assert_all_close(found, expected):
    for each, wanted in zip(found, expected, strict=True):
        assert each.shape == wanted.shape
        assert_close(each, wanted, 1e-10)


@pytest.mark.parametrize(
    "function",
    [
        lucid.matmul,
        linalg.solve,
        lambda a, b: lucid.cdist(a, b.mT),
        lambda a, b: lucid.cdist(b.mT, a),
    ],
)
@pytest.mark.parametrize(
    "stacks", [((), (5,)), ((1,), (4, 5)), ((4, 1), (5,)), ((3, 1, 2), (4, 1))]
)
def test_shared_matrices_act_as_their_copies(function, stacks):
    stack = np.broadcast_shapes(*stacks)
    for first, second in stacks, stacks[::-1]:
        operands = normal(*first, 70, 70), normal(*second, 70, 2, seed=1)
        expected = results(function, operands, lambda x: x.broadcast_to(stack + x.shape[-2:]))
        assert_all_close(results(function, operands), expected)


def test_thin_matrices_times_a_stack_of_one():
    operands = normal(5, 2, 70), normal(1, 1, 70, 80)
    expected = results(lambda a, b: (a @ b[0, 0])[None], operands)
    assert_all_close(results(lucid.matmul, operands), expected)


@pytest.mark.parametrize("spare", [1, 700, 5000])
@pytest.mark.parametrize(
    "stacks",
    [
        ((9, 6), (1, 6), (1, 1), (1, 6)),
        ((9, 6), (9, 2), (1, 3), (9, 1)),
        ((40,), (1,), (1,), ()),
        ((1, 6), (9, 6), (9, 1), ()),
        ((3, 8, 6), (3, 1, 1), (1, 1, 2), (8, 1)),
        ((3, 8, 6), (1, 1, 1), (1, 1, 1), (1,)),
    ],
)
def test_attention_in_pieces(monkeypatch, stacks, spare):
    def function(q, k, v, bias):
        return attend(q, k, v, bias, enable_gqa=True)

    tails = (2, 3), (30, 3), (30, 4), (2, 30)
    operands = [normal(*stack, *tail) for stack, tail in zip(stacks, tails, strict=True)]
    expected = results(function, operands)
    monkeypatch.setattr(attention_sharing, "SPARE_VALUES", spare)
    assert_all_close(results(function, operands), expected)


@pytest.mark.parametrize("bias", [(1, 1), (5, 1), (1, 6)])
@pytest.mark.parametrize("keys", [(1, 6), (5, 2), (1, 3), (1, 1)])
def test_few_queries_that_share_keys(keys, bias):
    def with_copies(q, *others):
        copies = [x.repeat(5 // len(x), 0).repeat(6 // x.shape[1], 1) for x in others]
        return attend(q, *copies)

    operands = normal(5, 6, 2, 3), normal(*keys, 7, 3), normal(*keys, 7, 4), normal(*bias, 1, 7)
    found = results(lambda *tensors: attend(*tensors, enable_gqa=True), operands)
    assert_all_close(found, results(with_copies, operands))


def test_bilinear_in_batches(monkeypatch):
    operands = normal(11, 3), normal(11, 2), normal(4, 3, 2), normal(4)
    expected = results(F.bilinear, operands)
    monkeypatch.setattr(linear, "_BILINEAR_VALUES", 50)
    assert_all_close(results(F.bilinear, operands), expected)


def test_one_image_serves_many_grids():
    image, grids = lucid.tensor(normal(1, 2, 4, 5)), normal(3, 2, 2, 2) / 2
    shared = image.broadcast_to((3, 2, 4, 5))
    expected = results(lambda grid: F.grid_sample(shared.clone(), grid), [grids])
    assert_all_close(results(lambda grid: F.grid_sample(shared, grid), [grids]), expected)


@pytest.mark.parametrize("added", [False, True])
def test_a_mask_of_one_column_counts_for_every_key(isa, added):
    column = np.where(normal(7, 1) > 0, 3, -np.inf) if added else normal(7, 1) > 0
    operands = normal(7, 3), normal(300, 3), normal(300, 2)
    found, expected = [
        results(lambda *x, mask=mask: attend(*x, lucid.tensor(mask)), operands)
        for mask in (column, column.repeat(300, 1))
    ]
    assert_all_close(found, expected)
