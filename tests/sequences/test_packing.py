import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from lucid import nn
from lucid.nn.utils import rnn
from tests.support import check_gradients, leaf, noise, on_each_thread_count

DTYPES = ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"]


def same(tensor, expected):
    np.testing.assert_array_equal(tensor.data, expected, strict=True)


def padded_by_numpy(sequences, value, left=False):
    steps = max(map(len, sequences))
    padded = np.full((steps, len(sequences), *sequences[0].shape[1:]), value, sequences[0].dtype)
    for b, sequence in enumerate(sequences):
        first = steps - len(sequence) if left else 0
        padded[first : first + len(sequence), b] = sequence
    return padded


def packed_by_numpy(sequences):
    ordered = sorted(sequences, key=len, reverse=True)
    rows = [s[t : t + 1] for t in range(len(ordered[0]) + 1) for s in ordered]
    return np.concatenate(rows)


def check_every_conversion(sequences, batch_first, side):
    lengths = np.array([len(s) for s in sequences])
    axes = (0, 1) if batch_first else (0, 0)
    right = padded_by_numpy(sequences, 1).swapaxes(*axes)

    def convert():
        padded = rnn.pad_sequence(sequences, batch_first, 1, side)
        pack = rnn.pack_sequence(sequences, enforce_sorted=False)
        return [
            padded,
            pack.data,
            rnn.pack_padded_sequence(right, lengths, batch_first, enforce_sorted=False).data,
            *rnn.pad_packed_sequence(pack, batch_first, 1),
            *rnn.unpack_sequence(pack),
            *rnn.unpad_sequence(padded, lengths, batch_first, side),
        ]

    expected = [padded_by_numpy(sequences, 1, side == "left").swapaxes(*axes)]
    expected += [packed_by_numpy(sequences)] * 2 + [right, lengths] + sequences * 2
    for actual, wanted in zip(on_each_thread_count(convert), expected, strict=True):
        same(actual, wanted)


@pytest.mark.parametrize("kind", DTYPES)
@given(
    lengths=st.lists(st.integers(0, 35), min_size=1, max_size=19),
    trailing=st.sampled_from([(), (1,), (3,), (2, 5), (0,)]),
    batch_first=st.booleans(),
    side=st.sampled_from(["left", "right"]),
    layout=st.sampled_from([np.asarray, np.asfortranarray, np.flip]),
)
def test_conversions(kind, lengths, trailing, batch_first, side, layout):
    sequences = [(noise(b, n, *trailing) * 60 + 60).astype(kind) for b, n in enumerate(lengths)]
    check_every_conversion([layout(s) for s in sequences], batch_first, side)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("unit", "trailing"), [(1, (70,)), (20, ())])
def test_conversions_on_several_threads(side, unit, trailing):
    lengths = [50, 15, 16, 17, 0, 33, 32, 31, 1, 48, 49] * 3
    sequences = [noise(b, n * unit, *trailing) for b, n in enumerate(lengths)]
    check_every_conversion(sequences, side == "left", side)


@pytest.mark.parametrize("batch_first", [False, True])
def test_gradients(batch_first):
    lengths = [2, 0, 3, 1]
    sequences, x = [leaf(noise(n, n, 2)) for n in lengths], leaf(noise(0, 4, 4, 2))

    def from_list():
        pack = rnn.pack_sequence(sequences, enforce_sorted=False)
        padded, _ = rnn.pad_packed_sequence(pack, batch_first, 7, total_length=5)
        return padded, rnn.pad_sequence(sequences, batch_first, 7, "left")

    def from_padded():
        pack = rnn.pack_padded_sequence(x, lengths, batch_first, enforce_sorted=False)
        return *rnn.unpack_sequence(pack), *rnn.unpad_sequence(x, lengths, batch_first, "left")

    check_gradients(from_list, *sequences)
    check_gradients(from_padded, x)


def test_large_integers_stay_exact():
    big = 2**62 + 1
    sequences = [lucid.tensor([big, big + 2]), lucid.tensor([])]
    same(rnn.pad_sequence(sequences, True, -big), np.array([[big, big + 2], [-big, -big]]))


def test_mixed_dtypes_are_promoted():
    padded = rnn.pad_sequence([lucid.tensor([1, 2]), lucid.tensor([0.5])], batch_first=True)
    same(padded, np.float32([[1, 2], [0.5, 0]]))


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        np.uint8,
        np.float32,
        lucid.tensor,
        lambda v: [lucid.tensor(n) for n in v],
        lambda v: lucid.tensor(np.repeat(np.int32(v), 2)[::2]),
    ],
)
def test_lengths_in_any_form(form):
    pack = rnn.pack_padded_sequence(lucid.arange(6).reshape(2, 3), form([1, 2, 1]), False, False)
    assert [field.tolist() for field in pack] == [[1, 0, 2, 4], [3, 1], [1, 0, 2], [1, 0, 2]]


