"""What packages use to build a model without values and then load it."""

import numpy as np
import pytest

import lucid.torch as torch
from lucid.torch import nn


def test_a_model_is_built_on_the_meta_device_and_then_loaded():
    source = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).eval()
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).eval()
        assert torch.get_default_device().type == "meta"
        assert torch.ones(2, device="cpu").tolist() == [1, 1]
    assert not torch.ones(2).is_meta
    assert all(x.is_meta for x in model.state_dict().values())
    model.load_state_dict(source.state_dict(), assign=True)
    x = torch.randn(4, 3)
    assert torch.equal(model(x), source(x))


def test_meta_tensors_have_shapes_and_no_values():
    layer = nn.Linear(3, 2).to("meta")
    out = layer(torch.empty(5, 3, device="meta"))
    assert (out.shape, out.device.type) == ((5, 2), "meta")
    for read in (out.tolist, out.cpu, out.sum().item, lambda: torch.ones(5, 2).copy_(out)):
        with pytest.raises(NotImplementedError, match="meta"):
            read()
    weight = layer.to_empty(device="cpu").weight
    assert (weight.is_meta, weight.requires_grad, type(weight)) == (False, True, nn.Parameter)


def test_a_mapped_file_is_read_and_never_written(tmp_path):
    values, path = np.arange(6, dtype=np.float32), tmp_path / "values"
    values.tofile(path)
    storage = torch.UntypedStorage.from_file(str(path), nbytes=24)
    x = torch.asarray(storage[8:20], dtype=torch.uint8).view(torch.float32)
    assert x.tolist() == [2, 3, 4]
    x.zero_()
    np.testing.assert_array_equal(np.fromfile(path, np.float32), values)


def test_values_at_an_odd_place_in_a_file_become_aligned(tmp_path):
    (path := tmp_path / "values").write_bytes(b"odd" + np.arange(4.0).tobytes())
    storage = torch.UntypedStorage.from_file(str(path), nbytes=35)
    x = torch.asarray(storage[3:], dtype=torch.uint8).view(torch.float64)
    assert (x.tolist(), x.data_ptr() % 8) == ([0, 1, 2, 3], 0)


def test_bytes_are_read_as_bfloat16():
    x = torch.tensor([0x80, 0x3F, 0x20, 0xC0], dtype=torch.uint8).view(torch.bfloat16)
    assert x.reshape(2, 1).float().add_(1).tolist() == [[2], [-1.5]]
    with pytest.raises(NotImplementedError, match="read-only"):
        x.zero_()


def test_a_custom_operator_takes_the_gradient_that_is_registered():
    @torch.library.custom_op("tests::doubled", mutates_args=())
    def doubled(x):
        return x * 2

    doubled.register_autograd(lambda ctx, grad: grad * 5)
    x = torch.ones(2, requires_grad=True)
    out = torch.ops.tests.doubled(x)
    out.sum().backward()
    assert (out.tolist(), x.grad.tolist()) == ([2, 2], [5, 5])
