"""What the first release saved opens whole, and goes on as it did there."""

import pickle

import numpy as np
import pytest

import lucid
from tests.serialization.released import build_model, build_parts, output_of, train
from tests.serialization.samples import DATA, assert_same
from tests.support import assert_close

FOLDER = DATA / "released"


def expected(name):
    with np.load(FOLDER / "expected.npz") as arrays:
        return arrays[name]


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ["run.safetensors", "run.lcd"])
def test_run_resumes(name):
    checkpoint, model, parts = lucid.load(FOLDER / name), build_model(), build_parts()
    model.load_state_dict(checkpoint["model"])
    for key, objects in parts.items():
        for part, state in zip(objects, checkpoint["parts"][key], strict=True):
            part.load_state_dict(state)
    lucid.random.set_state(checkpoint["generator"])
    assert_close(output_of(model), expected("output"), 1e-5)
    assert_close(train(parts, 3), expected("weights"), 1e-10)


def test_pickled_model_computes_and_trains():
    model = unpickled("model")
    assert model.head[2].weight is model.embed.weight
    assert_close(output_of(model), expected("output"), 1e-5)
    model.embed(lucid.tensor([1])).sum().backward()
    assert model.embed.weight.grad.tolist() == [[0, 0], [1, 1], [0, 0]]


def test_pickled_optimizers_go_on_as_their_states_do():
    pickled, parts = unpickled("training"), build_parts()
    saved = lucid.load(FOLDER / "run.lcd")["parts"]
    for key in pickled:
        for part, state in zip(parts[key], saved[key], strict=True):
            part.load_state_dict(state)
    results = []
    for run in pickled, {key: parts[key] for key in pickled}:
        lucid.random.seed(1)
        results.append(train(run, 3))
    assert_same(*results)


def test_small_pickles():
    assert unpickled("dtypes") == [lucid.Float32, lucid.Int64, lucid.Float, lucid.Float64]
    assert unpickled("weights_entry") is lucid.weights.ResNet_18_Weights.DEFAULT
    tensor = unpickled("tensor")
    (tensor * tensor).sum().backward()
    assert tensor.grad.tolist() == [2, 4]
