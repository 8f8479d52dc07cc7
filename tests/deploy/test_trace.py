"""A trace holds for other sizes, or refuses them."""

import builtins
import json
import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lucid
from lucid import nn
from lucid._capture.algebra import built as simplified
from lucid._capture.program import SizeError
from lucid._capture.recorder import CaptureError
from lucid._capture.sizes import FUNCTIONS, Size, evaluated
from lucid.deploy._layout import Layout
from lucid.deploy._trace import trace_model
from lucid.nn.utils import rnn
from tests.deploy.cases import (
    CASES,
    EXAMPLES,
    OTHER_SIZES,
    TABLE,
    assert_same,
    built,
    tokens,
    values,
)


def called(trace, *args, **kwargs):
    return trace.result.filled(trace.program.run(trace.arguments.leaves(trace.bind(args, kwargs))))


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_sizes_stay_free(name, example):
    model, inputs = built(name)
    trace = trace_model(model, inputs(*example))
    for sizes in OTHER_SIZES:
        with lucid.no_grad():
            assert_same(called(trace, *inputs(*sizes)), model(*inputs(*sizes)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sum(x[:, t] for t in range(x.shape[1])),
        lambda x: sum(x.unbind(1)),
        lambda x: x * 2 if x.shape[1] > 4 else x,
        lambda x: x / float(x.shape[1]),
        lambda x: x * np.arange(x.shape[1])[:, None],
        lambda x: x * {3: 1.0, 5: 2.0}[x.shape[1]],
        lambda x: x * len([0] * x.shape[1]),
    ],
)
def test_a_size_that_python_depends_on_is_refused_with_its_line(function):
    trace = trace_model(function, tokens(2, 3))
    assert_same(called(trace, *tokens(6, 3)), function(*tokens(6, 3)))
    with pytest.raises(
        SizeError, match=r"x\.shape\[1\] .* must hold, since .*test_trace.py:.*got 5"
    ):
        called(trace, *tokens(2, 5))


def test_a_branch_holds_on_its_own_side():
    trace = trace_model(lambda x: x * 2 if x.shape[1] > 4 else x, tokens(2, 5))
    assert_same(called(trace, *tokens(1, 9)), tokens(1, 9)[0] * 2)


def test_a_length_past_the_table_is_refused():
    trace = trace_model(lambda x: x + TABLE[: x.shape[1]], tokens(2, 3))
    with pytest.raises(SizeError, match=r"x\.shape\[1\] <= 16 .* got 17"):
        called(trace, *tokens(1, 17))


def test_a_size_that_escapes_as_text_is_caught():
    with pytest.raises(CaptureError, match="does not give its result for inputs of shapes"):
        trace_model(lambda x: x * int(f"{len(x)}"), tokens(2, 3))


def test_values_may_be_read_only_if_they_are_constant():
    assert_same(
        called(trace_model(lambda x: x * TABLE.sum().item(), [TABLE]), TABLE), TABLE * TABLE.sum()
    )
    for read in (
        lambda x: x.sum(),
        lambda x: lucid.ones(len(x)).sum(),
        lambda x: lucid.random.rand(),
    ):
        with pytest.raises(CaptureError, match=r"test_trace\.py:\d+ reads the values"):
            trace_model(lambda x, read=read: x * read(x).item(), [TABLE])


class Caching(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.BatchNorm1d(3))
        self.lengths, self.steps = {}, None

    def forward(self, x):
        self.lengths["last"] = x.shape[1]
        if self.steps is None:
            self.steps = lucid.arange(x.shape[1]).unsqueeze(1)
        return self.net(x) + self.steps + lucid.random.rand(1) * 0


def test_the_model_and_the_process_are_left_as_they_were():
    model, (x,) = Caching(), tokens(2, 3)
    before = lucid.random.get_state(), builtins.len, math.sqrt, x.tolist()
    trace = trace_model(model, [x])
    assert before == (lucid.random.get_state(), builtins.len, math.sqrt, x.tolist())
    assert model.training and model.steps is None and model.lengths == {}
    assert not model.net[2].running_mean.any()
    assert [step.path for step in trace.program.steps if step.name == "linear"] == ["net.0"]


