"""Each kind of layer takes PyTorch's weights and gives it its own, and then computes the same."""

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.interop import load_torch_state, torch_state
from tests.support import assert_close, noise

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:::torch")

TOKENS, MEMORY = noise(1, 2, 5, 8, dtype="f4"), noise(2, 2, 3, 8, dtype="f4")
LABELS = np.array([2, 0])
FIRST = {"batch_first": True}
TRACKING = {"affine": True, "track_running_stats": True}
WEIGHTED = {"weight": np.float32([1, 2, 3])}


def image(axes):
    return noise(3, 2, 4, *[5] * axes, dtype="f4")


def case(name, args, inputs, only_torch=None, **options):
    label = "-".join([name, *options])
    return pytest.param(name, args, options, only_torch or {}, inputs, id=label)


CASES = [
    case("Linear", (8, 3), [TOKENS]),
    case("Bilinear", (8, 8, 3), [TOKENS, TOKENS[::-1].copy()]),
    case("Embedding", (3, 4), [LABELS]),
    case("CrossEntropyLoss", (), [TOKENS[:, 0, :3], LABELS], **WEIGHTED),
    case("NLLLoss", (), [TOKENS[:, 0, :3], LABELS], **WEIGHTED),
    case("BCELoss", (), [abs(TOKENS[:, 0, :3]), abs(TOKENS[:, 1, :3])], **WEIGHTED),
    case("BCEWithLogitsLoss", (), [TOKENS[:, 0, :3], abs(TOKENS[:, 1, :3])], **WEIGHTED),
    case("LayerNorm", ((5, 8),), [TOKENS]),
    case("GroupNorm", (2, 4), [image(2)]),
    *[case(f"Conv{n}d", (4, 6, 3), [image(n)], groups=2) for n in (1, 2, 3)],
    *[case(f"ConvTranspose{n}d", (4, 6, 3), [image(n)], groups=2) for n in (1, 2, 3)],
    *[case(f"BatchNorm{n}d", (4,), [image(n)]) for n in (1, 2, 3)],
    *[case(f"InstanceNorm{n}d", (4,), [image(n)], TRACKING) for n in (1, 2, 3)],
    case("BatchNorm1d", (4,), [image(1)], track_running_stats=False),
    case("InstanceNorm1d", (4,), [image(1)], affine=False, track_running_stats=False),
    *[case(f"{kind}Cell", (8, 3), [TOKENS[0]]) for kind in ("RNN", "GRU", "LSTM")],
    *[case(kind, (8, 3, 2), [TOKENS], bidirectional=True) for kind in ("RNN", "GRU", "LSTM")],
    case("GRU", (8, 3, 11), [TOKENS], bias=False),
    case("LSTM", (8, 3, 2), [TOKENS], bidirectional=True, proj_size=2),
    case("MultiHeadAttention", (8, 2), [TOKENS, MEMORY, -MEMORY], FIRST, add_bias_kv=True),
    case("MultiHeadAttention", (8, 2), [TOKENS, MEMORY, -MEMORY], FIRST, bias=False),
    case("MultiHeadAttention", (8, 2), [TOKENS, MEMORY[..., :3], MEMORY], FIRST, kdim=3),
    case("TransformerEncoderLayer", (8, 2, 6), [TOKENS], FIRST),
    case("TransformerEncoderLayer", (8, 2, 6), [TOKENS], FIRST, bias=False),
    case("TransformerDecoderLayer", (8, 2, 6), [TOKENS, MEMORY], FIRST),
    case("Transformer", (8, 2, 2, 1, 6), [TOKENS, MEMORY], FIRST),
    case("Transformer", (8, 2, 2, 1, 6), [TOKENS, MEMORY], FIRST, bias=False),
]


def built(library, name, args, options, seed):
    """The layer, nested so that its keys have a prefix."""
    options = {k: library.tensor(v.copy()) if k == "weight" else v for k, v in options.items()}
    torch.manual_seed(seed)
    return library.nn.ModuleDict({"layer": getattr(library.nn, name)(*args, **options)}).eval()


def assert_same_output(ours, theirs, inputs):
    outputs = ours.layer(*map(lucid.tensor, inputs)), theirs.layer(*map(torch.tensor, inputs))
    assert_close(*(out[0] if isinstance(out, tuple) else out for out in outputs))


@pytest.mark.parametrize(("name", "args", "options", "only_torch", "inputs"), CASES)
def test_weights_go_both_ways(name, args, options, only_torch, inputs):
    ours = built(lucid, name, args, options, 0)
    name = name.replace("MultiHead", "Multihead")
    source, target = (built(torch, name, args, options | only_torch, seed) for seed in (0, 1))
    for tensor in source.state_dict().values():
        tensor.add_(torch.rand(tensor.shape) / 4 if tensor.is_floating_point() else 7)

    load_torch_state(ours, source.state_dict())
    assert_same_output(ours, source, inputs)
    target.load_state_dict(torch_state(ours), strict=True)
    torch.testing.assert_close(target.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_tensors_may_need_gradients_or_be_bfloat16():
    ours, theirs = nn.GRU(2, 3), torch.nn.GRU(2, 3).bfloat16()
    load_torch_state(ours, dict(theirs.named_parameters()))
    assert_close(ours.layers[0].weight_hh, theirs.weight_hh_l0.float(), 0)


@pytest.mark.parametrize("convert", ["tensor", "as_tensor", "from_numpy"])
def test_values_convert_as_any_array_does(convert):
    layer = nn.Linear(2, 3)
    assert_close(getattr(torch, convert)(torch_state(layer)["weight"]), layer.weight, 0)
