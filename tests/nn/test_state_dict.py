import warnings

import numpy as np
import pytest

import lucid
from lucid import nn
from tests.serialization.samples import assert_same
from tests.support import leaf


@pytest.fixture
def model():
    return nn.Sequential(nn.Sequential(nn.Linear(2, 3)), nn.Linear(3, 4))


def shifted(model):
    return {key: array + 1 for key, array in model.state_dict().items()}


def holds(model, state):
    assert_same(dict(model.state_dict()), dict(state))


def test_state_dict_copies_unless_it_keeps_the_tensors(model):
    state = model.state_dict()
    assert list(state) == ["0.0.weight", "0.0.bias", "1.weight", "1.bias"]
    assert not np.shares_memory(state["1.bias"], model[1].bias.data)
    destination = {}
    assert model.state_dict(destination, "net.", keep_vars=True) is destination
    assert destination["net.1.bias"] is model[1].bias


def test_loading_copies_into_the_same_arrays_in_their_dtype(model):
    weight, expected = model[1].weight.data, shifted(model)
    state = {key: array.astype(np.float64) for key, array in expected.items()}
    state["1.bias"], state["0.0.bias"] = lucid.Tensor(state["1.bias"]), state["0.0.bias"].tolist()
    assert model.load_state_dict(state) is None
    state["1.weight"][...] = 0
    holds(model, expected)
    assert model[1].weight.data is weight and model[1].weight.requires_grad and len(state) == 4


def test_one_error_lists_every_fault_and_nothing_is_loaded(model):
    before, state = model.state_dict(), shifted(model)
    del state["0.0.bias"]
    state |= {"0.1.weight": 1, 7: 1, "1.weight": np.ones((1, 3)), "1.bias": "text"}
    with pytest.raises(KeyError) as caught:
        model.load_state_dict(state)
    assert str(caught.value).splitlines() == [
        "state_dict does not fit Sequential, so nothing was loaded:",
        "  missing keys: '0.0.bias'",
        "  unexpected keys: '0.1.weight', '7'",
        "  '1.weight' must have shape (4, 3), got (1, 3)",
        "  '1.bias' must be an array of numbers, got str",
    ]
    holds(model, before)


@pytest.mark.parametrize("value", [np.ones(1), np.ones(4) * 1j, [[1], [2, 3]], None])
def test_lenient_load_forgives_keys_but_not_values(model, value):
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"'1\.bias' must"):
        model.load_state_dict({"0.0.bias": np.zeros(3), "1.bias": value}, strict=False)
    model.load_state_dict({"1.bias": np.zeros(4), "other": value}, strict=False)
    holds(model, before | {"1.bias": np.zeros(4, np.float32)})


def test_read_only_parameter_stops_the_load_before_it_starts(model):
    before = model.state_dict()
    model[1].bias.data.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        model.load_state_dict(shifted(model))
    holds(model, before)
    with pytest.raises(TypeError, match="must be a mapping, got str"):
        model.load_state_dict("model.lcd")


def test_values_may_be_the_modules_own_tensors():
    pair = nn.ParameterList([nn.Parameter([1.0]), nn.Parameter([2.0])])
    pair.load_state_dict({"0": pair[1], "1": pair[0]})
    assert [p.data.item() for p in pair] == [2, 1]


def test_backward_notices_a_load_since_the_forward_pass(model):
    out = model(leaf([[1.0, 2.0]]))
    model.load_state_dict(shifted(model))
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        out.backward()


def test_hooks_of_a_nested_child_run_once_with_its_own_keys(model):
    child, events = model[0][0], []
    nn.init.constant(child.bias, 1)
    state = shifted(model)
    state["0.0.extra"] = state.pop("0.0.weight")

    def record(module, *args):
        shown = [sorted(a) if isinstance(a, dict | set) else a for a in args]
        events.append((module.bias.data[0], *shown))

    for kind in ("state_dict_pre", "state_dict", "load_state_dict_pre", "load_state_dict_post"):
        getattr(child, f"register_{kind}_hook")(record)
    model.load_state_dict(state, strict=False)
    model.state_dict()
    assert events == [
        (1, ["bias", "extra"], False),
        (2, ["weight"], ["extra"], False),
        (2, "0.0.", False),
        (2, ["0.0.bias", "0.0.weight"], "0.0.", False),
    ]


def test_hooks_can_rename_and_edit_without_touching_the_callers_dict(model):
    def on_save(module, destination, prefix, keep_vars):
        destination[prefix + "halved"] = destination.pop(prefix + "bias") / 2

    def on_load(module, state, strict):
        state["bias"] = state.pop("halved")
        state["bias"] *= 2

    before = model[1].bias.data.copy()
    model[1].register_state_dict_hook(on_save)
    model[1].register_load_state_dict_pre_hook(on_load)
    state = model.state_dict()
    nn.init.constant(model[1].bias, 0)
    model.load_state_dict(state)
    assert_same(model[1].bias.data, before)
    assert_same(state["1.halved"], before / 2)


def test_post_hook_can_forgive_keys_and_the_rest_undo_the_load(model):
    model[1].register_load_state_dict_post_hook(lambda m, missing, *_: missing.discard("bias"))
    before, state = model.state_dict(), shifted(model)
    del state["1.bias"]
    with pytest.raises(KeyError, match=r"loaded:\n  unexpected keys: 'extra'$"):
        model.load_state_dict({**state, "extra": 0})
    holds(model, before)
    model.load_state_dict(state)
    holds(model, before | state)


