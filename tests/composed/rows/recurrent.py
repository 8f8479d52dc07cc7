import numpy as np

from lucid import nn
from lucid.nn.utils import rnn
from tests.composed.rows import row

LENGTHS = {"unsorted": [2, 0, 3], "sorted": [3, 2, 2], "with an empty one": [3, 1, 0]}


def flat(results):
    if isinstance(results, rnn.PackedSequence):
        return [results.data]
    return [x for part in results for x in flat(part)] if type(results) is tuple else [results]


def layer_row(name, layer, shape, *states, lengths=None):
    """The layer as a function of its input, its states and its weights."""
    slots = [
        (module, key, weight.shape)
        for module in layer.modules()
        for key, weight in module.named_parameters(recurse=False)
    ]

    def function(x, *others):
        for (module, key, _), weight in zip(slots, others[len(states) :], strict=True):
            vars(module)[key] = weight * 0.4
        hx = others[:2] if len(states) == 2 else others[0] if states else None
        if lengths:
            x = rnn.pack_padded_sequence(x, LENGTHS[lengths], enforce_sorted=lengths != "unsorted")
        return flat(layer(x, hx))

    return row(name, function, shape, *states, *[slot[2] for slot in slots])


def repadded(x, lengths, batch_first):
    pack = rnn.pack_padded_sequence(x, LENGTHS[lengths], batch_first, lengths != "unsorted")
    longer = rnn.pad_packed_sequence(pack, not batch_first, 0.5, total_length=5)
    return [*longer, *rnn.pad_packed_sequence(pack), *rnn.unpack_sequence(pack)]


def lists(*sequences):
    pack = rnn.pack_sequence(sequences, enforce_sorted=False)
    right, left = rnn.pad_sequence(sequences), rnn.pad_sequence(sequences, True, 2.0, "left")
    lengths = np.array([len(x) for x in sequences])
    cut = rnn.unpad_sequence(right, lengths) + rnn.unpad_sequence(left, lengths, True, "left")
    return [*pack, right, left, *cut[1:], rnn.pack_sequence(sequences[::-2]).data]


BOTH = {"bidirectional": True}

ROWS = [
    layer_row("RNN", nn.RNN(2, 3, 2, batch_first=True), (2, 3, 2), (2, 2, 3)),
    layer_row("RNN relu", nn.RNN(2, 3, nonlinearity="relu", bias=False, **BOTH), (3, 2, 2)),
    layer_row("GRU of one sequence", nn.GRU(2, 2, batch_first=True), (3, 2), (1, 2)),
    layer_row("GRU of no steps", nn.GRU(2, 2, 2), (0, 2, 2), (2, 2, 2)),
    layer_row("GRU with dropout", nn.GRU(2, 3, 3, batch_first=True, dropout=0.3), (2, 2, 2)),
    layer_row("LSTM", nn.LSTM(2, 2, bias=False), (3, 2, 2)),
    layer_row(
        "LSTM with every option, packed",
        nn.LSTM(2, 3, 2, dropout=0.3, proj_size=2, **BOTH),
        *[(3, 3, 2), (4, 3, 2), (4, 3, 3)],
        lengths="unsorted",
    ),
    *[layer_row(f"GRU {how}", nn.GRU(2, 2, **BOTH), (4, 3, 2), lengths=how) for how in LENGTHS],
    layer_row("RNNCell", nn.RNNCell(2, 3, nonlinearity="relu"), (2,), (3,)),
    layer_row("GRUCell", nn.GRUCell(2, 3), (2, 2)),
    layer_row("LSTMCell", nn.LSTMCell(2, 3), (2, 2), (2, 3), (2, 3)),
    row("packs, unsorted", lambda x: repadded(x, "unsorted", False), (4, 3, 2)),
    row("packs, sorted", lambda x: repadded(x, "sorted", True), (3, 3)),
    row("packs, with an empty one", lambda x: repadded(x, "with an empty one", True), (3, 3, 1, 2)),
    row("lists of sequences", lists, (2, 2), (0, 2), (3, 2)),
]
