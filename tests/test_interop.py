"""What the conversion promises without PyTorch. tests/parity/ checks every layer against it."""

import pickle

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.interop import load_torch_state, torch_state
from tests.serialization.samples import assert_same


def model():
    parts = {
        "rnn": nn.GRU(2, 3, bias=False, bidirectional=True),
        "att": nn.MultiHeadAttention(4, 2),
    }
    return nn.ModuleDict({**parts, "norm": nn.BatchNorm1d(2, affine=False)})


def test_names_and_shapes_are_pytorchs():
    assert [(key, array.shape) for key, array in torch_state(model()).items()] == [
        ("rnn.weight_ih_l0", (9, 2)),
        ("rnn.weight_hh_l0", (9, 3)),
        ("rnn.weight_ih_l0_reverse", (9, 2)),
        ("rnn.weight_hh_l0_reverse", (9, 3)),
        ("att.in_proj_weight", (12, 4)),
        ("att.in_proj_bias", (12,)),
        ("att.out_proj.weight", (4, 4)),
        ("att.out_proj.bias", (4,)),
        ("norm.running_mean", (2,)),
        ("norm.running_var", (2,)),
        ("norm.num_batches_tracked", ()),
    ]


def test_round_trip_through_a_file(tmp_path):
    source, target = model(), model()
    source.norm(lucid.Tensor([[1.0, 2.0], [3.0, 5.0]]))
    path = lucid.save(torch_state(source), tmp_path / "m.safetensors")
    load_torch_state(target, lucid.load(path))
    assert_same(target.state_dict(), source.state_dict())
    assert target.norm.num_batches_tracked == 1


@pytest.mark.parametrize(
    ("build", "counters"),
    [
        (lambda: nn.GlobalResponseNorm(4), set()),
        (lambda: nn.DepthSeparableConv2d(4, 4, 3), set()),
        (lambda: nn.SEModule(4, 2), set()),
        (lambda: nn.ConvBNReLU2d(4, 4, 3), {"bn.num_batches_tracked"}),
        (
            lambda: nn.SelectiveKernel(4, 4, [1, 3], reduction=2),
            {"attention.2.num_batches_tracked"},
        ),
    ],
)
def test_blocks_that_pytorch_lacks_convert_as_their_parts_do(build, counters):
    source, target = build(), build()
    assert set(torch_state(source)) == set(source.state_dict()) | counters
    load_torch_state(target, torch_state(source))
    assert_same(target.state_dict(), source.state_dict())


def test_values_pickle_and_compute_as_plain_arrays():
    weight = torch_state(nn.Linear(2, 2))["weight"]
    assert type(pickle.loads(pickle.dumps(weight))) is type(weight * 2) is np.ndarray
    assert type(weight.sum()) is np.float32


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"att.in_proj_weight": np.ones((11, 4))}, r"att.v_proj.weight' must have shape \(4, 4\)"),
        ({"att.in_proj_bias": 1.0}, r"att.q_proj.bias' must have shape \(4,\)"),
        ({"rnn.weight_ih_l1": np.ones((9, 6))}, "unexpected keys: 'rnn.weight_ih_l1'"),
        ({"norm.num_batches_tracked": -1}, "num_batches_tracked must be at least 0"),
    ],
)
def test_state_that_does_not_fit_loads_nothing(edit, message):
    target = model()
    before = target.state_dict()
    state = {key: array + 1 for key, array in torch_state(model()).items()}
    with pytest.raises(ValueError, match=message):
        load_torch_state(target, state | edit)
    assert_same(target.state_dict(), before)
    assert target.norm.num_batches_tracked == 0


def test_lenient_load_takes_what_is_there():
    target = model()
    load_torch_state(target, {"att.in_proj_bias": np.arange(12), "other": 0}, strict=False)
    assert target.att.v_proj.bias.data.tolist() == [8, 9, 10, 11]


def test_trained_norm_bias_that_pytorch_lacks_is_not_dropped_in_silence():
    layer = nn.TransformerEncoderLayer(4, 2, 4, bias=False)
    nn.init.constant(layer.norm2.bias, 0.5)
    with pytest.raises(ValueError, match=r"'norm2\.bias' is not zero"):
        torch_state(layer)
    layer.norm2.bias = None
    load_torch_state(layer, torch_state(layer))
    assert not any("bias" in key for key in torch_state(layer))


def test_swapped_arguments_are_refused():
    with pytest.raises(TypeError, match="model must be a lucid Module, got dict"):
        load_torch_state({}, model())
    with pytest.raises(TypeError, match="state must be a mapping, got str"):
        load_torch_state(model(), "model.pt")
