import argparse
import json
import pathlib
import pickle
import tracemalloc
import zlib
from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import lucid
from lucid import nn
from tests.serialization.samples import DATA, DTYPES, assert_same, every_kind
from tests.support import noise, run_python


def reloaded(value, path):
    return lucid.load(lucid.save(value, path))


def test_every_kind_of_value_comes_back(path):
    assert_same(reloaded(every_kind(), path), every_kind())


@pytest.mark.parametrize("name", ["version_1.safetensors", "version_1_1.lcd"])
def test_checkpoints_of_the_first_release_open(name):
    assert_same(lucid.load(DATA / "formats" / name), every_kind())


def test_tensor_of_the_first_release_opens():
    tensor = lucid.load(DATA / "formats" / "version_1_1.lct")
    assert_same(tensor.data, np.float32([[0, 1, 2], [3, 4, 5]]))


KEYS = st.text(max_size=4) | st.integers()
LEAVES = (
    KEYS
    | st.none()
    | st.floats()
    | st.binary(max_size=4)
    | arrays(st.sampled_from(DTYPES), array_shapes(min_dims=0, min_side=0, max_side=3))
)
TREES = st.recursive(
    LEAVES, lambda t: st.lists(t) | st.tuples(t, t) | st.dictionaries(KEYS, t), max_leaves=8
)


@given(value=st.dictionaries(KEYS, TREES, max_size=3))
def test_random_checkpoints_come_back(path, value):
    assert_same(reloaded(value, path), value)


def test_arrays_of_any_layout_keep_their_values_and_come_back_writable(path):
    base = noise(0, 4, 6, dtype="float32")
    read_only = base.copy()
    read_only.flags.writeable = False
    state = {
        "transposed": base.T,
        "strided": base[1::2, ::3],
        "reversed": base[::-1, ::-1],
        "broadcast": np.broadcast_to(base[0], (3, 6)),
        "big-endian": base.astype(">f4"),
        "misaligned": np.frombuffer(b"x" + base.tobytes(), np.float32, offset=1),
        "read-only": read_only,
    }
    for name, array in reloaded(state, path).items():
        assert_same(array, state[name].astype(np.float32))
        assert array.flags.carray


def test_arrays_whose_dotted_paths_clash_stay_apart(path):
    one, two, three, four = np.arange(4)[:, None]
    state = {"a.b": one, "a": {"b": two}, "a.b#2": three, "__metadata__": four, 1: one, "1": two}
    assert_same(reloaded(state, path), state)


def test_tensors_modules_and_container_subclasses_are_saved_as_plain_data(path):
    model = nn.Linear(2, 3)
    pair = namedtuple("Pair", "a b")(1, np.str_("x"))
    state = {"model": model, "weight": model.weight, "pair": pair, "log": defaultdict(list, a=[1])}
    plain = {
        "model": model.state_dict(),
        "weight": model.weight.data,
        "pair": (1, "x"),
        "log": {"a": [1]},
    }
    assert_same(reloaded(state, path), plain)
    assert_same(reloaded(model, path), model.state_dict())


def test_lct_file_gives_a_tensor(tmp_path):
    values = noise(0, 3, 2).T
    tensor = reloaded(lucid.Tensor(values, requires_grad=True), tmp_path / "t.lct")
    assert type(tensor) is lucid.Tensor and not tensor.requires_grad
    assert_same(tensor.data, values)


def test_saving_the_same_values_gives_the_same_bytes(path):
    first = lucid.save(every_kind(), path).read_bytes()
    assert lucid.save(every_kind(), path).read_bytes() == first


def test_flat_state_dict_is_a_plain_safetensors_file(tmp_path):
    state = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1)).state_dict()
    plain = safetensors.numpy.load_file(lucid.save(state, tmp_path / "m.safetensors"))
    assert_same(sorted(plain.items()), sorted(state.items()))


def test_outline_is_standard_json(tmp_path):
    path = lucid.save(every_kind(), tmp_path / "c.safetensors")
    with safetensors.safe_open(path, "numpy") as file:
        document = json.loads(file.metadata()["lucid"], parse_constant=pytest.fail)
        assert_same(file.get_tensor("optimizer.state.1.exp_avg"), np.float32([0.5, -0.0]))
    assert list(document) == ["format_version", "content", "crc32"]


def test_checksum_is_the_documented_one(tmp_path):
    start = '{"format_version":1,"content":{"dict":[["w",{"array":"w"}]]}'
    values = np.float32([[1, 2]])
    checksum = zlib.crc32(f"{start}float32[1,2]".encode() + values.tobytes())
    with safetensors.safe_open(lucid.save({"w": values}, tmp_path / "m", True), "numpy") as file:
        assert file.metadata() == {"format": "pt", "lucid": f'{start},"crc32":{checksum}}}'}


