"""`checkpoint` gives what the plain call gives, and keeps less."""

import weakref

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.autograd import checkpoint, grad, gradgradcheck
from tests.support import assert_close, leaf, noise


def plain(function, *args, **kwargs):
    return function(*args, **kwargs)


def train_once(call, input_needs_gradient):
    lucid.random.seed(0)
    block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=None), nn.Dropout(0.5))
    x = lucid.tensor(noise(1, 6, 4, dtype="float32"), input_needs_gradient)
    h = call(block, x)
    h += call(lambda y: call(block, y.tanh()), h)
    lucid.random.rand(3)
    (h * h).sum().backward()
    grads = [each.grad for each in (*block.parameters(), x) if each.requires_grad]
    return [h, *grads, *block.state_dict().values(), lucid.random.rand(3)]


@pytest.mark.parametrize("input_needs_gradient", [True, False])
def test_gradients_statistics_and_draws_are_those_of_the_plain_call(input_needs_gradient):
    both = [train_once(call, input_needs_gradient) for call in (checkpoint, plain)]
    for ours, expected in zip(*both, strict=True):
        np.testing.assert_allclose(ours, expected, 1e-4, 1e-5)


def test_a_users_generator_gives_its_draws_again_and_moves_once():
    def run(call):
        x, source = leaf(np.ones(5)), lucid.random.Generator(3)

        def noisy(x):
            return x * lucid.random.randn(5, generator=source)

        out = call(lambda x: noisy(call(noisy, noisy(x))), x)
        between = lucid.random.rand(2, generator=source)
        out.sum().backward()
        return out, x.grad, between, lucid.random.rand(2, generator=source)

    for ours, expected in zip(run(checkpoint), run(plain), strict=True):
        assert_close(ours, expected)


def test_activations_are_freed_and_made_again():
    made = []

    def function(x):
        hidden = x.exp()
        made.append(weakref.ref(hidden.data))
        return hidden.sin()

    out = checkpoint(function, leaf([0.0]))
    assert len(made) == 1 and made[0]() is None
    out.backward()
    assert len(made) == 2


def test_nested_values_keywords_and_captured_tensors():
    x, calls = leaf([1.0, 2.0]), []
    captured = x * 3
    captured.register_hook(lambda tensor, grad: calls.append(grad))

    def function(pair, *, scale):
        return {
            "sum": (pair[0] * captured * scale).sum(),
            "same": pair[1],
            "at": x.argmax(),
            "n": 7,
        }

    out = checkpoint(function, (x, captured), scale=2)
    assert (out["n"], out["at"].item()) == (7, 1)
    assert_close(grad(out["sum"] + out["same"].sum(), x), 12 * x.data + 3)
    assert len(calls) == 1


def test_second_derivatives():
    weight = leaf(noise(1, 3))
    assert gradgradcheck(
        lambda x, w: checkpoint(lambda h: (h * w).sin(), x * w), (leaf(noise(2, 3)), weight)
    )


def test_a_weight_that_has_changed_meanwhile_is_refused():
    layer = nn.Linear(2, 2)
    out = checkpoint(layer, lucid.ones(2))
    nn.init.constant(layer.weight, 0)
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        out.sum().backward()
    out = checkpoint(layer, lucid.ones(2))
    layer.weight = nn.Parameter(lucid.ones(2, 2))
    with pytest.raises(lucid.BackwardError, match="did something else"):
        out.sum().backward()
