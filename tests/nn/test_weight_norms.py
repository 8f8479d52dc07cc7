import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn.utils import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm
from tests.support import assert_close, check_gradients, noise

X = lucid.tensor(noise(0, 2, 3, 5))
NORMS = [(weight_norm, remove_weight_norm), (spectral_norm, remove_spectral_norm)]


def conv():
    return nn.Conv1d(3, 4, 2).to("float64")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_computes_its_weight_from_its_own_parameters(duplicate):
    layer = weight_norm(conv())
    layer(X).sum().backward()
    twin, before = duplicate(layer), layer.weight
    twin.weight_g.data *= 2
    assert_close(twin.weight, before * 2)
    assert_close(layer.weight, before, 0)


@pytest.mark.parametrize(("wrap", "remove"), NORMS)
def test_gradients_and_removal(wrap, remove):
    layer = wrap(conv()).eval()
    check_gradients(lambda: layer(X), *layer.parameters())
    expected = layer(X)
    with pytest.raises(ValueError, match="weight is computed from other parameters"):
        layer.weight = nn.Parameter(expected)
    assert type(remove(layer)) is nn.Conv1d and set(layer.state_dict()) == {"weight", "bias"}
    assert_close(layer(X), expected)


def test_the_largest_singular_value_becomes_one():
    layer = spectral_norm(conv(), n_power_iterations=200)
    (layer(X).sum() + layer(X).sum()).backward()  # As a discriminator is called twice.
    assert np.linalg.norm(layer.weight.data.reshape(4, 6), 2) == pytest.approx(1)


def test_a_recurrent_weight_goes_by_pytorchs_name():
    layer = nn.GRU(5, 4).to("float64")
    expected = layer(X)[0]
    assert_close(weight_norm(layer, "weight_hh_l0")(X)[0], expected)
    check_gradients(lambda: layer(X)[0], layer.layers[0].weight_hh_g)
    assert len(remove_weight_norm(layer, "weight_hh_l0").state_dict()) == 4


@pytest.mark.parametrize(("wrap", "remove"), NORMS)
def test_refusals_change_nothing(wrap, remove):
    layer = conv()
    for call, message in (
        (lambda: wrap(layer, "kernel"), "name must be one of"),
        (lambda: wrap(layer, axis=3), "axis must be at most 2"),
        (lambda: remove(layer), "name must be that of a weight under"),
        (lambda: wrap(nn.LazyLinear(2)), "must be called first"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert type(layer) is nn.Conv1d and set(layer.state_dict()) == {"weight", "bias"}


@pytest.mark.parametrize("scale", [1e25, 1e-25, 0])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_weight_norm_keeps_huge_tiny_and_zero_weights(scale, axis):
    layer = nn.Linear(2, 2)
    layer.weight.data = values = np.float32([[3, 4], [-1, 2]]) * np.float32(scale)
    weight = weight_norm(layer, axis=axis).weight
    np.testing.assert_allclose(weight.data, values, rtol=1e-6)
    weight.sum().backward()
    assert np.isfinite(layer.weight_v.grad).all() and np.isfinite(layer.weight_g.grad).all()
