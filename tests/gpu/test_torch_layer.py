"""The device "mps" of `lucid.torch`."""

import copy
import io
import pickle
import random
import re
import sys

import numpy as np
import pytest

import lucid.torch as torch
from lucid.torch import nn, optim
from lucid.torch.nn import functional as F
from lucid.torch.nn.utils import rnn
from lucid.torch.utils._pytree import tree_leaves, tree_map
from tests.gpu.test_ops import assert_agree
from tests.gpu.test_tensors import floats

MPS = torch.device("mps", 0)


def same_on_both(program, tolerance=1e-4):
    results = []
    for device in "mps", "cpu":
        torch.manual_seed(0)
        found = program(device)
        assert {x.device.type for x in found} == {device}
        results.append([x.detach().cpu().numpy() for x in found])
    assert_agree(*results, "the results", tolerance)


def given(device, *shape):
    return torch.tensor(floats(len(shape), *shape), device=device)


FACTORIES = {
    "zeros": lambda **d: torch.zeros(2, requires_grad=True, **d),
    "tensor": lambda **d: torch.tensor([[1, 2]], **d),
    "as_tensor": lambda **d: torch.as_tensor(np.ones(2), dtype=torch.float32, **d),
    "arange": lambda **d: torch.arange(0.5, 3, **d),
    "linspace": lambda **d: torch.linspace(0, 1, 3, **d),
    "randn": lambda **d: torch.randn(2, generator=torch.Generator("mps"), **d),
    "randperm": lambda **d: torch.randperm(4, **d),
    "a layer": lambda **d: nn.Linear(2, 3, **d).weight,
    "a mask": lambda **d: nn.Transformer.generate_square_subsequent_mask(3, **d),
}


@pytest.mark.parametrize("name", FACTORIES)
def test_creation(name):
    make = FACTORIES[name]
    same_on_both(lambda device: [make(device=device)])
    with torch.device("mps"):
        made = make()
        assert make(device="cpu").is_cpu and torch.get_default_device() == MPS
    assert (made.device, made.is_mps, made.is_cpu, made.is_leaf) == (MPS, True, False, True)
    assert made.requires_grad == make().requires_grad


def test_the_default_device():
    torch.set_default_device("mps")
    try:
        assert nn.BatchNorm1d(2)(torch.randn(3, 2)).is_mps
    finally:
        torch.set_default_device(None)
    assert torch.ones(1).is_cpu


def test_what_is_made_from_a_tensor_stays_on_its_device():
    x = torch.ones(2, device="mps")
    leaf = torch.randn_like(x, requires_grad=True)
    assert leaf.is_leaf and torch.zeros_like(x, device="cpu").is_cpu
    made = leaf, x.new_ones(1), x.new(2), x.new_tensor([1]), torch.randint_like(x, 3), x.data
    made += torch.ones(1).to(x), torch.ones(1).double().type_as(x), x.half(), copy.deepcopy(x)
    assert all(each.is_mps for each in (*made, pickle.loads(pickle.dumps(x))))
    assert x.to("mps") is x and x.to("cpu", torch.float64).dtype is torch.float64
    assert (repr(x), x.get_device()) == ("tensor([1., 1.], device='mps:0')", 0)
    assert x.type(torch.LongTensor).is_cpu and torch.arange(2).type(x.type()).is_mps
    assert x.numpy(force=True).tolist() == x.tolist() == [1, 1]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: x + torch.ones(2), RuntimeError, "on 'gpu' and .* on 'cpu'"),
        (lambda x: torch.cat([x, torch.ones(2)]), RuntimeError, "one device"),
        (lambda x: F.embedding(torch.tensor([0]), x[None]), RuntimeError, "one device"),
        (lambda x: torch.testing.assert_close(x, x.cpu()), AssertionError, "mps:0 and cpu"),
        (lambda x: x.double(), TypeError, "no float64"),
        (lambda x: x.to(torch.float64), TypeError, "no float64"),
        (lambda x: x.sum(dtype=torch.float64), TypeError, "no torch.float64"),
        (lambda x: torch.tensor(np.ones(2), device="mps"), TypeError, "no float64"),
        (lambda x: x.numpy(), TypeError, r"tensor\.cpu\(\)"),
        (lambda x: x.to("mps:1"), NotImplementedError, "mps:1"),
        (lambda x: x.data_ptr(), NotImplementedError, "memory of a tensor on 'mps'"),
        (lambda x: x.untyped_storage(), NotImplementedError, "memory of a tensor on 'mps'"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, device="mps"))


