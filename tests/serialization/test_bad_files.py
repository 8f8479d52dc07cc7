import argparse
import datetime
import json
import os
import pickle
import random
import zipfile
from collections import defaultdict, deque
from pathlib import PurePosixPath

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import lucid
from tests.serialization.samples import DATA, assert_same

SMALL = {"w": np.float32([[1, 2, 3]]), "state": {0: [np.int64(3), "text", 0.5]}}


def refusal(path, data=None):
    """The message with which the file, after `data` is written to it, is refused."""
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(ValueError, match=path.name) as caught:
        lucid.load(path)
    return str(caught.value)


def lcd(content, version=1.1):
    return pickle.dumps({"type": "dict", "format_version": version, "content": content}, 5)


def test_every_truncation_and_trailing_bytes_are_refused(path):
    whole = lucid.save(SMALL, path).read_bytes()
    for size in range(len(whole)):
        refusal(path, whole[:size])
    refusal(path, whole + b"\0")


def test_a_flipped_bit_is_refused_or_changes_no_value(path):
    whole = lucid.save(SMALL, path).read_bytes()
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            loaded = lucid.load(path)
        except ValueError as error:
            assert path.name in str(error)
        else:
            assert_same(loaded, SMALL)


def test_changed_array_value_is_reported_by_the_checksum(path):
    whole = lucid.save(SMALL, path).read_bytes()
    changed = whole.replace(SMALL["w"].tobytes(), (SMALL["w"] + 1).tobytes())
    assert "checksum" in refusal(path, changed)


@pytest.mark.parametrize("suffix", [".lcd", ".lct", ".safetensors", ".pt", ".bin"])
@pytest.mark.parametrize(
    "data",
    [b"", b"<html>Not found</html>", b"\xff" * 64, pickle.dumps([1]), b"PK\x05\x06" + bytes(18)],
    ids=["empty", "html", "ones", "pickle", "zip"],
)
def test_foreign_file_is_refused(tmp_path, suffix, data):
    refusal(tmp_path / f"foreign{suffix}", data)


def rewritten(path, edit):
    """Save SMALL as safetensors, and have another program edit its arrays and metadata."""
    arrays = safetensors.numpy.load_file(lucid.save(SMALL, path))
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    edit(arrays, metadata)
    safetensors.numpy.save_file(arrays, path, metadata)
    return path


def test_newer_format_version_is_refused_whatever_it_holds(tmp_path):
    message = refusal(tmp_path / "new.lcd", lcd({"new kind": range(3)}, version=2.0))
    assert "format version is 2.0" in message and "upgrade" in message
    assert "format version is 2," in refusal(tmp_path / "new.lcd", lcd({}, version=2))
    newer = json.dumps({"format_version": 2, "chunks": []})
    path = rewritten(tmp_path / "new.safetensors", lambda _, meta: meta.update(lucid=newer))
    assert "format version is 2," in refusal(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda arrays, meta: arrays.clear(), "'w' is missing"),
        (lambda arrays, meta: arrays.update(extra=np.ones(1)), "'extra' was added"),
        (lambda arrays, meta: arrays.update(w=arrays["w"].reshape(3, 1)), "checksum"),
        (lambda arrays, meta: meta.update(lucid="[" * 100_000), "damaged"),
        (
            lambda arrays, meta: meta.update(
                lucid='{"format_version":1,"content":' + "[" * 200 + "]" * 200 + "}"
            ),
            "nest over",
        ),
    ],
    ids=["removed", "added", "reshaped", "bottomless", "deep"],
)
def test_safetensors_file_that_contradicts_its_outline_is_refused(tmp_path, edit, message):
    assert message in refusal(rewritten(tmp_path / "c.safetensors", edit))


def test_safetensors_file_with_absurd_sizes_is_refused(tmp_path):
    path = tmp_path / "huge.safetensors"
    refusal(path, (2**60).to_bytes(8, "little") + b"{}")
    entry = {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}
    header = json.dumps({"w": entry}).encode()
    refusal(path, len(header).to_bytes(8, "little") + header)


class Calls:
    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


def test_pickle_cannot_call_a_function_outside_the_allow_list(tmp_path):
    marker = tmp_path / "marker"
    data = lcd({"w": Calls(os.mkdir, str(marker))})
    assert "mkdir', which is not allowed" in refusal(tmp_path / "code.lcd", data)
    with zipfile.ZipFile(tmp_path / "code.pt", "w") as archive:
        archive.writestr("code/data.pkl", data)
    assert "mkdir', which is not allowed" in refusal(tmp_path / "code.pt")
    assert not marker.exists()


