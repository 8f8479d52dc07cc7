"""A frozen model's file opens anywhere, and a bad one is refused.

`python -m tests.deploy.test_file` wrote the kept files. They stand for those that users have, so a
new format version adds files and replaces none.
"""

import copy
import random
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

import lucid
from lucid import nn
from lucid.deploy import freeze, load
from lucid.deploy._file import FORMAT_VERSION
from lucid.deploy._vocabulary import VOCABULARY
from lucid.nn import functional as F
from lucid.nn.utils import rnn
from lucid.serialization import _safetensors
from tests.deploy.cases import assert_same, ids, values
from tests.support import run_python

FOLDER = Path(__file__).parent / "files"
MODEL, ANSWERS = FOLDER / "model_v1.safetensors", FOLDER / "answers_v1.safetensors"
ODD_VALUES = [
    *(None, True, -1, 0, 1, 2, 3, 7, 2**31, 2**63, -(2**63), 10**30, 0.5, float("nan")),
    *("", "v0", "v3", "v999", "w0", "w1", "c0", "int8", "float64", "object", "same", "GRU"),
    *([], [1], [[]], {}, ("ellipsis",), ("dtype", "bool"), ("slice", None, None, 0)),
    *(("size", ["axis", 0, 0]), ("size", ["axis", 99, 0]), ("size", ["pow", 10, 10**9])),
]


class Sample(nn.Module):
    """It has each kind of layer, options with sizes, and a size that only the data know."""

    def __init__(self):
        super().__init__()
        self.embedding, self.places = nn.Embedding(70, 8), nn.Parameter(values(9, 8))
        self.encoder = nn.TransformerEncoderLayer(8, 2, 8, activation="gelu")
        self.conv, self.lstm = nn.Conv1d(8, 6, 5, padding=2), nn.LSTM(6, 5, bidirectional=True)
        self.cell = nn.GRUCell(10, 3)

    def forward(self, tokens, lengths):
        x = self.encoder(self.embedding(tokens) + self.places[: tokens.shape[1]])
        x = F.relu(self.conv(x.mT)).mT
        pack = rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        states, _ = rnn.pad_packed_sequence(self.lstm(pack)[0], True)
        return {"score": self.cell(states.sum(1) / states.shape[1]), "rows": len(tokens)}


def arguments():
    return ids(3, 5), lucid.tensor([2, 4, 1])


def refusal(path, content):
    _safetensors.write(content, path)
    with pytest.raises(ValueError, match=path.name) as caught:
        load(path)
    return str(caught.value)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "changed.safetensors"


@pytest.fixture
def content():
    return lucid.load(MODEL)


def step_named(content, name):
    return next(step for step in content["steps"] if step[0] == name)


def test_the_kept_file_gives_its_answers(isa):
    kept = lucid.load(ANSWERS)
    result = load(MODEL)(kept["tokens"], kept["lengths"])
    # A last bit that differs between processors can change how an input rounds to int8.
    assert_same(result, {"score": kept["score"], "rows": 3}, 5e-3)


def test_a_file_needs_no_source_and_is_plain_safetensors():
    code = f"""
        import sys, numpy, lucid
        result = lucid.deploy.load({str(MODEL)!r})(numpy.ones((2, 3), int), numpy.array([3, 1]))
        print(result["score"].shape, "lucid.models" in sys.modules)
    """
    assert run_python(code).stdout == "(2, 3) False\n"
    with safe_open(MODEL, "numpy") as file:
        assert "int8" in {file.get_tensor(name).dtype.name for name in file.keys()}  # noqa: SIM118


def test_saving_again_gives_the_same_bytes(path):
    assert load(MODEL).save(path).read_bytes() == load(path).save(path).read_bytes()
    assert str(Path(__file__).parent).encode() not in path.read_bytes()