def test_it_is_available_only_with_metal():
    import mlx.core as mx

    expected = sys.platform == "darwin" and mx.metal.is_available()
    assert torch.backends.mps.is_available() == torch.accelerator.is_available() == expected
    before = torch.mps.synchronize() or torch.mps.current_allocated_memory()
    held = torch.ones(500, 500, device="mps") + 1
    torch.mps.synchronize()
    assert torch.mps.current_allocated_memory() - before >= held.nbytes


def test_writes_and_shared_memory():
    def program(device):
        leaf = given(device, 2, 3).requires_grad_()
        x = leaf * 2
        twin, row = x.detach(), x[0]
        row.mul_(x[1].clone())
        x[:, 1] = torch.tensor([5.0, 6.0]).double()
        x.masked_fill_(x < -1, 0)[torch.tensor([1]), 2] += 1
        x.square().sum().backward()
        leaf.data.add_(leaf.grad, alpha=-0.1)
        leaf.grad.data.clamp_(-1, 1)
        out = torch.add(twin, 1, out=twin.new_empty(0))
        return x, twin, leaf, leaf.grad, out, twin.new_empty(3).copy_(torch.arange(3)).normal_()

    same_on_both(program)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(5, 4), nn.Linear(4, 5)
        self.lstm = nn.LSTM(4, 2, batch_first=True, bidirectional=True)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 4, 0.0, batch_first=True)
        self.conv = nn.Sequential(nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4), nn.ReLU(True))
        self.head.weight = self.embedding.weight

    def forward(self, device):
        tokens = torch.tensor([[1, 2, 0], [3, 4, 1]], device=device)
        pack = rnn.pack_padded_sequence(self.embedding(tokens), torch.tensor([2, 3]), True, False)
        x, lengths = rnn.pad_packed_sequence(self.lstm(pack)[0], True)
        assert lengths.is_cpu and pack.batch_sizes.is_cpu
        x = self.conv(self.encoder(x, src_key_padding_mask=tokens == 0).mT).mT
        return F.cross_entropy(self.head(x).flatten(0, 1), tokens.view(-1), ignore_index=0)