def test_lcd_file_is_the_pickle_that_lucid_dl_reads(tmp_path):
    state = nn.Linear(2, 3).state_dict()
    envelope = pickle.loads(lucid.save(state, tmp_path / "m.lcd").read_bytes())
    assert_same(envelope, {"type": "OrderedDict", "format_version": 1.1, "content": state})


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_pickles_of_other_protocols_and_of_numpy_1_open(tmp_path, protocol):
    base = noise(0, 2, 3, 4)
    content = {
        **every_kind(),
        "layouts": [base.T, base[:, ::2], base.transpose(1, 0, 2), base.astype(">f4")],
        "bytes": [np.uint8([1]), np.uint8([1])],
        "names": np.array(["cat", "dog"]),
    }
    data = pickle.dumps({"type": "dict", "format_version": 1.1, "content": content}, protocol)
    if protocol < 4:  # Names are lines there, so they can change their length.
        data = data.replace(b"numpy._core", b"numpy.core")
    (tmp_path / "old.lcd").write_bytes(data)
    loaded = lucid.load(tmp_path / "old.lcd")
    assert_same(loaded, content)
    assert not np.shares_memory(*loaded["bytes"])


def test_another_librarys_file_opens_with_bfloat16_as_float32(tmp_path):
    header = {
        "__metadata__": {"format": "pt"},
        "z": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
        "a": {"dtype": "I64", "shape": [], "data_offsets": [8, 16]},
    }
    text = json.dumps(header).encode()
    data = np.uint16([0x3F80, 0xC049, 0x7F80, 0x0001]).tobytes() + np.int64(7).tobytes()
    (tmp_path / "m.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    expected = OrderedDict(z=np.float32([[1, -3.140625], [np.inf, 2.0**-133]]), a=np.array(7))
    assert_same(lucid.load(tmp_path / "m.safetensors"), expected)


def test_loading_needs_little_more_memory_than_the_arrays(path):
    state = {"large": np.ones(1 << 20, np.float32), "read-only": np.frombuffer(bytes(1 << 22))}
    lucid.save(state, path)
    tracemalloc.start()
    try:
        loaded = lucid.load(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 2**23 <= peak < 1.05 * 2**23
    assert_same(loaded, state)


@pytest.mark.parametrize(
    ("obj", "name", "as_safetensors", "expected"),
    [
        ({}, "run", False, "run.lcd"),
        (lucid.Tensor([1.0]), "run", False, "run.lct"),
        ({}, "run", True, "run.safetensors"),
        ({}, "run.lcd", True, "run.safetensors"),
        ({}, "run.12", True, "run.12.safetensors"),
        ({}, "run.safetensors", True, "run.safetensors"),
    ],
)
def test_suffix_is_added(tmp_path, monkeypatch, obj, name, as_safetensors, expected):
    monkeypatch.chdir(tmp_path)
    assert lucid.save(obj, name, as_safetensors) == tmp_path.resolve() / expected
    assert type(lucid.load(name.removesuffix(".lcd"))) is type(obj)


def test_path_that_could_mean_two_files_is_refused(tmp_path):
    lucid.save({}, tmp_path / "run")
    lucid.save({}, tmp_path / "run", safetensors=True)
    with pytest.raises(ValueError, match=r"run\.safetensors or run\.lcd"):
        lucid.load(tmp_path / "run")


def test_renamed_file_is_known_by_its_first_bytes(path):
    backup = lucid.save({"epoch": 3}, path).rename(path.with_suffix(".bak"))
    assert lucid.load(backup) == {"epoch": 3}


@pytest.mark.parametrize(
    ("obj", "name", "error", "message"),
    [
        ({}, "m.pt", ValueError, "must end in one of"),
        ({}, "m.lct", TypeError, "must be a Tensor"),
        (lucid.Tensor([1.0]), "m.lcd", TypeError, "must be a dict"),
        ([1], "m.safetensors", TypeError, "must be a dict"),
        ({}, "absent/m.lcd", FileNotFoundError, r"absent\W+m.lcd"),
    ],
)
def test_wrong_path_for_the_object_is_refused(tmp_path, obj, name, error, message):
    with pytest.raises(error, match=message):
        lucid.save(obj, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_missing_file_and_wrong_path_type(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        lucid.load(path)
    with pytest.raises(TypeError, match="path must be"):
        lucid.load(3)


def test_bytes_depend_on_the_values_alone(path):
    def state(text, array):
        return {
            "names": [text, "weights"],
            "tags": {*"abcdef", (frozenset("xyz"),)},
            "w": [array, np.ones(2)],
        }

    first = lucid.save(state("weights", np.ones(2)), path).read_bytes()
    lucid.save(state("WEIGHTS".lower(), np.frombuffer(np.ones(2).tobytes())), path)
    assert path.read_bytes() == first
    code = f"import lucid; lucid.save(lucid.load({str(path)!r}), {str(path)!r})"
    done = run_python(code, PYTHONHASHSEED="7")
    assert done.returncode == 0 and path.read_bytes() == first, done.stderr


def test_settings_of_a_run_are_saved_as_plain_data(path):
    state = {"args": argparse.Namespace(out=pathlib.PurePosixPath("a/b"), key=bytearray(b"k"))}
    assert_same(reloaded(state, path), {"args": {"out": "a/b", "key": b"k"}})


def test_bfloat16_array_of_ml_dtypes_is_taken_as_float32(path):
    values = np.array([[1.5, -2]], pytest.importorskip("ml_dtypes").bfloat16)
    assert_same(reloaded({"w": values}, path), {"w": np.float32([[1.5, -2]])})
    model = nn.Linear(2, 1, bias=False)
    model.load_state_dict({"weight": values})
    assert model.weight.tolist() == [[1.5, -2]]
