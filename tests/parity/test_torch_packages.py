"""What other packages use of PyTorch beyond its manual, against PyTorch."""

import importlib
import pickle

import numpy as np
import pytest

import lucid.torch
from tests.parity.test_torch_optim import in_both

torch = pytest.importorskip("torch")


def noise(t, *shape):
    return t.from_numpy(np.random.default_rng(shape).standard_normal(shape).astype("f"))


def private(t, name):
    return importlib.import_module(f"{t.__name__}.{name}")


def cell(t, name, gates):
    state = (noise(t, 3, 2), noise(t, 3, 2) + 1) if gates == 4 else noise(t, 3, 2)
    weights = noise(t, 2 * gates, 4), noise(t, 2 * gates, 2), noise(t, 2 * gates)
    return getattr(t._VF, name)(noise(t, 3, 4), state, *weights, weights[2] * 2)


def grouped(t):
    first = [t.ones(1), t.ones(2).double(), t.ones(3)]
    group = private(t, "utils._foreach_utils")._group_tensors_by_device_and_dtype
    found = group([first, [], [x * 2 for x in first]], with_indices=True)
    return [found[t.device("cpu"), dtype] for dtype in (t.float32, t.float64)]


def real_views(t):
    lists = [[t.ones(2), t.ones(2) * 2j], [t.ones(2), t.ones(2) * 3j]]
    private(t, "optim.optimizer")._view_as_real(*lists)
    return lists


def conv_gradients(t):
    x, w, out = noise(t, 2, 4, 7, 7), noise(t, 6, 2, 3, 3), noise(t, 2, 6, 4, 4)
    with t.no_grad():
        of_input = t.nn.grad.conv2d_input(x.shape, w, out, 2, 1, groups=2)
        return of_input, t.nn.grad.conv2d_weight(x, w.shape, out, stride=2, padding=1, groups=2)


def strided_parts(t):
    row = noise(t, 3, 4)[1].detach().requires_grad_()
    (window := row.as_strided((2, 2), (1, 1))).square().sum().backward()
    return window.detach(), row.grad, t.as_strided(noise(t, 3, 4)[1:, 2].detach(), (), ())


def restored(t):
    leaf = noise(t, 3).requires_grad_()
    hidden = leaf * 2
    with t.no_grad():
        hidden.set_(t.arange(3.0))
    hidden.square().sum().backward()
    return hidden.detach(), leaf.grad


def weakly_keyed(t):
    notes, first, second = private(t, "utils.weak").WeakIdKeyDictionary(), t.ones(2), t.ones(2)
    notes[first], notes[second] = 1, 2
    before = notes[first], t.ones(2) in notes, len(notes)
    del first
    return before, list(notes.values()), next(iter(notes)) is second


IDIOMS = {
    "a weak dictionary": weakly_keyed,
    "fork": lambda t: t.jit.wait(t.jit.fork(t.add, noise(t, 2), other=3)),
    "the arguments of to": lambda t: [
        str(t._C._nn._parse_to(*args, **options))
        for args, options in [
            (["cpu", t.half, True], {}),
            ([t.ones(1).long()], {}),
            ([], {"dtype": t.double}),
        ]
    ],
    "set_ keeps the graph": restored,
    "as_strided of a detached part": strided_parts,
    "NumPy's scalars keep their dtypes": lambda t: [
        str(x.dtype)
        for x in (
            t.tensor(np.log(2)),
            t.tensor([np.float64(1), 2.0]),
            t.tensor(data=[np.uint8(3)]),
            t.as_tensor(np.int32(3)),
            t.asarray(np.float64(2)),
            t.ones(1) * np.float64(2),
        )
    ],
    "the older addmm": lambda t: (
        t.addmm(0.5, noise(t, 2, 2), 3, noise(t, 2, 3), noise(t, 3, 2)),
        noise(t, 2, 2).addmm_(0.5, 3, noise(t, 2, 3), noise(t, 3, 2)),
    ),
    "foreach by keyword": lambda t: (
        t._foreach_mul([noise(t, 2)], scalar=3),
        t._foreach_add([noise(t, 2)], other=[t.ones(2)], alpha=2),
        t._foreach_div([noise(t, 2)], scalars=[4]),
        t._foreach_addcmul([noise(t, 2)], tensor1=[noise(t, 2)], tensor2=[t.ones(2)], value=2),
        t._foreach_addcmul([noise(t, 2)], [noise(t, 2)], [t.ones(2)], scalars=[3]),
    ),
    "pickled functions": lambda t: [
        pickle.loads(pickle.dumps(f))(noise(t, 2)) for f in (t.tanh, t.sum, t.abs)
    ],
    "cells": lambda t: [
        cell(t, f"{name}_cell", gates)
        for name, gates in (("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1))
    ],
    "private functions": lambda t: (
        t._weight_norm(noise(t, 3, 4), noise(t, 3, 1)),
        t._softmax(noise(t, 3, 4), 0, False),
        t._shape_as_tensor(noise(t, 3, 4)),
        t._utils._flatten_dense_tensors([noise(t, 2, 2), noise(t, 3)]),
        t._utils._unflatten_dense_tensors(noise(t, 7), [noise(t, 2, 2), noise(t, 3)]),
    ),
    "groups of tensors": grouped,
    "real views": real_views,
    "a convolution's gradients": conv_gradients,
}


@pytest.mark.parametrize("name", IDIOMS)
def test_idioms(name):
    in_both(IDIOMS[name])


def test_a_storage_can_only_be_emptied_and_restored():
    x = lucid.torch.arange(4.0)
    x.storage().resize_(0).resize_(4)
    assert x.tolist() == [0, 1, 2, 3]
    with pytest.raises(NotImplementedError, match="resize_"):
        x.storage().resize_(8)


def test_each_placeholder_stands_for_a_name_of_pytorch():
    from lucid.torch._lacking import _NAMES

    # The others take long to import, or need further packages.
    for path in ("torch", "torch.cuda", "torch.jit", "torch.nn.parallel", "torch.utils.data"):
        module = importlib.import_module(path)
        assert [name for name in _NAMES[path].split() if not hasattr(module, name)] == []


def test_weights_load_from_where_pytorch_keeps_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    url, hub = "https://example.invalid/models/net-01ab.pth?download=1", lucid.torch.hub
    assert hub.get_dir() == torch.hub.get_dir()
    monkeypatch.setenv("LUCID_WEIGHTS_OFFLINE", "1")
    with pytest.raises(OSError, match=r"checkpoints.net-01ab\.pth"):
        hub.load_state_dict_from_url(url)
    (folder := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    torch.save({"w": torch.arange(3)}, folder / "net-01ab.pth")
    assert lucid.torch.utils.model_zoo.load_url(url)["w"].tolist() == [0, 1, 2]
