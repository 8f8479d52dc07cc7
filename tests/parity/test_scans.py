"""The layers that PyTorch lacks, against the packages whose parameter names they have."""

import pytest

import lucid
from lucid import nn
from tests.support import assert_close, leaf, noise

torch = pytest.importorskip("torch")


def assert_same(ours, theirs, x, run_ours, run_theirs):
    ours.load_state_dict({name: value.numpy() for name, value in theirs.state_dict().items()})
    inputs = leaf(x), torch.tensor(x, requires_grad=True)
    outputs = run_ours(inputs[0]), run_theirs(inputs[1])
    for output in outputs:
        (output**2).sum().backward()
    assert_close(*outputs)
    assert_close(inputs[0].grad, inputs[1].grad)
    for name, parameter in ours.named_parameters():
        assert_close(parameter.grad, theirs.get_parameter(name).grad)


def test_mamba():
    peer = pytest.importorskip("mambapy.mamba")
    torch.manual_seed(0)
    ours, theirs = nn.Mamba(35), peer.MambaBlock(peer.MambaConfig(35, 1))
    assert_same(ours, theirs, noise(1, 2, 37, 35, dtype="float32"), lambda x: ours(x)[0], theirs)


def test_crf():
    torch.manual_seed(0)
    ours, theirs = nn.CRF(5), pytest.importorskip("torchcrf").CRF(5)
    x, tags = noise(1, 6, 3, 5, dtype="float32"), (abs(noise(2, 6, 3)) * 5).astype("int64")
    mask = lucid.arange(6)[:, None] < lucid.tensor([6, 1, 4])
    their_mask = torch.tensor(mask.data)
    assert_same(
        ours,
        theirs,
        x,
        lambda x: ours(x, lucid.tensor(tags), mask, "token_mean"),
        lambda x: theirs(x, torch.tensor(tags), their_mask, "token_mean"),
    )
    assert ours.decode(lucid.tensor(x), mask) == theirs.decode(torch.tensor(x), their_mask)
