"""PyTorch's name for a weight reaches that weight, or says where it is."""

import copy

import pytest

import lucid
from lucid import nn


@pytest.mark.parametrize(
    ("layer", "theirs", "ours"),
    [
        (nn.RNN(2, 3), "weight_hh_l0", "layers.0.weight_hh"),
        (nn.GRU(2, 3, 2, bidirectional=True), "bias_ih_l1_reverse", "layers.1.bias_ih_reverse"),
        (nn.LSTM(2, 3, proj_size=2), "weight_hr_l0", "layers.0.weight_hr"),
        (nn.MultiHeadAttention(4, 2, kdim=3), "k_proj_weight", "k_proj.weight"),
    ],
)
def test_name_reads_replaces_and_deletes_the_weight(layer, theirs, ours):
    layer = copy.deepcopy(layer)
    keys = list(layer.state_dict())
    assert getattr(layer, theirs) is dict(layer.named_parameters())[ours]
    for assign in layer.__setattr__, layer.register_parameter:
        assign(theirs, new := nn.Parameter(getattr(layer, theirs).data * 2))
        assert dict(layer.named_parameters())[ours] is new
        assert list(layer.state_dict()) == keys
    with pytest.raises(TypeError, match="must be a Parameter"):
        setattr(layer, theirs, lucid.ones(1))
    delattr(layer, theirs)
    assert ours not in layer.state_dict()


@pytest.mark.parametrize("name", ["in_proj_weight", "in_proj_bias"])
def test_stacked_weight_points_to_its_parts(name):
    layer = nn.MultiHeadAttention(4, 2)
    for value in nn.Parameter(lucid.ones(12, 4)), lucid.ones(12), None:
        with pytest.raises(ValueError, match=rf"{name} as q_proj\."):
            setattr(layer, name, value)
    with pytest.raises(AttributeError, match=rf"{name} as q_proj\."):
        getattr(layer, name)


def test_subclass_with_its_own_forward_may_have_the_name():
    class Packed(nn.MultiHeadAttention):
        def forward(self, x):
            return x @ self.in_proj_weight

    layer = Packed(2, 1)
    with pytest.warns(UserWarning, match="only your own forward"):
        layer.in_proj_weight = nn.Parameter(lucid.ones(2, 6))
    assert layer(lucid.ones(2)).tolist() == [2] * 6
    assert not hasattr(nn.GRU(1, 1), "weight_hh_l1")
