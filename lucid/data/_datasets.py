"""The kinds of data set, and ways to cut and join them."""

from __future__ import annotations

import bisect
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from types import GenericAlias
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

import lucid
from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number
from lucid._base.generator import Generator, draw_from
from lucid._base.generator import generator as library_generator
from lucid._tensor import Tensor
from lucid.data._collate import default_collate, map_fields
from lucid.data._seeding import check_seed
from lucid.nn.functional._image_checks import listed

__all__ = [
    "ConcatDataset",
    "Dataset",
    "Index",
    "Indexable",
    "IterableDataset",
    "Subset",
    "TensorDataset",
    "check_indices",
    "fetch_batch",
    "random_split",
]


# One sample, or several.
Index = int | np.integer | slice | Sequence[int] | Array | Tensor


class Indexable(Protocol):
    """Whatever has samples by key, be it a `Dataset`, a list or an array."""

    def __getitem__(self, key: Any, /) -> Any: ...


class Dataset(ABC):
    """Samples by index. A subclass defines `__getitem__` and `__len__`, and may add `get_batch`."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    @abstractmethod
    def __getitem__(self, idx: Any) -> Any: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def get_batch(self, indices: Sequence[int]) -> Any:
        """Return the samples at `indices` as `default_collate` would join them.

        Override it if a whole batch can be fetched faster than its samples one by one.
        """
        return default_collate([self[index] for index in indices])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __add__(self, other: Dataset) -> ConcatDataset:
        return ConcatDataset([self, other])

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={len(self)})"


class IterableDataset(ABC):
    """A stream of samples. A subclass defines `__iter__`, and `__len__` if it knows its length.

    One worker of a `DataLoader` reads the stream, so no sample comes twice. To use them all, set
    `sharded` and let `__iter__` pick its part by `get_worker_info()`.
    """

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]
    sharded: bool = False

    @abstractmethod
    def __iter__(self) -> Iterator[Any]: ...


def fetch_batch(dataset: Any, indices: Sequence[int]) -> Any:
    """One collated batch, from `get_batch` unless a subclass has since changed `__getitem__`."""
    for ancestor in type(dataset).__mro__:
        if "get_batch" in vars(ancestor):
            return dataset.get_batch(indices)
        if "__getitem__" in vars(ancestor):
            break
    return default_collate([dataset[index] for index in indices])


def check_indices(name: str, indices: Any, size: int | None = None) -> Array:
    """Return a sequence of integers as an array. With `size`, they must index that many items."""
    array = np.asarray(indices.data if isinstance(indices, Tensor) else indices)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must be a sequence of integers, got {array.dtype} of shape {array.shape}"
        )
    if array.dtype == np.uint64 and array.size:
        check_int(name, array.max(), maximum=2**63 - 1)
    if size is not None and (outside := (array < -size) | (array >= size)).any():
        raise IndexError(f"index {array[outside][0]} is out of range for {size} samples")
    return array.astype(np.int64, copy=False)


def _several(idx: object, size: int) -> Sequence[int] | None:
    """The indices that a slice, list or array names; None for a single index."""
    if isinstance(idx, slice):
        return range(size)[idx]
    if isinstance(idx, list) or getattr(idx, "ndim", 0) > 0:
        return check_indices("idx", idx, size).tolist()
    return None


def _position(idx: object, size: int) -> int:
    """One index, counted from the start."""
    index = check_int("idx", idx)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for {size} samples")
    return index % size


class TensorDataset(Dataset):
    """Sample `i` is the tuple of row `i` of each tensor. Arrays are shared, not copied."""

    def __init__(self, *tensors_or_arrays: Tensor | ArrayLike) -> None:
        self.tensors = tuple(x if isinstance(x, Tensor) else Tensor(x) for x in tensors_or_arrays)
        shapes = [tensor.shape for tensor in self.tensors]
        if len({shape[:1] for shape in shapes}) != 1 or () in shapes:
            raise ValueError(
                "TensorDataset needs one or more tensors whose first axes are equally long, "
                f"got shapes {shapes}"
            )

    def __getitem__(self, idx: Index) -> tuple[Tensor, ...]:
        return tuple(tensor[idx] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def get_batch(self, indices: Sequence[int]) -> tuple[Tensor, ...]:
        """Index each tensor once."""
        rows = check_indices("indices", indices)
        return tuple(tensor[rows] for tensor in self.tensors)

    def to(self, device: str) -> Self:
        """Move the tensors to `device`. Those on the GPU need a loader without workers."""
        self.tensors = tuple(tensor.to(device) for tensor in self.tensors)
        return self


class Subset(Dataset):
    """The samples of `dataset` at `indices`. Its other public attributes show through."""

    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self.indices: list[int] = check_indices("indices", indices, len(dataset)).tolist()
        self.dataset = dataset

    def __getitem__(self, idx: Index) -> Any:
        if (several := _several(idx, len(self))) is not None:
            return self.get_batch(several)
        return self.dataset[self.indices[_position(idx, len(self))]]

    def __len__(self) -> int:
        return len(self.indices)

    def get_batch(self, indices: Sequence[int]) -> Any:
        """Fetch one batch from the whole data set."""
        return fetch_batch(self.dataset, [self.indices[index] for index in indices])

    def __getattr__(self, name: str) -> Any:
        # Copying and unpickling ask for attributes before `dataset` is there.
        if name.startswith("_") or "dataset" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.dataset, name)


class ConcatDataset(Dataset):
    """The samples of several data sets, one set after the other."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = list(datasets)
        for dataset in self.datasets:
            if not hasattr(dataset, "__getitem__"):
                raise TypeError(f"datasets must be indexable, got {type(dataset).__name__}")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def _locate(self, idx: Index) -> tuple[int, int]:
        """Which data set holds a sample, and where."""
        index = _position(idx, len(self))
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return part, index - (self.cumulative_sizes[part - 1] if part else 0)

    def __getitem__(self, idx: Index) -> Any:
        if (several := _several(idx, len(self))) is not None:
            return self.get_batch(several)
        part, index = self._locate(idx)
        return self.datasets[part][index]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1] if self.cumulative_sizes else 0

    def get_batch(self, indices: Sequence[int]) -> Any:
        """Fetch one batch from each data set, and interleave them."""
        places = [self._locate(index) for index in indices]
        wanted: dict[int, list[int]] = {}
        for part, index in places:
            wanted.setdefault(part, []).append(index)
        batches = [fetch_batch(self.datasets[part], wanted[part]) for part in sorted(wanted)]
        order = np.argsort([part for part, _ in places], kind="stable").argsort()

        def interleave(parts: Sequence[Any], path: object) -> Any:
            if all(isinstance(part, Tensor) for part in parts):
                if len(shapes := {part.shape[1:] for part in parts}) > 1:
                    raise ValueError(
                        f"the samples of a batch must have one shape, got {sorted(shapes)} from "
                        "the joined data sets"
                    )
                return lucid.concatenate(list(parts))[order]
            items = list(itertools.chain(*parts))
            return [items[position] for position in order]

        return map_fields(interleave, batches, lambda field: isinstance(field, list))


