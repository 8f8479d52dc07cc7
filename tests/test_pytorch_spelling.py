"""In plain lucid, PyTorch's names and keywords fail as before, and the error gives lucid's."""

import pickle

import pytest

import lucid
from lucid import nn
from lucid._base import spelling
from lucid.nn import functional as F

x = lucid.ones(2, 3)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: x.sum(dim=0), "write axis="),
        (lambda: x.mean(dim=0, keepdim=True), "write axis=, keepdims="),
        (lambda: x.argmax(1, keepdim=True), "write keepdims="),
        (lambda: x.flatten(start_dim=1), "write start_axis="),
        (lambda: lucid.stack([x, x], dim=1), "write axis="),
        (lambda: F.softmax(x, dim=1), "write axis="),
        (lambda: lucid.linalg.norm(x, dim=1), "write axis="),
        (lambda: lucid.fft.rfft(x, dim=1), "write axis="),
        (lambda: nn.LogSoftmax(dim=1), "write axis="),
        (lambda: nn.TransformerEncoderLayer(4, nhead=2), "write num_heads="),
    ],
)
def test_keywords(call, advice):
    with pytest.raises(TypeError, match=f"unexpected keyword.*{advice}"):
        call()


@pytest.mark.parametrize("call", [lambda: x.sum(dims_typo=0), lambda: x.sum("0")])
def test_other_type_errors_get_no_advice(call):
    with pytest.raises(TypeError) as caught:
        call()
    assert "PyTorch" not in str(caught.value)


@pytest.mark.parametrize(
    ("owner", "name", "advice"),
    [
        (x, "view", "x.reshape"),
        (lucid.Tensor, "view", "x.reshape"),
        (nn.Parameter(x), "numel", "x.size"),
        (lucid, "cat", "lucid.concatenate"),
        (lucid, "manual_seed", "lucid.random.seed"),
        (nn, "MultiheadAttention", "nn.MultiHeadAttention"),
        (nn.utils, "clip_grad_norm_", "write clip_grad_norm,"),
        (nn.init, "xavier_uniform_", "write xavier_uniform,"),
    ],
)
def test_names(owner, name, advice):
    assert not hasattr(owner, name)
    with pytest.raises(AttributeError, match=advice):
        getattr(owner, name)


def test_the_advice_names_what_exists():
    for module, table in spelling._NAMES.items():
        for name, ours in table.items():
            assert not hasattr(nn if module == "lucid.nn" else lucid, name)
            if ours.startswith(("lucid.", "nn.")):
                assert eval(ours.split("(")[0].split()[0]) is not None


def test_programs_can_still_take_the_names():
    class Counting:
        def numel(self):
            return self.size

    class Counted(lucid.Tensor, Counting):
        pass

    y = Counted([1.0, 2.0])
    y.dim = 7
    assert (y.numel(), y.dim) == (2, 7)


@pytest.mark.parametrize("function", [lucid.sum, F.softmax, lucid.fft.fft, lucid.Tensor.mean])
def test_functions_still_pickle(function):
    assert pickle.loads(pickle.dumps(function)) is function
