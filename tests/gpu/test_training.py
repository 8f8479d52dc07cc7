"""Modules, optimizers, clipping and checkpoints, and whole training runs."""

import copy
import gc
import math

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid import data, demo, models, nn, optim
from lucid.nn import functional as F
from lucid.nn.utils import GradientClipping, rnn
from lucid.optim import swa_utils
from tests.gpu.test_models import on_both
from tests.gpu.test_ops import assert_agree
from tests.gpu.test_tensors import computed, floats, gpu
from tests.support import ROOT

TOKENS = np.random.default_rng(0).integers(0, 9, (4, 6))


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(9, 4, padding_idx=0), nn.Linear(5, 9)
        self.lstm = nn.LSTM(4, 5, 2, batch_first=True, dropout=0.2)

    def forward(self, device):
        tokens = lucid.tensor(TOKENS, device=device)
        lengths = lucid.tensor([2, 4, 1, 3], device=device)
        inputs = rnn.pack_padded_sequence(self.embedding(tokens[:, :-1]), lengths, True, False)
        padded, _ = rnn.pad_packed_sequence(self.lstm(inputs)[0], True, total_length=5)
        return F.cross_entropy(self.head(padded).reshape(-1, 9), tokens[:, 1:].ravel())


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU()),
            *(nn.MaxPool2d(2), nn.Conv2d(4, 4, 3, 2, 1, groups=2), nn.Dropout2d(0.1)),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 9)),
        )

    def forward(self, device):
        images, labels = (lucid.tensor(x, device=device) for x in (floats(0, 4, 1, 6, 6), TOKENS))
        return F.cross_entropy(self.layers(images), labels[:, 0])


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = models.Transformer(9, 9, 8, 2, 1, 1, 8, dropout=0.1)

    def forward(self, device):
        tokens = lucid.tensor(TOKENS, device=device)
        logits = self.model(tokens, tokens[:, :-1], src_padding_mask=tokens == 0)
        return F.cross_entropy(logits.reshape(-1, 9), tokens[:, 1:].ravel(), label_smoothing=0.1)


def train(model, device, steps, optimizer=None):
    optimizer, losses = optimizer or optim.AdamW(model, 0.02, eps=1e-5), []
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := model(device)).backward()
        nn.utils.clip_grad_norm(model, 0.5)
        optimizer.step()
        losses.append(loss.detach())
    return lucid.stack(losses)


@pytest.mark.parametrize(
    "kind, own",
    [(Tagger, {"AddMM"}), (Classifier, {"Convolution"}), (Translator, {"Softmax"})],
)
def test_twenty_steps_follow_the_cpu_and_read_nothing_back(kind, own, reads, primitives):
    def compute(model, device):
        losses = train(model, device, 20)
        assert not reads or device == "cpu"
        return [losses, *model.buffers()]

    actual, expected = on_both(kind(), compute)
    assert_agree(actual, expected, "losses", 2e-4)
    assert actual[0][-1] < actual[0][0] and reads
    assert own <= primitives


@pytest.mark.parametrize("by_hand", [False, True])
def test_memory_stays_flat(by_hand):
    model = nn.Sequential(nn.Linear(64, 8), nn.BatchNorm1d(8)).to("gpu")
    optimizer, batch = optim.Adam(model), floats(0, 256, 64)
    total, history, sizes = 0, [], []
    for _ in range(100):
        model.zero_grad()
        (loss := model(gpu(batch)).square().mean()).backward()
        if by_hand:
            for parameter in model.parameters():
                parameter.data -= 0.01 * parameter.grad
        else:
            optimizer.step()
        total, history = total + loss.detach(), [*history, loss.detach()]
        sizes.append(mx.get_active_memory())
    assert max(sizes[50:]) - max(sizes[:50]) < 8 * batch.nbytes
    assert total.item() == pytest.approx(sum(each.item() for each in history), 1e-4)


def test_a_step_computes_what_is_alive_and_frees_the_rest():
    weight = nn.Parameter([1.0], device="gpu")
    gc.collect()
    before = mx.get_active_memory()
    (loss := (lucid.ones(500, 500, device="gpu") * weight).sum()).backward()
    assert mx.get_active_memory() - before >= 1e6
    optim.SGD([weight]).step()
    assert mx.get_active_memory() - before < 1e5
    assert loss.item() == 250_000


def tied():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3), nn.Linear(3, 3))
    model[2].weight = model[0].weight
    model[3].bias.data = model[2].bias.data
    return model


def backward(model, device, seed=0):
    model.zero_grad()
    loss = model(lucid.tensor(floats(seed, 5, 3), device=device)).sin().square().sum()
    loss.backward()
    return loss


