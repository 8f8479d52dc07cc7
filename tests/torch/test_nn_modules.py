"""How modules behave. Each test also runs on PyTorch, if it is installed."""

import copy
import importlib
import pickle
from collections import OrderedDict

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


@pytest.fixture(params=["lucid.torch", "torch"])
def torch(request):
    module = pytest.importorskip(request.param)
    module.manual_seed(0)
    return module


@pytest.fixture
def nn(torch):
    return torch.nn


def close(found, expected):
    found, expected = (x.detach().numpy() if hasattr(x, "detach") else x for x in (found, expected))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def small_model(nn):
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2))


def test_assignment_registers(torch, nn):
    module = nn.Module()
    module.child, module.scale = nn.Linear(1, 1), nn.Parameter(torch.ones(1))
    module.kept, module.passing = (
        nn.Buffer(torch.ones(1)),
        nn.Buffer(torch.ones(1), persistent=False),
    )
    module.plain, module.tied = torch.ones(1), module.scale
    module.kept = module.kept + 1
    assert list(module.state_dict()) == ["scale", "tied", "kept", "child.weight", "child.bias"]
    assert [name for name, _ in module.named_parameters()] == [
        "scale",
        "child.weight",
        "child.bias",
    ]
    assert [id(x) for x in module.parameters()] == [id(x) for _, x in module.named_parameters()]
    assert list(dict(module.named_buffers())) == ["kept", "passing"]
    assert module.get_parameter("child.bias") is module.child.bias
    assert type(module.scale * 2) is torch.Tensor
    with pytest.raises(TypeError):
        module.scale = torch.ones(1)
    with pytest.raises(KeyError):
        module.register_buffer("plain", torch.ones(1))
    module.child = None
    del module.tied
    assert list(module.state_dict()) == ["scale", "kept"] and not hasattr(module, "tied")


def test_overridden_listings_are_used(torch, nn):
    class Hiding(nn.Linear):
        def named_parameters(self, *args, **kwargs):
            yield "weight", self.weight

    assert len(list(Hiding(1, 1).parameters())) == 1


def test_loading_reports_what_does_not_fit(torch, nn):
    model, state = small_model(nn), small_model(nn).state_dict()
    weight, state["extra"] = model[0].weight, state.pop("3.bias")
    with pytest.raises(RuntimeError, match=r"(?s)Missing key.*3\.bias.*Unexpected key.*extra"):
        model.load_state_dict(state)
    assert tuple(model.load_state_dict(state, strict=False)) == (["3.bias"], ["extra"])
    assert model[0].weight is weight
    close(weight, state["0.weight"])
    with pytest.raises(RuntimeError, match=r"size mismatch for 0\.bias"):
        model.load_state_dict({"0.bias": torch.ones(1)}, strict=False)
    model.load_state_dict(state, strict=False, assign=True)
    state["0.weight"].zero_()
    assert model[0].weight.requires_grad and not model[0].weight.any()
    old = {k: x for k, x in model.state_dict().items() if "num_batches" not in k}
    assert not any(model.load_state_dict(old))


def test_extra_state_and_state_hooks(torch, nn):
    class Counting(nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    module = Counting()
    module.register_state_dict_post_hook(lambda _, state, *rest: state.update(added=1))
    module.register_load_state_dict_pre_hook(lambda _, state, *rest: state.pop("added"))
    assert module.state_dict() == {"_extra_state": 0, "added": 1}
    module.load_state_dict({"_extra_state": 5, "added": 1})
    assert module.count == 5


def test_conversion_keeps_the_parameters(torch, nn):
    model = small_model(nn)
    model(torch.randn(5, 3)).sum().backward()
    weight = model[0].weight
    assert model.to("cpu", torch.float64) is model and model[0].weight is weight
    assert weight.dtype == weight.grad.dtype == model[1].running_var.dtype == torch.float64
    assert model[1].num_batches_tracked.dtype == torch.int64
    with pytest.raises(RuntimeError):
        model(torch.randn(5, 3))
    model.zero_grad(set_to_none=False)
    assert not weight.grad.any()
    model(torch.randn(5, 3).double()).square().sum().backward()
    assert weight.grad.dtype == torch.float64 and weight.grad.any()
    with pytest.raises(TypeError):
        model.to(torch.int64)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_keep_ties(torch, nn, duplicate):
    model = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 4, 0.0), nn.Linear(4, 4), nn.LSTM(4, 2))
    model[1].weight = model[0].linear1.weight
    twin, x = duplicate(model), torch.randn(3, 2, 4)
    assert twin[1].weight is twin[0].linear1.weight and type(twin[1].weight) is nn.Parameter
    expected = model(x)[0]
    close(twin(x)[0], expected)
    nn.init.zeros_(twin[2].weight_ih_l0)
    close(model(x)[0], expected)
    assert not twin(x)[0].allclose(expected)


