import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.layer_support import passes, seed_for, tensor
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count


@pytest.mark.parametrize("width", [0, 1, 3, 8, 17, 100, 1030])
def test_rows_are_copied_and_their_gradients_added(isa, dtype, width):
    table = noise(0, 700, width, dtype=dtype)
    indices = np.random.default_rng(1).zipf(1.3, (3, 100)) % 700
    out, grad = on_each_thread_count(lambda: passes(lambda w: F.embedding(indices, w, 2), table))
    np.testing.assert_array_equal(out, table[indices], strict=True)
    expected = np.zeros(table.shape)
    np.add.at(expected, indices, seed_for(out))
    expected[2] = 0
    assert_close(grad, expected)


def test_gradient():
    table = leaf(noise(0, 4, 3))
    check_gradients(lambda: F.embedding(np.array([[3, 0], [3, 3]]), table), table)


@pytest.mark.parametrize("index_dtype", ["uint8", "int32", "uint64", "float32"])
@pytest.mark.parametrize("table", [noise(0, 5, 3, dtype="float16"), noise(0, 3, 5).T])
@pytest.mark.parametrize("indices", [3, [], [4, 0, 4]])
def test_any_indices_and_any_table(indices, table, index_dtype):
    weight = lucid.Tensor(table, requires_grad=True)
    out = F.embedding(tensor(indices, index_dtype), weight)
    np.testing.assert_array_equal(out.data, table[np.array(indices, int)], strict=True)
    assert not np.shares_memory(out.data, table)
    out.backward()
    assert weight.grad[:, 0].tolist() == [np.ravel(indices).tolist().count(i) for i in range(5)]


def test_padding_row_starts_at_zero_but_is_returned_as_stored():
    layer = nn.Embedding(400, 50, padding_idx=-1)
    assert layer.padding_idx == 399
    assert not layer.weight.data[399].any()
    assert layer.weight.data[:399].std() == pytest.approx(1, abs=0.03)
    layer.weight.data[399] = 7
    out = layer(np.array([399]))
    out.backward()
    assert (out.data == 7).all()
    assert not layer.weight.grad.any()


def test_max_norm_shortens_only_long_rows_that_are_used():
    layer = nn.Embedding(3, 2, max_norm=1.0, _weight=tensor([[0.3, 0.4], [3, 4], [6, 8]]))
    assert_close(layer(np.array([0, 1, 1])), [[0.3, 0.4], [0.6, 0.8], [0.6, 0.8]])
    assert_close(layer.weight, [[0.3, 0.4], [0.6, 0.8], [6, 8]])
    assert_close(F.embedding(np.array(2), layer.weight, None, 7, 1), [3, 4])


def test_from_pretrained_is_frozen_unless_asked():
    table = tensor([[1, 2], [3, 4]])
    assert not nn.Embedding.from_pretrained(table).weight.requires_grad
    layer = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=1)
    assert layer.weight.requires_grad
    assert_close(layer(np.array(1)), [3, 4])


def test_one_hot():
    labels = np.array([[2], [0]])
    np.testing.assert_array_equal(F.one_hot(labels).data, np.eye(3, dtype=int)[labels], strict=True)
    assert F.one_hot(tensor(1), 4, bool).data.tolist() == [False, True, False, False]
    assert F.one_hot(labels, dtype=lucid.Float32).data.dtype == np.float32
    assert F.one_hot(np.zeros(0), 3).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda e: e(np.array([0, 3])), IndexError, r"embedding: .* shape \(3, 2\), got 3"),
        (lambda e: e(np.array([0, -1])), IndexError, "from 0 to 2 .* got -1"),
        (lambda e: e(np.array([0.5])), ValueError, "whole numbers .* got 0.5"),
        (lambda e: e(np.array([np.nan])), ValueError, "whole numbers .* got nan"),
        (lambda e: e(np.uint64([2**63])), ValueError, "within int64"),
        (lambda e: e(np.array([True])), TypeError, "must hold integers, got bool"),
        (lambda e: F.embedding(np.array(0), np.ones(3)), ValueError, "weight must have shape"),
        (lambda e: nn.Embedding(3, 2, 3), ValueError, "padding_idx must be at most 2"),
        (lambda e: nn.Embedding(3, 2, max_norm=-1), ValueError, "max_norm must be in"),
        (lambda e: nn.Embedding(2, 2, _weight=e.weight), ValueError, "_weight must have shape"),
        (lambda e: F.one_hot(np.array([3]), 3), IndexError, "one_hot: .* 0 to 2, got 3"),
        (lambda e: F.one_hot(np.array([-1])), IndexError, "got -1"),
        (lambda e: F.one_hot(np.zeros(0)), ValueError, "num_classes must be given"),
    ],
)
def test_bad_arguments_change_nothing(call, error, message):
    layer = nn.Embedding(3, 2, max_norm=1.0, _weight=tensor(np.full((3, 2), 5)))
    with pytest.raises(error, match=message):
        call(layer)
    assert (layer.weight.data == 5).all()