def test_moving_a_module_keeps_its_parameters_and_ties():
    model = tied()
    backward(model, "cpu")
    before = list(model.parameters())
    for device in "gpu", "cpu":
        assert model.to(device) is model and model.device == model[1].device == device
        assert all(a is b for a, b in zip(model.parameters(), before, strict=True))
        assert model[2].weight is model[0].weight and model[3].bias.data is model[2].bias.data
        held = [*before, *model.buffers(), *[lucid.tensor(x.grad) for x in before]]
        assert {x.device for x in held} == {device}
    assert model.to("gpu").to(dtype=lucid.Float16).device == model.to().device == "gpu"
    assert model.to("cpu", lucid.Float64).to("gpu", lucid.Float32)[0].weight.dtype == lucid.Float32
    assert nn.ReLU().to("gpu").device == "gpu"


def test_a_refused_move_changes_nothing():
    model = tied()
    model[3].to(lucid.Float64)
    with pytest.raises(TypeError, match="no float64"):
        model.to("gpu")
    assert {x.device for x in model.parameters()} == {model.device} == {"cpu"}


OPTIMIZERS = {
    "SGD": {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "maximize": True},
    "SGD nesterov": {"momentum": 0.9, "nesterov": True},
    "SGD plain": {},
    "ASGD": {"t0": 1, "momentum": 0.5},
    "Adam": {"amsgrad": True, "weight_decay": 0.1},
    "AdamW": {},
    "NAdam": {},
    "RAdam": {},
    "Adamax": {},
    "Adagrad": {"initial_accumulator_value": 0.5},
    "Adadelta": {},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Rprop": {},
    "LBFGS": {"max_iter": 2},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer_state_follows_the_module(name):
    start = nn.Sequential(nn.Linear(3, 2))

    def run(devices):
        model = copy.deepcopy(start)
        optimizer = getattr(optim, name.split()[0])(model, 0.02, **OPTIMIZERS[name])
        for step, device in enumerate(devices):
            model.to(device)
            optimizer.step(lambda: backward(model, device, step))  # noqa: B023
        return list(model.parameters())

    expected = run(["cpu"] * 5)
    assert_agree(run(["gpu"] * 5), expected, name)
    assert_agree(run(["cpu", "gpu", "gpu", "cpu", "gpu"]), expected, name)


@pytest.mark.parametrize("kind", [optim.SparseAdam, optim.Adagrad])
def test_sparse_embeddings(kind):
    def compute(bags, device):
        optimizer = kind(bags, 0.1)
        for row in TOKENS:
            optimizer.zero_grad()
            offsets = lucid.tensor([0, 2], device=device)
            bags(lucid.tensor(row[:4], device=device), offsets).square().sum().backward()
            optimizer.step()
        return [bags.weight]

    assert_agree(*on_both(nn.EmbeddingBag(9, 2, sparse=True, padding_idx=4), compute), "weights")


POLICIES = [
    GradientClipping.by_value(0.1, -0.3),
    GradientClipping.by_norm(0.5, 1, exclude="0.bias"),
    GradientClipping.by_norm(0.5, 2, True, True),
    GradientClipping.by_global_norm(0.5, math.inf),
    GradientClipping.by_global_norm(math.inf, 3),
    GradientClipping.adaptive(0.5),
]


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_clipping(policy, reads):
    start, results = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2)), []
    for device in "gpu", "cpu":
        model = copy.deepcopy(start).to(device)
        optimizer = optim.SGD(model, 0.1, grad_clipping=policy)
        backward(model, device)
        optimizer.step()
        reports = optimizer.clipping_report, policy(model)
        nn.utils.clip_grad_value(model, 0.08)
        norm = nn.utils.get_total_norm(model)
        assert norm.device == device and (device == "cpu" or not reads)
        figures = [
            np.float32([x.total_norm, len(x.clipped), *x.norms.values(), *x.norm_ratios.values()])
            for x in reports
        ]
        results.append([norm, *figures, *model.parameters(), *[x.grad for x in model.parameters()]])
    assert_agree(*results, "clipping")


def test_huge_and_nonfinite_gradients():
    weight = nn.Parameter([1.0, 2.0], device="gpu")
    weight.grad = np.float32([3e30, 4e30])
    assert nn.utils.clip_grad_norm([weight], 1).item() == pytest.approx(5e30)
    assert weight.grad.tolist() == pytest.approx([0.6, 0.8])
    weight.grad[0] = math.nan
    with pytest.raises(RuntimeError, match="parameter 'w' holds nan"):
        nn.utils.clip_grad_norm([("w", weight)], 1, error_if_nonfinite=True)
    optimizer = optim.Adam([weight], skip_nonfinite=True)
    optimizer.step()
    assert (optimizer.skipped_steps, weight.tolist(), dict(optimizer.state)) == (1, [1, 2], {})


