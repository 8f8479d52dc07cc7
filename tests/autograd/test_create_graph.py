"""Gradients that are differentiated again, through ops, hooks and a user's own ops."""

import weakref

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.autograd import Function, GradcheckError, grad, gradgradcheck
from tests.support import assert_close, leaf, noise


def derivative(function, x, order):
    out = function(x)
    for _ in range(order):
        out = grad(out.sum(), x, create_graph=True)
    return out


def test_one_input_gives_a_tensor_and_several_a_tuple():
    x, y = leaf(2.0), leaf(3.0)
    assert isinstance(grad(x * y, x, create_graph=True), lucid.Tensor)
    by_x, by_y, unused = grad(x * x * y, [x, y, leaf(0.0)], allow_unused=True, create_graph=True)
    assert (by_x.item(), by_y.item(), unused) == (12, 4, None) and x.grad is None
    assert grad(by_x, y) == 4


def test_derivatives_of_a_whole_power_at_zero_end_in_zeros():
    found = [derivative(lambda x: x**3, leaf(0.0), order).item() for order in range(7)]
    assert found == [0, 0, 0, 6, 0, 0, 0]
    assert derivative(lambda x: x ** lucid.tensor(2.0), leaf(0.0), 4).item() == 0


def test_fourth_derivative():
    x = leaf(noise(1, 5))
    assert_close(
        derivative(lambda x: (2 * x).sin() + x.exp(), x, 4),
        16 * np.sin(2 * x.data) + np.exp(x.data),
    )


def test_the_seed_stays_in_the_graph():
    x, seed = leaf([1.0, 2.0]), leaf([3.0, 5.0])
    assert grad(grad(x * x, x, seed, create_graph=True).sum(), seed).tolist() == [2, 4]


def test_an_operand_given_twice_or_made_from_another_counts_once():
    assert gradgradcheck(
        lambda x: x.clip(x * 0.5, x * x + 2) * (x % (x * x + 1)), leaf([0.3, -0.7])
    )


def test_a_kept_operand_that_was_written_to_is_refused():
    x, bound = leaf([1.0]), lucid.tensor([3.0])
    out = x.clip(bound)
    bound += 1
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        grad(out, x, create_graph=True)


def test_a_node_keeps_no_operand_that_no_derivative_reads():
    x = leaf(np.ones(4))
    for call in (
        lambda h: h * 2,
        lambda h: h + h,
        lambda h: h.tanh(),
        lambda h: lucid.stack([h, h]),
    ):
        hidden = x + 1
        array = weakref.ref(hidden.data)
        out = call(hidden)
        del hidden
        assert array() is None and out.requires_grad


def test_hooks_may_look_but_not_change():
    layer, x, seen = nn.Tanh(), leaf([0.5]), []
    layer.register_full_backward_hook(lambda module, into, out: seen.append(into[0].item()))
    out = layer(x)
    remove = out.register_hook(lambda tensor, grad: seen.append(grad.item()))
    assert grad(out, x, create_graph=True).item() == pytest.approx(seen[1]) and seen[0] == 1
    remove()
    layer.register_full_backward_hook(lambda module, into, out: (into[0] * 2,))
    with pytest.raises(lucid.BackwardError, match="a hook changed"):
        grad(layer(x), x, create_graph=True)
    x.register_hook(lambda tensor, grad: grad * 2)
    with pytest.raises(lucid.BackwardError, match="a hook changed"):
        grad(x * x, x, create_graph=True)


def function(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Mine", (Function,), methods).apply


def saving(pick, compute=lambda x: x.exp()):
    def forward(ctx, x):
        y = compute(x)
        ctx.save_for_backward(pick(x, y))
        return y

    return forward


def as_attribute(value_of):
    def forward(ctx, x):
        ctx.slope = value_of(x)
        return x.exp()

    return forward


def by_saved(ctx, g):
    return g * ctx.saved_tensors[0]


WITH_TENSORS = {
    "input": (saving(lambda x, y: x), lambda ctx, g: g * ctx.saved_tensors[0].exp()),
    "result": (saving(lambda x, y: y), by_saved),
    "intermediate": (saving(lambda x, y: (x / 2).exp() ** 2), by_saved),
    "attribute": (as_attribute(lambda x: x.exp()), lambda ctx, g: g * ctx.slope),
    "NumPy forward": (saving(lambda x, y: y, lambda x: np.exp(x.data)), by_saved),
}
OUTSIDE_THE_GRAPH = {
    "array returned": (saving(lambda x, y: y), lambda ctx, g: np.ones(g.shape)),
    "data read": (saving(lambda x, y: y), lambda ctx, g: g * ctx.saved_tensors[0].data),
    "ufunc": (saving(lambda x, y: x), lambda ctx, g: g * np.exp(ctx.saved_tensors[0])),
    "array kept": (as_attribute(lambda x: np.exp(x.data)), lambda ctx, g: g * ctx.slope),
    "number kept": (as_attribute(lambda x: x.exp().item()), lambda ctx, g: g * ctx.slope),
    "draw kept": (as_attribute(lambda x: x * lucid.random.rand(1)), lambda ctx, g: g * ctx.slope),
}


@pytest.mark.parametrize("name", WITH_TENSORS)
def test_a_function_written_with_tensors_takes_part(name):
    x = leaf([0.3])
    assert_close(derivative(function(*WITH_TENSORS[name]), x, 3), np.exp([0.3]))


@pytest.mark.filterwarnings("ignore:no gradient flows")
@pytest.mark.parametrize("name", OUTSIDE_THE_GRAPH)
def test_any_other_function_raises_with_its_name(name):
    with pytest.raises(lucid.BackwardError, match="Mine: create_graph"):
        derivative(function(*OUTSIDE_THE_GRAPH[name]), leaf([0.3]), 1)


def test_gradgradcheck_finds_a_backward_that_is_right_only_once():
    cut = function(saving(lambda x, y: y), lambda ctx, g: g * ctx.saved_tensors[0].detach())
    assert lucid.autograd.gradcheck(cut, leaf([0.3]))
    assert not gradgradcheck(cut, leaf([0.3]), raise_exception=False)
    with pytest.raises(GradcheckError):
        gradgradcheck(cut, leaf([0.3]), lucid.tensor(np.ones(1)))


def test_saved_tensors_are_cut_off_for_an_ordinary_backward():
    def backward(ctx, g):
        x = ctx.saved_tensors[0].requires_grad_()
        with lucid.enable_grad():
            x.exp().backward(gradient=g)
        return x.grad

    x = leaf([0.0])
    function(saving(lambda x, y: x), backward)(x * 2).backward()
    assert x.grad.tolist() == [2]
