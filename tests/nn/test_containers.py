import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from lucid import nn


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
