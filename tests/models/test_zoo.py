"""What holds for every model. The rows are in zoo.py."""

import ast
import importlib
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import lucid
from lucid import models, nn
from lucid.models import _families
from tests.models.legacy import legacy_shapes
from tests.models.zoo import FACTORIES, LOADS, MEMBERS
from tests.support import assert_close, noise, run_python


def legacy_state(name):
    return {key: np.broadcast_to(np.float32(0), shape) for key, shape in legacy_shapes()[name]}


def shapes(state):
    return {key: tuple(value.shape) for key, value in state.items()}


def tensors_in(result):
    if isinstance(result, lucid.Tensor):
        return [result]
    parts = result.values() if isinstance(result, dict) else result or ()
    return [tensor for part in parts for tensor in tensors_in(part)]


def run(model, member):
    lucid.random.seed(0)
    inputs = [
        noise(seed, *each, dtype="float32") if isinstance(each, tuple) else each
        for seed, each in enumerate(member.inputs)
    ]
    return tensors_in(model(*map(lucid.tensor, inputs)))


@pytest.mark.parametrize("name", FACTORIES)
def test_factory(weightless, name):
    model, (parameters, legacy) = models.utils.get_model(name), FACTORIES[name]
    assert model.parameter_size == parameters
    if legacy is LOADS:
        own = model.state_dict(keep_vars=True)
        assert shapes(model._translate_state(legacy_state(name))) == shapes(own)
        assert model._translate_state(dict(own)).keys() == own.keys()
    elif legacy:
        with pytest.raises(ValueError, match=f"saved by lucid-dl.*{legacy}"):
            model.load_state_dict(legacy_state(name))


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * MEMBERS[x].slow) for x in MEMBERS]
)
def test_member_trains_saves_and_loads(tmp_path, name):
    member = MEMBERS[name]
    model = member.build()
    outputs = run(model, member)
    assert [out.shape for out in outputs] == member.outputs
    assert all(out.dtype == lucid.Float32 for out in outputs if out.requires_grad)
    sum((out * noise(9, *out.shape, dtype="float32")).sum() for out in outputs).backward()
    for key, parameter in model.named_parameters():
        if parameter.requires_grad and not (member.idle and re.search(member.idle, key)):
            assert parameter.grad is not None, key
            assert np.isfinite(parameter.grad).all(), key
            # A bias before a batch norm, or on attention's keys, has no effect.
            assert parameter.grad.any() or key.endswith("bias"), key

    model.zero_grad()
    with nn.init._undrawn():
        loaded = member.build()
    loaded.load_state_dict(lucid.load(lucid.save(model, tmp_path / "model.safetensors")))
    with lucid.no_grad():
        expected = run(model.eval(), member)
        for twin in loaded.eval(), pickle.loads(pickle.dumps(model)):
            for out, same in zip(run(twin, member), expected, strict=True):
                assert np.isfinite(out.data).all()
                assert_close(out, same, 0)


@pytest.mark.parametrize("family", [x for x in _families.FAMILIES if x.path], ids=lambda x: x.path)
def test_each_import_path_holds_the_names_below_it(family):
    names, steps = family.names(), family.path.split(".")
    assert names
    for depth in range(len(steps) + 1):
        module = importlib.import_module(".".join(["lucid.models", *steps[:depth]]))
        assert set(names) <= set(module.__all__) & set(dir(module))
        assert {name: getattr(module, name) for name in names} == names


def test_unknown_names_and_paths_are_errors():
    assert not hasattr(models, "resnet_19")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("lucid.models.imgclf.res")


def test_type_checkers_see_every_family():
    nodes = ast.walk(ast.parse(Path(models.__file__).read_text("utf-8")))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {f"lucid.models.{family.module}" for family in _families.FAMILIES} <= imported


def test_a_family_loads_on_first_use():
    program = """
import sys, warnings, lucid.models
assert "lucid.models._vgg" not in sys.modules
lucid.models.vggnet_11
assert "lucid.models._vgg" in sys.modules and "lucid.models._lenet" not in sys.modules

def lenet_5():
    return lucid.nn.ReLU()

with warnings.catch_warnings(record=True) as caught:
    lucid.register_model(lenet_5)
from lucid.models.imgclf.lenet import lenet_5
assert len(caught) == 1 and isinstance(lucid.models.utils.get_model("lenet_5"), lucid.nn.ReLU)
"""
    done = run_python(program)
    assert done.returncode == 0, done.stderr


def test_building_to_load_draws_nothing():
    state = models.lenet_5().state_dict()
    lucid.random.seed(1)
    expected = lucid.random.rand(3)
    lucid.random.seed(1)
    model = models.lenet_5(weights=state)
    assert_close(lucid.random.rand(3), expected, 0)
    for key, value in model.state_dict().items():
        assert_close(value, state[key], 0)
