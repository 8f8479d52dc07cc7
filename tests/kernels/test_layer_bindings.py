"""The bindings of the layers' kernels take any array, or refuse it."""

import numpy as np
import pytest

from lucid import _kernels
from tests.layer_support import assert_all_close, awkward_forms
from tests.support import noise

X, Y, ROW = noise(0, 5, 7), noise(1, 5, 7), noise(2, 7)
LABELS = np.array([4, 0, 0, 3, 1])
HEADS = noise(3, 2, 2, 5, 5)


def attend(q, k, v, mask, flags, grad):
    call = _kernels.AttentionCall(q, k, v, (mask, flags), True, False, 0.5, 0.1, 7)
    return call.out, *call.gradients(grad, True)


def gated(gate):
    x = X.copy()
    _kernels.gate_and_drop(x, gate, 3, 0.5, 2)
    return x


CALLS = {
    "activate": (lambda x, grad: _kernels.activate("silu", x, grad), X, Y),
    "dropout": (lambda x: _kernels.dropout(x, 3, 0.5, 2), X),
    "gate_and_drop": (gated, Y),
    "softmax": (lambda x, grad: _kernels.softmax(x, 0, True, grad), X, Y),
    "pair_loss": (lambda x, t, f: _kernels.pair_loss("l1_loss", x, t, 0, 0, "sum", f), X, Y, Y),
    "cross_entropy": (lambda *a: _kernels.cross_entropy(*a, 0.1), X, LABELS, ROW),
    "cross_entropy_grad": (
        lambda x, labels, w, *rest: _kernels.cross_entropy_grad(x, labels, w, 0.1, *rest),
        *(X, LABELS, ROW, noise(4, 5, 2), noise(5, 5)),
    ),
    "embedding": (_kernels.embedding, X, LABELS),
    "embedding_grad": (
        lambda grad, indices: _kernels.embedding_grad(grad, indices, 5, 0),
        X,
        LABELS,
    ),
    "layer_norm": (lambda *a: _kernels.layer_norm(*a, 0.1, True), X, ROW, ROW),
    "layer_norm_grad": (
        lambda *a: _kernels.layer_norm_grad(*a, True, True),
        *(X, ROW, noise(4, 5, 3), Y),
    ),
    "attention": (attend, HEADS, HEADS, HEADS, HEADS, HEADS > 0.5, HEADS),
}


def each_replacement(name, forms):
    call, *arrays = CALLS[name]
    for position, array in enumerate(arrays):
        for form in forms(array):
            yield call, [*arrays[:position], form, *arrays[position + 1 :]]


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize("name", CALLS)
def test_layout_of_an_argument_changes_nothing(name):
    expected = as_tuple(CALLS[name][0](*CALLS[name][1:]))
    for call, arrays in each_replacement(name, awkward_forms):
        assert_all_close(as_tuple(call(*arrays)), expected, 0)


@pytest.mark.parametrize("name", CALLS)
def test_wrong_types_are_refused(name):
    for call, arrays in each_replacement(name, lambda x: [x.astype(complex), x.tolist()]):
        with pytest.raises(TypeError):
            call(*arrays)


@pytest.mark.parametrize("name", sorted(set(CALLS) - {"dropout", "embedding"}))
def test_arguments_that_do_not_fit_together_are_refused(name):
    for call, arrays in each_replacement(name, lambda x: [x[(slice(1, None),) * x.ndim], x[None]]):
        with pytest.raises(ValueError, match="must"):
            call(*arrays)


@pytest.mark.parametrize("index", [-1, 5, 2**62])
def test_indices_outside_the_table_are_refused(index):
    indices = np.array([0, 0, index, 0, 0])
    with pytest.raises(IndexError, match=str(index)):
        _kernels.embedding(X, indices)
    with pytest.raises(IndexError, match=str(index)):
        _kernels.embedding_grad(X, indices, 5, -1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: _kernels.activate("cosine", X),
        lambda: _kernels.pair_loss("mse_loss", X, X, 0, 0, "mean"),
        lambda: _kernels.softmax(X, 2, False),
        lambda: _kernels.dropout(X, 0, np.nan, 1),
        lambda: _kernels.gate_and_drop(np.broadcast_to(X, X.shape), X, 0, 0, 1),
        lambda: _kernels.gate_and_drop(X.T, X.T, 0, 0, 1),
        lambda: _kernels.embedding_grad(X[:0], LABELS[:0], -1, 0),
        lambda: _kernels.AttentionCall(HEADS, HEADS, HEADS, (HEADS,) * 4, True, False, 1, 0, 0),
    ],
)
def test_bad_options_are_refused(call):
    with pytest.raises(ValueError, match=r"must|negative"):
        call()
