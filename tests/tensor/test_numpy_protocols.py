"""NumPy, SciPy and DLPack on tensors: no gradient and no write is lost in silence."""

import warnings

import numpy as np
import pytest

import lucid
from tests.support import leaf

LOSSY = {
    "ufunc": np.exp,
    "reduction": np.add.reduce,
    "function": np.mean,
    "list argument": lambda x: np.stack([x, x]),
    "keyword": lambda x: np.average([1.0, 2.0], weights=x),
    "linalg": lambda x: np.linalg.norm(x),
    "tuple result": np.modf,
    "masked array": lambda x: np.ma.array([1.0, 2.0], mask=[True, False]) * x,
    "list of tensors": lambda x: lucid.tensor([x[0], x[1]]),
    "list as an operand": lambda x: lucid.ones(2) * [x[0], x[1]],
    "fill value": lambda x: lucid.full((2,), x[0]),
    "bound": lambda x: lucid.linspace(0, x[1], 3),
}


@pytest.mark.parametrize("call", LOSSY.values(), ids=LOSSY)
def test_a_lost_gradient_keeps_the_result_and_warns_at_the_users_line(call):
    x = leaf([1.0, 2.0])
    with pytest.warns(UserWarning, match="no gradient flows") as seen:
        result = call(x)
    assert {each.filename for each in seen} == {__file__}
    with warnings.catch_warnings(action="error"):
        expected = call(x.detach())
        with lucid.no_grad():
            call(x)
    np.testing.assert_array_equal(np.asarray(result), np.asarray(expected))


def test_scipy_warns_whether_or_not_it_is_a_ufunc():
    special = pytest.importorskip("scipy.special")
    for function in (special.erf, special.softmax):
        with pytest.warns(UserWarning, match="no gradient flows"):
            function(leaf([1.0, 2.0]))


@pytest.mark.filterwarnings("error")
def test_conversions_and_questions_do_not_warn():
    x = leaf([1.0, 2.0])
    assert np.asarray(x).tolist() == [1, 2] and np.shape(x) == (2,) and np.argmax(x) == 1
    assert not np.isnan(x).any() and np.allclose(x, [1, 2]) and not np.zeros_like(x).any()
    assert (np.ones(2) * x).requires_grad
    np.testing.assert_allclose(x, [1, 2])


WRITES = {
    "copyto": lambda x: np.copyto(x, 7.0),
    "put": lambda x: np.put(x, [0], 7.0),
    "putmask": lambda x: np.putmask(x, np.eye(2) > 0, 7.0),
    "place": lambda x: np.place(x, np.eye(2) > 0, 7.0),
    "fill_diagonal": lambda x: np.fill_diagonal(x, 7.0),
    "put_along_axis": lambda x: np.put_along_axis(x, np.array([[0], [1]]), 7.0, 1),
    "out by name": lambda x: np.round(np.ones((2, 2)), out=x),
    "out by position": lambda x: np.cumsum(np.ones((2, 2)), 0, None, x),
    "out of dot": lambda x: np.dot(np.eye(2), np.eye(2), x),
    "out of einsum": lambda x: np.einsum("ij->ji", np.eye(2), out=x),
    "a view": lambda x: np.copyto(x[1], 7.0),
    "nan_to_num": lambda x: np.nan_to_num(x, copy=False),
    "median": lambda x: np.median(x, overwrite_input=True),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_backward_refuses_what_numpy_wrote_to(write):
    x = lucid.tensor(np.array([[4.0, 3.0], [2.0, 1.0]]))
    loss = (leaf(np.ones((2, 2))) * x).sum()
    write(x)
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        loss.backward()


def test_numpy_write_to_a_leaf_is_made_with_a_warning():
    weight = leaf([0.0, 0.0])
    with pytest.warns(UserWarning, match="np.copyto"):
        np.copyto(weight, [1.0, 2.0])
    assert weight.tolist() == [1, 2] and weight.is_leaf


def test_masked_values_are_not_unmasked_in_silence():
    with pytest.warns(UserWarning, match="masked values"):
        assert lucid.tensor(np.ma.array([1.0, 2.0], mask=[False, True])).tolist() == [1, 2]
    with warnings.catch_warnings(action="error"):
        assert type(lucid.tensor(np.ma.array([1.0, 2.0])).data) is np.ndarray


def test_other_array_types_get_their_turn_and_like_gives_an_array():
    class Lazy:
        def __array_function__(self, function, types, args, kwargs):
            return function.__name__

    assert np.stack([lucid.ones(1), Lazy()]) == "stack"
    assert np.arange(3, like=lucid.ones(1)).tolist() == [0, 1, 2]


def test_dlpack_copies_a_reversed_tensor_and_shares_others():
    x = lucid.arange(6.0).reshape(2, 3)
    assert np.shares_memory(np.from_dlpack(x.T), x.data)
    exported = np.from_dlpack(x[:, ::-1])
    assert exported.tolist() == [[2, 1, 0], [5, 4, 3]] and min(exported.strides) > 0
    with pytest.raises(BufferError, match="as a copy"):
        x[::-1].__dlpack__(copy=False)