def test_other_files_are_refused(path, content):
    assert "lucid.load" in refusal(path, dict(nn.Linear(2, 2).state_dict()))
    assert "upgrade lucid" in refusal(path, {**content, "frozen_model": FORMAT_VERSION + 1})
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))
    with pytest.raises(TypeError, match="path must be a string or a Path"):
        load(3)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("frozen_linear", lambda step: step.__setitem__(0, "eval"), "does not know the op"),
        ("frozen_linear", lambda step: step[1].__setitem__(0, "v500"), "'v500' does not exist"),
        ("frozen_linear", lambda step: step[1].__setitem__(1, "w0"), "must have shape"),
        ("frozen_linear", lambda step: step[1].pop(), "does not take such operands"),
        ("frozen_linear", lambda step: step[3][0].append(2), "a result must have shape"),
        ("frozen_linear", lambda step: step[3][0].__setitem__(0, "int8"), "float32"),
        ("frozen_embedding", lambda step: step[1].__setitem__(1, "c0"), "indices must be"),
        ("frozen_conv", lambda step: step[2][0].__setitem__(1, [0]), "cannot be"),
        ("frozen_recurrent", lambda step: step[2][0].__setitem__(1, "GRU"), "must have shape"),
        ("layer_norm", lambda step: step[2].clear(), "the options must be"),
    ],
)
def test_an_inconsistent_step_is_named(path, content, name, change, message):
    change(step := step_named(content, name))
    found = refusal(path, content)
    assert f"({step[0]})" in found and message in found


def test_damaged_bytes_are_refused(path):
    whole, rng = MODEL.read_bytes(), random.Random(0)
    expected = load(MODEL)(*arguments())
    for trial in range(300):
        at, damaged = rng.randrange(len(whole)), bytearray(whole)
        if trial % 5:
            damaged[at] ^= 1 << rng.randrange(8)
        else:
            damaged[at : rng.choice([at + 1, len(whole)])] = b""
        path.write_bytes(damaged)
        try:
            loaded = load(path)
        except ValueError as error:
            assert path.name in str(error)
        else:  # The damage was in a note for other libraries.
            assert_same(loaded(*arguments()), expected, 0)


def places_in(tree):
    for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(part, list):
            yield from places_in(part)


def spoiled(value, rng):
    if isinstance(value, np.ndarray | lucid.Tensor):
        x = np.atleast_1d(value)
        return rng.choice(
            [x[:-1], x[:0], x[None], x.T.copy(), x.astype("f8"), x.astype("i1"), None]
        )
    if type(value) is int and rng.random() < 0.5:
        return value + rng.choice([-1, 1])
    if type(value) is list and value and rng.random() < 0.5:
        return rng.choice([value[:-1], value[1:], value[::-1], value + value[-1:]])
    return rng.choice([*ODD_VALUES, rng.choice([*VOCABULARY])])


@pytest.mark.parametrize(
    "seeds", [range(400), pytest.param(range(400, 20_000), marks=pytest.mark.slow)], ids=len
)
def test_changed_content_with_a_right_checksum(path, content, seeds):
    """It is refused, or is another model, whose calls may fail only with an ordinary error."""
    refused = 0
    for seed in seeds:
        rng, changed = random.Random(seed), copy.deepcopy(content)
        for owner, key in rng.sample([*places_in(changed)], rng.choice([1, 1, 2])):
            owner[key] = spoiled(owner[key], rng)
        _safetensors.write(changed, path)
        try:
            loaded = load(path)
        except ValueError as error:
            assert path.name in str(error), seed
            refused += 1
            continue
        try:
            with np.errstate(all="ignore"):
                loaded(*arguments())
        except (ValueError, TypeError, IndexError):
            refused += 1
    assert refused > 0.8 * len(seeds)


if __name__ == "__main__":
    frozen = freeze(Sample(), ids(2, 3), lucid.tensor([3, 2]), weights="int8")
    frozen.save(MODEL)
    tokens, lengths = arguments()
    answers = {"tokens": tokens, "lengths": lengths, "score": frozen(tokens, lengths)["score"]}
    lucid.save(answers, ANSWERS)
