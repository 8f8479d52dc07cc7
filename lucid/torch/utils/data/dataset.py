"""The kinds of data set, and ways to cut and join them."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from lucid import data
from lucid.torch._bridge import wrap
from lucid.torch._errors import missing_from
from lucid.torch._ops.draws import Generator, source
from lucid.torch._tensor import Tensor

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """Samples by key. A subclass defines `__getitem__`, and `__len__` for the usual samplers."""

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> Dataset[Any]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Each worker of a loader reads all of it, unless it picks its part."""

    def __add__(self, other: Any) -> Dataset[Any]:
        return ChainDataset([self, other])


def samples_at(dataset: Any, indices: Sequence[Any]) -> Any:
    """The samples of one batch, from `__getitems__` if the data set has it."""
    several = getattr(dataset, "__getitems__", None)
    return several(indices) if several else [dataset[index] for index in indices]


def collated_at(dataset: Any, indices: Sequence[Any]) -> Any:
    """What `default_collate` would make of those samples, or None if there is no shorter way."""
    for cls in type(dataset).__mro__:
        if "_collated" in vars(cls):
            return dataset._collated(indices)
        if "__getitem__" in vars(cls) or "__getitems__" in vars(cls):
            break
    return None


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is the tuple of row `i` of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if len(lengths := {tensor.size(0) for tensor in tensors}) > 1:
            raise AssertionError(f"tensors must be equally long, got lengths {sorted(lengths)}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].size(0)

    def _collated(self, indices: Sequence[Any]) -> list[Tensor] | None:
        rows = np.asarray(indices)
        if rows.ndim != 1 or rows.dtype.kind != "i":
            return None
        return [wrap(tensor._lucid[rows]) for tensor in self.tensors]


class StackDataset(Dataset[Any]):
    """Sample `i` is a tuple, or for keyword arguments a dict, of sample `i` of each data set."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("give the data sets either by position or by keyword")
        if len(lengths := set(map(len, args or kwargs.values()))) > 1:
            raise ValueError(f"the data sets must be equally long, got lengths {sorted(lengths)}")
        self.datasets, self._length = args or kwargs, lengths.pop()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[T_co]):
    """The samples of several data sets, one set after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(x, IterableDataset) for x in self.datasets):
            raise AssertionError("datasets must be one or more that are indexable")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        if idx < -len(self):
            raise ValueError(f"index {idx} is out of range for {len(self)} samples")
        index = idx + len(self) if idx < 0 else idx
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[T_co]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: Any) -> Any:
        return self.dataset[self._in_whole(idx) if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: Sequence[int]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return samples_at(self.dataset, self._in_whole(indices))

    def __len__(self) -> int:
        return len(self.indices)

    def _in_whole(self, indices: Sequence[int]) -> list[int]:
        return [self.indices[index] for index in indices]

    def _collated(self, indices: Sequence[int]) -> Any:
        return collated_at(self.dataset, self._in_whole(indices))


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Split at random into parts of the given sizes, or fractions that add up to 1."""
    parts = data.random_split(dataset, lengths, generator=source(generator))
    return [Subset(dataset, part.indices) for part in parts]


__getattr__ = missing_from("torch.utils.data.dataset")