def test_sorted_packs_have_indices_only_to_keep_empty_sequences():
    assert rnn.pack_padded_sequence(lucid.ones(2, 2), [2, 1]).sorted_indices is None
    padded, lengths = rnn.pad_packed_sequence(rnn.pack_padded_sequence(lucid.ones(2, 2), [2, 0]))
    assert (padded.tolist(), lengths.tolist()) == ([[1, 0], [1, 0]], [2, 0])


def test_map_applies_a_module_to_each_token():
    embed, ids = nn.Embedding(5, 3), [lucid.tensor([4]), lucid.tensor([0, 2])]
    pack = rnn.pack_sequence(ids, enforce_sorted=False)
    for own, embedded in zip(ids, rnn.unpack_sequence(pack.map(embed)), strict=True):
        same(embedded, embed.weight.data[own.data])
    with pytest.raises(ValueError, match="must keep the 3 rows"):
        pack.map(lambda data: data[1:])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_hand_made_pack_can_be_copied_and_used(clone):
    pack = clone(rnn.PackedSequence(lucid.arange(4), [3, 1], sorted_indices=[2, 0, 1]))
    assert pack.unsorted_indices.tolist() == [1, 2, 0]
    assert [s.tolist() for s in rnn.unpack_sequence(pack)] == [[1], [2], [0, 3]]


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([1, 3], "sorted longest first, got 1 then 3"),
        ([4, 1], "from 0 to the padded length 3, got 4 for sequence 0"),
        ([2, -1], "got -1 for sequence 1"),
        ([2], "each of the 2 sequences, got 1"),
        ([2, 1, 1], "each of the 2 sequences, got 3"),
        ([2, 1.5], "whole numbers"),
        ([2, np.nan], "whole numbers"),
        ([[2, 1]], "one axis"),
    ],
)
def test_impossible_lengths(lengths, message):
    with pytest.raises(ValueError, match=message):
        rnn.pack_padded_sequence(lucid.ones(3, 2), lengths)


@pytest.mark.parametrize("consume", [rnn.pad_packed_sequence, rnn.unpack_sequence, nn.LSTM(1, 2)])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (([2, 1],), "add up to the 4 rows of data, got 3"),
        (([2**62] * 4 + [4],), "add up to the 4 rows"),
        (([1, 3],), "must not grow, got 1 then 3"),
        (([4, 0],), "must be positive"),
        (([2, 2], [1, 1]), "each of 0 to 1 once, got 1 at position 1"),
        (([2, 2], [0, -1]), "each of 0 to 1 once"),
        (([3, 1], [1, 0]), "at least the 3 sequences"),
        (([3, 1], [1, 2, 0], [1, 2, 0]), "inverse of sorted_indices"),
    ],
)
def test_inconsistent_packs(consume, fields, message):
    with pytest.raises(ValueError, match=message):
        consume(rnn.PackedSequence(lucid.ones(4, 1), *fields))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rnn.pad_sequence([]), ValueError, "at least one sequence"),
        (lambda: rnn.pad_sequence([[1, 2]]), TypeError, "each sequence must be a Tensor"),
        (lambda: rnn.pack_sequence([lucid.tensor(1)]), ValueError, "axis of steps"),
        (lambda: rnn.pad_sequence([np.ones((1, 2)), np.ones((1, 3))]), ValueError, "must agree"),
        (lambda: rnn.pad_sequence([np.ones(1)], padding_side="top"), ValueError, "padding_side"),
        (lambda: rnn.pad_sequence([np.uint8([1])], False, -1), ValueError, "uint8 can hold"),
        (lambda: rnn.pad_sequence([np.int64([1])], False, 0.5), ValueError, "int64 can hold"),
        (lambda: rnn.pad_sequence([np.float16([1])], False, 1e9), ValueError, "float16 can hold"),
        (lambda: rnn.pad_sequence([np.ones(1)], False, "0"), TypeError, "must be a number"),
        (lambda: rnn.unpad_sequence(np.ones((2, 1)), [3]), ValueError, "padded length 2, got 3"),
        (
            lambda: rnn.pack_padded_sequence(np.ones(3), [3]),
            ValueError,
            r"\(steps, batch, \.\.\.\)",
        ),
        (lambda: rnn.pad_packed_sequence(lucid.ones(2)), TypeError, "must be a PackedSequence"),
        (
            lambda: rnn.pad_packed_sequence(rnn.pack_sequence([np.ones(3)]), total_length=2),
            ValueError,
            "total_length must be at least 3, got 2",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_integers_that_share_no_dtype_are_refused_rather_than_rounded():
    with pytest.raises(TypeError, match="got int64 and uint64"):
        rnn.pad_sequence([np.int64([2**62 + 1]), np.uint64([1])])


def test_ragged_lengths_are_named():
    with pytest.raises(ValueError, match="lengths must have one axis"):
        rnn.pack_padded_sequence(lucid.zeros(3, 2), [[3], 2])