@pytest.mark.parametrize("when", ["pre", "post"])
def test_hook_that_raises_leaves_the_model_unchanged(model, when):
    before = model.state_dict()
    getattr(model[1], f"register_load_state_dict_{when}_hook")(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.load_state_dict(shifted(model))
    holds(model, before)


def test_passed_over_attributes_are_neither_saved_nor_loaded():
    @nn.set_state_dict_pass_attr("mask", "teacher", "fc.bias")
    class Student(nn.Module):
        def __init__(self):
            super().__init__()
            self.mask, self.mask2 = nn.Buffer([1.0]), nn.Buffer([1.0])
            self.teacher, self.fc = nn.Linear(1, 1), nn.Linear(1, 1)

    model = nn.Sequential(Student())
    assert list(model.state_dict()) == ["0.mask2", "0.fc.weight"]
    model.load_state_dict(shifted(model) | {"0.mask": np.zeros(1)})
    assert (model[0].mask.data.item(), model[0].mask2.data.item()) == (1, 2)


def test_wrapper_has_the_keys_of_its_bare_child(model):
    class Wrapper(nn.Module):
        _unprefixed_child = "module"

        def __init__(self, module):
            super().__init__()
            self.module = module

    wrapped, state = Wrapper(model), shifted(model)
    wrapped.load_state_dict(state)
    holds(model, state)
    holds(wrapped, state)
    outer = nn.ModuleDict({"net": wrapped})
    with pytest.raises(KeyError, match=r"loaded:\n  unexpected keys: 'net\.extra'$"):
        outer.load_state_dict(outer.state_dict() | {"net.extra": 0})


def test_the_root_translates_the_whole_state_before_keys_are_matched():
    class Renamed(nn.Sequential):
        def _translate_state(self, state):
            assert all(isinstance(value, np.ndarray) for value in state.values())
            return {key.replace("old.", "0."): value for key, value in state.items()}

    state = {"old.weight": lucid.ones(1, 2), "old.bias": np.zeros(1)}
    for load in (nn.Module.load_state_dict, lucid.interop.load_torch_state, lucid.weights.apply):
        model = Renamed(nn.Linear(2, 1))
        load(model, state)
        assert model[0].weight.tolist() == [[1, 1]]
    assert list(state) == ["old.weight", "old.bias"]


def holding(dtype):
    module = nn.Module()
    module.register_buffer("kept", np.zeros(1))
    module.register_buffer("value", np.zeros((), dtype))
    return module


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *((value, "int64") for value in (2.5, np.nan, np.inf, 2.0**63, np.uint64(2**63))),
        (-1, "uint8"),
        (300, "int8"),
        (2, "bool"),
        (1e39, "float32"),
        (70_000, "float16"),
    ],
)
def test_value_that_its_dtype_cannot_hold_is_refused(value, dtype):
    module = holding(dtype)
    with pytest.raises(ValueError, match=f"'value' must hold values that fit {dtype}"):
        module.load_state_dict({"kept": np.ones(1), "value": value}, strict=False)
    assert module.kept.tolist() == [0]


@pytest.mark.parametrize(
    ("value", "dtype"), [(3.0, "int8"), (1.0, "bool"), (0.1, "float16"), (-np.inf, "float32")]
)
def test_whole_numbers_and_rounded_floats_load(value, dtype):
    module = holding(dtype)
    module.load_state_dict({"kept": np.ones(1), "value": value})
    assert module.value.data == np.array(value, dtype)


def test_lenient_load_that_matches_nothing_warns():
    for model in nn.Linear(2, 2), nn.BatchNorm1d(2, momentum=None):
        state = {f"module.{key}": value for key, value in model.state_dict().items()}
        for wrong in state, {}:
            with pytest.warns(UserWarning, match="nothing was loaded") as seen:
                model.load_state_dict(wrong, strict=False)
            assert seen[0].filename == __file__
        with warnings.catch_warnings(action="error"):
            model.load_state_dict({**state, "bias": np.ones(2)}, strict=False)


def test_two_values_for_one_tied_weight_warn():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    untied = model.state_dict()
    model[1].weight = model[0].weight
    with pytest.warns(UserWarning, match=r"'0\.weight' and '1\.weight' are one tied weight"):
        model.load_state_dict(untied)


@pytest.mark.parametrize("flag", ["False", 0.5])
def test_flags_of_a_modules_methods_are_no_text_or_fraction(flag):
    model = nn.Linear(1, 1)
    for method in (
        model.train,
        model.zero_grad,
        model.requires_grad_,
        model.parameters,
        model.buffers,
        lambda flag: model.named_parameters(recurse=flag),
        lambda flag: model.state_dict(keep_vars=flag),
        lambda flag: model.load_state_dict({}, flag),
        lambda flag: model.register_buffer("b", None, persistent=flag),
        lambda flag: model.register_forward_hook(print, prepend=flag),
        lambda flag: model.register_forward_hook(print, with_kwargs=flag),
    ):
        with pytest.raises(TypeError, match="must be True or False"):
            method(flag)
