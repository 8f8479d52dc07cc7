"""`jacobian`, `hessian` and their products, against closed forms."""

import numpy as np
import pytest

import lucid
from lucid.autograd import gradcheck, hessian, hvp, jacobian, jvp, vjp
from tests.support import assert_close, leaf, noise

A = noise(1, 2, 3)
X, Y, V = (lucid.tensor(noise(seed, 3)) for seed in (2, 3, 4))
JACOBIAN = np.cos(A @ X.data)[:, None] * A


def curve(x):
    return (A @ x).sin()


def bowl(x, y):
    return (x * x * y).sum()


def test_first_derivatives():
    assert_close(jacobian(curve, X), JACOBIAN)
    value, pushed = jvp(curve, X, V)
    assert_close(pushed, JACOBIAN @ V.data)
    assert_close(vjp(curve, X, V[:2])[1], V.data[:2] @ JACOBIAN)
    assert not (value.requires_grad or pushed.requires_grad or X.requires_grad)


def test_tuples_nest_with_the_outputs_outermost():
    blocks = jacobian(lambda x, y: (curve(x), (x * y).sum()), (X, Y))
    assert [[block.shape for block in row] for row in blocks] == [[(2, 3), (2, 3)], [(3,), (3,)]]
    assert not blocks[0][1].any()
    assert_close(blocks[1][0], Y)


def test_second_derivatives_also_under_no_grad():
    with lucid.no_grad():
        (xx, xy), (yx, yy) = hessian(bowl, (X, Y))
    assert_close(xx, np.diag(2 * Y.data))
    assert_close(xy + yx, np.diag(4 * X.data))
    assert not yy.any()
    _, (along_x, along_y) = hvp(bowl, (X, Y), (V, V))
    assert_close(along_x, 2 * (X + Y) * V)
    assert_close(along_y, 2 * X * V)


@pytest.mark.parametrize(
    "derive",
    [
        lambda x, v: jacobian(curve, x, True) @ v,
        lambda x, v: hessian(lambda x: curve(x).sum(), x, True) @ v,
        lambda x, v: vjp(curve, x, v[:2], True),
        lambda x, v: jvp(curve, x, v, True),
        lambda x, v: hvp(lambda x: curve(x).sum(), x, v, True),
    ],
)
def test_create_graph_gives_results_that_differentiate(derive):
    assert gradcheck(derive, (leaf(X.data), leaf(V.data)))


def test_the_same_tensor_as_two_inputs_counts_as_two():
    x = leaf([2.0])
    assert [block.item() for block in jacobian(bowl, (x, x), True)] == [8, 4]


def test_bad_calls():
    with pytest.raises(RuntimeError, match="strict=True"):
        jacobian(lambda x, y: x * 2, (X, Y), strict=True)
    with pytest.raises(RuntimeError, match="strict=True"):
        hessian(lambda x: x.sum(), X, strict=True)
    with pytest.raises(ValueError, match=r"one element, got \(2,\)"):
        hessian(curve, X)
    with pytest.raises(ValueError, match="v may be left out only"):
        vjp(curve, X)
    with pytest.raises(ValueError, match=r"shapes of the inputs, \[\(3,\)\], got \[\(2,\)\]"):
        jvp(curve, X, V[:2])
    with pytest.raises(TypeError, match="float or complex"):
        jacobian(curve, lucid.arange(3))
