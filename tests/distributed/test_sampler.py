import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from lucid.data import BatchSampler, DataLoader, LengthBucketSampler, RandomSampler
from lucid.distributed import DistributedSampler


def shares_of(make_source, ranks, epoch=0, **options):
    """What each rank gets, when the library's generator differs between them."""
    shares = []
    for rank in range(ranks):
        lucid.random.seed(rank)
        sampler = DistributedSampler(make_source(), ranks, rank, **options)
        sampler.set_epoch(epoch)
        shares.append(list(sampler))
        assert len(shares[-1]) == len(sampler)
    return shares


@given(st.integers(0, 40), st.integers(1, 7), st.booleans())
def test_shares_cover_the_data(size, ranks, shuffle):
    def joined(**options):
        shares = shares_of(lambda: range(size), ranks, shuffle=shuffle, **options)
        return {len(share) for share in shares}, sorted(i for share in shares for i in share)

    steps, indices = joined()
    assert steps == {-(-size // ranks)} and set(indices) == set(range(size))
    steps, indices = joined(drop_last=True)
    assert steps == {size // ranks} and len(set(indices)) == len(indices)
    assert joined(even=False)[1] == list(range(size))


def test_unshuffled_shares_are_dealt_in_turn():
    assert shares_of(lambda: range(7), 3, shuffle=False) == [[0, 3, 6], [1, 4, 0], [2, 5, 1]]


def test_order_depends_on_seed_and_epoch_but_not_on_the_number_of_ranks():
    sampler = DistributedSampler(range(30))
    first, second = list(sampler), list(sampler)
    assert first != second and first != list(DistributedSampler(range(30), seed=1))
    assert shares_of(lambda: range(30), 3, epoch=1) == [second[rank::3] for rank in range(3)]
    loader = DataLoader(range(30), 30, sampler=sampler)
    loader.set_epoch(1)
    assert next(iter(loader)).tolist() == second


@given(st.integers(0, 60), st.integers(1, 5), st.sampled_from([None, 3]), st.booleans())
def test_batch_samplers_give_every_rank_as_many_steps(size, ranks, seed, by_length):
    def make():
        if by_length:
            return LengthBucketSampler(np.arange(size) % 11, 4, seed=seed)
        return BatchSampler(RandomSampler(range(size), seed=seed), 4)

    shares = shares_of(make, ranks, epoch=2)
    assert len({len(share) for share in shares}) == 1
    assert {i for share in shares for batch in share for i in batch} == set(range(size))


def test_batches_of_one_step_are_about_equally_long():
    lengths = np.random.default_rng(0).integers(1, 200, 960)
    shares = shares_of(lambda: LengthBucketSampler(lengths, 8), 3)
    work = lengths[np.array(shares)].sum(axis=2)
    assert work.max(axis=0).sum() < 1.05 * work.mean(axis=0).sum()
    assert work[0].tolist() != sorted(work[0])
    assert shares != shares_of(lambda: LengthBucketSampler(lengths, 8), 3, epoch=1)


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"dataset": iter([])}, TypeError, "dataset must be"),
        ({"num_replicas": 0}, ValueError, "num_replicas must be at least 1"),
        ({"num_replicas": 2, "rank": 2}, ValueError, "rank must be at most 1"),
        ({"seed": None}, TypeError, "seed must be an integer"),
        ({"drop_last": True, "even": False}, ValueError, "even=False"),
    ],
)
def test_bad_arguments(options, error, complaint):
    with pytest.raises(error, match=complaint):
        DistributedSampler(**{"dataset": range(4), **options})


def test_a_share_of_an_endless_order_is_drawn_as_it_is_needed():
    whole = next_few(RandomSampler(range(9), True, 10**15), 1, 0, 10_000)
    lucid.random.seed(1)
    assert next_few(RandomSampler(range(9), True, 10**15), 2, 1, 5000) == whole[1::2]


def next_few(order, shares, rank, count):
    return list(itertools.islice(DistributedSampler(order, shares, rank), count))
