import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from lucid import data

RANDOM_SAMPLERS = [
    lambda **seed: data.RandomSampler(range(30), **seed),
    lambda **seed: data.SubsetRandomSampler(range(30), **seed),
    lambda **seed: data.WeightedRandomSampler([1] * 30, 30, **seed),
    lambda **seed: data.LengthBucketSampler(range(30), 2, **seed),
    lambda **seed: data.BatchSampler(data.RandomSampler(range(30), **seed), 4),
]


@pytest.mark.parametrize("make", RANDOM_SAMPLERS)
def test_a_seeded_order_depends_on_seed_and_epoch_alone(make):
    sampler, resumed = make(seed=1), make(seed=1)
    first, second = list(sampler), list(sampler)
    assert len(first) == len(sampler)
    assert first != second
    lucid.random.seed(99)
    resumed.set_epoch(1)
    assert list(resumed) == second
    assert list(make(seed=1)) == first != list(make(seed=2))


@pytest.mark.parametrize("make", RANDOM_SAMPLERS)
def test_an_unseeded_order_follows_the_library_seed(make):
    sampler, orders = make(), []
    for seed in (1, 1, 2):
        lucid.random.seed(seed)
        orders.append(list(sampler))
    assert orders[0] == orders[1] != orders[2]


def test_random_sampler_counts():
    assert Counter(data.RandomSampler("abcd", num_samples=12)) == dict.fromkeys(range(4), 3)
    assert len(set(data.RandomSampler(range(100), replacement=True))) < 100
    assert list(data.RandomSampler([])) == []
    assert sorted(data.SubsetRandomSampler([5, 3, 9])) == [3, 5, 9]


def test_weights_set_the_frequencies():
    counts = Counter(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert counts[1] == 0
    assert counts[2] == pytest.approx(3000, abs=120)
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


@given(st.lists(st.integers(0, 9), max_size=40), st.integers(1, 7), st.booleans(), st.booleans())
def test_buckets_use_each_sample_once(lengths, batch_size, shuffle, drop_last):
    sampler = data.LengthBucketSampler(lengths, batch_size, shuffle, drop_last, bucket_batches=2)
    batches = list(sampler)
    used = [index for batch in batches for index in batch]
    assert len(batches) == len(sampler)
    assert len(set(used)) == len(used) == len(lengths) - drop_last * (len(lengths) % batch_size)
    for batch in batches:
        assert [lengths[i] for i in batch] == sorted((lengths[i] for i in batch), reverse=True)


def test_buckets_need_little_padding():
    lengths = np.random.default_rng(0).integers(1, 200, 2000)
    batches = list(data.LengthBucketSampler(lengths, 16))
    assert sum(lengths[batch].max() * len(batch) for batch in batches) < 1.05 * lengths.sum()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: data.WeightedRandomSampler([1, -1, 1], 1), "none negative"),
        (lambda: data.WeightedRandomSampler([0, 0], 1), "not all zero"),
        (lambda: data.WeightedRandomSampler([1, np.nan], 1), "finite"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, False), "num_samples must be at most 1"),
        (lambda: data.LengthBucketSampler([1, -2], 1), "lengths must be at least 0"),
        (lambda: data.LengthBucketSampler([1.5], 1), "lengths must be a sequence of integers"),
        (lambda: data.BatchSampler([1], 0), "batch_size must be at least 1"),
        (lambda: data.RandomSampler([1], seed=-1), "seed must be at least 0"),
        (lambda: list(data.RandomSampler([], num_samples=1)), "must not be empty"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    "sampler",
    [
        data.RandomSampler(range(5), True, 10**15),
        data.RandomSampler(range(5), False, 10**15),
        data.WeightedRandomSampler([1, 2, 3, 4, 5], 10**15),
    ],
)
def test_indices_are_drawn_as_they_are_needed(sampler):
    assert set(itertools.islice(sampler, 500)) == set(range(5))


def test_a_few_of_very_many_need_no_permutation():
    assert len(set(data.RandomSampler(range(10**14), num_samples=50))) == 50


def test_drawing_in_portions_gives_the_numbers_of_one_draw():
    count, chances = 40_001, [0.125, 0.5, 0.375]
    first, second = (np.random.default_rng((3, 0)) for _ in range(2))
    assert (
        list(data.RandomSampler(range(7), True, count, seed=3))
        == first.integers(7, size=count).tolist()
    )
    assert (
        list(data.WeightedRandomSampler(chances, count, seed=3))
        == second.choice(3, count, p=chances).tolist()
    )