def test_a_bad_label_or_state_stops_the_step_before_it_writes():
    logits, other = (nn.Parameter([[1.0, 2.0]], device="gpu") for _ in range(2))
    optimizer = optim.Adam([logits, other])
    F.cross_entropy(logits + other, computed([2])).backward()
    with pytest.raises(IndexError, match="from 0 to 1"):
        optimizer.step()
    optimizer.state[other]["exp_avg"] = np.zeros(3, "f")
    with pytest.raises(ValueError, match=r"'exp_avg' of parameter 1 must have shape \(1, 2\)"):
        optimizer.step()
    assert logits.tolist() == [[1, 2]] and logits not in optimizer.state


def test_one_optimizer_for_both_devices():
    near, far = nn.Parameter([3.0]), nn.Parameter([4.0], device="gpu")
    (near.square().sum() + far.square().sum()).backward()
    assert nn.utils.clip_grad_norm([near, far], 5).item() == pytest.approx(10)
    optim.SGD([near, far], 0.5).step()
    assert (near.device, [near.item(), far.item()]) == ("cpu", pytest.approx([1.5, 2]))


def test_a_checkpoint_is_the_same_file_from_either_device(tmp_path):
    model, files = tied(), []
    optimizer = optim.Adam(model.to("gpu"), 0.1, eps=1e-2)
    optimizer.step(lambda: backward(model, "gpu"))
    twins = {}
    for device in "gpu", "cpu":
        state = {"model": model.to(device), "optimizer": optimizer, "bare": model[0].weight}
        files.append(path := lucid.save(state, tmp_path / f"{device}.safetensors"))
        saved, twin = lucid.load(path), tied().to(device)
        twin.load_state_dict(saved["model"])
        (resumed := optim.Adam(twin)).load_state_dict(saved["optimizer"])
        resumed.step(lambda: backward(twin, device))  # noqa: B023
        twins[device] = [*twin.parameters(), *twin.buffers()]
    assert files[0].read_bytes() == files[1].read_bytes()
    assert {x.device for x in twins["gpu"]} == {"gpu"}
    assert_agree(*twins.values(), "resumed")


def test_weight_norms_lazy_layers_and_averages(reads):
    def compute(model, device):
        model.insert(0, nn.LazyLinear(3).to(device))
        nn.utils.weight_norm(model[1])
        nn.utils.spectral_norm(model[2])
        backward(model, device)
        average, optimizer = swa_utils.AveragedModel(model), optim.SGD(model, 0.01)
        reads.clear()
        for _ in range(3):
            optimizer.step(lambda: backward(model, device))
            average.update_parameters(model)
        assert not reads
        swa_utils.update_bn([lucid.tensor(floats(0, 4, 3))], average, device)
        return [*average.module.parameters(), *average.module.buffers()]

    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3))
    assert_agree(*on_both(model, compute), "averages")


def test_a_data_set_on_the_gpu_and_a_summary(capsys):
    dataset = data.TensorDataset(floats(0, 5, 3), np.arange(5)).to("gpu")
    batches = list(data.DataLoader(dataset, 2))
    assert [labels.tolist() for _, labels in batches] == [[0, 1], [2, 3], [4]]
    assert batches[0][0].is_gpu()
    model, printed = tied(), []
    for device in "gpu", "cpu":
        models.utils.summarize(model.to(device), (2, 3))
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]


def test_the_manuals_example_runs():
    page = (ROOT / "docs" / "gpu.md").read_text(encoding="utf-8")
    exec(page.partition("```python no-run\n")[2].partition("```")[0], names := {})
    assert names["model"].device == "gpu"


def test_the_demo_gives_the_same_loss_on_either_device(tmp_path, capsys, primitives):
    (path := tmp_path / "text.txt").write_text("ab\nba\naa\nb\nbb\n")
    losses = []
    for device in "gpu", "cpu":
        demo.main(["--text", str(path), "--epochs", "2", "--device", device])
        losses.append(capsys.readouterr().out.splitlines()[-1])
    assert losses[0] == losses[1] and "AddMM" in primitives


def test_idle_buffers_do_not_pile_up_when_sizes_keep_changing(monkeypatch):
    from lucid._gpu import runtime

    monkeypatch.setattr(runtime, "_IDLE_BYTES", 0)
    lucid.empty_cache()
    assert mx.get_cache_memory() == 0
    mx.reset_peak_memory()
    start, idle = lucid.ones(1, device="gpu"), []
    for size in range(500_000, 1_500_000, 50_000):
        (start.broadcast_to((size,)) + lucid.ones(size, device="gpu")).eval()
        idle.append(mx.get_cache_memory())
    assert 0 < max(idle) <= 3 * mx.get_peak_memory()


@pytest.mark.slow
def test_thousands_of_steps_hold_flat_memory():
    model, sizes = nn.Linear(16, 4).to("gpu"), []
    optimizer, draws = optim.Adam(model), np.random.default_rng(0)
    for _ in range(3000):
        optimizer.zero_grad()
        model(gpu(floats(0, draws.integers(1, 65), 16))).square().mean().backward()
        optimizer.step()
        sizes.append(mx.get_active_memory())
    assert max(sizes[100:]) <= max(sizes[:100]) + 4096
