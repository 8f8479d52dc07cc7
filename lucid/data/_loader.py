"""`DataLoader`."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.context import BaseContext
from typing import Any, cast

import numpy as np

from lucid._base.checks import (
    check_choice,
    check_flag,
    check_int,
    check_number,
    check_optional_flag,
)
from lucid._base.generator import Generator
from lucid.data._collate import default_collate
from lucid.data._datasets import Indexable, IterableDataset, fetch_batch
from lucid.data._samplers import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    count_batches,
    in_batches,
    one_pass,
)
from lucid.data._seeding import EpochSeeds, SideStreams
from lucid.data._worker_process import Job, WorkerInfo
from lucid.data._workers import run_in_workers

__all__ = ["DataLoader"]

Collate = Callable[[list[Any]], Any]

_MAX_WORKERS = 1024
_MAX_PREFETCH = 1 << 20


def _is_iterable(value: object) -> bool:
    return isinstance(value, Iterable) or hasattr(type(value), "__getitem__")


def _context(value: str | BaseContext | None) -> BaseContext | None:
    if value is None or hasattr(value, "Process"):
        return cast("BaseContext | None", value)
    methods = multiprocessing.get_all_start_methods()
    return multiprocessing.get_context(str(check_choice("multiprocessing_context", value, methods)))


def _check_nesting(indices: object) -> None:
    """Raise if a sampler and a batch sampler were taken for each other."""
    if isinstance(indices, int | np.integer):
        raise TypeError(
            f"batch_sampler must yield lists of indices, got {indices}; pass it as sampler"
        )
    if isinstance(indices, list) and indices and isinstance(indices[0], list):
        raise TypeError("sampler must yield single indices, got a list; pass it as batch_sampler")


class _IndexedBatches:
    """Makes the batch for a task (number, indices)."""

    def __init__(self, dataset: Any, collate: Collate, streams: SideStreams) -> None:
        self.dataset, self.collate, self.streams = dataset, collate, streams

    def __call__(self, task: tuple[int, Sequence[int]]) -> Any:
        number, indices = task
        try:
            return self.streams.call(number, self._fetch, indices)
        except StopIteration as error:  # It would pass for the end of the epoch.
            raise RuntimeError("the data set or collate_fn raised StopIteration") from error
        except TypeError:
            _check_nesting(indices)  # Only now, since a data set may take any keys.
            raise

    def _fetch(self, indices: Sequence[int]) -> Any:
        if self.collate is default_collate:
            return fetch_batch(self.dataset, indices)
        return self.collate([self.dataset[index] for index in indices])


class _StreamedBatches:
    """Makes the next batch of an iterable data set, and raises StopIteration after the last."""

    def __init__(self, loader: "DataLoader", streams: SideStreams) -> None:
        self.dataset, self.collate, self.streams = loader.dataset, loader.collate_fn, streams
        self.batch_size, self.drop_last = loader.batch_size, loader.drop_last
        self.batches: Iterator[Any] | None = None

    def __call__(self, number: Any) -> Any:
        self.batches = self.batches or self._read()
        return self.streams.call(number, next, self.batches)

    def _read(self) -> Iterator[Any]:
        for samples in in_batches(iter(self.dataset), self.batch_size, self.drop_last):
            yield self.collate(samples)


class DataLoader(EpochSeeds):
    """Iterates over a data set in batches. Each `iter` is a pass of its own.

    Args:
        dataset: anything with `__getitem__` and `__len__`, or an iterable of samples.
        shuffle: visit the samples in a new order each pass.
        collate_fn: makes a batch of a list of samples. With the default, a data set that has
            `get_batch` is asked for whole batches.
        sampler: yields the indices to visit. `batch_sampler` yields whole lists of them.
        drop_last: leave out a last batch that is too short.
        seed: fixes each epoch's order and random transforms. Without it, `lucid.random.seed` does.
        num_workers: processes that make batches ahead of the loop, `prefetch_factor` each. Their
            number changes neither the order nor what `lucid.random` gives a batch.
        timeout: the seconds to wait for a worker's batch; 0 waits for ever.
        worker_init_fn: is called in each worker with its number.
        multiprocessing_context: a start method such as "spawn", or a context.
        generator: gives each epoch its order and random transforms, in place of `seed`.
    """

    default_collate = staticmethod(default_collate)

    def __init__(
        self,
        dataset: Indexable | Iterable[Any],
        batch_size: int = 1,
        shuffle: bool = False,
        collate_fn: Collate | None = None,
        *,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        drop_last: bool = False,
        seed: int | None = None,
        num_workers: int = 0,
        prefetch_factor: int = 2,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.dataset: Any = dataset
        self.shuffle = check_optional_flag("shuffle", shuffle)
        self.drop_last = check_flag("drop_last", drop_last)
        self.batch_size = check_int("batch_size", batch_size, 1)
        self.num_workers = check_int("num_workers", num_workers, 0, _MAX_WORKERS)
        self.prefetch_factor = check_int("prefetch_factor", prefetch_factor, 1, _MAX_PREFETCH)
        self.timeout = check_number("timeout", timeout, 0, open_high=True)
        self._set_seed(seed, generator)
        for name, function in (("collate_fn", collate_fn), ("worker_init_fn", worker_init_fn)):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be callable, got {function!r}")
        self.collate_fn = self.default_collate if collate_fn is None else collate_fn
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = _context(multiprocessing_context)
        for name, order in (("sampler", sampler), ("batch_sampler", batch_sampler)):
            if order is not None and not _is_iterable(order):
                raise TypeError(f"{name} must be iterable, got {order!r}")
        self.sampler = sampler
        self.batch_sampler: Any = self._choose_batches(batch_sampler)

    def _choose_batches(self, batch_sampler: Any) -> Any:
        """The source of each batch's indices; None for an iterable data set."""
        dataset = self.dataset
        orders = {
            "shuffle": self.shuffle,
            "sampler": self.sampler is not None,
            "batch_sampler": batch_sampler is not None,
        }
        given = " and ".join(name for name, is_given in orders.items() if is_given)
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__"):
            if not isinstance(dataset, Iterable):
                raise TypeError(f"dataset must be indexable or iterable, got {dataset!r}")
            if given:
                raise ValueError(f"an iterable data set sets its own order, got {given}")
            return None
        if sum(map(bool, orders.values())) > 1:
            raise ValueError(f"give only one of shuffle, sampler and batch_sampler, got {given}")
        if batch_sampler is not None:
            if self.batch_size != 1 or self.drop_last:
                raise ValueError(
                    "batch_sampler sets the batches itself, "
                    f"got batch_size={self.batch_size} and drop_last={self.drop_last} too"
                )
            return batch_sampler
        if self.sampler is None:
            self.sampler = RandomSampler(dataset) if self.shuffle else SequentialSampler(dataset)
        return BatchSampler(self.sampler, self.batch_size, self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass epoch `epoch`, for the sampler too. This is for resuming."""
        super().set_epoch(epoch)
        if hasattr(self.batch_sampler, "set_epoch"):
            self.batch_sampler.set_epoch(epoch)

    def __len__(self) -> int:
        if self.batch_sampler is None:
            return count_batches(len(self.dataset), self.batch_size, self.drop_last)
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        # Stream 0 sets the order, and stream n makes batch n.
        streams = SideStreams(self._next_seed())
        make: Callable[[Any], Any]
        tasks: Iterator[Any]
        workers = self.num_workers
        if self.batch_sampler is None:
            make = _StreamedBatches(self, streams)
            tasks = itertools.count(1)
            workers = workers if getattr(self.dataset, "sharded", False) else min(workers, 1)
        else:
            make = _IndexedBatches(self.dataset, self.collate_fn, streams)
            tasks = enumerate(one_pass(streams.call(0, iter, self.batch_sampler)), 1)
        if not workers:
            return map(make, tasks)
        seeds = np.random.SeedSequence(streams.seed, spawn_key=(1,)).generate_state(workers)
        jobs = [
            Job(WorkerInfo(number, workers, int(seed), self.dataset), self.worker_init_fn, make)
            for number, seed in enumerate(seeds)
        ]
        return run_in_workers(
            jobs,
            tasks,
            prefetch=self.prefetch_factor,
            timeout=self.timeout or None,
            context=self.multiprocessing_context or multiprocessing.get_context(),
        )
