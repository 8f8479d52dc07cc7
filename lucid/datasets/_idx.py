"""MNIST's IDX files: a big-endian header, then bytes."""

import functools
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lucid.datasets._reading import (
    Block,
    Layout,
    Notes,
    Origin,
    blaming,
    check_whole_numbers,
    find_file,
    open_unzipped,
    read_rows,
)

__all__ = ["IDX_NAMES", "find_idx"]

IDX_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_UNSIGNED_BYTES = 0x0800


def _read_count(file: Any, item_shape: tuple[int, ...]) -> int:
    """Check a header, and return the number of items that it announces."""
    axes = 1 + len(item_shape)
    header = file.read(4 + 4 * axes)
    if len(header) < 4 + 4 * axes:
        raise ValueError(f"it has {len(header)} bytes, too few for an IDX header")
    magic, count, *shape = struct.unpack(f">{1 + axes}I", header)
    if magic != _UNSIGNED_BYTES + axes:
        raise ValueError(f"it must start with the IDX number {_UNSIGNED_BYTES + axes}, got {magic}")
    if tuple(shape) != item_shape:
        raise ValueError(f"its images must have shape {item_shape}, got {tuple(shape)}")
    return count


def _read_pair(images_path: Path, labels_path: Path, layout: Layout) -> Iterator[Block]:
    with blaming(labels_path), open_unzipped(labels_path) as file:
        labels = np.concatenate(list(read_rows(file, 1, _read_count(file, ()))))
        check_whole_numbers("labels", labels, layout.classes)
    with blaming(images_path), open_unzipped(images_path) as file:
        count = _read_count(file, layout.shape[1:])
        if count != len(labels):
            raise ValueError(f"it has {count} images, and {labels_path.name} {len(labels)} labels")
        for rows in read_rows(file, layout.pixels, count):
            yield Block(rows.reshape(-1, *layout.shape), labels[: len(rows)])
            labels = labels[len(rows) :]


def _read(paths: Sequence[Path], layout: Layout, notes: Notes) -> Iterator[Block]:
    notes["train_size"] = 0
    for block in _read_pair(paths[0], paths[1], layout):
        notes["train_size"] += len(block.labels)
        yield block
    yield from _read_pair(paths[2], paths[3], layout)


def find_idx(folders: Sequence[Path], layout: Layout) -> Iterator[Origin]:
    """Yield the four files of each folder that has them all."""
    for folder in folders:
        paths = []
        for name in IDX_NAMES:
            dotted = name.replace("-idx", ".idx")  # The name inside the official archives.
            if path := find_file([folder], name, dotted, f"{name}.gz", f"{dotted}.gz"):
                paths.append(path)
        if len(paths) == len(IDX_NAMES):
            yield Origin(paths, functools.partial(_read, paths, layout))
