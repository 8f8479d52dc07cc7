"""Writes through reshaped channels-last results give PyTorch's values, or are refused."""

import itertools

import numpy as np
import pytest

import lucid.torch
from lucid.torch._ties import TIES, is_view_in_pytorch
from tests.parity.test_torch_tensor import noise

torch = pytest.importorskip("torch")

MAKERS = """
F.conv2d(x, w)
F.conv1d(x.flatten(2), w.flatten(2))
F.conv3d(x[:, :, None], w[:, :, None])
F.conv_transpose2d(x, w)
F.max_pool2d(F.conv2d(x, w), 2)
F.avg_pool1d(F.conv1d(x.flatten(2), w.flatten(2)), 2)
F.batch_norm(x * w.sum(), None, None, training=True) + 1
F.group_norm(F.conv2d(x, w), 2)
F.instance_norm(F.conv2d(x, w))
F.interpolate(F.conv2d(x, w), scale_factor=2)
F.conv2d(x, w)[0, :2] * 2
F.scaled_dot_product_attention(x, x, x * w[0, 0, 0]) + 1
""".strip().splitlines()
RESHAPES = (
    """
y.flatten(1); t.flatten(y); y.reshape(2, -1); y.view(-1); y.ravel(); y.contiguous()
y[1].reshape(-1); y[1].view(-1); y.detach().view(-1); y.data.flatten(); t.nn.Flatten()(y)
""".strip()
    .replace("\n", "; ")
    .split("; ")
)
WRITES = (
    """
v.zero_(); v.mul_(2); v[0] = 3; v[1:].relu_(); v += 1; v.detach().fill_(2); v.data.clamp_(0, 1)
F.relu(v, inplace=True); v.copy_(v * 3); v.masked_fill_(v > 0, 1); v.addcmul_(v * 1, v * 1)
v.lerp_(v * 3, 0.25); v.uniform_(2, 2); v.index_fill_(0, t.tensor([0]), 5); t.nn.init.ones_(v)
v.clamp_(-0.5, 0.5); v.add_(v * 1, alpha=2); v.normal_(1, 0); v.bernoulli_(1.0)
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


def run(t, source, grad=False):
    names = {"t": t, "F": t.nn.functional, "x": noise(t, 2, 4, 4, 6)}
    names["w"] = noise(t, 4, 4, 1, 1, grad=grad)
    exec(source, names)
    return names["out"].detach().numpy()


def check(source, grad=False):
    ours = run(lucid.torch, source, grad)
    np.testing.assert_allclose(ours, run(torch, source, grad), 1e-3, 1e-3, err_msg=source)


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize(("written", "read"), ["fy", "yf"])
def test_no_write_is_lost(written, read, grad):
    cases = [*itertools.product(MAKERS, RESHAPES, WRITES[:1])]
    cases += itertools.product(MAKERS[:1], RESHAPES, WRITES)
    for maker, reshape, write in cases:
        source = f"y = {maker}; f = {reshape}; v = {written}; {write}; out = {read} + 0"
        try:
            check(source, grad)
        except NotImplementedError:
            continue


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize(
    "rest",
    [
        "f = y.flatten(1); f += 1; f.relu_(); f = f.view(y.shape) * y.size(0)",
        "f = y.reshape(2, -1); F.dropout(f, 1e-12, inplace=True)",
        "f = y.view(2, -1); f.relu_(); f = y",
        "unread = y.flatten(1); f = y.relu_()",
        "y = y.contiguous(); y[0] = 1; f = y",
        "f = y.transpose(0, 2).reshape(-1); f.mul_(2); f = f + y.flatten()",
    ],
)
def test_a_write_works_if_the_other_tensor_is_not_read(maker, rest):
    check(f"y = {maker}; {rest}; out = f")
    check(f"y = {maker}; {rest}; out = t.autograd.grad((f * f.cos()).sum(), w)[0] / 100", True)


@pytest.mark.parametrize(
    "maker",
    ["x.transpose(1, 3).detach()", "x.mT.data", "t.from_numpy(x.numpy().transpose(0, 3, 1, 2))"],
)
def test_a_layout_that_the_program_gave_is_copied_as_in_pytorch(maker):
    check(f"y = {maker}; f = y.contiguous(); f.mul_(2); out = f + y")


def test_a_refused_write_changes_nothing_and_ties_end_with_their_tensors():
    t, before = lucid.torch, set(TIES)
    y = t.conv2d(noise(t, 2, 4, 4, 6), noise(t, 4, 4, 1, 1))
    row, flat, values = y[0], y.flatten(1), y.tolist()
    with pytest.raises(NotImplementedError, match="has a view"):
        flat.zero_()
    assert flat.view(y.shape).tolist() == y.tolist() == values
    del row, flat, y
    assert set(TIES) <= before


def test_views_are_foreseen_as_pytorch_makes_them():
    ours = lucid.torch.conv2d(noise(lucid.torch, 2, 4, 5, 6), noise(lucid.torch, 3, 4, 1, 1))
    parts = [np.s_[:], np.s_[:1], np.s_[:, 1:], np.s_[..., ::2], np.s_[:, :, 1:3]]
    for index, order in itertools.product(parts, itertools.permutations(range(4))):
        a, b = [y[index].permute(order) for y in (ours, torch.zeros(ours.shape))]
        assert is_view_in_pytorch(a._lucid, None) == b.is_contiguous()
        for out in (b.flatten(), b.flatten(1), b.flatten(2), b.flatten(0, 1)):
            assert is_view_in_pytorch(a._lucid, out.shape) == (out.data_ptr() == b.data_ptr())
