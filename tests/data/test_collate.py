from collections import namedtuple

import numpy as np
import pytest

import lucid
from lucid.data import default_collate, pack_collate, pad_collate
from lucid.nn.utils import rnn
from tests.support import assert_close, noise

Point = namedtuple("Point", "x y")


@pytest.mark.parametrize(
    ("samples", "kind"),
    [
        ([1, 2], "int64"),
        ([1, 2.5], "float32"),
        ([True, False], "bool"),
        ([np.float64(1), np.float64(2)], "float64"),
        ([np.uint8([1, 2]), np.uint8([3, 4])], "uint8"),
        ([lucid.Tensor([1.0]), np.float32([2])], "float32"),
    ],
)
def test_numbers_and_arrays_are_stacked(samples, kind):
    np.testing.assert_array_equal(
        default_collate(samples).data, np.array(samples, kind), strict=True
    )


def test_structures_are_collated_field_by_field():
    batch = default_collate(
        [{"at": Point(n, [n, -n]), "name": f"#{n}", "extra": None} for n in (1, 2)]
    )
    assert batch["at"].x.tolist() == [1, 2]
    assert type(batch["at"].y) is tuple
    assert batch["at"].y[1].tolist() == [-1, -2]
    assert (batch["name"], batch["extra"]) == (["#1", "#2"], [None, None])


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "at least one sample"),
        ([{"x": np.zeros(2)}, {"x": np.zeros(3)}], r"sample\['x'\] .* \(2,\) first and \(3,\) at"),
        ([(1, 2), (1, 2, 3)], "same fields"),
        ([{"a": 1}, {"b": 1}], r"\['a'\] first and \['b'\] at position 1"),
    ],
)
def test_samples_that_differ_are_refused(samples, message):
    with pytest.raises(ValueError, match=message):
        default_collate(samples)


def test_padding_gives_lengths_and_keeps_the_order():
    (padded, lengths), labels = pad_collate([([], 0), ([5, 6], 1), ([7], 2)], padding_value=-1)
    assert padded.data.dtype == np.int64
    assert padded.tolist() == [[-1, -1], [5, 6], [7, -1]]
    assert (lengths.tolist(), labels.tolist()) == ([0, 2, 1], [0, 1, 2])


def test_padding_options():
    sequences = [np.int64([1]), np.int64([2, 3])]
    padded, _ = pad_collate(sequences, batch_first=False, padding_side="left")
    assert padded.tolist() == [[0, 2], [1, 3]]

    samples = [{"tokens": tokens, "target": [0.0, 1.0]} for tokens in sequences]
    batch = pad_collate(samples, fields="tokens")
    assert batch["tokens"][1].tolist() == [1, 2]
    assert batch["target"].tolist() == [[0, 1], [0, 1]]
    with pytest.raises(ValueError, match=r"fields must be among .*'target'\], got \['text'\]"):
        pad_collate(samples, fields=["text"])


def test_packing_keeps_samples_and_labels_together():
    sequences = [noise(n, n, 3) for n in (2, 4, 1)]
    packed, labels = pack_collate([(x, len(x)) for x in sequences])
    assert isinstance(packed, rnn.PackedSequence)
    assert labels.tolist() == [2, 4, 1]
    for unpacked, original in zip(rnn.unpack_sequence(packed), sequences, strict=True):
        assert_close(unpacked, original)


@pytest.mark.parametrize("kinds", [(int, int), (np.uint64, int), (np.uint64, np.int64)])
def test_large_integers_such_as_hashes_keep_every_digit(kinds):
    batch = default_collate([kinds[0](2**63 + 1), kinds[1](1)])
    assert batch.data.dtype == np.uint64 and batch.tolist() == [2**63 + 1, 1]
    with pytest.raises(ValueError, match=f"fit one dtype, got -1 and {2**63}"):
        default_collate([kinds[0](2**63), kinds[1](-1)])