def step(model, optimizer, device):
    optimizer.zero_grad()
    (loss := model(device)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    optimizer.step()
    return loss


@pytest.mark.parametrize("kind", [optim.AdamW, pytest.param(optim.Adagrad, marks=pytest.mark.slow)])
def test_training_stays_on_the_device_and_state_follows(kind, reads):
    def program(device):
        model = Tagger()
        optimizer, weight = kind(model.parameters(), 0.02, eps=1e-3), model.head.weight
        step(model, optimizer, "cpu")
        model.to(device)
        assert model.head.weight is model.embedding.weight is weight
        reads.clear()
        losses = [step(model, optimizer, device) for _ in range(2)]
        assert not reads
        state = [x for x in optimizer.state[weight].values() if x.ndim]
        return *losses, *model.parameters(), weight.grad, *model.buffers(), *state

    same_on_both(program)


def test_a_checkpoint_is_the_same_file_from_either_device():
    model, files = Tagger().to("mps"), []
    step(model, optimizer := optim.Adam(model.parameters()), "mps")
    for device in "mps", "cpu":
        torch.save(model.to(device).state_dict(), file := io.BytesIO())
        files.append(file.getvalue())
    assert files[0] == files[1]
    loaded = torch.load(io.BytesIO(files[0]), map_location="mps")
    assert all(x.is_mps for x in loaded.values())
    twin = Tagger().to("mps")
    twin.load_state_dict(torch.load(io.BytesIO(files[0])))
    torch.testing.assert_close(twin.state_dict(), loaded)
    (resumed := optim.Adam(model.parameters())).load_state_dict(optimizer.state_dict())
    assert resumed.state[model.head.bias]["exp_avg"].is_cpu


class Pair(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin(), x + 1

    @staticmethod
    def backward(ctx, grad, unused):
        return grad * ctx.saved_tensors[0].cos() + unused


def test_functions_hooks_lazy_layers_averages_and_distributions():
    def program(device):
        model, x = nn.Sequential(nn.LazyLinear(2), nn.BatchNorm1d(2)).to(device), given("cpu", 4, 3)
        hidden = Pair.apply(model(x.requires_grad_().to(device)))[0]
        hidden.register_hook(lambda grad: grad * torch.ones_like(grad) * 2)
        drawn = torch.distributions.Normal(hidden, 1.0).rsample()
        torch.distributions.Categorical(logits=drawn).entropy().sum().backward()
        average = optim.swa_utils.AveragedModel(model, device)
        for _ in range(2):
            average.update_parameters(model)
        optim.swa_utils.update_bn([x], average, device)
        assert x.grad.is_cpu
        return drawn, x.grad.to(device), *average.module.parameters(), *average.module.buffers()

    same_on_both(program)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_every_module():
    pytest.importorskip("torch")  # The rows are those of the comparison with it.
    from tests.parity.test_torch_nn import ROWS, Run, flattened

    def program(device):
        run = Run(torch)
        with torch.device(device):
            module = run.evaluate(made if made.startswith("nn.") else f"nn.{made}")
            outputs = flattened(run.evaluate(f"module({arguments})", module=module))
        outputs = [x for x in outputs if x.is_floating_point()]
        if terms := [x.sin().sum() for x in outputs if x.requires_grad]:
            sum(terms).backward()
        grads = [x.grad for x in (*run.leaves, *module.parameters()) if x.grad is not None]
        return [*outputs, *[x.to_dense() for x in grads], *module.buffers()]

    failures = {}
    for made, arguments in ROWS:
        try:
            same_on_both(program, 1e-3)
        except Exception as error:
            failures[made, arguments] = repr(error)[:200]
    assert not failures, "\n".join(map(str, failures.items()))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_samples_of_every_operator():
    theirs = pytest.importorskip("torch")
    pytest.importorskip("expecttest")
    from tools.torch_coverage.cases import cases, full_name, operators
    from tools.torch_coverage.twins import translated

    def results(case, device):
        def moved(x):
            if isinstance(x, torch.Tensor):
                return x.detach().to(device, copy=True).requires_grad_(x.requires_grad)
            return device if isinstance(x, str | torch.device) and str(x) == "cpu" else x

        args, kwargs = tree_map(moved, translated([case.args, case.kwargs], []))
        inputs = [x for x in tree_leaves([args, kwargs]) if isinstance(x, torch.Tensor)]
        out = case.mine(*args, **kwargs)
        outputs = [
            x for x in (out if isinstance(out, tuple | list) else [out]) if torch.is_tensor(x)
        ]
        assert not inputs or all(x.device.type == device for x in outputs)
        if terms := [x.abs().sum() for x in outputs if x.requires_grad]:
            sum(terms).backward()
        grads = [x.grad for x in inputs if x.grad is not None]
        return [x.numpy(force=True) for x in (*outputs, *grads)]

    failures, compared = {}, 0
    for op in operators():
        theirs.manual_seed(0)
        has_floats = theirs.float32 in op.supported_dtypes("cpu")
        calls = list(cases(op, theirs.float32, "function")) if has_floats else []
        calls = [case for case in calls if getattr(case.args[0], "numel", int)() < 3000]
        for case in random.Random(0).sample(calls, min(len(calls), 3)):
            try:
                expected = results(case, "cpu")
            except Exception:  # tests/parity judges what the layer lacks on the CPU too.
                continue
            try:
                assert_agree(results(case, "mps"), expected, "the results", 2e-3)
                compared += 1
            except Exception as error:
                if not re.search("has no .*(float64|complex128)|memory of a tensor", str(error)):
                    failures[full_name(op)] = repr(error)[:200]
    assert not failures, "\n".join(map(str, failures.items()))
    assert compared > 1000
