"""What the readers of all file formats share.

A reader is a generator of blocks, so that no file has to fit in memory twice. What it learns on
the way, such as "train_size" and "classes", it writes into a dict of notes.
"""

import gzip
import itertools
import math
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lucid._base.arrays import Array

__all__ = [
    "Block",
    "DataFileError",
    "Layout",
    "Notes",
    "Origin",
    "Reader",
    "blaming",
    "check_whole_numbers",
    "find_file",
    "open_unzipped",
    "read_rows",
]

_BLOCK_BYTES = 1 << 20


class Layout(NamedTuple):
    """The shape (C, H, W) of a data set's images, and its number of classes."""

    shape: tuple[int, int, int]
    classes: int

    @property
    def pixels(self) -> int:
        return math.prod(self.shape)


class Block(NamedTuple):
    """Images (n, C, H, W), and labels (n, 1), or (n, 2) with the coarse ones second."""

    images: Array
    labels: Array


Notes = dict[str, Any]
Reader = Callable[[Notes], Iterator[Block]]


class Origin(NamedTuple):
    """Files that together hold a whole data set, and their reader."""

    paths: Sequence[Path]
    read: Reader


class DataFileError(ValueError):
    """A data set's file does not have the structure that it should."""


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is decoded."""
    try:
        yield
    except DataFileError:
        raise
    except ValueError as error:
        raise DataFileError(f"cannot read {path}: {error}") from error
    except (EOFError, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise DataFileError(f"cannot read {path}: it is damaged or cut short ({error})") from error


def find_file(folders: Sequence[Path], *names: str) -> Path | None:
    """The first file with one of the names in one of the folders; failing that, in any case."""
    exact = (folder / name for folder in folders for name in names)
    folded = {name.casefold() for name in names}
    alike = (p for f in folders for p in sorted(f.glob("*")) if p.name.casefold() in folded)
    return next(filter(Path.is_file, itertools.chain(exact, alike)), None)


def open_unzipped(path: Path) -> Any:
    """Open a file for reading bytes. Browsers unzip without renaming, so its start decides."""
    with open(path, "rb") as file:
        is_zipped = file.read(3) == b"\x1f\x8b\x08"
    return gzip.open(path) if is_zipped else open(path, "rb")


def read_rows(file: Any, row_bytes: int, expected: int | None = None) -> Iterator[Array]:
    """Yield the rest of a file as matrices of bytes. It must be whole rows, `expected` of them."""
    count = 0
    while data := file.read(max(_BLOCK_BYTES // row_bytes, 1) * row_bytes):
        rows, left_over = divmod(len(data), row_bytes)
        count += rows
        if left_over:
            raise ValueError(f"record {count + 1} has only {left_over} of its {row_bytes} bytes")
        if expected is not None and count > expected:
            raise ValueError(f"it holds more than the {expected} records that its header announces")
        yield np.frombuffer(data, np.uint8).reshape(rows, row_bytes)
    if not count:
        raise ValueError("it holds no records")
    if expected not in (None, count):
        raise ValueError(f"it holds {count} records, and its header announces {expected}")


def check_whole_numbers(name: str, values: Array, limit: int) -> Array:
    """Return `values` as uint8, if all are whole numbers from 0 to `limit` - 1."""
    if values.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be numbers, got {values.dtype}")
    if values.dtype != np.uint8 or limit < 256:
        fine = (values >= 0) & (values < limit) & (values == np.floor(values))
        if not fine.all():
            raise ValueError(
                f"{name} must be whole numbers from 0 to {limit - 1}, got {values[~fine][0]}"
            )
    return values.astype(np.uint8, copy=False)