def test_forward_hooks(torch, nn):
    module, x = nn.Identity(), torch.ones(1)
    handles = [
        module.register_forward_pre_hook(lambda _, args: args[0] + 1),
        module.register_forward_pre_hook(
            lambda _, a, k: ((a[0] * 3,), k), prepend=True, with_kwargs=True
        ),
        module.register_forward_hook(lambda _, args, out: out * args[0]),
        nn.modules.module.register_module_forward_hook(lambda _, args, out: out + 1),
    ]
    found = module(x).item()
    for handle in handles:
        handle.remove()
    assert found == 20 and module(x) is x


def test_backward_hooks(torch, nn):
    layer, x, seen = nn.Linear(2, 1), torch.ones(1, 2, requires_grad=True), []
    layer.register_full_backward_pre_hook(lambda _, grad_output: (grad_output[0] * 2,))
    layer.register_full_backward_hook(lambda _, into, out: seen.append(out[0]) or (into[0] * 3,))
    layer(x).sum().backward()
    close(seen[0], [[2]])
    close(x.grad, 6 * layer.weight)
    close(layer.weight.grad, [[2, 2]])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("place", range(3))
def test_fusion_skips_no_hook_or_patch(torch, nn, place, training):
    block = nn.Sequential(nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3), nn.ReLU()).train(training)
    x, seen = torch.randn(2, 2, 3, 3), []
    expected, forward = block(x), block[place].forward
    with block[place].register_forward_hook(lambda *_: seen.append("hook")):
        close(block(x), expected)
    block[place].forward = lambda x: seen.append("patch") or forward(x)
    close(block(x), expected)
    assert seen == ["hook", "patch"]


def test_the_feed_forward_block_skips_no_hook(torch, nn):
    layer, seen = nn.TransformerEncoderLayer(4, 2, 6), []
    layer.linear1.register_forward_hook(lambda _, args, out: seen.append(out.shape))
    layer(torch.randn(3, 4))
    assert seen == [(3, 6)]


def test_containers(torch, nn):
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)
    named = nn.Sequential(OrderedDict(first=a, second=b, third=c))
    assert list(named[1:].state_dict()) == ["third.weight", "third.bias"] and named[-1] is c
    assert list(nn.Sequential(a) * 2 + nn.Sequential(b)) == [a, a, b]
    listed = nn.ModuleList([a, None, c])
    listed.insert(1, b)
    del listed[0]
    listed += [a]
    assert list(listed) == [b, None, c, a] and list(listed.state_dict()) == ["2.weight", "2.bias"]
    keyed = nn.ModuleDict({"z": a, "y": c})
    assert keyed.pop("z") is a and list(keyed.items()) == [("y", c)]
    values = nn.ParameterDict({"z": torch.ones(1), "y": torch.ones(1)})
    assert list(values.state_dict()) == ["y", "z"] and values["z"].requires_grad
    assert list(nn.ParameterList([torch.ones(1)]).append(c.bias).state_dict()) == ["0", "1"]


def test_a_lazy_layer_takes_its_shape_from_a_state(torch, nn):
    lazy, full = nn.LazyLinear(2), nn.Linear(3, 2)
    weight, x = lazy.weight, torch.randn(4, 3)
    lazy.load_state_dict(full.state_dict())
    close(lazy(x), full(x))
    assert type(lazy) is nn.Linear and lazy.in_features == 3 and lazy.weight is weight


def test_parametrizations(torch, nn):
    class Doubled(nn.Module):
        def forward(self, x):
            return 2 * x

        def right_inverse(self, x):
            return x / 2

    parametrize, layer = nn.utils.parametrize, nn.Linear(2, 2)
    original, before = layer.weight, layer.weight.clone()
    parametrize.register_parametrization(layer, "weight", Doubled())
    close(layer.weight, before)
    assert layer.parametrizations.weight.original is original and isinstance(layer, nn.Linear)
    twin, layer.weight = copy.deepcopy(layer), torch.eye(2)
    close(original, np.eye(2) / 2)
    close(twin.weight, before)
    with parametrize.cached():
        assert layer.weight is layer.weight
    with pytest.raises(ValueError):
        parametrize.register_parametrization(layer, "weight", nn.Flatten(0))
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is original
    close(original, np.eye(2))


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_removing_a_norm_keeps_the_function(torch, nn, name):
    layer, x = getattr(nn.utils, name)(nn.Linear(3, 2)), torch.randn(4, 3)
    expected = layer(x)
    getattr(nn.utils, f"remove_{name}")(layer)
    close(layer(x), expected)
    assert set(layer.state_dict()) == {"weight", "bias"}


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (4, 2)])
def test_an_orthogonal_weight_can_be_assigned(torch, nn, shape):
    layer = nn.utils.parametrizations.orthogonal(nn.Linear(*shape))
    layer.weight = wanted = nn.init.orthogonal_(torch.empty(shape[::-1]))
    close(layer.weight, wanted)


def test_functional_call(torch, nn):
    layer, weight = nn.Linear(2, 1, bias=False), torch.ones(1, 2, requires_grad=True)
    nn.utils.stateless.functional_call(layer, {"weight": weight * 2}, torch.ones(2)).backward()
    close(weight.grad, [[2, 2]])
    assert type(layer.weight) is nn.Parameter and layer.weight.grad is None


