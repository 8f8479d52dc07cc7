"""The short ways of in-place methods do exactly what the general ones do."""

import itertools

import numpy as np
import pytest

import lucid.torch as torch

WRITES = (
    """
x.add_(a); x.sub_(2); x.mul_(0.3); x.div_(a); x.add_(a, alpha=0.3); x.sub_(x, alpha=3); x.mul_(x)
x.addcmul_(a, b); x.addcmul_(x, x, value=0.3); x.addcdiv_(a, b, value=-2); x.lerp_(a, 0.1)
x.lerp_(a, 1.0); x.clamp_(-0.3, 0.4); x.clamp_(1, -1); x.clamp_(max=0); x.clip_(min=0.1)
x.copy_(a); x.zero_(); x.__setitem__(-1, 0.3); x[1:].add_(x[:-1], alpha=2); x[1:].copy_(x[:-1])
x[1:].mul_(x[:-1]); x[1:].lerp_(x[:-1], 0.2); x.add_(a[0], alpha=2); x.addcmul_(a.double(), b)
""".strip()
    .replace("\n", "; ")
    .split("; ")
)
VIEWS = [lambda x: x, lambda x: x.t(), lambda x: x[:, ::2], lambda x: x[0], lambda x: x[:, :0]]


class General(torch.Tensor):
    """A subclass takes no short way."""


@pytest.mark.parametrize("write", WRITES)
def test_values_are_those_of_the_general_form(write):
    for view, dtype in itertools.product(VIEWS, ["f4", "f8"]):
        found = []
        for kind in (torch.Tensor, General):
            values = np.random.default_rng(0).normal(size=(3, 5, 37)).astype(dtype)
            values[0, 0, :3] = np.nan, np.inf, -np.inf
            x, a, b = [view(torch.from_numpy(each)).as_subclass(kind) for each in values]
            eval(write, {"x": x, "a": a, "b": b})
            found.append(values)
        np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("write", WRITES)
def test_backward_notices_the_write(write):
    x, a, b = torch.rand(4, 4), torch.rand(4, 4), torch.rand(4, 4)
    loss = (torch.ones(4, 4, requires_grad=True) * x).sum()
    eval(write, {"x": x, "a": a, "b": b})
    with pytest.raises(RuntimeError):
        loss.backward()


def test_a_write_with_an_operand_that_requires_a_gradient_is_recorded():
    w = torch.ones(3, requires_grad=True)
    torch.zeros(3).add_(w, alpha=2).addcmul_(w, w).lerp_(w, 0.25).sum().backward()
    assert w.grad.tolist() == [3.25] * 3


def test_torch_function_is_given_the_function_that_was_called():
    class Spy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func

    spy = torch.ones(2, 2).as_subclass(Spy)
    for function in (torch.mean, torch.exp, torch.flatten, torch.Tensor.zero_, torch.cumsum):
        assert function(spy) is function
