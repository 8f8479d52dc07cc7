"""A compiled function notices what has changed, and runs eagerly what it cannot capture."""

import collections
import dataclasses
import functools
import itertools
import random
import types
import warnings
import weakref

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.compile.support import Loop, assert_same, check, passes, plans_of, tensor
from tests.support import assert_close

SCALE = 2.0
CONFIG = types.SimpleNamespace(shifts=[1.0, 2.0])


class Model(nn.Module):
    power = 1

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])
        self.drop, self.act, self.options = nn.Dropout(0.5), lucid.tanh, {"gain": 1.5}
        self.table, self.offset = np.ones(4, np.float32), lucid.ones(4)

    def forward(self, x):
        for layer in self.layers:
            x = self.act(layer(x)) * self.options["gain"]
        return self.drop(x**self.power * SCALE + CONFIG.shifts[1]) * self.table + self.offset


CHANGES = {
    "values": lambda m, patch: m.layers[0].weight.data.fill(0.1),
    "data": lambda m, patch: patch.setattr(m.layers[0].weight, "data", tensor(3, 4, 4).data.T),
    "parameter": lambda m, patch: setattr(m.layers[0], "bias", nn.Parameter(tensor(3, 4))),
    "no bias": lambda m, patch: setattr(m.layers[0], "bias", None),
    "tied": lambda m, patch: setattr(m.layers[0], "weight", m.layers[1].weight),
    "frozen": lambda m, patch: m.layers[1].requires_grad_(False),
    "child": lambda m, patch: m.layers.append(nn.Softmax(1)),
    "eval": lambda m, patch: m.eval(),
    "rate": lambda m, patch: setattr(m.drop, "p", 0.1),
    "function": lambda m, patch: setattr(m, "act", lucid.sin),
    "item": lambda m, patch: m.options.update(gain=3.0),
    "array": lambda m, patch: m.table.fill(5),
    "tensor": lambda m, patch: setattr(m, "offset", tensor(3, 4)),
    "class": lambda m, patch: patch.setattr(Model, "power", 2),
    "method": lambda m, patch: patch.setattr(Model, "forward", lambda self, x: x * 3),
    "global": lambda m, patch: patch.setitem(globals(), "SCALE", 3.0),
    "config": lambda m, patch: patch.setattr(CONFIG, "shifts", [0, 7.0]),
    "dtype": lambda m, patch: m.to("float64"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(change, monkeypatch):
    model, x = Model(), tensor(0, 3, 4)
    compiled = check(model, x)
    CHANGES[change](model, monkeypatch)
    leaves = list(model.parameters())
    for _ in range(2):
        assert_same(passes(compiled, (x,), leaves), passes(model, (x,), leaves))


class Settings(dict):
    gain = 1


def _hidden_state():
    """Functions that give a number, each with a way to count that number up."""
    table, settings, weight = {"n": 1}, Settings(), lucid.ones(1)
    weak, get, proxy = weakref.ref(settings), table.get, types.MappingProxyType(table)
    chain = collections.ChainMap(table)

    def helper():
        return helper.gain

    def count(owner, name="gain"):
        return lambda: setattr(owner, name, getattr(owner, name) + 1)

    helper.gain = weight._gain = 1
    for read in (lambda: get("n"), lambda: proxy["n"], lambda: chain["n"]):
        yield read, lambda: table.update(n=table["n"] + 1)
    yield lambda: weak().gain, count(settings)
    yield lambda: settings.gain, count(settings)
    yield lambda: weight._gain, count(weight, "_gain")
    yield helper, count(helper)
    made = dataclasses.make_dataclass("Made", ["gain"])(1)
    yield lambda: made.gain, count(made)
    exec("class Loose: gain = 1", names := {})
    loose = names["Loose"]()
    yield lambda: loose.gain, count(loose)


def test_state_is_seen_through_other_objects():
    for read, change in _hidden_state():
        compiled = lucid.compile(lambda x, read=read: x * read(), strict=True)
        for _ in range(3):
            assert [compiled(lucid.ones(1)).item() for _ in "ab"] == [read()] * 2
            change()


def test_a_draw_that_is_kept_in_a_hidden_cache_is_not_repeated():
    table = functools.cache(lambda: lucid.random.rand(4))
    compiled = lucid.compile(lambda x: x * table(), strict=True)
    for _ in range(3):
        assert_close(compiled(lucid.ones(4)), table())


@pytest.mark.filterwarnings("ignore:lucid.compile")
@pytest.mark.parametrize("values", [(4, -1, 9), (-1, 4, -1)])
def test_an_error_that_the_function_catches(values):
    @lucid.compile
    def root(x):
        try:
            return lucid.linalg.cholesky(x)
        except np.linalg.LinAlgError:
            return x * 0

    for value in values:
        assert root(lucid.full((1, 1), float(value))).item() == max(value, 0) ** 0.5


def test_a_result_that_is_used_inside_has_its_whole_gradient():
    def function(x):
        features = (x * 2 + 1).tanh()
        return features, (features * features + 1).sin()

    def slope(run):
        features, scores = run(x)
        return lucid.autograd.grad((features + scores).sum(), features)

    assert_close(slope(check(function, x := tensor(0, 5))), slope(function))


def test_the_gradient_of_a_state_inside_a_loop_warns():
    compiled = check(Loop(nn.RNNCell(2, 3)), x := tensor(0, 6, 2, 2))
    outputs, state = compiled(x)
    with pytest.warns(UserWarning, match="only the gradient from its uses outside"):
        lucid.autograd.grad((outputs + state).sum(), state)


def test_an_input_of_an_unused_result_gets_no_gradient():
    weight, inputs = tensor(0, 3, 3), [tensor(seed, 2, 3) for seed in (1, 2, 3)]
    check(lambda *xs: [(x @ weight).tanh() for x in xs], *inputs, leaves=[weight], used=[1])
    assert [x.grad is None for x in inputs] == [True, False, True]


def test_each_signature_has_its_plan():
    def function(x, y, scale=1, *, axis=0):
        return (x * scale + y).tanh().sum(axis)

    compiled, a, b = lucid.compile(function, strict=True), tensor(0, 3, 3), tensor(1, 3, 3)
    calls = [(a, b), (a, a), (a.T, b), (a[:2], b[0]), (a.detach(), b), (a, b, 2), (a, 0.5, -0.0)]
    for arguments, axis in itertools.product(calls * 2, (0, 1)):
        assert_same(
            passes(lambda *x, axis=axis: compiled(*x, axis=axis), arguments, (a, b)),
            passes(lambda *x, axis=axis: function(*x, axis=axis), arguments, (a, b)),
        )
    assert len(plans_of(compiled)) == 2 * len(calls)
    with lucid.no_grad():
        assert not compiled(a, b, axis=0).requires_grad


def test_python_runs_once_for_a_signature():
    calls = []

    @lucid.compile
    def function(x):
        calls.append(None)
        return x.tanh() * 2 + 1

    for seed in range(3):
        assert_close(function(x := tensor(seed, 3)), np.tanh(x.data) * 2 + 1)
    assert len(calls) == 1


def test_a_method_can_be_compiled():
    class Scaled(nn.Linear):
        @lucid.compile(strict=True)
        def forward(self, x):
            return super().forward(x).tanh() * 2

    x = tensor(0, 2, 3)
    for layer in [Scaled(3, 4), Scaled(3, 4)] * 2:
        assert_close(layer(x), F.linear(x, layer.weight, layer.bias).tanh() * 2)


def test_a_cache_may_fill_for_each_length():
    class Positions(nn.Module):
        table = lucid.zeros(0)

        def forward(self, x):
            if len(self.table) != len(x):
                self.table = lucid.arange(len(x)).astype("float32")
            return x * self.table + 1

    compiled = lucid.compile(Positions(), strict=True)
    for length in (1, 2, 3, 4, 5, 5, 5, 2, 5):
        assert compiled(lucid.ones(length)).tolist() == list(range(1, length + 1))


def test_writes_reach_arguments_and_buffers():
    total = lucid.zeros(3)

    def function(x):
        old = total * 2 + x
        total[...] += x
        x *= 2
        return old + total

    compiled = lucid.compile(function, strict=True)
    for turn in range(3):
        assert compiled(x := lucid.ones(3)).tolist() == [3 * turn + 2] * 3
        assert x.tolist() == [2] * 3


@dataclasses.dataclass
class Output:
    value: lucid.Tensor
    notes: dict


def test_results_keep_their_structure_and_are_the_callers_own():
    @lucid.compile(strict=True)
    def function(x):
        return Output(x * 2, {"same": x, "zeros": lucid.zeros(2), "names": ["a"]})

    for seed in range(3):
        out = function(x := tensor(seed, 2))
        assert_close(out.value, x.data * 2)
        assert out.notes["same"] is x
        assert (out.notes["zeros"].tolist(), out.notes["names"]) == ([0, 0], ["a"])
        out.notes["zeros"] += 1
        out.notes["names"].append("b")


class Doubling(lucid.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 3


def hooked(x):
    (y := x * 2).register_hook(lambda _, grad: grad * 5)
    return y + 1


def reseeding(x):
    lucid.random.seed(1)
    return x + lucid.random.rand(4)


def refilling(x):
    mask = np.zeros(4, np.float32)
    for at in range(2):
        mask[at] = 1
        x = (x + mask).tanh()
    return x


UNCAPTURED = {
    "refilled array": refilling,
    "branch": lambda x: x * 2 if x.sum() > 0 else -x,
    "item": lambda x: x * x[0].item(),
    "data": lambda x: x * x.data[0],
    "numpy": lambda x: x * np.asarray(x.detach()).max(),
    "mask": lambda x: x[x > 0] * 2,
    "size": lambda x: x[: (x > 0).sum()],
    "function": lambda x: Doubling.apply(x),
    "hook": hooked,
    "seed": reseeding,
    "gradient": lambda x: lucid.autograd.grad(x.sin().sum(), x, create_graph=True),
    "generator": lambda x: x + lucid.random.rand(4, generator=lucid.random.Generator(1)),
    "python draw": lambda x: x * (random.random() * 0 + 1),
}


@pytest.mark.parametrize("name", UNCAPTURED)
def test_what_cannot_be_captured_runs_eagerly_with_one_warning(name):
    function = UNCAPTURED[name]
    compiled = lucid.compile(function)
    with pytest.warns(UserWarning, match=r"test_guards\.py:\d+ .* runs eagerly") as found:
        for x in [tensor(seed, 4) for seed in range(5)]:
            assert_same(passes(compiled, (x,)), passes(function, (x,)))
    assert len(found) == 1
    with pytest.raises(RuntimeError, match=r"test_guards\.py:\d+"):
        lucid.compile(function, strict=True)(x)


def test_a_hook_that_comes_later_runs_and_can_go_again():
    model, x, seen = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), tensor(0, 3, 4), []
    (compiled := lucid.compile(model))(x)
    with model[0].register_forward_hook(lambda *_: seen.append(1)):
        with pytest.warns(UserWarning, match="hook"):
            compiled(x)
        compiled(x)
    compiled(x)
    assert seen == [1, 1]


def test_an_append_of_ones_own_is_no_mere_tally():
    class Cache:
        def __init__(self):
            self.values, self.length = lucid.zeros(9), 0

        def append(self, x):
            self.values[self.length] = x
            self.length += 1
            return self.values.sum()

    cache = Cache()
    compiled = lucid.compile(lambda x: cache.append(x))
    with pytest.warns(UserWarning, match="at every call"):
        assert [compiled(lucid.ones(())).item() for _ in range(5)] == [1, 2, 3, 4, 5]


def test_a_module_that_keeps_state_in_an_attribute_runs_eagerly():
    class Summing(nn.Module):
        total = 0

        def forward(self, x):
            self.total = self.total + x
            return self.total * 2

    compiled = lucid.compile(Summing())
    with pytest.warns(UserWarning, match="at every call"):
        assert [compiled(lucid.ones(1)).item() for _ in range(6)] == [2, 4, 6, 8, 10, 12]


def test_a_number_that_never_repeats_stops_being_captured():
    compiled = lucid.compile(lambda x, step: x * step)
    with warnings.catch_warnings(record=True, action="always") as found:
        assert [compiled(lucid.ones(1), step).item() for step in range(80)] == list(range(80))
    assert len(found) == 1
    assert len(plans_of(compiled)) == 64


def test_an_error_leaves_no_trace():
    compiled = lucid.compile(lambda x, y: (x @ y).tanh() + 1)
    with pytest.raises(ValueError, match="3"):
        compiled(tensor(0, 2, 3), tensor(1, 2, 3))
    for _ in range(2):
        assert compiled(lucid.zeros(1, 3), lucid.ones(3, 1)).item() == 1


@pytest.mark.parametrize("bad", [3, "f", nn.Linear])
def test_bad_arguments(bad):
    with pytest.raises(TypeError, match="module_or_function"):
        lucid.compile(bad)
