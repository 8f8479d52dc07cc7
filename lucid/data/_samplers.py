"""Orders in which to visit a data set."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Sized
from types import GenericAlias
from typing import Any, TypeVar

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_int
from lucid._base.generator import Generator
from lucid._tensor import Tensor
from lucid.data._datasets import check_indices
from lucid.data._seeding import EpochSeeds

__all__ = [
    "BatchSampler",
    "LengthBucketSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
    "count_batches",
    "in_batches",
    "one_pass",
]


_T = TypeVar("_T")

# Indices are drawn, and made Python integers, this many at a time.
_CHUNK = 1 << 14
# A longer permutation would take more than 16 GiB.
_LONGEST_PERMUTATION = 1 << 31


def _in_turn(arrays: Iterable[Array]) -> Iterator[int]:
    """The arrays' values. As one list they would take five times the memory."""
    chunks = (array[i : i + _CHUNK] for array in arrays for i in range(0, len(array), _CHUNK))
    return itertools.chain.from_iterable(chunk.tolist() for chunk in chunks)


def _portions(count: int, size: int) -> Iterator[int]:
    """Sizes of at most `size` that add up to `count`."""
    return (min(size, count - start) for start in range(0, count, size))


class Sampler(EpochSeeds, ABC):
    """Yields indices, or lists of them if it is a batch sampler. Any iterable serves as well.

    A random sampler fixes its order when `iter` is called. With a `seed`, the order depends on
    that and the epoch alone, so several processes agree on it. With a `generator`, each pass
    draws from that in place of the library's.
    """

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    @abstractmethod
    def __iter__(self) -> Iterator[Any]: ...

    def _next_generator(self) -> np.random.Generator:
        return np.random.default_rng(self._next_seed())


class SequentialSampler(Sampler):
    """Every index of `data_source`, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler):
    """`num_samples` indices of `data_source`, by default all, in a new order each pass.

    Without `replacement`, no index comes again until all have come.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        *,
        seed: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, check_flag("replacement", replacement)
        self.num_samples = None if num_samples is None else check_int("num_samples", num_samples, 0)
        self._set_seed(seed, generator)

    def __iter__(self) -> Iterator[int]:
        random, size, count = self._next_generator(), len(self.data_source), len(self)
        if not count:
            return iter(())
        if not size:
            raise ValueError(f"data_source must not be empty for num_samples={count}")
        if self.replacement:
            return _in_turn(random.integers(size, size=n) for n in _portions(count, _CHUNK))
        if size > _LONGEST_PERMUTATION and count < size:
            return _in_turn([random.choice(size, count, replace=False)])
        return _in_turn(random.permutation(size)[:n] for n in _portions(count, size))

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples


class SubsetRandomSampler(Sampler):
    """The given indices, in a new order each pass."""

    def __init__(
        self, indices: Sequence[int], *, seed: int | None = None, generator: Generator | None = None
    ) -> None:
        self.indices = check_indices("indices", indices)
        self._set_seed(seed, generator)

    def __iter__(self) -> Iterator[int]:
        return _in_turn([self._next_generator().permutation(self.indices)])

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        *,
        seed: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.weights = np.array(weights.data if isinstance(weights, Tensor) else weights, float)
        if self.weights.ndim != 1 or not (
            (self.weights >= 0).all() and 0 < self.weights.sum() < np.inf
        ):
            raise ValueError(
                "weights must be a sequence of finite numbers, none negative and not all zero, "
                f"got {self.weights}"
            )
        self.replacement = check_flag("replacement", replacement)
        available = None if replacement else int(np.count_nonzero(self.weights))
        self.num_samples = check_int("num_samples", num_samples, 0, available)
        self._set_seed(seed, generator)

    def __iter__(self) -> Iterator[int]:
        random, chances = self._next_generator(), self.weights / self.weights.sum()
        # Each draw passes over all the weights, so it had better give as many indices.
        portions = _portions(len(self), max(_CHUNK, len(chances)))
        return _in_turn(random.choice(len(chances), n, self.replacement, chances) for n in portions)

    def __len__(self) -> int:
        return self.num_samples


def one_pass(items: Iterator[_T]) -> Iterator[_T]:
    """The items once, also from an iterator that starts over in `__iter__` or after its end."""
    return itertools.chain(map(next, itertools.repeat(items)))


def in_batches(items: Iterator[_T], batch_size: int, drop_last: bool) -> Iterator[list[_T]]:
    """Group items into lists of `batch_size`."""
    items = one_pass(items)
    while batch := list(itertools.islice(items, batch_size)):
        if len(batch) == batch_size or not drop_last:
            yield batch


def count_batches(items: int, batch_size: int, drop_last: bool) -> int:
    """How many lists `in_batches` makes."""
    return (items if drop_last else items + batch_size - 1) // batch_size


class BatchSampler(Sampler):
    """The indices of `sampler` in lists of `batch_size`; `drop_last` leaves out a shorter one."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool = False) -> None:
        self.sampler: Any = sampler
        self.batch_size = check_int("batch_size", batch_size, 1)
        self.drop_last = check_flag("drop_last", drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Pass the epoch on to the sampler."""
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(iter(self.sampler), self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)


class LengthBucketSampler(Sampler):
    """A batch sampler that puts samples of similar length together, so that little is padding.

    Each pass shuffles the samples, sorts runs of `bucket_batches` batches by length, and shuffles
    the batches. Longer runs pad less but vary less. Without `shuffle`, all samples are sorted.
    A batch lists its longest sample first.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        batch_size: int,
        shuffle: bool = True,
        drop_last: bool = False,
        *,
        bucket_batches: int = 50,
        seed: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.lengths = check_indices("lengths", lengths)
        check_int("lengths", self.lengths.min(initial=0), 0)
        self.batch_size = check_int("batch_size", batch_size, 1)
        self.bucket_batches = check_int("bucket_batches", bucket_batches, 1)
        self.shuffle = check_flag("shuffle", shuffle)
        self.drop_last = check_flag("drop_last", drop_last)
        self._set_seed(seed, generator)

    def __iter__(self) -> Iterator[list[int]]:
        random, size = self._next_generator(), len(self.lengths)
        order = random.permutation(size) if self.shuffle else np.arange(size)
        # Dropping before sorting spares the shortest samples from being the ones left out.
        order = order[: len(self) * self.batch_size]
        run = min(self.batch_size * self.bucket_batches, size + 1) if self.shuffle else size + 1
        order = order[np.lexsort((-self.lengths[order], np.arange(len(order)) // run))]
        starts = np.arange(0, len(order), self.batch_size)
        if self.shuffle:
            random.shuffle(starts)
        return (order[start : start + self.batch_size].tolist() for start in _in_turn([starts]))

    def __len__(self) -> int:
        return count_batches(len(self.lengths), self.batch_size, self.drop_last)