def test_folding_a_norm(torch, nn):
    conv, norm, x = nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3, momentum=1), torch.randn(4, 2, 5)
    norm(conv(x))
    close(nn.utils.fuse_conv_bn_eval(conv.eval(), norm.eval())(x), norm(conv(x)))


@pytest.mark.parametrize(
    ("order", "repeats", "norm"), [(2, 1, 5), ("inf", 1, 4), (1, 2, 14), (-1, 1, 12 / 7)]
)
def test_clipping(torch, nn, order, repeats, norm):
    a, b, unused = (nn.Parameter(torch.zeros(1)) for _ in range(3))
    (3 * a - 4 * b).sum().backward()
    held = a.grad
    close(nn.utils.clip_grad_norm_(iter([a, b, unused] * repeats), 1, order), norm)
    close(held, 3 / norm**repeats)
    nn.utils.clip_grad_value_(b, 0.01)
    close(b.grad, -0.01)


def test_parameters_as_a_vector(torch, nn):
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(torch.arange(6.0), layer.parameters())
    close(layer.bias, [4, 5])
    close(nn.utils.parameters_to_vector(layer.parameters()), range(6))


def test_packing(torch, nn):
    rnn, sequences = nn.utils.rnn, [torch.tensor([1]), torch.tensor([2, 3])]
    pack = rnn.pack_sequence(sequences, enforce_sorted=False)
    assert [x.tolist() for x in pack] == [[2, 1, 3], [2, 1], [1, 0], [1, 0]]
    padded, lengths = rnn.pad_packed_sequence(rnn.PackedSequence(*pack[:3]), True, -1.0, 3)
    assert padded.tolist() == [[1, -1, -1], [2, 3, -1]] and lengths.tolist() == [1, 2]
    assert rnn.pad_sequence(sequences, True, padding_side="left").tolist() == [[0, 1], [2, 3]]
    assert [x.tolist() for x in rnn.unpack_sequence(pack.float())] == [[1], [2, 3]]
    for lengths in [1, 2], [2, 0]:
        with pytest.raises(RuntimeError):
            rnn.pack_padded_sequence(padded, lengths, True)


@pytest.mark.parametrize(
    ("name", "shared_axes"),
    [
        ("Dropout", 0),
        ("Dropout1d", 1),
        ("Dropout2d", 2),
        ("Dropout3d", 3),
        ("FeatureAlphaDropout", 1),
    ],
)
def test_dropout_drops_its_share(torch, nn, name, shared_axes):
    out = getattr(nn, name)(0.3)(torch.ones(50, 40, *[2] * shared_axes)).reshape(2000, -1)
    assert len(np.unique(out.numpy())) == 2 and (out == out[:, :1]).all()
    assert 0.26 < (out == out.min()).float().mean() < 0.34


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (RuntimeError, "Linear(3, 2)(ones(4))"),
        (RuntimeError, "Conv2d(3, 2, 3)(ones(1, 2, 5, 5))"),
        (ValueError, "Conv2d(3, 2, 3, groups=2)"),
        (ValueError, "BatchNorm2d(3)(ones(2, 3))"),
        (ValueError, "BatchNorm1d(3)(ones(1, 3))"),
        (IndexError, "Embedding(3, 2)(ones(1).long() * 3)"),
        (RuntimeError, "Embedding(3, 2)(ones(1))"),
        (IndexError, "CrossEntropyLoss()(ones(1, 3), ones(1).long() * 3)"),
        (ValueError, "CrossEntropyLoss()(ones(2, 3), ones(1).long())"),
        (RuntimeError, "BCELoss()(ones(1) * 2, ones(1))"),
        (RuntimeError, "GRU(3, 2)(ones(4, 1, 3), ones(1, 2, 2))"),
        (ValueError, "LSTM(3, 2)(ones(3))"),
        (ValueError, "Dropout(2)"),
        (AssertionError, "MultiheadAttention(5, 2)"),
        (NotImplementedError, "Module()()"),
    ],
)
def test_types_of_errors(torch, nn, error, text):
    with pytest.raises(error):
        eval(f"nn.{text}", {"nn": nn, "ones": torch.ones})


@pytest.mark.parametrize(
    "path",
    [
        *("modules.conv._ConvNd", "modules.conv._pair", "modules.batchnorm._BatchNorm"),
        *("modules.utils._pair", "modules.loss._Loss", "modules.activation.MultiheadAttention"),
        *("modules.transformer._get_clones", "modules.module._IncompatibleKeys"),
        *("common_types._size_2_t", "parameter.Parameter", "attention.sdpa_kernel"),
        *("init._calculate_fan_in_and_fan_out", "utils.weight_norm.WeightNorm"),
    ],
)
def test_paths_that_packages_import(torch, path):
    module, _, name = path.rpartition(".")
    assert hasattr(importlib.import_module(f"{torch.__name__}.nn.{module}"), name)
