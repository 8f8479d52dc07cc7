"""Cache files that are mapped rather than read.

A file is the images, the labels, the notes as JSON, and a trailer. Summing all its bytes would
slow every start, so it is given a modification time that it also records. A write by anything
else changes that time, and only then is the checksum of a large file verified.
"""

import contextlib
import hashlib
import json
import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from lucid._base.arrays import Array
from lucid.datasets._reading import Block, Notes, Reader
from lucid.serialization._atomic import replacing

__all__ = ["Cache", "Stored", "collect"]

_MAGIC = b"lucid-1\n"
# The CRC-32 of the notes, their size, and the magic.
_TRAILER = struct.Struct("<II8s")
# Up to this size the checksum takes a few milliseconds, and is always verified.
_SMALL_BYTES = 1 << 24


class Stored(NamedTuple):
    """A whole data set: all its blocks joined, and the notes of its reader."""

    images: Array
    labels: Array
    notes: Notes

    def read(self, notes: Notes) -> Iterator[Block]:
        """A reader of this data set."""
        notes.update(self.notes)
        yield Block(self.images, self.labels)


def _stream(read: Reader, write: Any) -> Notes:
    """Pass on the bytes of the images and then of the labels, and return the notes."""
    notes: Notes = {}
    labels = []
    for block in read(notes):
        write(np.ascontiguousarray(block.images).data.cast("B"))
        labels.append(block.labels.astype(np.uint8))
    write(np.concatenate(labels).tobytes())
    shape = [sum(map(len, labels)), *block.images.shape[1:]]
    return {**notes, "shape": shape, "dtype": block.images.dtype.str}


def _unpack(content: Array, notes: Notes) -> Stored:
    """Views of the bytes that `_stream` wrote."""
    shape, dtype = notes["shape"], np.dtype(notes["dtype"])
    end = int(np.prod(shape)) * dtype.itemsize
    labels = np.array(content[end:], np.int64).reshape(shape[0], -1)
    return Stored(content[:end].view(dtype).reshape(shape), labels, notes)


def collect(read: Reader) -> Stored:
    """Read a data set into memory."""
    content = bytearray()
    notes = _stream(read, content.extend)
    return _unpack(np.frombuffer(content, np.uint8), notes)


def _checksum(file: IO[bytes], size: int) -> int:
    file.seek(0)
    checksum = 0
    for start in range(0, size, 1 << 20):
        checksum = zlib.crc32(file.read(min(1 << 20, size - start)), checksum)
    return checksum


def _restamp(path: Path, stamp: int) -> None:
    with contextlib.suppress(OSError):  # Without the stamp, a start is only slower.
        os.utime(path, (time.time(), stamp))


class Cache:
    """The file in `folder` for one set of options, which must be JSON values."""

    def __init__(self, folder: Path, name: str, options: dict[str, Any]) -> None:
        self.key = json.dumps([name, options])
        suffix = hashlib.sha256(self.key.encode()).hexdigest()[:16] if options else "raw"
        self.path = folder / f"{name}_{suffix}.cache"

    def load(self, sources: list[Any]) -> Stored | None:
        """Map the file, unless it is missing, damaged or stale. It outlives deleted `sources`."""
        try:
            with open(self.path, "rb") as file:
                return self._map(file, sources)
        except (OSError, ValueError):
            return None

    def _map(self, file: IO[bytes], sources: list[Any]) -> Stored | None:
        end = file.seek(-_TRAILER.size, os.SEEK_END)
        notes_checksum, notes_size, magic = _TRAILER.unpack(file.read())
        if magic != _MAGIC:
            return None
        size = file.seek(end - notes_size)
        text = file.read(notes_size)
        if zlib.crc32(text) != notes_checksum:
            return None
        notes = json.loads(text)
        if (notes["key"], notes["size"]) != (self.key, size):
            return None
        if sources and notes["sources"] != sources:
            return None
        is_touched = os.fstat(file.fileno()).st_mtime_ns != notes["stamp"] * 10**9
        if (is_touched or size <= _SMALL_BYTES) and _checksum(file, size) != notes["checksum"]:
            return None
        if is_touched:
            _restamp(self.path, notes["stamp"])
        # Copy on write: users may change their data, but that must not reach the file.
        return _unpack(np.memmap(file, np.uint8, "c", shape=size), notes)

    def _write(self, read: Reader, sources: list[Any]) -> None:
        checksum = 0

        def write(data: Any) -> None:
            nonlocal checksum
            checksum = zlib.crc32(data, checksum)
            file.write(data)

        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as draft:
            # In the past and even, since some file systems count in steps of two seconds.
            stamp = int(time.time()) // 2 * 2 - 4
            with open(draft, "wb") as file:
                notes = {"sources": sources, **_stream(read, write)}
                notes.update(key=self.key, size=file.tell(), checksum=checksum, stamp=stamp)
                text = json.dumps(notes).encode()
                file.write(text + _TRAILER.pack(zlib.crc32(text), len(text), _MAGIC))
            _restamp(draft, stamp)

    def save(self, read: Reader, sources: list[Any]) -> Stored | None:
        """Write the file and map it. Return None if the folder is read-only or the disk is full."""
        try:
            self._write(read, sources)
        except OSError:
            return None
        return self.load(sources)