def _split_sizes(lengths: Sequence[float], total: int) -> list[int]:
    if all(isinstance(length, Integral) for length in lengths):
        sizes = [check_int("lengths", length, 0) for length in lengths]
        if not sizes or sum(sizes) != total:
            raise ValueError(f"lengths must add up to the {total} samples, got {lengths!r}")
        return sizes
    fractions = [check_number("lengths", length, 0, 1) for length in lengths]
    if not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise ValueError(f"lengths must add up to 1 if they are fractions, got {lengths!r}")
    excess = max(math.fsum(fractions), 1)
    sizes = [math.floor(fraction / excess * total) for fraction in fractions]
    takers = itertools.cycle(part for part, fraction in enumerate(fractions) if fraction)
    for part in itertools.islice(takers, total - sum(sizes)):
        sizes[part] += 1
    return sizes


def random_split(
    dataset: Dataset,
    lengths: Sequence[float],
    seed: int | None = None,
    *,
    generator: Generator | None = None,
) -> tuple[Subset, ...]:
    """Split at random into parts of the given sizes, or fractions that add up to 1.

    What rounding leaves over goes to the first parts. Without `seed` or `generator`,
    `lucid.random.seed` decides.
    """
    if (listed_lengths := listed(lengths)) is None:
        raise TypeError(f"lengths must be a sequence of sizes or fractions, got {lengths!r}")
    sizes = _split_sizes(listed_lengths, len(dataset))
    seed = check_seed(seed, generator)
    random = draw_from(generator if seed is None else Generator(seed), library_generator)
    order = random.permutation(len(dataset)).tolist()
    ends = itertools.accumulate(sizes)
    return tuple(Subset(dataset, order[end - n : end]) for n, end in zip(sizes, ends, strict=True))
