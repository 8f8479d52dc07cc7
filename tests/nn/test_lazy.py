import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import nn, optim
from tests.support import assert_close, noise

CASES = [
    ("Linear", (3,), {}, (2, 5, 4)),
    *[(f"Conv{n}d", (6, 2), {"groups": 2}, (2, 4, *[3] * n)) for n in (1, 2, 3)],
    ("Conv2d", (6, 2), {"bias": False}, (4, 3, 3)),
    *[(f"ConvTranspose{n}d", (6, 2), {"groups": 2}, (2, 4, *[3] * n)) for n in (1, 2, 3)],
    *[(f"BatchNorm{n}d", (), {}, (2, 4, *[3] * n)) for n in (1, 2, 3)],
    ("BatchNorm1d", (), {"affine": False, "momentum": None}, (3, 4)),
]


@pytest.mark.parametrize(("name", "args", "options", "shape"), CASES)
@pytest.mark.parametrize("loads", [False, True])
def test_becomes_the_plain_layer(name, args, options, shape, loads):
    lazy, x = getattr(nn, f"Lazy{name}")(*args, **options), lucid.tensor(noise(0, *shape))
    lazy.load_state_dict(lazy.state_dict())
    lazy = pickle.loads(pickle.dumps(lazy))
    lucid.random.seed(1)
    plain = getattr(nn, name)(4, *args, **options)
    expected = plain(x)
    lucid.random.seed(1 + loads)
    if loads:
        lazy.load_state_dict(plain.state_dict())
    else:
        assert_close(lazy(x), expected, 0)
    assert type(lazy) is type(plain) and repr(lazy) == repr(plain)
    np.testing.assert_equal(lazy.state_dict(), plain.state_dict())


def test_an_earlier_optimizer_dtype_and_subclass_hold():
    class Doubled(nn.LazyLinear):
        def forward(self, x):
            return 2 * super().forward(x)

    layer = Doubled(3).to("float64")
    optimizer = optim.SGD(layer, lr=1)
    layer(lucid.ones(1, 2)).sum().backward()
    before = layer.weight.numpy()
    optimizer.step()
    assert type(layer) is Doubled and before.dtype == np.float64
    assert_close(layer.weight, before - 2)


def test_a_failed_call_or_load_leaves_it_lazy():
    model = nn.Sequential(nn.LazyConv1d(2, 3, groups=2), nn.Linear(1, 1))
    state = nn.Sequential(nn.Conv1d(4, 2, 3, groups=2), nn.Linear(2, 1)).state_dict()
    for call, message in (
        (lambda: model(lucid.ones(1, 3, 3)), "must give in_channels a size"),
        (lambda: model(lucid.ones(1, 4, 2)), "larger than"),
        (lambda: model.load_state_dict(state), "'1.weight' must have shape"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
        assert type(model[0]) is nn.LazyConv1d and model[0].weight.size == 0
    assert model(lucid.ones(1, 6, 3)).shape == (1, 2, 1)


@pytest.mark.parametrize("duplicate", [lambda layer: layer, copy.deepcopy])
def test_initialising_is_refused_until_it_would_last(duplicate):
    layer = duplicate(nn.LazyLinear(3))
    with pytest.raises(ValueError, match="call or load the layer first"):
        nn.init.xavier_uniform(layer.weight)
    with pytest.raises(ValueError, match="call or load the layer first"):
        nn.init.constant(layer.bias, 2)
    layer(lucid.ones(4))
    nn.init.constant(layer.bias, 2)
    assert layer.bias.tolist() == [2, 2, 2]
