import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from lucid import nn
from tests.support import assert_close, leaf, noise


class Append(nn.Module):
    def __init__(self, letter):
        super().__init__()
        self.letter = letter

    def forward(self, text):
        return text + self.letter


def parameter():
    return nn.Parameter([1.0])


def registered(container):
    of_parameters = isinstance(container, nn.ParameterList | nn.ParameterDict)
    pairs = container.named_parameters() if of_parameters else container.named_children()
    return [(name, id(member)) for name, member in pairs]


EDITS = {
    "append": lambda target, i, new: target.append(new),
    "extend": lambda target, i, new: target.extend(iter([new])),
    "+=": lambda target, i, new: target.__iadd__([new]),
    "insert": lambda target, i, new: target.insert(i, new),
    "set": lambda target, i, new: target.__setitem__(i, new),
    "del": lambda target, i, new: target.__delitem__(i),
    "del slice": lambda target, i, new: target.__delitem__(slice(i, None, 2)),
    "pop": lambda target, i, new: target.pop(i),
}


@pytest.mark.parametrize(
    ("kind", "make"),
    [(nn.Sequential, nn.Module), (nn.ModuleList, nn.Module), (nn.ParameterList, parameter)],
)
@given(edits=st.lists(st.tuples(st.sampled_from(list(EDITS)), st.integers(-4, 4)), max_size=8))
def test_lists_behave_as_a_python_list_and_stay_numbered(kind, make, edits):
    plain = [make() for _ in range(3)]
    ours = kind().extend(plain)
    for name, index in edits:
        new = make()
        try:
            EDITS[name](plain, index, new)
        except IndexError:
            with pytest.raises(IndexError, match=f"index {index} is out of range"):
                EDITS[name](ours, index, new)
        else:
            EDITS[name](ours, index, new)
        assert registered(ours) == [(str(i), id(member)) for i, member in enumerate(plain)]
        assert [id(ours[i]) for i in range(-len(ours), 0)] == list(map(id, plain))
        assert type(ours[::-2]) is kind
        assert list(map(id, ours[::-2])) == list(map(id, plain[::-2]))


def test_sequential_runs_in_order_and_may_repeat_a_module():
    a, b = Append("a"), Append("b")
    assert nn.Sequential.from_modules(a, b, a)("") == "aba"
    assert (nn.Sequential(a) + nn.Sequential(b))("") == "ab"
    assert nn.Sequential()("x") == "x"


def test_sequential_keeps_names_through_edits_and_slices():
    model = nn.Sequential.from_ordered_dict({name: Append(name) for name in "abc"})
    model[1] = Append("B")
    model.c = Append("C")
    del model[0]
    model.append(Append("d"))
    assert model("") == "BCd" and model.b is model[0] and not hasattr(model, "a")
    assert [name for name, _ in registered(model[1:])] == ["c", "2"]
    assert model[1:].append(Append("e"))("") == "Cde"


@pytest.mark.parametrize(
    ("kind", "make"), [(nn.ModuleDict, nn.Module), (nn.ParameterDict, parameter)]
)
def test_dicts_keep_order_and_take_keys_named_like_methods(kind, make):
    members = {key: make() for key in ("z", "train", "training", "keys", "a")}
    ours = kind(members)
    ours["z"] = members["z"] = make()
    ours.update(kind([("b", members.setdefault("b", make()))]))
    assert registered(ours.eval()) == [(key, id(member)) for key, member in members.items()]
    assert ours.z is ours["z"] is ours.get("z") and ours.training is False
    assert list(ours) == list(ours.keys()) == list(copy.deepcopy(ours)) == list(members)
    assert ours.pop("train") is members["train"]
    del ours["a"]
    assert "a" not in ours and not hasattr(ours, "a") and len(ours) == len(ours.values()) == 4
    with pytest.raises(KeyError, match="absent"):
        ours.pop("absent")
    ours.clear()
    assert registered(ours) == list(ours.items()) == []


def test_parameter_containers_make_parameters_of_tensors():
    model = nn.Module()
    model.listed = nn.ParameterList([lucid.Tensor(np.ones(2))])
    model.named = nn.ParameterDict({"w": lucid.Tensor(np.ones(3))})
    assert list(model.state_dict()) == ["listed.0", "named.w"]
    assert all(p.requires_grad for p in model.parameters())
    assert model.listed[0] in model.listed and model.named.w not in model.listed
    assert "(w): Parameter of shape (3,)" in repr(model)


@pytest.mark.parametrize(
    ("container", "edit", "error"),
    [
        (nn.Sequential(), lambda c: c.extend([nn.Module(), abs]), TypeError),
        (nn.Sequential(), lambda c: c.append(None), TypeError),
        (nn.ModuleList(), lambda c: c.extend(nn.Module()), TypeError),
        (nn.ModuleList(), lambda c: c.insert("0", nn.Module()), TypeError),
        (nn.ParameterList(), lambda c: c.extend(parameter()), TypeError),
        (nn.ParameterDict(), lambda c: c.update({"a": parameter(), "b": 1.0}), TypeError),
        (nn.ModuleDict(), lambda c: c.update({"a": nn.Module(), "b.c": nn.Module()}), ValueError),
        (nn.ModuleDict(), lambda c: c.update({1: nn.Module()}), TypeError),
        (nn.ModuleDict(), lambda c: c.update([("a", nn.Module()), nn.Module()]), TypeError),
    ],
)
def test_bad_member_is_refused_and_none_is_added(container, edit, error):
    with pytest.raises(error):
        edit(container)
    assert len(container) == 0


def conv_stack():
    model = nn.Sequential(
        *(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU()),
        *(nn.Conv2d(3, 4, 1, bias=False), nn.BatchNorm2d(4, affine=False), nn.Tanh()),
        *(nn.Flatten(), nn.BatchNorm1d(36, momentum=None), nn.ReLU(), nn.Linear(36, 2)),
    ).to(lucid.Float64)
    model(lucid.tensor(noise(0, 5, 2, 5, 5)))
    return model


@pytest.mark.parametrize("training", [True, False])
def test_sequential_fuses_layers_without_changing_results(training):
    model = conv_stack().train(training)
    twin, x, y = copy.deepcopy(model), leaf(noise(1, 4, 2, 5, 5)), leaf(noise(1, 4, 2, 5, 5))
    with lucid.count_flops() as fused:
        out = model(x)
    expected = y
    with lucid.count_flops() as apart:
        for layer in twin:
            expected = layer(expected)
    out.sin().backward()
    expected.sin().backward()
    assert_close(out, expected)
    assert fused.total == apart.total
    for ours, theirs in zip((x, *model.parameters()), (y, *twin.parameters()), strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad, atol=1e-10)
    for ours, theirs in zip(model.buffers(), twin.buffers(), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("position", range(3))
def test_a_hook_sees_the_output_of_a_layer_that_would_fuse(training, position):
    model, x, seen = conv_stack().train(training), lucid.tensor(noise(1, 4, 2, 5, 5)), []
    expected = x
    for layer in model[: position + 1]:
        expected = layer(expected)
    model[position].register_forward_hook(lambda module, args, output: seen.append(output))
    model(x)
    (output,) = seen
    assert_close(output, expected)
