"""CIFAR's official files, in their binary and Python versions, archived or unpacked."""

import functools
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from lucid.datasets._reading import (
    Block,
    DataFileError,
    Layout,
    Notes,
    Origin,
    blaming,
    check_whole_numbers,
    find_file,
    open_unzipped,
    read_rows,
)
from lucid.serialization._numpy_pickles import NUMPY_BUILDERS
from lucid.serialization._source import FormatError, Source
from lucid.serialization._unpickler import Unpickler

__all__ = ["CIFAR10_VERSIONS", "CIFAR100_VERSIONS", "Version", "find_cifar"]

_COARSE_CLASSES = 20
_IMAGE_BYTES = 3 * 32 * 32


class Version(NamedTuple):
    """One official form of a data set.

    `batches` ends with the test batch. `labels` names the kinds of label, the fine one first, and
    `names` the file with the class names of each kind.
    """

    archive: str
    folder: str
    batches: Sequence[str]
    labels: Sequence[str]
    names: Sequence[str]

    @property
    def is_binary(self) -> bool:
        return self.archive.endswith("binary")


_TEN = (*(f"data_batch_{i}" for i in range(1, 6)), "test_batch")
_BOTH = ("fine_label", "coarse_label")
CIFAR10_VERSIONS = (
    Version(
        "cifar-10-binary",
        "cifar-10-batches-bin",
        [f"{name}.bin" for name in _TEN],
        ["label"],
        ["batches.meta.txt"],
    ),
    Version("cifar-10-python", "cifar-10-batches-py", _TEN, ["label"], ["batches.meta"]),
)
CIFAR100_VERSIONS = (
    Version(
        "cifar-100-binary",
        "cifar-100-binary",
        ["train.bin", "test.bin"],
        _BOTH,
        [f"{kind}_names.txt" for kind in _BOTH],
    ),
    Version("cifar-100-python", "cifar-100-python", ["train", "test"], _BOTH, ["meta", "meta"]),
)


def _as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _unpickle(path: Path) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            content = Unpickler(Source(path, file), NUMPY_BUILDERS).load()
        except (FormatError, ArithmeticError, AttributeError, LookupError, TypeError) as error:
            raise ValueError(error) from error
    if not isinstance(content, dict):
        raise ValueError(f"it must hold a dict, got {type(content).__name__}")
    return {_as_text(key): value for key, value in content.items()}


def _python_batch(path: Path, version: Version) -> Iterator[Block]:
    content = _unpickle(path)
    keys = [f"{kind}s" for kind in version.labels]
    if not {"data", keys[0]} <= content.keys():
        raise ValueError(f"it must have the keys 'data' and {keys[0]!r}, got {list(content)}")
    images = np.asarray(content["data"])
    labels = np.array([content[key] for key in keys if key in content]).T
    if labels.ndim != 2 or images.shape != (len(labels), _IMAGE_BYTES) or not len(labels):
        raise ValueError(
            f"it must hold a row of {_IMAGE_BYTES} pixels for each label, "
            f"got data of shape {images.shape} and {len(labels)} labels"
        )
    yield Block(check_whole_numbers("pixels", images, 256), labels)


def _binary_batch(path: Path, version: Version) -> Iterator[Block]:
    kinds = len(version.labels)
    with open(path, "rb") as file:
        for rows in read_rows(file, kinds + _IMAGE_BYTES):
            yield Block(rows[:, kinds:], rows[:, kinds - 1 :: -1])  # The coarse label is first.


def _class_names(path: Path, kind: str, version: Version) -> list[str]:
    if version.is_binary:
        return path.read_text("utf-8-sig", "replace").split()
    names = _unpickle(path).get(f"{kind}_names")
    return [_as_text(name) for name in names] if isinstance(names, list | tuple) else []


def _read_folder(
    folder: Path, version: Version, layout: Layout, notes: Notes, shown_as: Path | None = None
) -> Iterator[Block]:
    limits = (layout.classes, _COARSE_CLASSES)
    read_batch = _binary_batch if version.is_binary else _python_batch
    count, kinds = 0, None
    for name in version.batches:
        notes["train_size"] = count
        with blaming((shown_as or folder) / name):
            for images, labels in read_batch(folder / name, version):
                if labels.shape[1] != (kinds := kinds or labels.shape[1]):
                    raise ValueError("only one of the two batches has coarse labels")
                for column, limit in zip(labels.T, limits, strict=False):
                    check_whole_numbers("labels", column, limit)
                count += len(labels)
                yield Block(images.reshape(-1, *layout.shape), labels)

    keys = ("classes", "coarse_classes")
    for key, limit, kind, name in zip(keys, limits, version.labels, version.names, strict=False):
        if (folder / name).is_file():
            with blaming((shown_as or folder) / name):
                if len(names := _class_names(folder / name, kind, version)) == limit:
                    notes[key] = names


def _read_archive(path: Path, version: Version, layout: Layout, notes: Notes) -> Iterator[Block]:
    # The members are out of order, and going back in a gzip stream means starting it again.
    with tempfile.TemporaryDirectory() as scratch:
        with blaming(path), open_unzipped(path) as file, tarfile.open(None, "r|", file) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if member.isfile() and name in (*version.batches, *version.names):
                    content: Any = archive.extractfile(member)
                    with open(Path(scratch, name), "wb") as copy:
                        shutil.copyfileobj(content, copy)
            while file.read(1 << 20):  # gzip checks its CRC at the very end.
                pass
        if missing := [name for name in version.batches if not Path(scratch, name).exists()]:
            raise DataFileError(f"cannot read {path}: it lacks {', '.join(missing)}")
        yield from _read_folder(Path(scratch), version, layout, notes, shown_as=path)


def find_cifar(
    folders: Sequence[Path], versions: Sequence[Version], layout: Layout
) -> Iterator[Origin]:
    """Yield the complete unpacked folders, which are the quicker to read, then the archives."""
    for version in versions:
        for folder in [*(parent / version.folder for parent in folders), *folders]:
            paths = [folder / name for name in version.batches]
            if all(path.is_file() for path in paths):
                paths += [folder / name for name in version.names if (folder / name).is_file()]
                yield Origin(paths, functools.partial(_read_folder, folder, version, layout))
    for version in versions:
        if path := find_file(folders, *(version.archive + x for x in (".tar.gz", ".tgz", ".tar"))):
            yield Origin([path], functools.partial(_read_archive, path, version, layout))
