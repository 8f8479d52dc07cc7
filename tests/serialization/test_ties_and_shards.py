import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import lucid
from lucid import nn
from tests.serialization.samples import DATA, assert_same


def tied():
    model = nn.Sequential(nn.Embedding(200, 50), nn.Linear(50, 200, bias=False))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize(
    "form", [lambda m: m, lambda m: m.state_dict(), lambda m: m.state_dict(keep_vars=True)]
)
def test_tied_weight_is_stored_once_and_comes_back_tied(path, form):
    model = tied()
    for _ in range(2):
        lucid.save({"model": form(model)}, path)
        loaded = lucid.load(path)["model"]
        assert path.stat().st_size < 1.1 * model[0].weight.data.nbytes
        assert loaded["0.weight"] is loaded["1.weight"]
        assert_same(loaded["1.weight"], model[0].weight.data)
        form = lambda m, loaded=loaded: loaded  # noqa: E731


def test_copies_in_a_state_dict_can_be_edited_apart(path):
    state = tied().state_dict()
    state["1.weight"] += 1
    assert_same(lucid.load(lucid.save(state, path)), state)
    assert not np.array_equal(state["0.weight"], state["1.weight"])


def test_only_the_same_memory_is_a_tie(path):
    grid, waves = np.zeros((2, 2)), np.ones(2, complex)
    state = {"a": grid.T, "format": grid.T, "equal": grid.copy(), "w": waves, "lucid": waves[:]}
    loaded = lucid.load(lucid.save(state, path))
    assert_same(list(loaded.values()), list(state.values()))
    assert loaded["a"] is loaded["format"] and np.shares_memory(loaded["w"], loaded["lucid"])
    assert not np.shares_memory(loaded["a"], loaded["equal"])


def test_first_file_with_ties_opens():
    loaded = lucid.load(DATA / "formats" / "version_1_1.safetensors")
    assert_same(loaded, {"a": np.float32([1, 2]), "b": np.float32([1, 2])})
    assert loaded["a"] is loaded["b"]


def test_state_for_pytorch_keeps_every_name(tmp_path):
    path = lucid.save(lucid.interop.torch_state(tied()), tmp_path / "m.safetensors")
    assert sorted(load_file(path)) == ["0.weight", "1.weight"]


def test_published_file_may_have_one_name_of_a_tie():
    model = lucid.weights.apply(tied(), {"0.weight": np.ones((200, 50))})
    assert model[1].weight.data.min() == 1


def sharded(folder, places, stem="model"):
    for number, key in enumerate("ab", 1):
        save_file({key: np.float32([number])}, folder / f"{stem}-{number}-of-2.safetensors")
    index = {"metadata": {"total_size": 8, "c": "a"}, "weight_map": places}
    (folder / f"{stem}.safetensors.index.json").write_text(json.dumps(index))
    return folder / f"{stem}.safetensors.index.json"


@pytest.mark.parametrize("stem", ["model", "diffusion_pytorch_model"])
def test_shards_load_as_one_state_from_the_folder_or_the_index(tmp_path, stem):
    places = {"b": f"{stem}-2-of-2.safetensors", "a": f"{stem}-1-of-2.safetensors"}
    for path in sharded(tmp_path, places, stem), tmp_path:
        loaded = lucid.load(path)
        assert [(k, v.item()) for k, v in loaded.items()] == [("b", 2), ("a", 1), ("c", 1)]


@pytest.mark.parametrize(
    ("places", "error", "message"),
    [
        ({"a": "model-2-of-2.safetensors"}, ValueError, "lacks the array 'a'"),
        ({"a": "../model.safetensors"}, ValueError, "outside its folder"),
        ({"a": "model-3-of-2.safetensors"}, FileNotFoundError, "model-3-of-2"),
        (None, ValueError, "no 'weight_map'"),
    ],
)
def test_wrong_index_is_refused(tmp_path, places, error, message):
    sharded(tmp_path, places)
    with pytest.raises(error, match=message):
        lucid.load(tmp_path)


def test_shard_without_its_index_is_not_taken_for_the_model(tmp_path):
    sharded(tmp_path, {}).unlink()
    (tmp_path / "model-2-of-2.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"index\.json"):
        lucid.load(tmp_path)


def test_pointer_of_git_lfs_is_named(tmp_path):
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="git lfs pull"):
        lucid.load(tmp_path)
