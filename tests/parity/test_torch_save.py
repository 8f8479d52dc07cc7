"""Files that go between lucid and the installed PyTorch."""

import argparse
import collections
import datetime
import pathlib
import types

import numpy as np
import pytest

import lucid
from tests.serialization.samples import assert_same

torch = pytest.importorskip("torch")


@pytest.fixture(params=[True, False], ids=["zip", "old"])
def through_torch_save(request, tmp_path):
    def reloaded(value):
        torch.save(value, tmp_path / "m.pt", _use_new_zipfile_serialization=request.param)
        return lucid.load(tmp_path / "m.pt")

    return reloaded


def with_arrays(value):
    if isinstance(value, torch.Tensor):
        value = value.float() if value.dtype == torch.bfloat16 else value
        return value.detach().resolve_conj().resolve_neg().numpy()
    if isinstance(value, dict):
        kind = dict if type(value).__name__ == "Counter" else type(value)
        return kind((key, with_arrays(item)) for key, item in value.items())
    return type(value)(map(with_arrays, value)) if isinstance(value, list | tuple) else value


def test_every_dtype_and_view(through_torch_save):
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 cdouble"
    base = torch.arange(24.0).reshape(2, 3, 4)
    state = {name: base.to(getattr(torch, name))[1:, ::2].mT for name in names.split()}
    waves = torch.complex(base, -base)
    state |= {
        "scalar": base[1, 1, 1],
        "empty": base[:0],
        "no storage": torch.zeros(0, 3),
        "expanded": base[0, 0].expand(5, 4),
        "windows": base.flatten().unfold(0, 4, 2),
        "conjugate": waves.conj(),
        "negative": waves.clone().conj().imag,
        "large bfloat16": torch.linspace(-9, 9, 300_000).bfloat16(),
        "array": np.arange(3.0),
    }
    assert_same(through_torch_save(state), with_arrays(state))


def test_unsigned_tensors_without_checksums(tmp_path):
    state = {"ids": torch.arange(6).to(torch.uint16)[1::2], "none": torch.empty(0).to(torch.uint32)}
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(state, tmp_path / "m.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(lucid.load(tmp_path / "m.pt"), with_arrays(state))


def test_training_checkpoint(through_torch_save):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])
    model(torch.randn(5, 3)).square().sum().backward()
    optimizer.step()
    checkpoint = {
        "model": model.state_dict(),
        "parameters": dict(model.named_parameters()),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "generator": torch.get_rng_state(),
    }
    assert_same(through_torch_save(checkpoint), with_arrays(checkpoint))


def test_whole_module_is_refused_with_advice(through_torch_save):
    with pytest.raises(ValueError, match=r"torch\.nn\.modules\.linear\.Linear.*state dict"):
        through_torch_save(torch.nn.Linear(2, 2))


@pytest.mark.parametrize("kind", ["sparse", "float8"])
def test_tensor_that_numpy_cannot_hold_is_refused(tmp_path, kind):
    tensor = torch.eye(2).to_sparse() if kind == "sparse" else torch.eye(2).to(torch.float8_e5m2)
    torch.save({"w": tensor}, tmp_path / "m.pt")
    with pytest.raises(ValueError, match=rf"m\.pt.*{kind}"):
        lucid.load(tmp_path / "m.pt")


