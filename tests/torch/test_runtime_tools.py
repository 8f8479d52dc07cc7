"""Loaders, files and the switches that have no effect, without PyTorch."""

import io
import os
import pickle

import pytest

import lucid.torch as torch
from lucid.torch import nn
from lucid.torch.utils import data


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(10 * info.id, 10 * info.id + 2 + info.id))


class Counting(data.Dataset):
    calls = 0

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.calls += 1
        return index, self.calls, torch.initial_seed() - data.get_worker_info().seed


@pytest.mark.parametrize("persistent", [False, True])
def test_each_worker_reads_the_stream(persistent):
    loader = data.DataLoader(Stream(), 2, num_workers=2, persistent_workers=persistent)
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == [[0, 1], [10, 11], [12]]


def test_persistent_workers_keep_their_state_and_forget_an_abandoned_pass():
    loader = data.DataLoader(Counting(), None, num_workers=1, persistent_workers=True)
    assert next(iter(loader)) == [0, 1, 0]
    assert list(loader) == [[index, 4 + index, 0] for index in range(6)]


def test_shuffling_follows_the_seed_or_the_generator():
    def order(**options):
        return torch.cat(list(data.DataLoader(range(20), 8, True, **options))).tolist()

    torch.manual_seed(3)
    first, second = order(), order()
    torch.manual_seed(3)
    own = [order(generator=torch.Generator().manual_seed(5)) for _ in range(2)]
    assert order() == first != second and own[0] == own[1]
    assert sorted(first) == list(range(20))


def test_a_subclass_of_a_tensor_data_set_is_asked_for_each_sample():
    class Doubled(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    part = data.Subset(Doubled(torch.arange(4)), [3, 1])
    assert next(iter(data.DataLoader(part, 2))).tolist() == [6, 2]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(2, 2, 1), nn.TransformerEncoderLayer(4, 2, 4))

    def forward(self, x):
        return self.layers(x)


def test_a_whole_module_loads_only_if_asked_for(tmp_path):
    model, x = Net().eval(), torch.randn(1, 2, 4)
    torch.save(model, path := tmp_path / "model.pt")
    assert torch.equal(torch.load(path, weights_only=False)(x), model(x))
    with pytest.raises(pickle.UnpicklingError, match="Net"):
        torch.load(path)


@pytest.mark.parametrize("weights_only", [None, False])
def test_loading_runs_no_code(tmp_path, weights_only):
    class Making:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(Making(), file := io.BytesIO())
    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        torch.load(file, weights_only=weights_only)
    assert not (tmp_path / "made").exists()


def test_a_failed_save_keeps_the_old_file_and_damage_is_named(tmp_path):
    torch.save(torch.ones(2), path := tmp_path / "x.pt")
    with pytest.raises((pickle.PicklingError, AttributeError)):
        torch.save([lambda: 0], path)
    assert torch.load(path).tolist() == [1, 1]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(RuntimeError, match=r"x\.pt"):
        torch.load(path)


def test_what_changes_no_result_is_accepted():
    model = nn.Linear(1, 1)
    optimizer, scaler = torch.optim.SGD(model.parameters(), 1.0), torch.cuda.amp.GradScaler()
    before = model.bias.item()
    torch.backends.cudnn.benchmark = True
    with torch.autocast("cuda"), torch.autocast("cpu", enabled=False):
        scaler.scale(torch.jit.script(model)(torch.ones(1))).backward()
    scaler.step(optimizer)
    assert model.bias.item() == pytest.approx(before - 1)
    assert not torch.cuda.is_available() and not torch.distributed.is_available()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: torch.autocast("cpu").__enter__(), "autocast"),
        (lambda: torch.GradScaler("cpu"), "GradScaler"),
        (lambda: torch.distributed.all_reduce(torch.ones(1)), "all_reduce"),
        (lambda: torch.jit.load("model.pt"), "jit.load"),
        (lambda: torch.optim.Adam([torch.ones(1)], differentiable=True), "differentiable"),
        (lambda: torch.optim.Muon, "Muon"),
        (lambda: torch.distributions.Wishart(1), "Wishart"),
        (lambda: torch.load(io.BytesIO(), map_location="cuda"), "cuda"),
        (lambda: torch.vision.models.googlenet(), "googlenet"),
    ],
)
def test_the_rest_is_refused_by_name(call, name):
    with pytest.raises(NotImplementedError, match=name):
        call()


def test_assert_close():
    x, close = torch.tensor([1.0, torch.inf]), torch.testing.assert_close
    close({"a": [x, 1.0]}, {"a": [x + 1e-6, 1.0]})
    for other in (x + 1e-4, x.double(), x[:1], x * torch.nan):
        with pytest.raises(AssertionError):
            close(x, other)


@pytest.mark.parametrize("model", [nn.Linear(2, 2), lambda x: x + 1], ids=["module", "function"])
def test_saving_what_was_traced_is_refused(model, tmp_path):
    with pytest.raises(NotImplementedError, match="save"):
        torch.jit.trace(model, torch.ones(2)).save(tmp_path / "model.pt")


def test_the_profiler_is_refused_with_its_usual_arguments():
    with pytest.raises(NotImplementedError, match=r"profiler\.profile"):
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
