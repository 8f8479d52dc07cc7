"""What the image data sets share: finding the files, caching, splitting and serving samples."""

import functools
import math
import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_int, check_number
from lucid._base.dtypes import DTypeLike, Float16, compute_dtype
from lucid._tensor import Tensor, wrap
from lucid.data._datasets import Dataset, Index, check_indices
from lucid.datasets._cache import Stored
from lucid.datasets._csv import read_csv
from lucid.datasets._download import download_files
from lucid.datasets._loading import Loading
from lucid.datasets._npz import read_npz
from lucid.datasets._preprocessing import Normalization, Preprocessing
from lucid.datasets._reading import Layout, Notes, Origin, find_file
from lucid.transforms._compose import Transform, check_transform, transform_batch

__all__ = ["ImageDataset", "Normalization", "PathLike"]

PathLike = str | os.PathLike[str]


class MissingDataError(FileNotFoundError, RuntimeError):
    """No file of the data set was found. lucid-dl raised a RuntimeError."""


def _folder(name: str, path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{name} must be the path of a folder, got {path!r}")
    return Path(path).expanduser()


def _array(value: Any) -> Array:
    return np.asarray(value.data if isinstance(value, Tensor) else value)


class ImageDataset(Dataset):
    """Pairs of an image (C, H, W) and its label, from whichever known files `root` holds.

    Args:
        train: which side of the split to serve.
        download: fetch the official files from `mirrors` if nothing is there yet.
        transform: is applied to each image as it is fetched, `target_transform` to each label.
        test_size: the share at the end of the whole sequence that is the test set; None gives the
            official split.
        to_tensor: serve tensors rather than NumPy arrays.
        cache: keep the decoded images in a file, which later starts map.
        resize, scale, normalize: steps that are done once, in this order, at most
            `preprocess_chunk_size` images at a time. The result is stored as `preprocess_dtype`,
            with `cache_preprocessed` in a second file.
        cache_dir: the folder for those files, by default `root`.

    Attributes:
        data: all images as stored, uint8 or `preprocess_dtype`. Samples are widened to float32.
        targets: all labels, int64.
        classes: the name of each label.
    """

    mirrors: ClassVar[Sequence[str]]
    checksums: ClassVar[Mapping[str, str]]
    download_timeout: ClassVar[float] = 30.0
    classes: Sequence[str]

    _name: ClassVar[str]
    _layout: ClassVar[Layout]
    _official_sizes: ClassVar[tuple[int, int]]

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        download: bool = False,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        test_size: float | None = 0.2,
        to_tensor: bool = True,
        *,
        cache: bool = True,
        scale: float | None = None,
        resize: int | Sequence[int] | None = None,
        normalize: Normalization | None = None,
        cache_preprocessed: bool = True,
        preprocess_dtype: DTypeLike = Float16,
        preprocess_chunk_size: int = 4096,
        cache_dir: PathLike | None = None,
    ) -> None:
        for name, function in (("transform", transform), ("target_transform", target_transform)):
            if function is not None:
                check_transform(name, function)
        self.root = _folder("root", root)
        self.train, self.to_tensor = check_flag("train", train), check_flag("to_tensor", to_tensor)
        download, cache = check_flag("download", download), check_flag("cache", cache)
        cache_preprocessed = check_flag("cache_preprocessed", cache_preprocessed)
        self.transform, self.target_transform = transform, target_transform
        self.test_size = None if test_size is None else check_number("test_size", test_size, 0, 1)
        preprocessing = Preprocessing(
            self._layout.shape, resize, scale, normalize, preprocess_dtype, preprocess_chunk_size
        )
        folder = self.root if cache_dir is None else _folder("cache_dir", cache_dir)
        loading = Loading(folder, self._name, preprocessing, cache, cache_preprocessed)
        stored = self._load(loading, download)
        part = self._split(stored)
        self.data: Any = self._served(stored.images[part])
        self._take_labels(stored.labels[part], stored.notes)

    def _served(self, array: Array) -> Any:
        return wrap(np.asarray(array)) if self.to_tensor else array

    def _take_labels(self, labels: Array, notes: Notes) -> None:
        self.targets = self._served(labels[:, 0].copy())
        self.classes = list(notes.get("classes", self.classes))

    @abstractmethod
    def _find_official(self, folders: Sequence[Path]) -> Iterator[Origin]:
        """Yield each complete set of official files."""

    def _find_origins(self) -> list[Origin]:
        """Every form of the data set in `root` or in a subfolder of its name, the best first."""
        folders = []
        for child in sorted(self.root.iterdir()) if self.root.is_dir() else ():
            if re.sub("[-_ ]", "", child.name).casefold() == self._name.casefold():
                folders += [child / "raw", child]
        folders.append(self.root)
        origins = list(self._find_official(folders))
        for read, suffix in [
            (read_npz, "_uint8.npz"),
            (read_npz, "_int16.npz"),
            (read_csv, ".csv"),
        ]:
            if path := find_file(folders, self._name + suffix):
                origins.append(Origin([path], functools.partial(read, path, self._layout)))
        return origins

    def _load(self, loading: Loading, download: bool) -> Stored:
        stored = loading.run(self._find_origins())
        if stored is None and download:
            folder = self.root / self._name / "raw"
            download_files(self.checksums, self.mirrors, folder, self.download_timeout)
            stored = loading.run(self._find_origins())
        if stored is None:
            raise MissingDataError(
                f"{self._name} is not in {self.root}: expected {', '.join(self.checksums)}, or "
                f"{self._name}.csv or {self._name}_uint8.npz; download=True fetches it"
            )
        return stored

    def _split(self, stored: Stored) -> slice:
        total = len(stored.labels)
        if self.test_size is not None:
            cut = math.floor(total * (1 - self.test_size))
        elif "train_size" in stored.notes:
            cut = stored.notes["train_size"]
        elif total == sum(self._official_sizes):
            cut = self._official_sizes[0]
        else:
            raise ValueError(
                f"test_size=None needs the official files of {self._name}, or all its "
                f"{sum(self._official_sizes)} images, got {total} images; give test_size a number"
            )
        return slice(cut) if self.train else slice(cut, None)

    def _fetch(self, indices: Any) -> tuple[Any, Any]:
        """Copies of some images and their labels."""
        data = _array(self.data)
        rows = check_indices("indices", indices, len(data)) % max(len(data), 1)
        if data.dtype == np.float16 and not self.to_tensor:
            images = data[rows]
        elif data.dtype in (np.uint8, np.float16) and data.flags.c_contiguous:
            images = _kernels.gather_pixels(data, rows)
        else:
            images = data[rows].astype(compute_dtype(data.dtype), copy=False)
        return self._served(images), self._served(_array(self.targets)[rows])

    def __getitem__(self, index: Index) -> tuple[Any, Any]:
        if isinstance(index, slice):
            index = range(len(self))[index]
        elif _array(index).dtype == bool and np.ndim(index) == 1:
            index = np.arange(len(self))[_array(index)]
        if isinstance(index, Sequence) or getattr(index, "ndim", 0) > 0:
            return self._transformed_batch(index)
        (image,), (label,) = self._fetch([check_int("index", index)])
        return (
            image if self.transform is None else self.transform(image),
            label if self.target_transform is None else self.target_transform(label),
        )

    def _transformed_batch(self, indices: Any) -> tuple[Any, Any]:
        images, labels = self._fetch(indices)
        images = transform_batch(self.transform, images)
        return images, transform_batch(self.target_transform, labels)

    def get_batch(self, indices: Sequence[int]) -> tuple[Any, ...]:
        """Fetch the images in one step, and run each of the library's transforms on all at once."""
        batch = self._transformed_batch(indices)
        return tuple(Tensor(part) if isinstance(part, np.ndarray) else part for part in batch)

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.root)!r}, train={self.train}, n={len(self)})"
