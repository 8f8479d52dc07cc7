"""Files that go between lucid and the installed PyTorch."""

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