def test_safetensors_files_go_both_ways(tmp_path):
    from safetensors.torch import load_file, save_file

    ours = lucid.nn.Linear(3, 2)
    theirs = torch.nn.Linear(3, 2)
    theirs.load_state_dict(load_file(lucid.save(ours, tmp_path / "ours.safetensors")))
    assert_same(with_arrays(theirs.state_dict()), ours.state_dict())
    state = theirs.bfloat16().state_dict()
    save_file(state, tmp_path / "theirs.safetensors")
    loaded = lucid.load(tmp_path / "theirs.safetensors")
    assert_same(sorted(loaded.items()), sorted(with_arrays(state).items()))


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "old"])
@pytest.mark.parametrize("protocol", range(6))
def test_ordinary_objects_in_every_protocol(tmp_path, protocol, is_zip):
    noted = torch.ones(2)
    noted.note = "scale"
    now = datetime.datetime(2024, 2, 29, 8, 30, tzinfo=datetime.UTC)
    same = [
        argparse.Namespace(lr=0.5, sizes=[1, 2], inner=types.SimpleNamespace(on=True)),
        [bytearray(b"a\xff"), bytearray(), b"", b"\0\n\xff" * 200, "naïve\n猫\\" * 99],
        [2**70, -3, 0.1, 1j, None, False, {1, 2}, frozenset("a"), range(1, 9, 2), slice(3)],
        [now, now.date(), now.time(), datetime.timedelta(1, 2)],
        [np.str_(""), np.bytes_(b""), np.str_("a"), np.float32(2), np.eye(2), np.dtype("int16")],
    ]
    changed = [
        (pathlib.Path("runs", "a"), "runs/a"),
        (pathlib.PureWindowsPath("C:/runs/a"), "C:\\runs\\a"),
        *((collections.defaultdict(k, a=1), {"a": 1}) for k in (list, int, float, set, dict, None)),
        (collections.deque([1, 2], 5), [1, 2]),
        (collections.Counter("aa"), {"a": 2}),
        (torch.__version__, str(torch.__version__)),
        (torch.Size([2]), (2,)),
        (torch.device("cuda", 1), "cuda:1"),
        (np.float32, "numpy.float32"),
        *((c, str(c)) for c in (torch.bfloat16, torch.float8_e5m2, torch.qint8, torch.strided)),
        *((c, str(c)) for c in (torch.sparse_coo, torch.per_tensor_affine)),
        *((t, np.ones(2, "f4")) for t in (noted, torch.nn.Buffer(torch.ones(2)))),
        (torch.nn.Parameter(torch.ones(2).bfloat16()), np.ones(2, "f4")),
        (torch.ones(2, dtype=torch.uint16), np.ones(2, "u2")),
    ]
    if protocol >= 4:
        changed.append((torch.channels_last, "torch.channels_last"))
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    torch.save([same, [saved for saved, _ in changed]], tmp_path / "run.ckpt", **options)
    assert_same(lucid.load(tmp_path / "run.ckpt"), [same, [loaded for _, loaded in changed]])


def tied(layers):
    model = layers.Sequential(layers.Embedding(5, 3), layers.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    return model


def test_ties_go_both_ways(tmp_path):
    from safetensors.torch import load_model, save_model

    ours, theirs = tied(lucid.nn), tied(torch.nn)
    load_model(theirs, lucid.save(ours, tmp_path / "ours.safetensors"))
    assert_same(with_arrays(theirs.state_dict()["1.weight"]), ours[0].weight.data)
    save_model(theirs, tmp_path / "theirs.safetensors")
    torch.save(theirs.state_dict(), tmp_path / "theirs.pt")
    lucid.save(theirs, tmp_path / "theirs.lcd")
    for path in tmp_path.glob("theirs.*"):
        loaded = lucid.load(path)
        assert np.shares_memory(loaded["0.weight"], loaded["1.weight"])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_narrow_floats_in_memory_load_by_every_route(tmp_path, dtype):
    state = {key: v.to(dtype) for key, v in torch.nn.Linear(2, 3).state_dict().items()}
    expected = [value.float().numpy() for value in state.values()]
    for load in lucid.nn.Module.load_state_dict, lucid.weights.apply:
        load(model := lucid.nn.Linear(2, 3), state)
        assert_same(list(model.state_dict().values()), expected)
    assert_same(list(lucid.load(lucid.save(state, tmp_path / "m.lcd")).values()), expected)


@pytest.mark.parametrize("as_safetensors", [True, False])
def test_folder_that_the_hubs_library_shards(tmp_path, as_safetensors):
    hub = pytest.importorskip("huggingface_hub")
    theirs = torch.nn.Sequential(*tied(torch.nn), torch.nn.LSTM(5, 4)).bfloat16()
    hub.save_torch_model(theirs, tmp_path, max_shard_size=170, safe_serialization=as_safetensors)
    assert len(list(tmp_path.glob("*-of-*"))) > 1
    ours = lucid.weights.apply(lucid.nn.Sequential(*tied(lucid.nn), lucid.nn.LSTM(5, 4)), tmp_path)
    assert_same(ours[2].weight_hh_l0.data, with_arrays(theirs[2].weight_hh_l0))
    assert_same(ours[1].weight.data, with_arrays(theirs[1].weight))
