"""Random programs, compiled and eager."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lucid
from lucid import _kernels
from lucid._compile import plan
from lucid.nn import functional as F
from tests.compile.support import assert_same, passes, tensor


def _axis(x, draw):
    return draw.randrange(x.ndim)


def _like(x, pool, draw):
    """One of the pool that broadcasts to the shape of `x`, or a part of `x`."""
    fits = [
        y
        for y in pool
        if y.ndim <= x.ndim
        and all(m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1], strict=False))
    ]
    return draw.choice(fits) if fits and draw.random() < 0.85 else x.mean(_axis(x, draw), True)


def _index(x, draw):
    def part(size):
        start = draw.randrange(size)
        return draw.choice([slice(None), start, slice(start, None), slice(0, start + 1, 2)])

    return tuple([part(size) for size in x.shape[: draw.randint(1, x.ndim)]])


def _written(x, y, draw):
    out, index = (x * 1 if draw.random() < 0.6 else lucid.zeros_like(x)), _index(x, draw)
    out[index] = x[index] * y.mean()
    before = out.clone() if draw.random() < 0.3 else 0
    out[_index(x, draw)] = draw.choice([0.5, y.sum()])
    return out + before


def _updated(x, y, draw):
    out = x + 1
    view = out[_index(x, draw)] if draw.random() < 0.5 else out
    view *= 0.5
    out += y
    return out + view.sum()


def _unrecorded(x, y, draw):
    with lucid.no_grad():
        scale = x * y
        view = scale[..., :1] if draw.random() < 0.5 else scale
        scale += 1
    return x * view


def _gated(x, y, draw):
    parts = x.chunk(2, _axis(x, draw))
    return parts[0].sigmoid() * parts[-1].tanh() if parts[0].shape == parts[-1].shape else parts[-1]


def _attended(x, y, draw):
    return F.softmax(x @ x.swapaxes(-1, -2), -1) @ (x * y) if x.ndim > 1 else (x @ x) * x


def _merged(x, y, draw):
    return x.swapaxes(0, _axis(x, draw)).reshape(-1, x.shape[-1]) * 2


MOVES = [
    lambda x, y, draw: x + y,
    lambda x, y, draw: y - x * 0.5,
    lambda x, y, draw: x * y,
    lambda x, y, draw: x / (y * y + 1),
    lambda x, y, draw: lucid.maximum(x, y) - lucid.minimum(y, 0.1),
    lambda x, y, draw: lucid.where((x > 0.01) ^ ~(y <= 0.21), x, y),
    lambda x, y, draw: x.masked_fill((y >= 0.11) | (x < -0.51), -2.0) * (y != 0.123),
    lambda x, y, draw: draw.choice([lucid.tanh, lucid.sigmoid, lucid.sin, lucid.cos, lucid.erf])(x),
    lambda x, y, draw: draw.choice([F.relu, F.gelu, F.silu, F.elu, F.leaky_relu, F.softplus])(x),
    lambda x, y, draw: draw.choice([lucid.sqrt, lucid.log, lucid.rsqrt, lucid.log1p])(abs(x) + 0.5),
    lambda x, y, draw: (-x.clip(-0.7, draw.choice([0.6, None]))).tanh().exp() + x.tanh().expm1(),
    lambda x, y, draw: (x.tanh() + 2) ** draw.choice([1, 2, 3, 0.5, -0.5, -1, 1.5]),
    lambda x, y, draw: x.sum(_axis(x, draw), draw.random() < 0.7) * 0.3,
    lambda x, y, draw: x - x.mean(),
    lambda x, y, draw: x * x.var(_axis(x, draw), True, correction=0),
    lambda x, y, draw: draw.choice([F.softmax, F.log_softmax])(x, _axis(x, draw)),
    lambda x, y, draw: draw.choice([F.layer_norm, F.rms_norm])(x, x.shape[-1:], eps=0.1),
    lambda x, y, draw: x[_index(x, draw)],
    lambda x, y, draw: x.swapaxes(_axis(x, draw), -1),
    lambda x, y, draw: y.broadcast_to(x.shape),
    lambda x, y, draw: x.unsqueeze(_axis(x, draw)) if x.ndim < 4 else x.flatten(1),
    lambda x, y, draw: lucid.stack([x, x * y], _axis(x, draw)) if x.ndim < 5 else x,
    lambda x, y, draw: lucid.concatenate([x + y, x], _axis(x, draw)),
    lambda x, y, draw: F.dropout(x, 0.3),
    lambda x, y, draw: x + lucid.random.randn(*x.shape).astype(x.dtype),
    lambda x, y, draw: x.detach() * y,
    lambda x, y, draw: x.clone(),
    lambda x, y, draw: x.cumsum(_axis(x, draw)) * 0.3,
    lambda x, y, draw: x[::-1] + y,
    *(_written, _updated, _unrecorded, _gated, _attended, _merged),
]


def random_program(seed, weights):
    """A loop whose body is drawn from the seed, and the same in each round."""

    def projected(x, draw):
        weight, bias = weights[draw.randrange(2)], weights[2]
        if x.shape[-1] > len(bias):
            return x[..., : len(bias)]
        part, form = weight[:, : x.shape[-1]], draw.randrange(4)
        if form == 3:
            return x @ part[0] if x.ndim > 1 else x
        return x @ part.T if form == 2 else F.linear(x, part, bias if form else None)

    def function(*inputs):
        outer = random.Random(seed)
        carried, outputs = inputs[0], []
        for turn in range(outer.choice([1, 2, 4])):
            draw = random.Random(seed)
            pool = [
                carried,
                inputs[1][turn],
                inputs[2],
                weights[2],
                weights[3][inputs[3]],
                F.embedding(inputs[3], weights[3], 1),
            ]
            for _ in range(draw.randint(2, 12)):
                x = draw.choice(pool[-2:] + pool)
                if draw.random() < 0.25:
                    made = projected(x, draw)
                else:
                    made = draw.choice(MOVES)(x, _like(x, pool, draw), draw)
                if made.size < 20_000:
                    pool.append(made if made.ndim else made.reshape(1))
            carried = (carried + _like(carried, pool[6:], draw)).tanh()
            outputs += [pool[-1], draw.choice(pool)]
        return carried, outputs

    return function


def compare(seed):
    draw = random.Random(seed)
    batch, width = draw.choice([1, 2, 5, 17, 70]), draw.choice([1, 3, 16, 21, 70])
    dtype = "float64"
    shapes = (width, width), (width, width), (width,), (6, width)
    weights = [
        tensor(at, *shape, dtype=dtype, grad=draw.random() < 0.8) for at, shape in enumerate(shapes)
    ]
    weights[1].data = np.asfortranarray(weights[1].data)
    for weight in weights[:2]:
        weight.data /= np.sqrt(width)
    function = random_program(seed, weights)
    compiled = lucid.compile(function, strict=True)
    used = None if draw.random() < 0.6 else draw.sample(range(3), 2)
    _kernels.set_isa(draw.choice(_kernels.supported_isas()))
    tracked = [draw.random() < 0.7 for _ in range(3)]
    for turn in range(2):
        shapes = (batch, width), (4, batch, width), (batch, 3, width)
        inputs = [
            tensor(turn * 9 + at + 4, *shapes[at], dtype=dtype, grad=tracked[at]) for at in range(3)
        ]
        inputs.append(lucid.Tensor(np.random.default_rng(turn).integers(6, size=batch)))
        lucid.set_num_threads(1)
        found = passes(compiled, inputs, weights, used)
    assert_same(found, passes(function, inputs, weights, used), 1e-7)
    lucid.set_num_threads(3)
    for one, other in zip(passes(compiled, inputs, weights, used), found, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.fixture(autouse=True)
def every_run_of_steps_is_compiled(monkeypatch):
    monkeypatch.setattr(plan, "FEWEST_STEPS", 1)


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_results_and_gradients_are_eager_ones_on_any_number_of_threads(seed):
    compare(seed)
