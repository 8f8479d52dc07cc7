"""`DistributedSampler`."""

import itertools
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_int
from lucid.data import LengthBucketSampler, RandomSampler, Sampler, SequentialSampler
from lucid.data._samplers import count_batches, in_batches
from lucid.data._seeding import SideStreams
from lucid.distributed import _job

__all__ = ["DistributedSampler"]

# Items are taken from the sampler this many at a time.
_CHUNK = 4096


class DistributedSampler(Sampler):
    """This rank's share of a data set's indices, or of whatever a `lucid.data.Sampler` yields.

    All ranks draw the same order, from `seed` and the epoch, and deal it out in turn. Around a
    batch sampler it is a batch sampler. The batches of a `LengthBucketSampler` are dealt so that
    those of one step are about equally long, since a step takes as long as its slowest rank.

    Args:
        num_replicas, rank: the number of shares and which to take; by default, the job's.
        shuffle: visit a data set in a new order each pass. A sampler has its own order.
        drop_last: even out the shares by leaving out the last few items, instead of repeating the
            first few.
        even: with False nothing is repeated or left out, and shares may differ by one item. That
            suits evaluation, and not training.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        *,
        even: bool = True,
    ) -> None:
        if not isinstance(dataset, Sized):
            raise TypeError(
                f"dataset must be a data set or a sampler with a length, "
                f"got {type(dataset).__name__}"
            )
        self.dataset, self.shuffle = dataset, check_flag("shuffle", shuffle)
        self.drop_last, self.even = check_flag("drop_last", drop_last), check_flag("even", even)
        if drop_last and not even:
            raise ValueError("drop_last evens out the shares, got even=False too")
        shares = _job.world_size() if num_replicas is None else num_replicas
        self.num_replicas = check_int("num_replicas", shares, 1)
        self.rank = check_int("rank", _job.rank() if rank is None else rank, 0, shares - 1)
        self.seed = check_int("seed", seed, 0)

    def __iter__(self) -> Iterator[Any]:
        order: Any = self.dataset
        if not isinstance(order, Sampler):
            order = RandomSampler(order) if self.shuffle else SequentialSampler(order)
        order.set_epoch(self.epoch)
        seed = self._next_seed()
        # A sampler with no seed draws from the library's generator, which differs between ranks.
        stream = SideStreams(seed).stream(0)
        chunks = in_batches(stream.run(iter, order), max(_CHUNK, self.num_replicas), False)
        first = stream.run(next, chunks, [])
        later = iter(lambda: stream.run(next, chunks, []), [])
        items: Iterator[Any] = itertools.chain(first, itertools.chain.from_iterable(later))
        if self.even:
            padded = itertools.chain(items, itertools.cycle(first))
            items = itertools.islice(padded, len(self) * self.num_replicas)
            if isinstance(order, LengthBucketSampler) and order.shuffle and self.num_replicas > 1:
                items = self._in_level_steps(items, order.lengths, np.random.default_rng(seed))
        return itertools.islice(items, self.rank, None, self.num_replicas)

    def __len__(self) -> int:
        if self.even:
            return count_batches(len(self.dataset), self.num_replicas, self.drop_last)
        return len(range(self.rank, len(self.dataset), self.num_replicas))

    def _in_level_steps(
        self, batches: Iterator[list[int]], lengths: Array, random: np.random.Generator
    ) -> Iterator[list[int]]:
        by_work = sorted(batches, key=lambda batch: lengths[batch].sum())
        steps = list(in_batches(iter(by_work), self.num_replicas, False))
        random.shuffle(steps)
        return itertools.chain.from_iterable(steps)
