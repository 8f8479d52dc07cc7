"""`compile` in `lucid.torch`."""

import copy

import pytest

from lucid import torch
from lucid.torch import nn
from tests.compile.support import parts_of, plans_of


class Loop(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.norm, self.gain = nn.Linear(7, 8), nn.LayerNorm(8), 1.0

    def forward(self, x):
        h, outputs = x.new_zeros(x.size(1), 4), []
        for t in range(x.size(0)):
            gate, new = self.norm(self.mix(torch.cat([x[t], h], dim=-1))).chunk(2, dim=1)
            h = torch.sigmoid(gate) * h + torch.tanh(new) * self.gain
            outputs.append(h)
        return {"out": torch.stack(outputs), "last": h.detach()}


def assert_same_pass(run, model):
    x, found = torch.randn(5, 2, 3), []
    for each in run, model:
        model.zero_grad()
        out = each(x)
        out["out"].square().sum().backward()
        found.append([out["out"], out["last"], *[p.grad for p in model.parameters()]])
    torch.testing.assert_close(*found)


def test_a_module_is_one_region_and_keeps_pytorchs_keys():
    compiled = torch.compile(model := Loop(), mode="max-autotune", fullgraph=True)
    for gain in (1.0, 1.0, 2.0, 2.0):
        compiled.gain = gain
        assert_same_pass(compiled, model)
    assert model.gain == 2
    regions, others = parts_of(compiled.forward)
    assert (len(regions), set(others) - {"result"}) == (1, set())
    assert list(compiled.state_dict()) == [f"_orig_mod.{key}" for key in model.state_dict()]
    assert not compiled.eval().training
    assert not model.training
    twin = copy.deepcopy(compiled)
    assert_same_pass(twin, twin._orig_mod)


def test_a_module_compiles_in_place():
    model = Loop()
    model.compile()
    for _ in range(2):
        assert_same_pass(model, model)
        assert_same_pass(model.forward, model)
    assert len(plans_of(model._compiled_call_impl)) == 1
    assert copy.deepcopy(model)._compiled_call_impl is None


def test_a_global_hook_that_comes_later_runs():
    compiled, x, seen = torch.compile(nn.Sequential(nn.Tanh())), torch.ones(2), []
    compiled(x)
    hook = nn.modules.module.register_module_forward_hook(lambda m, *_: seen.append(type(m)))
    with hook, pytest.warns(UserWarning, match="hook"):
        compiled(x)
    assert nn.Tanh in seen


def test_a_branch_runs_eagerly_or_with_fullgraph_raises():
    def function(x):
        return x if x.sum() > 0 else -x

    compiled = torch.compile(function)
    with pytest.warns(UserWarning, match="test_torch_spelling.py"):
        assert [compiled(torch.tensor(x)).item() for x in (1.0, -2.0, 3.0)] == [1, 2, 3]
    with pytest.raises(RuntimeError, match="fullgraph"):
        torch.compile(fullgraph=True)(function)(torch.ones(1))
    assert torch.compile(function, disable=True) is function


def test_a_disabled_function_always_runs():
    seen = []
    note = torch.compiler.disable(lambda: seen.append(1))
    compiled = torch.compile(lambda x: note() or x + 1)
    with pytest.warns(UserWarning, match="disabled"):
        assert [compiled(torch.ones(())).item() for _ in range(3)] == [2] * 3
    assert len(seen) == 3


def test_a_write_through_data_stays_hidden_from_backward():
    weight = torch.ones(2, requires_grad=True)

    @torch.compile
    def function(x):
        weight.data.clamp_(-1, 1)
        return (x * weight).sum()

    x = torch.ones(2, requires_grad=True)
    with pytest.warns(UserWarning, match="data"):
        (function(x) + function(x)).backward()
    assert x.grad.tolist() == [2, 2]
