"""`nn.Recurrent` against a plain loop over each sequence."""

import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid._tensor.nesting import map_tensors
from lucid.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from tests.compile.support import Loop, NormCell, assert_same, passes, plans_of, tensor
from tests.support import assert_close


def one_by_one(layer, x, lengths, hx):
    """The padded output and the final states."""
    cells = [layer.cell, layer.reverse_cell][: 1 + layer.bidirectional]
    starts = [None, None] if hx is None else hx if layer.bidirectional else [hx]
    sides, finals = [], []
    for side, (cell, start) in enumerate(zip(cells, starts, strict=False)):
        outputs, states = [], []
        for row, length in enumerate(lengths):
            steps = x[:length, row : row + 1]
            state = map_tensors(start, lambda part, row=row: part[row : row + 1])
            out, state = Loop(cell)(steps.flip(0) if side else steps, state)
            padding = lucid.zeros(len(x) - length, *out.shape[1:])
            outputs.append(lucid.concatenate([out.flip(0) if side else out, padding]))
            states.append(state)
        sides.append(lucid.concatenate(outputs, 1))
        finals.append(tuple(map(lucid.concatenate, zip(*states, strict=True))))
    return lucid.concatenate(sides, -1), finals


@pytest.mark.parametrize("lengths", [(7, 7, 7), (3, 7, 1), (35, 2, 34)])
@pytest.mark.parametrize(
    ("bidirectional", "has_state"), [(False, True), (True, False), (True, True)]
)
def test_each_sequence_runs_as_it_does_alone(lengths, bidirectional, has_state):
    layer = nn.Recurrent(NormCell(2, 5), bidirectional=bidirectional, strict=True)
    x, hx = tensor(0, max(lengths), 3, 2), None
    if has_state:
        hx = [(tensor(seed, 3, 5), tensor(seed + 1, 3, 5)) for seed in (1, 3)]
        hx = tuple(hx) if bidirectional else hx[0]

    def run(x, hx):
        if len(set(lengths)) == 1:
            return layer(x, hx)
        out, state = layer(pack_padded_sequence(x, lengths, enforce_sorted=False), hx)
        return pad_packed_sequence(out)[0], state

    leaves = list(layer.parameters())
    expected = passes(lambda x, hx: one_by_one(layer, x, lengths, hx), (x, hx), leaves)
    for _ in range(2):
        assert_same(passes(run, (x, hx), leaves), expected)


def test_it_equals_the_built_in_layer():
    layer, gru = nn.Recurrent(nn.GRUCell(3, 4), batch_first=True), nn.GRU(3, 4, batch_first=True)
    for ours, theirs in zip(layer.parameters(), gru.parameters(), strict=True):
        ours.data = theirs.data
    for seed in range(2):
        (out, state), (expected, last) = layer(x := tensor(seed, 2, 6, 3)), gru(x)
        assert_close(out, expected)
        assert_close(state, last[0])


def test_a_cell_may_write_to_its_state():
    class Summing(nn.Module):
        def forward(self, x, total):
            total += x
            return total

    layer, x, start = nn.Recurrent(Summing(), strict=True), tensor(0, 7, 2, 3), lucid.ones(2, 3)
    for _ in range(2):
        found = passes(lambda x: layer(x, start)[0], (x,))
        assert_same(found, passes(lambda x: x.cumsum(0) + 1, (x,)))


calls = 0


class CountingCell(nn.RNNCell):
    def forward(self, x, state):
        global calls
        calls += 1
        return super().forward(x, state)


def test_the_cell_runs_in_python_for_no_further_length():
    layer = nn.Recurrent(CountingCell(2, 3), strict=True)
    layer(tensor(0, 4, 2, 2))
    before = calls
    for steps in (1, 7, 12, 17, 33, 38):
        assert layer(tensor(0, steps, 2, 2))[0].shape == (steps, 2, 3)
    assert calls == before
    assert len(plans_of(layer._loop)) <= 12


def test_it_sees_changes_to_the_cell():
    layer, x = nn.Recurrent(NormCell(2, 3), strict=True), tensor(0, 4, 2, 2)
    for change in (
        lambda: None,
        lambda: setattr(layer.cell, "forget_bias", -2.0),
        lambda: setattr(layer, "cell", NormCell(2, 4)),
        lambda: layer.to("float64"),
    ):
        change()
        x = x.astype(layer.cell.ih.weight.dtype)
        for _ in range(2):
            assert_close(layer(x)[0], Loop(layer.cell)(x)[0])


def test_a_cell_that_branches_runs_eagerly_with_one_warning():
    class Clipping(nn.RNNCell):
        def forward(self, x, state):
            state = super().forward(x, state)
            return state / 2 if state.max() > 0.3 else state

    layer = nn.Recurrent(Clipping(2, 3))
    with pytest.warns(UserWarning, match="test_recurrent.py") as warnings:
        for x in tensor(0, 3, 7, 2, 2):
            assert_close(layer(x)[0], Loop(layer.cell)(x)[0])
    assert len(warnings) == 1


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_weights(clone):
    layer, x = nn.Recurrent(NormCell(2, 3), bidirectional=True), tensor(0, 4, 2, 2)
    before, twin = layer(x)[0], clone(layer)
    assert not np.array_equal(layer.cell.ih.weight.data, layer.reverse_cell.ih.weight.data)
    layer.cell.ih.weight.data[...] = 0
    for _ in range(2):
        assert_close(twin(x)[0], before)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda layer: nn.Recurrent(len), TypeError, "cell"),
        (lambda layer: layer([1.0]), TypeError, "input_"),
        (lambda layer: layer(lucid.ones(0, 2, 2)), ValueError, "at least one step"),
        (lambda layer: layer(lucid.ones(3, 2, 2), lucid.ones(5, 3)), ValueError, r"hx.*\(2, "),
        (lambda layer: layer(lucid.ones(3, 2, 2), 0.0), TypeError, "hx"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(nn.Recurrent(nn.RNNCell(2, 3)))