def repeated(kind, levels):
    value = kind()
    for _ in range(levels):
        value = kind([value, value])
    return value


def circular():
    content = {}
    content["self"] = content
    return content


FROM_BUFFER = np.zeros(1).__reduce_ex__(5)[0]
HUGE = (2**50).to_bytes(8, "little")
DOUBLE_THE_TOP = pickle.BINPUT + b"\0" + pickle.BINGET + b"\0" + pickle.TUPLE2
ABSURD_PICKLES = {
    "array of objects": lcd({"w": np.array([None])}),
    "array of records": lcd({"w": np.zeros(1, "i4,i4")}),
    "array without contents": lcd({"w": Calls(np.ndarray, (2**40,))}),
    "shape beyond the data": lcd({"w": Calls(FROM_BUFFER, b"12", np.dtype("u1"), (2**40,), "C")}),
    "class as a value": lcd({"w": np.dtype}),
    "circular": lcd(circular()),
    "repeated lists": lcd({"w": repeated(list, 60)}),
    "huge bytes": b"\x80\x05" + pickle.BYTEARRAY8 + HUGE,
    "huge text": b"\x80\x05" + pickle.BINUNICODE8 + HUGE,
    "huge memo": b"\x80\x05N" + pickle.LONG_BINPUT + b"\xff\xff\xff\x7f.",
    "deep value": b"\x80\x05)" + pickle.TUPLE1 * 20_000 + b".",
    "deep key": b"\x80\x05})" + pickle.TUPLE1 * 20_000 + b"Ns.",
    "repeated key": b"\x80\x05})" + DOUBLE_THE_TOP * 60 + b"Ns.",
}


@pytest.mark.parametrize("case", ABSURD_PICKLES)
def test_absurd_pickle_is_refused(tmp_path, case):
    refusal(tmp_path / "absurd.lcd", ABSURD_PICKLES[case])


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, size = rng.randrange(len(data)), rng.choice([1, 1, 2, 4, 8])
        source = rng.randrange(len(data))
        patch = rng.choice([rng.randbytes(size), b"\xff" * size, data[source : source + size], b""])
        data[at : at + rng.choice([len(patch), len(patch), size, 0])] = patch
    return bytes(data)


def loads_or_is_refused(path):
    try:
        lucid.load(path)
    except ValueError as error:
        assert path.name in str(error)
        return False
    return True


FUZZ_ROUNDS = int(os.environ.get("LUCID_FUZZ_ROUNDS", "150"))


@pytest.mark.parametrize(
    "name",
    [
        "formats/version_1.safetensors",
        "formats/version_1_1.lcd",
        "formats/torch_zip.pt",
        "formats/torch_old.pth",
        "legacy/checkpoint.lcd",
        "legacy/cnn.safetensors",
        "legacy/tensor.lct",
    ],
)
def test_fuzzed_file_loads_or_is_refused(tmp_path, name):
    whole, rng, path = (DATA / name).read_bytes(), random.Random(0), tmp_path / (DATA / name).name
    outcomes = set()
    for _ in range(FUZZ_ROUNDS):
        path.write_bytes(mutated(whole, rng))
        outcomes.add(loads_or_is_refused(path))
    assert False in outcomes


def test_fuzzed_pickle_in_a_sound_zip_loads_or_is_refused(tmp_path):
    with zipfile.ZipFile(DATA / "formats" / "torch_zip.pt") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    rng, path, outcomes = random.Random(0), tmp_path / "fuzzed.pt", set()
    for _ in range(FUZZ_ROUNDS):
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in parts.items():
                archive.writestr(name, mutated(data, rng) if name.endswith(".pkl") else data)
        outcomes.add(loads_or_is_refused(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_fuzzed_settings_load_or_are_refused(tmp_path, protocol):
    settings = argparse.Namespace(
        paths=deque([PurePosixPath("a/b")]),
        started=datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC),
        history=defaultdict(list, seen=[bytearray(b"ab"), range(3), slice(2), 0.5, np.str_("")]),
    )
    whole, rng = pickle.dumps(settings, protocol), random.Random(protocol)
    outcomes = []
    for data in [whole, *(mutated(whole, rng) for _ in range(FUZZ_ROUNDS))]:
        with zipfile.ZipFile(tmp_path / "run.pt", "w") as archive:
            archive.writestr("run/data.pkl", data)
        outcomes.append(loads_or_is_refused(tmp_path / "run.pt"))
    assert outcomes[0] and not all(outcomes)
