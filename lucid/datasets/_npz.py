"""lucid-dl's own cache: an .npz file of `images` and `labels`."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from lucid._base.arrays import Array
from lucid.datasets._reading import Block, Layout, Notes, blaming, check_whole_numbers, read_rows

__all__ = ["read_npz"]


def _image_rows(file: Any, count: int, layout: Layout) -> Iterator[Array]:
    """The images, decompressed a block at a time."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    forms = [layout.shape, (layout.pixels,)] + [layout.shape[1:]] * (layout.shape[0] == 1)
    if shape[:1] != (count,) or shape[1:] not in forms or dtype.kind not in "iuf":
        raise ValueError(
            f"images must be numbers of shape {(count, *layout.shape)}, "
            f"got {dtype} of shape {shape}"
        )
    if is_fortran:
        yield np.frombuffer(file.read(), dtype).reshape(shape, order="F")
    else:
        for rows in read_rows(file, layout.pixels * dtype.itemsize, count):
            yield rows.view(dtype)


def read_npz(path: Path, layout: Layout, notes: Notes) -> Iterator[Block]:
    """Read the file. It tells nothing of the official split."""
    with blaming(path), zipfile.ZipFile(path) as archive:
        if not {"images.npy", "labels.npy"} <= set(archive.namelist()):
            found = [name.removesuffix(".npy") for name in archive.namelist()]
            raise ValueError(f"it must hold the arrays 'images' and 'labels', got {found}")
        with archive.open("labels.npy") as file:
            labels = npy.read_array(file, allow_pickle=False).reshape(-1, 1)
        labels = check_whole_numbers("labels", labels, layout.classes)
        with archive.open("images.npy") as file:
            for rows in _image_rows(file, len(labels), layout):
                images = check_whole_numbers("pixels", rows, 256).reshape(-1, *layout.shape)
                yield Block(images, labels[: len(images)])
                labels = labels[len(images) :]
