"""Weight dropout and variational dropout."""

import copy

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.nn.utils import rnn
from tests.composed.calls import Collector, watching
from tests.support import assert_close, check_gradients, leaf, noise

LENGTHS = [2, 4, 0, 3]
KINDS = [nn.RNN, nn.GRU, nn.LSTM]


def seeded(function, *args):
    lucid.random.seed(4)
    return function(*args)


def packed(x):
    return rnn.pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False)


def test_a_sequence_keeps_its_mask_in_every_form():
    x, layer = lucid.ones(4, 4, 200), nn.VariationalDropout(0.25, batch_first=True)
    out = seeded(layer, x).data
    assert (out == out[:, :1]).all() and (out[0] != out[1]).any()
    assert np.unique(out) == pytest.approx([0, 4 / 3]) and out.mean() == pytest.approx(1, abs=0.1)
    assert_close(seeded(layer, packed(x)).data, packed(lucid.tensor(out)).data, 0)
    assert_close(seeded(layer, x[0]), out[0], 0)
    assert_close(seeded(nn.VariationalDropout(0.25), x.swapaxes(0, 1)), out.swapaxes(0, 1), 0)
    assert layer.eval()(x) is x


@pytest.mark.parametrize("kind", KINDS)
def test_weight_dropout_is_a_plain_layer_with_dropped_weights(kind):
    layer = kind(3, 4, 2, batch_first=True, bidirectional=True, weight_dropout=0.5)
    plain, x = copy.deepcopy(layer).eval(), packed(lucid.tensor(noise(0, 4, 4, 3)))
    lucid.random.seed(4)
    for name, weight in plain.named_parameters():
        if "weight_hh" in name:
            weight.data = F.dropout(weight, 0.5).data
    assert_close(seeded(layer, x)[0].data, plain(x)[0].data, 0)


@pytest.mark.parametrize("form", [lambda x: x, packed])
def test_variational_dropout_is_a_mask_before_each_fused_layer(form):
    options = {"batch_first": True, "bidirectional": True, "proj_size": 2}
    stack = nn.LSTM(4, 3, 2, variational_dropout=0.5, **options)
    x, state = (
        form(lucid.tensor(noise(0, 4, 4, 4))),
        (lucid.random.randn(4, 4, 2), lucid.random.randn(4, 4, 3)),
    )
    singles = [nn.LSTM(4, 3, **options) for _ in stack.layers]
    with watching(collector := Collector()):
        out, (h, c) = seeded(stack, x, state)
    assert [call.op.name for call in collector.calls].count("recurrent_stack") == 2

    lucid.random.seed(4)
    for k, single in enumerate(singles):
        single.layers[0], passes = stack.layers[k], slice(2 * k, 2 * k + 2)
        x = nn.VariationalDropout(0.5, batch_first=True)(x)
        x, finals = single(x, [part[passes] for part in state])
        assert_close(h[passes], finals[0], 0)
        assert_close(c[passes], finals[1], 0)
    assert_close(out.data, x.data, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_and_evaluation(kind):
    rates = {"dropout": 0.2, "weight_dropout": 0.3, "variational_dropout": 0.3}
    layer, x = kind(2, 2, 2, batch_first=True, **rates).to("float64"), leaf(noise(0, 4, 4, 2))
    weights = [each.weight_hh for each in layer.layers]
    check_gradients(lambda: seeded(layer, packed(x))[0].data, x, *weights)
    assert lucid.autograd.gradgradcheck(lambda x: seeded(layer, x)[0], leaf(noise(1, 2, 2)))
    plain = kind(2, 2, 2, batch_first=True).to("float64")
    plain.load_state_dict(layer.state_dict())
    assert_close(layer.eval()(x)[0], plain(x)[0], 0)
