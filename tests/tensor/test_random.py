import json

import numpy as np
import pytest

import lucid
from lucid import random

COUNT = 40_000


def draws():
    return [random.rand(2).tolist(), random.randn(3).tolist(), random.permutation(9).tolist()]


def test_a_seed_or_a_state_repeats_the_stream_and_numpys_is_untouched():
    position = np.random.get_state()[2]
    random.seed(5)
    first, state, second = draws(), json.dumps(random.get_state()), draws()
    random.set_state(json.loads(state))
    assert draws() == second != first
    random.seed(5)
    assert draws() == first and random.get_seed() == 5
    assert np.random.get_state()[2] == position


@pytest.mark.parametrize(
    ("draw", "mean", "std"),
    [
        (lambda: random.rand(COUNT), 0.5, 12**-0.5),
        (lambda: random.randn((COUNT,)), 0, 1),
        (lambda: random.uniform(-3, 1, COUNT), -1, 4 * 12**-0.5),
        (lambda: random.normal(2, 3, COUNT), 2, 3),
        (lambda: random.normal(lucid.full(COUNT, 2.0), 3), 2, 3),
        (lambda: random.randint(2, 4, COUNT), 2.5, 0.5),
        (lambda: random.bernoulli(lucid.full(COUNT, 0.2)), 0.2, 0.4),
        (lambda: random.multinomial([4, 0, 1], COUNT, replacement=True), 0.4, 0.8),
        (lambda: random.multinomial(np.tile([4, 0, 1], (COUNT, 1)), 2)[:, 0], 0.4, 0.8),
    ],
)
def test_moments(draw, mean, std):
    values = draw().data
    assert values.shape == (COUNT,) and values.dtype in (np.float32, np.int64)
    assert values.mean() == pytest.approx(mean, abs=0.02 * std)
    assert values.std() == pytest.approx(std, rel=0.02)


def test_shapes_and_bounds():
    assert random.uniform().shape == random.randint(0, 5).shape == random.normal().shape == (1,)
    assert random.rand().shape == () and random.randn(2, 0, requires_grad=True).is_leaf
    assert random.rand(COUNT, dtype=lucid.Half).max() < 1
    assert sorted(random.permutation(9).tolist()) == list(range(9))
    assert sorted(random.multinomial(np.array([1e-300, 0, 1e300, 1]), 3).tolist()) == [0, 2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random.seed(-1), "seed must be at least 0"),
        (lambda: random.uniform(1, 0), "high must be in"),
        (lambda: random.randint(3, 3), "high must be at least 4"),
        (lambda: random.normal(0, -1), "std must be"),
        (lambda: random.bernoulli([0.5, 2]), r"probs must be in \[0, 1\], got 2"),
        (lambda: random.multinomial([1, -1]), "at least 0, got -1"),
        (lambda: random.multinomial([1, 0], 2), "2 positive weights in each row, got 1"),
        (lambda: random.set_state({"state": 1}), "state must come from get_state"),
    ],
)
def test_bad_input_is_refused_before_anything_is_drawn(call, message):
    state = random.get_state()
    with pytest.raises(ValueError, match=message):
        call()
    assert random.get_state() == state