def test_writes_that_outlive_the_call_are_refused_and_undone():
    total, norm = lucid.zeros(4), nn.BatchNorm1d(4)
    for function, message in [
        (lambda x: total[:2].add_(x.sum()) * 1, "outlives the call"),
        (lambda x: norm(x), "changes the model's state"),
        (lambda x: x.add_(1) * 2, "writes to an input"),
    ]:
        with pytest.raises(CaptureError, match=message):
            trace_model(function, [x := lucid.ones(3, 4)])
        assert not total.any() and not norm.running_mean.any() and (x == 1).all()


def test_a_write_to_a_new_constant_starts_afresh_in_each_call():
    trace = trace_model(lambda x: lucid.tensor([1.0, 2.0]).add_(x.sum()), [lucid.ones(3)])
    assert [called(trace, lucid.ones(n)).tolist() for n in (1, 5)] == [[2, 3], [6, 7]]


def test_lengths_may_be_a_list_and_other_lists_are_constants():
    model, _ = built("packing inside")
    trace = trace_model(model, [*tokens(2, 3), [3, 2]])
    assert_same(called(trace, *tokens(3, 4), [1, 4, 2]), model(*tokens(3, 4), [1, 4, 2]))
    trace = trace_model(lambda x, axes: x.sum(axes), [*tokens(2, 3), [0, 2]])
    with pytest.raises(ValueError, match=r"axes\.1 must be 2, as in the example, got 1"):
        called(trace, *tokens(2, 3), [0, 1])


def test_a_sorted_example_serves_unsorted_packs():
    model, inputs = built("a pack")
    trace = trace_model(model, [rnn.pack_sequence([values(3, 4), values(2, 4)])])
    assert_same(called(trace, *inputs(5, 6)), model(*inputs(5, 6)))


Pair = namedtuple("Pair", "first length")


@dataclass
class Result:
    pair: Pair
    note: str


def test_layouts_keep_their_classes_and_survive_json():
    def function(x, *, scale):
        return {"result": Result(Pair(x["a"][0] * scale, len(x["a"][1])), "done"), 3: None}

    trace = trace_model(function, [{"a": [TABLE, TABLE]}], {"scale": 2.0})
    assert trace.program.names == ["x.a.0", "x.a.1"]
    out = called(trace, {"a": (TABLE, TABLE[:5])}, scale=2.0)
    assert type(out["result"]) is Result and out["result"].pair.length == 5 and out[3] is None
    loaded = Layout.from_json(json.loads(json.dumps(trace.result.to_json())))
    assert loaded.filled([1, 2]) == {"result": ((1, 2), "done"), 3: None}
    with pytest.raises(TypeError, match=r"x\.a\.1 must be a tensor"):
        called(trace, {"a": [TABLE, None]}, scale=2.0)
    with pytest.raises(TypeError, match=r"example_inputs\['x'\] must consist of .* got object"):
        trace_model(lambda x: x, [object()])


@pytest.mark.parametrize("data", [None, [], ["axis", 0], ["axis", -1, 0], ["eval", 1], ["add", 1]])
def test_malformed_json_is_refused(data):
    for kind in Size, Layout:
        with pytest.raises(ValueError, match="must be a list"):
            kind.from_json(data)


FORMULAS = st.recursive(
    st.integers(-4, 6) | st.builds(lambda axis: Size("axis", (0, axis)), st.integers(0, 1)),
    lambda parts: st.tuples(
        st.sampled_from(["add", "mul", "floordiv", "mod", "min", "max"]), parts, parts
    ),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["add", "eq", "ne", "lt", "le"]), FORMULAS, FORMULAS)
def test_simplifying_keeps_a_formulas_value(op, a, b):
    def folded(tree, join, leaf):
        if not isinstance(tree, tuple):
            return leaf(tree)
        return join(tree[0], *[folded(part, join, leaf) for part in tree[1:]])

    for shape in (0, 3), (1, 1), (5, 2), (12, 7):
        try:
            expected = folded(
                (op, a, b),
                lambda op, *x: FUNCTIONS[op][0](*x),
                lambda x, s=shape: evaluated(x, [s]),
            )
        except ZeroDivisionError:
            continue
        size = folded((op, a, b), simplified, lambda x: x)
        assert evaluated(size, [shape]) == expected
        if isinstance(size, Size):
            assert Size.from_json(json.loads(json.dumps(size.to_json()))) == size
