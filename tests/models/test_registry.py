import inspect

import pytest

import lucid
from lucid import models, nn
from lucid.models import _registry
from lucid.models.utils import get_model, get_model_names
from tests.support import assert_close


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    get_model_names()  # A family that loaded into the copy would be lost.
    monkeypatch.setattr(_registry, "_factories", dict(_registry._factories))


def test_every_registered_factory_is_exported_and_takes_weights():
    names = get_model_names()
    assert names == sorted(names)
    assert {"alexnet", "resnet_18", "vit_huge"} <= set(names) <= set(models.__all__)
    for name in names:
        assert inspect.signature(getattr(models, name)).parameters["weights"].default is None


def test_a_users_model_is_listed_built_and_loaded(tmp_path):
    @lucid.register_model
    def probe(width=2, **kwargs):
        """A probe."""
        return nn.Linear(width, 1, **kwargs)

    assert "probe" in get_model_names()
    assert (probe.__name__, probe.__doc__) == ("probe", "A probe.")
    assert str(inspect.signature(probe)) == "(width=2, *, weights=None, **kwargs)"
    first = get_model("probe", 3, bias=False)
    assert first.parameter_size == 3
    path = lucid.save(first, tmp_path / "probe.safetensors")
    assert_close(probe(3, bias=False, weights=str(path)).weight, first.weight, 0)


def test_a_factory_with_its_own_weights_argument_keeps_it():
    @lucid.register_model
    def weighted(weights):
        return nn.Linear(len(weights), 1)

    assert weighted(weights=[1, 2, 3]).in_features == 3


def test_taking_another_modules_name_warns():
    def lenet_5():
        return nn.ReLU()

    with pytest.warns(UserWarning, match="lenet_5 replaces"):
        lucid.register_model(lenet_5)
    assert isinstance(get_model("lenet_5"), nn.ReLU)


@pytest.mark.parametrize("func", ["name", lambda: nn.ReLU(), nn.ReLU, nn.ReLU()])
def test_only_named_functions_are_registered(func):
    before = get_model_names()
    with pytest.raises(TypeError, match="func must be a named function"):
        lucid.register_model(func)
    assert get_model_names() == before


def test_unknown_name_gets_the_known_ones():
    with pytest.raises(ValueError, match=r"resnet_18.*got 'resnet18'"):
        get_model("resnet18")
