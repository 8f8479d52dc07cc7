"""`DataLoader`, on lucid's worker processes."""

import itertools
import multiprocessing
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

from lucid._base.generator import draw_from
from lucid._base.generator import generator as shared_generator
from lucid.data._loader import _context
from lucid.data._samplers import count_batches, in_batches, one_pass
from lucid.data._worker_process import Job, WorkerInfo, get_worker_info
from lucid.data._workers import Workers, run_in_workers
from lucid.torch._errors import missing_from
from lucid.torch._ops.draws import Generator, default_generator, source
from lucid.torch.utils.data._collate import default_collate, default_convert
from lucid.torch.utils.data.dataset import Dataset as Dataset
from lucid.torch.utils.data.dataset import IterableDataset, collated_at, samples_at
from lucid.torch.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from lucid.torch.utils.data.sampler import Sampler as Sampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

T_co = TypeVar("T_co", covariant=True)
_collate_fn_t = Callable[[Any], Any]
_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")


class _IndexedBatches:
    """Makes the batch for a task (number, what the sampler gave)."""

    def __init__(self, loader: "DataLoader[Any]") -> None:
        self.dataset, self.collate = loader.dataset, loader.collate_fn
        self.batches = loader.batch_sampler is not None

    def __call__(self, task: tuple[int, Any]) -> Any:
        indices = task[1]
        if not self.batches:
            return self.collate(self.dataset[indices])
        batch = collated_at(self.dataset, indices) if self.collate is default_collate else None
        return self.collate(samples_at(self.dataset, indices)) if batch is None else batch


class _StreamedBatches:
    """Makes the next batch of a stream. The task is the number of the pass."""

    def __init__(self, loader: "DataLoader[Any]") -> None:
        self.dataset, self.collate = loader.dataset, loader.collate_fn
        self.batch_size, self.drop_last = loader.batch_size, loader.drop_last
        self.epoch: int | None = None

    def __call__(self, epoch: int) -> Any:
        if epoch != self.epoch:
            self.epoch, self.samples = epoch, one_pass(iter(self.dataset))
            if self.batch_size is not None:
                self.samples = in_batches(self.samples, self.batch_size, self.drop_last)
        return self.collate(next(self.samples))


class _StartsWorker:
    """Gives a worker's `initial_seed`, and then calls the user's function."""

    def __init__(self, seed: int, then: Callable[[int], None] | None) -> None:
        self.seed, self.then = seed, then

    def __call__(self, number: int) -> None:
        default_generator.manual_seed(self.seed + number)
        if self.then is not None:
            self.then(number)


class _BaseDataLoaderIter:
    """One pass."""

    def __init__(self, loader: "DataLoader[Any]", batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)


class DataLoader(Generic[T_co]):
    """Iterates over a data set in batches, or with `batch_size=None` sample by sample.

    `pin_memory` has no effect, and batches come in order whatever `in_order` says.
    """

    _is_made = False

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: _collate_fn_t | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError(
                f"num_workers and timeout must not be negative, got {num_workers} and {timeout}"
            )
        if prefetch_factor is not None and prefetch_factor < 1:
            raise ValueError(f"prefetch_factor must be at least 1, got {prefetch_factor}")
        if not num_workers and (prefetch_factor or persistent_workers or multiprocessing_context):
            raise ValueError(
                "prefetch_factor, persistent_workers and multiprocessing_context need workers, "
                "got num_workers=0"
            )
        self.dataset, self.num_workers, self.timeout = dataset, num_workers, timeout
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.worker_init_fn, self.generator, self.in_order = worker_init_fn, generator, in_order
        self.multiprocessing_context = _context(multiprocessing_context)
        self.persistent_workers = persistent_workers
        self.batch_size, self.drop_last = batch_size, drop_last
        self._choose_order(bool(shuffle), sampler, batch_sampler)
        default = default_convert if self.batch_sampler is None else default_collate
        self.collate_fn = default if collate_fn is None else collate_fn
        self._passes, self._is_made = 0, True
        self._workers: Workers | None = None

    def _choose_order(self, shuffle: bool, sampler: Any, batch_sampler: Any) -> None:
        orders = {
            "shuffle": shuffle,
            "sampler": sampler is not None,
            "batch_sampler": batch_sampler is not None,
        }
        given = [name for name, is_given in orders.items() if is_given]
        if isinstance(self.dataset, IterableDataset):
            if given:
                raise ValueError(f"an IterableDataset sets its own order, got {given[0]}")
            sampler = itertools.repeat(None)
        if len(given) > 1:
            raise ValueError(f"give only one of shuffle, sampler and batch_sampler, got {given}")
        if batch_sampler is not None:
            if self.batch_size != 1 or self.drop_last:
                raise ValueError("batch_sampler sets the batches, got batch_size or drop_last too")
            self.batch_size = None
        elif self.batch_size is None and self.drop_last:
            raise ValueError("drop_last needs a batch_size, got None")
        if shuffle:
            sampler = RandomSampler(self.dataset, generator=self.generator)
        self.sampler: Any = SequentialSampler(self.dataset) if sampler is None else sampler
        self.batch_sampler: Any = batch_sampler
        if self.batch_size is not None:
            self.batch_sampler = BatchSampler(self.sampler, self.batch_size, self.drop_last)

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_made and name in _FIXED:
            raise ValueError(f"{name} cannot be set once the {type(self).__name__} is made")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_workers": None}

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            samples = len(self.dataset)  # type: ignore[arg-type]
            return count_batches(samples, self.batch_size or 1, self.drop_last)
        return len(self._index_sampler)

    def __iter__(self) -> _BaseDataLoaderIter:
        self._passes += 1
        make: Any
        tasks: Iterator[Any]
        if isinstance(self.dataset, IterableDataset):
            make, tasks = _StreamedBatches(self), itertools.repeat(self._passes)
        else:
            make, tasks = _IndexedBatches(self), enumerate(one_pass(iter(self._index_sampler)))
        batches = self._in_workers(make, tasks) if self.num_workers else map(make, tasks)
        return _BaseDataLoaderIter(self, batches)

    def _jobs(self, make: Callable[[Any], Any]) -> list[Job]:
        count = self.num_workers
        seed = int(draw_from(source(self.generator), shared_generator).integers(2**32 - count))
        start = _StartsWorker(seed, self.worker_init_fn)
        return [
            Job(WorkerInfo(i, count, seed + i, self.dataset), start, make) for i in range(count)
        ]

    def _in_workers(self, make: Callable[[Any], Any], tasks: Iterator[Any]) -> Iterator[Any]:
        context = _context(self.multiprocessing_context) or multiprocessing.get_context()
        prefetch, timeout = self.prefetch_factor or 2, self.timeout or None
        if not self.persistent_workers:
            jobs = self._jobs(make)
            return run_in_workers(jobs, tasks, prefetch=prefetch, timeout=timeout, context=context)
        if self._workers is None:
            self._workers = Workers(self._jobs(make), timeout, context)
            weakref.finalize(self, self._workers.close)
        return self._workers.deal(tasks, prefetch)


__getattr__ = missing_from("torch.utils.data.dataloader")
